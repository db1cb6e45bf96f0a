"""What is trained on: loads the sets, adds backgrounds, and tells the user what cannot be learned."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_runtime.boxes import area
from edge_runtime.errors import EdgeError
from edge_runtime.images import ImageError, list_images, read_header
from edge_runtime.loop.varied import varied_frames
from edge_runtime.model import MOST_CLASSES, Model
from edge_runtime.network.windows import choose_zooms

from .backgrounds import empty_sample
from .boost.shapes import enlargement, log_aspects
from .data import Dataset, Sample, load_dataset, short_summary
from .run import Run

Location = str | os.PathLike[str]

TIGHT_CROP = 0.7  # the fraction of a picture past which its one box leaves no background to learn from
FEW_BOXES = 20  # of a class, under which the user is told to add more
VIDEO_FRAMES = 120  # of each background video: more cover more of it, in more time and memory
LARGEST_VIDEO_SIDE = 1280  # those frames stay in memory
LISTED_BOXES = 8


def prepare(
    data: Dataset | Location | Sequence[Location],
    split: str | None,
    classes: Sequence[str] | None,
    backgrounds: Location | Sequence[Location],
    run: Run,
) -> Dataset:
    """Return the pictures to train on, with only classes that have boxes."""
    classes = [classes] if isinstance(classes, str) else classes
    if not isinstance(data, Dataset):
        dataset = load_dataset(data, split, classes=classes)
    elif split is not None:
        raise EdgeError("split chooses among files; give it to load_dataset, which made this Dataset")
    else:
        dataset = data if classes is None else _keep_classes(data, classes)
    run.say(short_summary(dataset))
    dataset = _readable(dataset, run)

    counts = dict(zip(dataset.classes, dataset.box_counts().tolist(), strict=True))
    present = [name for name, count in counts.items() if count]
    if not present:
        raise EdgeError("there is no box to learn from: the pictures have none, or all are marked difficult")
    if len(present) > MOST_CLASSES:
        raise EdgeError(f"{len(present)} classes are past the limit of {MOST_CLASSES}; choose some with --classes")
    if len(present) < len(counts):
        run.say(f"Left out, having no boxes: {', '.join(name for name in counts if name not in present)}.")
        dataset = _keep_classes(dataset, present)
    if rare := [f"{name} ({counts[name]})" for name in present if counts[name] < FEW_BOXES]:
        run.say(f"Too few boxes to learn well: {', '.join(rare)}. Aim for 100 or more of each.")

    for source in [backgrounds] if isinstance(backgrounds, str | os.PathLike) else backgrounds:
        samples = _readable(replace(dataset, samples=_backgrounds(Path(source))), run).samples
        run.say(f"Backgrounds from {source}: {len(samples)} pictures.")
        dataset = replace(dataset, samples=dataset.samples + samples)
    if all(map(_is_tight_crop, dataset.samples)):
        raise EdgeError(
            "every picture is a tight crop of its object, so there is no background to tell the object from: "
            "add whole scenes with boxes, or pictures without the object by --backgrounds DIR"
        )
    return dataset


def report_out_of_reach(dataset: Dataset, model: Model, run: Run) -> None:
    """List the boxes that the model's default stages could not find, even at the best effort."""
    lines = []
    for index, sample in enumerate(dataset.samples):
        is_large_enough, has_shape = _in_reach(sample, model)
        for row in np.flatnonzero(~(is_large_enough & has_shape) & ~sample.difficult):
            width, height = sample.xyxy[row, 2:] - sample.xyxy[row, :2]
            place = sample.source.name if isinstance(sample.source, Path) else f"picture {index}"
            reason = "an unusual shape" if is_large_enough[row] else "too small"
            lines.append(f"  {place}: {dataset.classes[sample.class_id[row]]} {width:.0f}x{height:.0f}, {reason}")
    if lines:
        more = [f"  and {len(lines) - LISTED_BOXES} more"] * (len(lines) > LISTED_BOXES)
        heading = f"Boxes out of reach at the default min_size: {len(lines)} of {dataset.box_counts().sum()}"
        run.say("\n".join([heading, *lines[:LISTED_BOXES], *more]))


def _in_reach(sample: Sample, model: Model) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which boxes are large enough, and which have a shape that is looked for."""
    sizes = np.sqrt(area(sample.xyxy))
    if model.network is not None and "network" in model.stages:
        zoom = choose_zooms(model.network, sample.width, sample.height, -1, None)[0]
        return sizes * zoom >= 0.5 * model.network.smallest, np.ones(len(sizes), bool)
    assert model.boost is not None
    cascades, sizes = model.boost.cascades, sizes * enlargement(sample, model.boost.picture_size)
    is_own = np.array([np.isin(sample.class_id, cascade.classes) for cascade in cascades]).T
    shapes = np.log([cascade.columns / cascade.rows for cascade in cascades])
    is_large_enough = is_own & (sizes[:, None] >= [0.6 * cascade.smallest[-1] for cascade in cascades])
    return is_large_enough.any(axis=1), (is_own & (np.abs(log_aspects(sample.xyxy)[:, None] - shapes) < 1)).any(axis=1)


def _readable(dataset: Dataset, run: Run) -> Dataset:
    """Damage inside a file must not end a run halfway."""
    return dataset.subset(np.flatnonzero(run.map(Sample.is_readable, dataset.samples, "reading pictures")).tolist())


def _is_tight_crop(sample: Sample) -> bool:
    return bool(area(sample.xyxy[~sample.difficult]).max(initial=0) > TIGHT_CROP * sample.width * sample.height)


def _keep_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    if unknown := [name for name in names if name not in dataset.classes]:
        raise EdgeError(f"there is no class {unknown[0]!r}; the classes are {', '.join(dataset.classes)}")
    kept = tuple(dict.fromkeys(names))
    new_ids = np.array([kept.index(name) if name in kept else -1 for name in dataset.classes])

    def renumber(sample: Sample) -> Sample:
        rows = np.flatnonzero(new_ids[sample.class_id] >= 0)
        return replace(
            sample,
            xyxy=sample.xyxy[rows],
            class_id=new_ids[sample.class_id[rows]],
            difficult=sample.difficult[rows],
            crowd=sample.crowd[rows],
            truncated=sample.truncated[rows],
            pose=tuple(sample.pose[row] for row in rows),
            labelled=None if sample.labelled is None else frozenset(new_ids[list(sample.labelled)].tolist()) - {-1},
        )

    return replace(dataset, classes=kept, samples=tuple(map(renumber, dataset.samples)))


def _backgrounds(source: Path) -> tuple[Sample, ...]:
    """Every picture under a folder, or the most varied frames of a video."""
    if not source.exists():
        raise EdgeError(f"{source}: no such folder or video of backgrounds")
    if not source.is_dir():
        frames = map(_reduced, varied_frames(source, VIDEO_FRAMES))
        return tuple(empty_sample(frame, frame.shape[1], frame.shape[0]) for frame in frames)
    paths = [path for folder in sorted(source.glob("**/")) for path in list_images(folder)]
    samples = []
    for path in paths:
        try:
            samples.append(empty_sample(path, *read_header(path).upright))
        except ImageError as error:
            warnings.warn(f"left out {error}", stacklevel=2)
    if not samples:
        raise EdgeError(f"{source} holds no pictures; give a folder of pictures, or each video by its own name")
    return tuple(samples)


def _reduced(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    scale = min(1, LARGEST_VIDEO_SIDE / max(frame.shape))
    return np.asarray(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
