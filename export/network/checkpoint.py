"""The state of a long training, from which it goes on after an interruption."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from edge_runtime.errors import EdgeError
from edge_runtime.files import write_atomically

from .module import TunedLayers
from .mosaics import MosaicMaker


@dataclass(eq=False)
class State:
    """All that training changes."""

    module: TunedLayers
    optimisers: list[torch.optim.Optimizer]
    average: list[torch.Tensor]  # of the folded weights
    mosaics: MosaicMaker  # for its hard places
    step: int = 0
    seconds: float = 0.0

    def save(self, path: Path | None) -> None:
        """Write it, if there is a path."""
        if path is None:
            return
        saved = {
            "module": self.module.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "average": self.average,
            "hard_places": torch.from_numpy(self.mosaics.hard_places),
            "step": self.step,
            "seconds": self.seconds,
        }
        buffer = io.BytesIO()
        torch.save(saved, buffer)
        write_atomically(path, buffer.getvalue())

    def load(self, path: Path | None) -> None:
        """Take over a saved state, if there is one."""
        if path is None or not path.exists():
            return
        try:
            saved = torch.load(path, "cpu", weights_only=True)
            self.module.load_state_dict(saved["module"])
            for optimiser, own in zip(self.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(own)
            for weights, own in zip(self.average, saved["average"], strict=True):
                weights.copy_(own)
            places = saved["hard_places"].numpy()  # pictures may have been taken out since
            self.mosaics = replace(self.mosaics, hard_places=places[places[:, 0] < len(self.mosaics.pictures)])
            self.step, self.seconds = saved["step"], saved["seconds"]
        except (pickle.UnpicklingError, EOFError, KeyError, IndexError, TypeError, RuntimeError, ValueError) as error:
            raise EdgeError(
                f"{path} is no checkpoint of a training with these data, options and device: name a new file"
            ) from error
