"""Data sets from pictures and boxes that are already in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.notes import Notes
from edge_export.data.parsing import class_name
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record
from edge_export.data.repair import upright_boxes
from edge_runtime.boxes import as_boxes
from edge_runtime.errors import EdgeError
from edge_runtime.frames import frame_size
from edge_runtime.images import Header


def from_arrays(
    images: Sequence[NDArray[np.uint8]],
    boxes: Sequence[ArrayLike],
    labels: Sequence[Iterable[str | int]] | None = None,
    classes: Sequence[str] | None = None,
) -> Dataset:
    """Make a data set without files. BGR pictures are not copied, so leave them unchanged while it is in use.

    `images[i]` is uint8 BGR, BGRA or grey. `boxes[i]` is (n, 4): x0, y0, x1, y1 in pixels, empty for a
    background. `labels[i]` holds n names, or n indices into `classes`. Without labels there is one class.
    """
    if len(boxes) != len(images) or (labels is not None and len(labels) != len(images)):
        raise EdgeError(f"there are {len(images)} pictures, so boxes and labels need {len(images)} entries each")
    known = None if classes is None else tuple(map(class_name, classes))
    if known is not None and (len(set(known)) < len(known) or not known):
        raise EdgeError("classes must hold at least one name, and each only once")
    file = LabelFile("", Notes())
    pictures, kept = [], []
    for index, image in enumerate(images):
        try:
            pictures.append(_as_bgr(image))
            corners = as_boxes(boxes[index]).tolist()
            given = [known[0] if known else DEFAULT_CLASS] * len(corners) if labels is None else list(labels[index])
            if len(given) != len(corners):
                raise EdgeError(f"it has {len(corners)} boxes but {len(given)} labels")
            record = Record("", [Box(_name(label, known), *box) for label, box in zip(given, corners, strict=True)])
        except EdgeError as error:
            raise EdgeError(f"picture {index}: {error}") from None
        header = Header(image.shape[1], image.shape[0])
        kept.append(upright_boxes(record, file, header, f"picture {index}", 0) or [])
    names = known or tuple(sorted({box.name for own in kept for box in own}))
    if all(max(box[1:5]) <= 1 for own in kept for box in own):  # none at all, or fractions of the picture
        raise EdgeError("there is no usable box; boxes are x0, y0, x1, y1 in pixels")
    return Dataset(names, tuple(map(_sample, pictures, kept, [names] * len(kept))), notes=file.notes)


def _as_bgr(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if not isinstance(image, np.ndarray) or 0 in frame_size(image):
        raise EdgeError("a picture must be a NumPy array with at least one pixel")
    pixels = np.atleast_3d(image)
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[..., :3])


def _name(label: Any, known: tuple[str, ...] | None) -> str:
    if isinstance(label, int | np.integer):
        if known is None:
            return str(label)
        if not 0 <= label < len(known):
            raise EdgeError(f"the label {label} is past the {len(known)} classes")
        return known[label]
    if not isinstance(label, str) or (known is not None and class_name(label) not in known):
        raise EdgeError(f"the label {label!r} is neither a class name nor a class index")
    return class_name(label)


def _sample(pixels: NDArray[np.uint8], boxes: list[Box], names: tuple[str, ...]) -> Sample:
    return Sample(
        pixels,
        pixels.shape[1],
        pixels.shape[0],
        np.array([box[1:5] for box in boxes], np.float32).reshape(-1, 4),
        np.array([names.index(box.name) for box in boxes], np.int64),
        np.zeros(len(boxes), bool),
        np.zeros(len(boxes), bool),
        np.array([box.truncated for box in boxes], bool),
        ("",) * len(boxes),
    )
