"""The loss: task-aligned assignment (Feng et al.), quality focal loss (Li et al.) and GIoU."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edge_runtime.model.network import edge_distances

CELLS_PER_OBJECT = 8  # more learn faster from few pictures; fewer leave fewer duplicates to suppress
BOX_WEIGHT = 6.0  # of the boxes' fit, against the scores; divided by the focus, which shrinks their loss


class Targets(NamedTuple):
    """The boxes of some mosaics, padded to one length with empty boxes."""

    xyxy: Tensor  # (pictures, boxes, 4)
    class_id: Tensor  # (pictures, boxes); -1 for a box that is not learned from
    ignored: Tensor  # (pictures, boxes, classes); 1 where a cell in the box is no background for that class


def detection_loss(
    outputs: Sequence[Tensor], strides: Sequence[int], targets: Targets, focus: int = 2
) -> tuple[Tensor, Tensor]:
    """Return the summed loss, and the weight of the positives by which to divide it. `focus` is the focal exponent."""
    shapes = tuple((stride, *output.shape[2:]) for stride, output in zip(strides, outputs, strict=True))
    centres, cell_strides = _cells(shapes, outputs[0].device)
    raw = torch.cat([output.permute(0, 2, 3, 1).flatten(1, 2) for output in outputs], 1).float()
    logits, distances = raw[..., :-4], edge_distances(raw[..., -4:].clamp(-3.9, 12)) * cell_strides
    boxes = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)

    with torch.no_grad():
        owner, quality, inside = _assign(logits.sigmoid(), boxes, centres, min(strides), targets)
        wanted = torch.zeros_like(logits).scatter_(
            2, targets.class_id.gather(1, owner).clamp(min=0)[..., None], quality[..., None]
        )
        counts = (inside.transpose(1, 2).float() @ targets.ignored == 0) | (wanted > 0)
        truth = targets.xyxy.gather(1, owner[..., None].expand(-1, -1, 4))
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    scores = (entropy * (logits.sigmoid() - wanted).abs() ** focus * counts).sum()
    shared, union = _overlap(boxes, truth)
    hull = _area(torch.minimum(boxes[..., :2], truth[..., :2]), torch.maximum(boxes[..., 2:], truth[..., 2:])) + 1e-3
    misfit = 2 - shared / union - union / hull
    return scores + BOX_WEIGHT / focus * (misfit * quality).sum(), quality.sum()


def _assign(
    scores: Tensor, boxes: Tensor, centres: Tensor, finest: int, targets: Targets
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's object and target score, 0 for background, and which (pictures, boxes, cells) lie inside."""
    truth = targets.xyxy[:, :, None]
    middle, half = (truth[..., :2] + truth[..., 2:]) / 2, (truth[..., 2:] - truth[..., :2]) / 2
    # However thin a box is, some cell counts as inside it.
    inside = ((centres - middle).abs() <= half.clamp(min=finest / 2)).all(-1)
    shared, union = _overlap(boxes[:, None], truth)
    overlap = shared / union * (inside & (targets.class_id >= 0)[..., None])
    own_scores = scores.transpose(1, 2).gather(1, targets.class_id.clamp(min=0)[..., None].expand_as(overlap))
    alignment = own_scores.sqrt() * overlap**4
    least = alignment.topk(min(CELLS_PER_OBJECT, alignment.shape[2]), 2).values[..., -1:]
    overlap = overlap * (alignment >= least)
    best, owner = overlap.max(1)
    alignment = alignment * (overlap == best[:, None]) * (overlap > 0)
    # An object's best-aligned cell is to score its best overlap, and the others less.
    relative = (alignment / alignment.amax(2, keepdim=True).clamp(min=1e-20)).sqrt()
    return owner, (relative * overlap.amax(2, keepdim=True)).amax(1), inside


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    shared = _area(torch.maximum(first[..., :2], second[..., :2]), torch.minimum(first[..., 2:], second[..., 2:]))
    return shared, _area(first[..., :2], first[..., 2:]) + _area(second[..., :2], second[..., 2:]) - shared + 1e-3


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


@lru_cache(maxsize=8)
def _cells(shapes: tuple[tuple[int, ...], ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the (cells, 2) centres and the (cells, 1) strides of maps given as (stride, rows, columns)."""
    grids = [torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) for _, rows, columns in shapes]
    strides = torch.cat([torch.full((rows * columns, 1), float(stride)) for stride, rows, columns in shapes])
    return ((torch.cat(grids) + 0.5) * strides).to(device), strides.to(device)
