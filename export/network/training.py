"""The network stage from labelled pictures, step by step."""

from __future__ import annotations

import math
import os
import time
from dataclasses import replace
from pathlib import Path

import torch

from edge_export.augmentation import Symmetry, picture_order
from edge_export.data.dataset import Dataset
from edge_export.pictures import RAW_BYTES, load_pictures
from edge_export.run import Run
from edge_runtime.detector import load
from edge_runtime.errors import EdgeError
from edge_runtime.model.network import NetworkModel
from edge_runtime.stages import EFFORTS

from .backbones import load_backbone
from .calibration import calibrate_network
from .design import Design, choose_design
from .fitting import Schedule, fit, pick_device, real_maps
from .graph import (
    INPUT,
    Start,
    add_heads,
    keep_strides,
    stage_ends,
    to_float,
    with_classes,
)
from .mosaics import ZOOMS, BatchMaker, MosaicMaker
from .quantising import quantise


def E(name, value):
    return type(value)(os.environ.get(name, value))


DEFAULT_START = "objects"
RANGE_BATCHES = 16  # of 8 mosaics, from which each map's range is taken
GPU_RAW_BYTES = 6 << 30  # a GPU would wait for pictures that had to be decoded again


def train_network(
    fit_set: Dataset,
    held_back: Dataset,
    symmetry: Symmetry,
    backbone: str | None,
    deadline: float | None,
    checkpoint: Path | None,
    run: Run,
) -> NetworkModel:
    """Return the stage. `backbone` is a model with a network, a name on the model hub, or a folder."""
    design, device, threads = choose_design(fit_set), pick_device(), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        mosaics = _mosaic_maker(fit_set, design, symmetry, run)
        start = _start(
            backbone or DEFAULT_START,
            mosaics,
            design,
            fit_set.classes,
            E("FROZEN", 0 if device.type == "cuda" else 32),
            run,
        )
        run.say(f"Network: strides {design.strides}, at about {design.input_size:.0f} pixels a side.")
        seconds = (
            None
            if deadline is None
            else max(0.97 * (deadline - time.monotonic()) - 5 - 0.04 * len(held_back.samples), 5)
        )
        schedule = Schedule(
            E("STEPS", 600) if seconds is None else math.inf,
            seconds or math.inf,
            E("LR", 2e-3),
            E("BLR", 3e-4),
            E("WD", 0.05),
            checkpoint,
        )
        trained = fit(BatchMaker(replace(mosaics, blended=E("BLEND", 0.0)), start), schedule, run)
        layers = _quantised(trained, mosaics, run)
    finally:
        torch.set_num_threads(threads)
    network = NetworkModel(
        layers, (design.input_size,) * len(EFFORTS), design.picture_size, design.smallest, design.fits_frame
    )
    return calibrate_network(network, held_back, run)


def _mosaic_maker(dataset: Dataset, design: Design, symmetry: Symmetry, run: Run) -> MosaicMaker:
    scales = [min(ZOOMS[1] * design.zoom(sample), 1) for sample in dataset.samples]
    pictures = load_pictures(dataset.samples, scales, run, GPU_RAW_BYTES if pick_device().type == "cuda" else RAW_BYTES)
    drawn = picture_order(pictures, 8 * len(pictures) + 1000, run.random("network pictures"))
    zooms = {picture: design.zoom(picture.sample) / picture.scale for picture in pictures}
    return MosaicMaker(drawn, zooms, len(dataset.classes), design.mosaic_side, symmetry)


def _start(
    name: str, mosaics: MosaicMaker, design: Design, classes: tuple[str, ...], frozen_stride: int, run: Run
) -> Start:
    """Return the graph for a design, with the backbone frozen up to its last map at `frozen_stride`."""
    if name == DEFAULT_START or Path(name).is_file():
        model = load(name).require_model("--backbone")
        if model.network is None:
            raise EdgeError(f"{name} holds no network to start from")
        frozen, layers = model.network.layers, with_classes(to_float(model.network.layers), model.classes, classes)
    else:
        backbone = load_backbone(name)
        frozen, layers = (INPUT,), add_heads(backbone, len(classes))
        if frozen_stride:
            frozen = _quantised(Start(frozen, tuple(backbone[1:])), mosaics, run)
    layers = keep_strides(layers, design.strides)
    ends = stage_ends([layer.node for layer in layers])
    count = 1 + max(index for stride, index in ends.items() if stride <= max(frozen_stride, 1))
    return Start(frozen[:count], tuple(layers[count:]))


def _quantised(start: Start, mosaics: MosaicMaker, run: Run):
    batches = BatchMaker(mosaics, start)
    examples = run.map(lambda index: batches(8, run.random("network ranges", index)), range(RANGE_BATCHES))
    return quantise(start, (real_maps(start, batch, pick_device()) for batch in examples))
