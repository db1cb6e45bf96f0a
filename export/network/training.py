"""The network stage from labelled pictures, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import torch

from edge_export.augmentation import Symmetry, picture_order
from edge_export.backgrounds import generic_backgrounds
from edge_export.budget import Budget
from edge_export.data.dataset import Dataset
from edge_export.pictures import load_pictures
from edge_export.run import Run
from edge_runtime.detector import load
from edge_runtime.errors import EdgeError
from edge_runtime.model import Model
from edge_runtime.model.network import NetworkModel
from edge_runtime.stages import EFFORTS

from .backbones import load_backbone
from .calibration import calibrate_network
from .design import Design, Schedule, choose_design, choose_schedule
from .fitting import fit, pick_device, quantised, real_maps
from .graph import INPUT, FloatLayer, Start, add_heads, keep_strides, stage_ends, to_float, with_classes
from .mosaics import ZOOMS, BatchMaker, MosaicMaker
from .pruning import prune

DEFAULT_START = "objects"
GENERIC_PICTURES, GENERIC_FRACTION = 60, 0.1  # more keep it quieter in strange places, and take steps from the rest
MINED_GENERIC = 400  # pictures, for small objects, whose look-alikes in them are rare and are found by mining
# Of decoded pictures. A pane shows a small part of one, so decoding it again would take much of the time.
RAW_BYTES, GPU_RAW_BYTES = 900 << 20, 6 << 30
RANGE_BATCHES, GPU_RANGE_BATCHES = 20, 48  # for rounding: a range that is too short costs more than one too long
_GENERIC_ZOOMS = (0.6, 0.9, 1.3)  # large objects meet only the first
_SECONDS_AFTER, _SECONDS_PER_HELD_BACK = 8, 0.05  # kept out of a time budget, for rounding, calibrating and measuring


def open_backbone(name: str | None) -> Model | list[FloatLayer]:
    """Return a model that holds a network, or the ImageNet backbone of a folder or of the model hub."""
    if name is not None and name != DEFAULT_START and not Path(name).is_file() and not name.endswith(".edge"):
        return load_backbone(name)
    model = load(name or DEFAULT_START).require_model("--backbone")
    if model.network is None:
        raise EdgeError(f"{name} holds no network to start from")
    return model


def train_network(
    fit_set: Dataset,
    held_back: Dataset,
    symmetry: Symmetry,
    backbone: Model | list[FloatLayer],
    budget: Budget | None,
    checkpoint: Path | None,
    run: Run,
) -> NetworkModel:
    """Return the stage."""

    def seconds_left() -> float | None:
        after = _SECONDS_AFTER + _SECONDS_PER_HELD_BACK * len(held_back.samples)
        return None if budget is None else max(0.98 * budget.seconds_left() - after, 5)

    design, has_gpu = choose_design(fit_set), pick_device().type == "cuda"
    is_fresh = not isinstance(backbone, Model)
    schedule = choose_schedule(design, fit_set.box_counts(), is_fresh, seconds_left(), run.threads, has_gpu)
    run.say(f"Network: about {design.input_size:.0f} pixels a side, with its backbone {schedule.describe_backbone()}.")
    with _one_torch_thread():
        mosaics = _mosaic_maker(fit_set, design, symmetry, has_gpu, run)
        start = _start(backbone, mosaics, design, fit_set.classes, schedule, run)
        batches = BatchMaker(replace(mosaics, blended=schedule.blended, zoom_reach=schedule.zoom_reach), start)
        trained = fit(batches, schedule, seconds_left(), checkpoint, run)
        layers = quantised(trained, mosaics, GPU_RANGE_BATCHES if has_gpu else RANGE_BATCHES, run)
    sizes = (design.input_size,) * len(EFFORTS)
    network = NetworkModel(layers, sizes, design.picture_size, design.smallest, design.fits_frame)
    return calibrate_network(network, held_back, run)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """The run's own threads fill the cores, and sums keep their order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _mosaic_maker(dataset: Dataset, design: Design, symmetry: Symmetry, has_gpu: bool, run: Run) -> MosaicMaker:
    scales = [min(ZOOMS[1] * design.zoom(sample), 1) for sample in dataset.samples]
    pictures = load_pictures(dataset.samples, scales, run, GPU_RAW_BYTES if has_gpu else RAW_BYTES)
    drawn = picture_order(pictures, 8 * len(pictures) + 1000, run.random("network pictures"))
    # The fewer the pictures, the less they show of what else a camera may meet.
    count = GENERIC_PICTURES if design.has_large_objects else min(round(GENERIC_FRACTION * len(drawn)), MINED_GENERIC)
    generic = generic_backgrounds(count, "network backgrounds", run)
    drawn += generic * round(len(drawn) * min(GENERIC_FRACTION, GENERIC_PICTURES / len(pictures)) / count)
    zooms = {picture: design.zoom(picture.sample) / picture.scale for picture in pictures}
    zooms |= zip(generic, cycle(_GENERIC_ZOOMS[: 1 if design.has_large_objects else None]))
    return MosaicMaker(drawn, zooms, len(dataset.classes), design.mosaic_side, symmetry, design.has_large_objects)


def _start(
    backbone: Model | list[FloatLayer],
    mosaics: MosaicMaker,
    design: Design,
    classes: tuple[str, ...],
    schedule: Schedule,
    run: Run,
) -> Start:
    """Return the graph for a design, frozen and pruned as the schedule says."""
    if isinstance(backbone, Model):
        assert backbone.network is not None
        frozen, held = backbone.network.layers, [backbone.network.strides[index] for index in backbone.network.outputs]
        layers = with_classes(to_float(frozen), backbone.classes, classes)
        layers = keep_strides(layers, sorted(set(held) & set(design.strides)) or held)
    else:
        frozen, layers = (INPUT,), keep_strides(add_heads(backbone, len(classes)), design.strides)
    ends = stage_ends([layer.node for layer in layers])
    count = 1 + max(index for stride, index in ends.items() if stride <= schedule.frozen_stride)
    if count > len(frozen):
        frozen = quantised(Start(frozen, tuple(layers[1:count])), mosaics, RANGE_BATCHES, run)
    start = Start(frozen[:count], tuple(layers[count:]))
    if not schedule.prunes or max(ends) > 16:
        return start
    return prune(start, real_maps(start, BatchMaker(mosaics, start)(48, run.random("pruning")), torch.device("cpu")))
