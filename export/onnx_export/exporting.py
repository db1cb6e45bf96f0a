"""Builds the files, checks them, and only then writes them."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import edge_runtime
from edge_runtime import Detector, EdgeError, NativeDetector
from edge_runtime.arguments import check_effort, check_min_size, check_threshold, class_ids
from edge_runtime.files import write_atomically
from edge_runtime.frames import LONGEST_SIDE
from edge_runtime.guard import check_outputs, mark_own, write_own
from edge_runtime.images import read_image
from edge_runtime.model import Model
from edge_runtime.model.onnx_file import (
    CHECKSUM_LENGTH,
    FORMAT_VERSION,
    OUTPUTS,
    PRODUCER,
    THRESHOLD,
    check_frame_size,
    checksum,
)
from edge_runtime.network.verifier import boost_engine
from edge_runtime.network.windows import LARGEST_TILE
from edge_runtime.stages import EFFORTS, PROPOSERS, held_stages

from .check import Pixels, check_detector, check_posteriors, check_yolo
from .graph import Graph
from .network import clipped, distinct, fuse, score_cells
from .objects import find_candidates
from .octaves import Octaves
from .posterior import posterior_graph, stars_by_input
from .propagation import propagate_labels
from .sampling import UNIT
from .suppress import select
from .yolo import input_size, yolo_file

PARTS_SUFFIX = ".parts.onnx"
_GRAPH_STAGES = ("boost", "network", "context")
FORMATS = ("boxes", "yolo")


@dataclass(frozen=True)
class Exported:
    """What `export` wrote. It stands for `path` wherever a path is expected."""

    path: Path
    parts_path: Path | None  # the root posterior maps, if the model has parts or scenes
    stages: tuple[str, ...]  # that the detector's graph holds; none if only the maps were asked for
    compared: int  # detections, or for the format yolo cells, that were checked against the native runtime
    notes: tuple[str, ...]  # what the user should know

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    model: Model | Detector | str | os.PathLike[str],
    output: str | os.PathLike[str],
    size: tuple[int, int] | str | None = None,
    *,
    format: str = "boxes",
    threshold: float | Mapping[str, float] | None = None,
    min_size: float | None = None,
    effort: str = "balanced",
    stages: str | Iterable[str] | None = None,
    check: Iterable[Pixels | str | os.PathLike[str]] = (),
) -> Exported:
    """Write a model as ONNX, and its parts and scenes beside it as NAME.parts.onnx. Given that name, write only those.

    size: the input's (width, height) or "WxH"; by default it takes any size.
    format: "boxes" is from a frame to detections; "yolo" is the network alone, in the layout of YOLOv8.
    threshold, min_size, effort: as for `detect`. They are fixed in the graph.
    stages: any of boost, network and context; by default those that the model runs by default.
    check: further pictures or picture files on which the export must match the native runtime.
    """
    check = [check] if isinstance(check, str | os.PathLike | np.ndarray) else list(check)
    check_outputs([Path(output)], [given for given in (model, *check) if isinstance(given, str | os.PathLike)])
    model, path = _as_model(model), Path(output)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise EdgeError(f"{output}: the output must be a file whose name ends in .onnx")
    if format not in FORMATS:
        raise EdgeError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    pictures = [picture if isinstance(picture, np.ndarray) else read_image(picture) for picture in check]
    if format == "yolo":
        if (threshold, min_size, stages) != (None, None, None):
            raise EdgeError("the format yolo holds the network alone, so it takes no threshold, min_size or stages")
        return _export_yolo(model, path, parse_size(size), check_effort(effort), pictures)
    if path.name.lower().endswith(PARTS_SUFFIX):
        write_atomically(path, _checked_posteriors(model))
        mark_own(path)
        return Exported(path, path, (), 0, ())
    if model.boost is None and model.network is None:
        raise EdgeError(
            "the model has no stage 'boost' or 'network', and the search with parts alone stays native: train it with "
            f"one, or name the output NAME{PARTS_SUFFIX} for its root posterior maps"
        )

    chosen, model = _choose_stages(model, stages), _with_threshold(model, threshold)
    content = _detector_file(model, parse_size(size), check_min_size(min_size), check_effort(effort), chosen)
    compared = check_detector(content, model, pictures)
    parts_path = path.with_suffix(PARTS_SUFFIX) if stars_by_input(model) else None
    if parts_path:
        write_own(parts_path, _checked_posteriors(model))
    write_atomically(path, content)
    return Exported(path, parts_path, chosen, compared, _notes(model, chosen, compared))


def parse_size(size: Any) -> tuple[int, int] | None:
    """Return (width, height) from a pair or from "WxH"."""
    if size is None:
        return None
    sides = size
    if isinstance(size, str):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX*\u00d7]\s*([0-9]{1,9})\s*", size)
        sides = [int(side) for side in match.groups()] if match else []
    sides = list(sides) if isinstance(sides, Iterable) else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and 1 <= int(side) <= LONGEST_SIDE for side in sides):
        raise EdgeError(
            f"the size must be a width and a height from 1 to {LONGEST_SIDE}, such as 640x480, not {size!r}"
        )
    return int(sides[0]), int(sides[1])


def _as_model(model: Model | Detector | str | os.PathLike[str]) -> Model:
    found = edge_runtime.load(model) if isinstance(model, str | os.PathLike) else model
    return found if isinstance(found, Model) else found.require_model("export")


def _with_threshold(model: Model, threshold: float | Mapping[str, float] | None) -> Model:
    if isinstance(threshold, Mapping):
        class_ids(threshold, model.classes)
        given = {name: check_threshold(value) for name, value in threshold.items()}
        return replace(model, class_thresholds=model.class_thresholds | given)
    return model if threshold is None else replace(model, threshold=check_threshold(threshold), class_thresholds={})


def _export_yolo(
    model: Model, path: Path, size: tuple[int, int] | None, effort: int, pictures: list[Pixels]
) -> Exported:
    if model.network is None:
        raise EdgeError(
            "the format yolo holds the stage 'network', which this model lacks: train with --stages network"
        )
    width, height = input_size(model.network, size, effort)
    one_tile = min(width, LARGEST_TILE), min(height, LARGEST_TILE)  # natively, a larger input is cut up
    compared = check_yolo(yolo_file(model, model.network, *one_tile), model.network, one_tile, pictures)
    write_atomically(path, yolo_file(model, model.network, width, height))
    notes = [f"Its input is {width}x{height}. Its classes, in order: {', '.join(model.classes)}."]
    if model.stages != ("network",):
        notes.append(f"It holds the network alone, where the model runs {'+'.join(model.stages)}.")
    return Exported(path, None, ("network",), compared, tuple(notes))


def _choose_stages(model: Model, stages: str | Iterable[str] | None) -> tuple[str, ...]:
    possible = tuple(name for name in _GRAPH_STAGES if name in model.trained_stages)
    if stages is None:
        usual = tuple(name for name in possible if name in model.stages)
        return usual if set(usual) & set(PROPOSERS) else possible[:1]
    return held_stages(stages, possible, len(model.classes))


def _detector_file(
    model: Model, size: tuple[int, int] | None, min_size: float, effort: int, stages: tuple[str, ...]
) -> bytes:
    steps, smallest = [1.0], []
    graph = Graph()
    image = graph.input("image", np.uint8, (*(size[::-1] if size else ("height", "width")), 3))
    if model.boost is not None and "boost" in stages:
        levels = boost_engine(model.boost).levels(LONGEST_SIDE, LONGEST_SIDE, effort, min_size)
        steps += [step / UNIT for _, step, *_ in levels]
        smallest += [step / UNIT * model.boost.cascades[index].size for _, step, index, *_ in levels]
        boxes, logits = find_candidates(image, model.boost, effort, min_size)
    if model.network is not None and "network" in stages:
        octaves = Octaves(image)
        cells, scores = score_cells(octaves, model.network, effort, min_size)
        own = clipped(octaves, cells), scores
        own = distinct(*own, len(model.classes)) if len(stages) > 1 else own
        boxes, logits = fuse(model.network, (boxes, logits), own) if "boost" in stages else own
        scale = model.network.picture_size / model.network.input_sizes[effort]
        smallest.append(min_size or model.network.smallest * scale)
    if size:
        check_frame_size(*size, min(steps))
    if "context" in stages and model.context is not None:
        logits = propagate_labels(model.context.rescoring, boxes, logits)
    found = select(boxes, logits, graph.tensor(NativeDetector(model).thresholds(), np.float32, THRESHOLD), model)
    shapes = ("detections", 4), ("detections",), ("detections",)
    proto = graph.model("detector", dict(zip(OUTPUTS, zip(found, shapes, strict=True), strict=True)))
    settings = {
        "classes": model.classes,
        "size": size,
        "threshold": model.threshold,
        "class_thresholds": model.class_thresholds,
        "duplicate_limits": None if model.duplicate_limits is None else model.duplicate_limits.tolist(),
        "overlap": model.overlap,
        "min_size": min_size or None,
        "effort": EFFORTS[effort],
        "stages": stages,
        "needs_colour": model.needs_colour,
        "finest_step": min(steps),
        "smallest_object": min(smallest, default=0),
        "provenance": model.provenance,
        "trained_on": base64.b64encode(model.trained_on.astype("<u8").tobytes()).decode(),
    }
    return _sealed(proto, "detector", settings)


def _checked_posteriors(model: Model) -> bytes:
    if not stars_by_input(model):
        raise EdgeError(f"the model has no parts or scenes, so there is nothing for a {PARTS_SUFFIX} file")
    proto, settings = posterior_graph(model)
    content = _sealed(proto, "root_posteriors", settings)
    check_posteriors(content, model, settings["inputs"])
    return content


def _sealed(proto: onnx.ModelProto, kind: str, settings: Mapping[str, Any]) -> bytes:
    """Add the metadata, each value as JSON. Protobuf writes it last, so the checksum ends the file."""
    proto.producer_name, proto.producer_version = PRODUCER, edge_runtime.__version__
    entries = {"format_version": FORMAT_VERSION, "kind": kind, **settings}
    texts = {name: json.dumps(value) for name, value in entries.items()}
    onnx.helper.set_model_props(proto, texts | {"sha256": "0" * CHECKSUM_LENGTH})
    body = proto.SerializeToString()[:-CHECKSUM_LENGTH]
    content = body + checksum(body)
    onnx.checker.check_model(content, full_check=True)
    return content


def _notes(model: Model, stages: tuple[str, ...], compared: int) -> tuple[str, ...]:
    notes, choice = [], ",".join(stages)
    if left := [name for name in model.trained_stages if name not in _GRAPH_STAGES]:
        notes.append(
            f"The model also has {' and '.join(left)}, whose sampling and patchwork rescoring stay native: "
            f"the export equals the model with --stages {choice}."
        )
    elif stages != model.trained_stages:
        notes.append(f"The export equals the model with --stages {choice}; --stages all adds the others.")
    if not compared:
        notes.append("The model found nothing in the test pictures. Give --check one of your own for a fuller check.")
    return tuple(notes)
