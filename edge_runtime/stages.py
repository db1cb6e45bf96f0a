"""The stages, and what passes between them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .detections import Detections
from .errors import EdgeError
from .native import kernels

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

STAGES = ("boost", "network", "parts", "scene", "context")
PROPOSERS = ("boost", "network")  # give the candidates that the others refine; without one, `parts` searches by itself
EFFORTS = ("fast", "balanced", "best")
# Log-odds below this are no candidate, even at threshold 0.
FAINTEST_LOGIT = -6.0


@dataclass(frozen=True, eq=False, slots=True)
class Candidates:
    """Possible objects before thresholding and per-class suppression. Each stage refines the one before it."""

    xyxy: NDArray[np.float32]  # (n, 4)
    logits: NDArray[np.float32]  # (n, classes), calibrated log-odds
    # (n, classes, ...) arrays; a detection carries the entry of its own row and class.
    data: dict[str, NDArray[Any]] = field(default_factory=dict)

    def select(
        self,
        threshold: float,
        overlap: float,
        width: int,
        height: int,
        duplicate_limits: NDArray[np.float32] | None = None,
    ) -> Detections:
        """Clip to the frame, keep the confident pairs of box and class, suppress, and demote duplicates."""
        xyxy, confidence, class_id, rows = kernels("detect").select(
            self.xyxy, self.logits, threshold, overlap, width, height, duplicate_limits
        )
        data = {name: values[rows, class_id] for name, values in self.data.items()}
        return Detections(xyxy, confidence, class_id, data=data)


def held_stages(names: str | Iterable[str], held: tuple[str, ...], classes: int) -> tuple[str, ...]:
    """Return a choice among the stages that are `held`, for a model of so many classes."""
    chosen = parse_stages(names, held)
    if classes == 1 and "context" not in held:  # one class has no context to lack
        chosen = tuple(name for name in chosen if name != "context")
    if missing := [name for name in chosen if name not in held]:
        raise EdgeError(f"there is no stage {missing[0]!r} here, only {', '.join(held)}")
    return chosen


def parse_stages(names: str | Iterable[str], every: tuple[str, ...] = STAGES) -> tuple[str, ...]:
    """Return a usable choice of stages in running order, from "all", "a,b" or several names."""
    listed = names.split(",") if isinstance(names, str) else names if isinstance(names, Iterable) else [names]
    chosen = {str(name).strip() for name in listed}
    if chosen == {"all"}:
        return every
    if unknown := sorted(chosen - set(STAGES)):
        raise EdgeError(f"unknown stage {unknown[0]!r}; the stages are {', '.join(STAGES)}")
    if not chosen & {*PROPOSERS, "parts"}:
        raise EdgeError("the stages must include boost, network or parts: the others only refine what those find")
    return tuple(name for name in STAGES if name in chosen)
