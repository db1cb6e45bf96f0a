"""Which optimiser moves which weights, and at what rate."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from edge_export.muon import muon_step
from edge_export.run import Run

from .design import Schedule
from .graph import stage_ends
from .module import TunedLayers

WARM_UP = 0.04  # of the schedule
ADAM_DECAY, MUON_DECAY = 0.05, 0.02
MUON_FACTOR = 6.7  # of Adam's rate, for steps of about the same size


class Muon(Optimizer):
    """PyTorch's own takes only matrices, and works in bfloat16, which most laptop CPUs emulate slowly."""

    def __init__(self, groups: list[dict[str, Any]], run: Run) -> None:
        super().__init__(groups, {})
        self._run = run
        for group in groups:
            for weights in group["params"]:
                self.state[weights]["momentum"] = torch.zeros_like(weights)

    def step(self, closure: Any = None) -> Any:
        self._run.map(self._move, [(each, group["lr"]) for group in self.param_groups for each in group["params"]])

    @torch.no_grad()
    def _move(self, work: tuple[Tensor, float]) -> None:
        weights, rate = work
        assert weights.grad is not None
        length = rate * math.sqrt(max(len(weights) / weights[0].numel(), 1))
        weights.mul_(1 - rate * MUON_DECAY).sub_(muon_step(weights.grad, self.state[weights]["momentum"]), alpha=length)


def make_optimisers(module: TunedLayers, schedule: Schedule, run: Run) -> list[Optimizer]:
    """Return optimisers that share out the parameters. Each group has its `peak` rate."""
    last = max(stage_ends(module.nodes).values())
    by_adam: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    by_muon: dict[float, list[Tensor]] = defaultdict(list)
    for index, each in module.filters.items():
        rate = schedule.backbone_rate if index <= last else schedule.rate
        rate *= schedule.output_factor if each.node.operation == "output" else 1
        is_muons = schedule.uses_muon and each.node.operation == "convolution"
        (by_muon[rate * MUON_FACTOR] if is_muons else by_adam[rate, ADAM_DECAY]).append(each.direction)
        by_adam[rate * schedule.gain_factor, 0].extend([each.gain, each.shift])
    groups = [{"params": parts, "peak": rate, "weight_decay": decay} for (rate, decay), parts in by_adam.items()]
    optimisers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.99), fused=True)]
    if by_muon:
        optimisers.append(Muon([{"params": parts, "peak": rate} for rate, parts in by_muon.items()], run))
    return optimisers


def take_step(optimisers: Sequence[Optimizer], done: float) -> None:
    """Use up the gradients, at the rates that a cosine schedule has when the fraction `done` of it has passed."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min(done / WARM_UP + 0.02, 0.51 + 0.49 * math.cos(math.pi * done))
        optimiser.step()
        optimiser.zero_grad()
