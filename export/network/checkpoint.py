"""The state of a long training, from which it goes on after an interruption."""

from __future__ import annotations

import io
import pickle
from pathlib import Path

import torch

from edge_runtime.errors import EdgeError
from edge_runtime.files import write_atomically

from .module import TunedLayers


def save_checkpoint(
    path: Path | None,
    module: TunedLayers,
    optimiser: torch.optim.Optimizer,
    average: list[torch.Tensor],
    step: int,
    seconds: float,
) -> None:
    """Write the state, if there is a path."""
    if path is not None:
        state = {"module": module.state_dict(), "optimiser": optimiser.state_dict(), "average": average}
        buffer = io.BytesIO()
        torch.save(state | {"step": step, "seconds": seconds}, buffer)
        write_atomically(path, buffer.getvalue())


def load_checkpoint(
    path: Path | None, module: TunedLayers, optimiser: torch.optim.Optimizer, average: list[torch.Tensor]
) -> tuple[int, float]:
    """Put a saved state, if there is one, into the arguments, and return the steps and seconds that it has had."""
    if path is None or not path.exists():
        return 0, 0.0
    try:
        state = torch.load(path, "cpu", weights_only=True)
        module.load_state_dict(state["module"])
        optimiser.load_state_dict(state["optimiser"])
        for own, saved in zip(average, state["average"], strict=True):
            own.copy_(saved)
        return state["step"], state["seconds"]
    except (pickle.UnpicklingError, EOFError, KeyError, IndexError, TypeError, RuntimeError, ValueError) as error:
        raise EdgeError(
            f"{path} is no checkpoint of a training with these data, options and device: name a new file"
        ) from error
