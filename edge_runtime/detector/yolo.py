"""Runs a detector in one of Ultralytics' ONNX layouts, with the letterbox and suppression of its own predictor."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from enum import Enum
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arguments import check_threads
from ..boxes import area
from ..detections import Detections
from ..errors import EdgeError, ModelError
from ..frames import Frame, as_bgr
from ..model.checks import require
from ..model.onnx_file import open_session
from .protocol import Detector, Request

# The defaults of those predictors.
THRESHOLD, FAINTEST = 0.25, 0.001
MOST_DETECTIONS = 300
PADDING = 114
USUAL_SIDE, USUAL_STRIDE = 640, 32

_LONGEST_SIDE = 8192
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_EXPECTED = (
    "expected a file from `edge-runtime export`, or a YOLO detector with one float input [1, 3, H, W] and the output "
    "[1, N, 5 + classes] (v5), [1, 4 + classes, N] (v8 to 11) or [1, N, 6] (end to end)"
)


class OutputLayout(Enum):
    """What each of the output's N predictions holds."""

    V5 = "centre, size, objectness, scores"
    V8 = "centre, size, scores"
    END_TO_END = "corners, confidence, class"


class YoloDetector(Detector):
    """Resizes each frame to the network's input, so it has no effort to choose."""

    back_end = "onnxruntime"
    stages = ("yolo",)

    def __init__(self, path: Path, threads: int = 1) -> None:
        self._path, self.threads = path.absolute(), check_threads(threads)
        self.threshold, self.class_thresholds = THRESHOLD, {}
        self.provenance, self.trained_on = {}, np.empty(0, np.uint64)
        try:
            self._session = open_session(str(path), self.threads)
            self._read_interface(self._session.get_modelmeta().custom_metadata_map)
        except ModelError as error:
            raise ModelError(f"{path}: {error}; {_EXPECTED}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return YoloDetector, (self._path, self.threads), self.__getstate__()

    def choose_stages(self, names: str | Iterable[str]) -> tuple[str, ...]:
        if ([names] if isinstance(names, str) else list(names)) not in (["all"], ["yolo"]):
            raise EdgeError("a YOLO has no stages to choose from")
        return self.stages

    def find(self, frame: Frame, request: Request) -> Detections:
        if request.effort != "balanced":
            raise EdgeError("a YOLO has one effort: export it at another size to trade accuracy for speed")
        pixels = as_bgr(frame)
        canvas, gain, offset = self._letterbox(pixels)
        request.lap("letterbox")
        output = self._run(canvas)
        request.lap("onnxruntime")
        found = self._decode(output[0], max(request.threshold, FAINTEST))
        found.xyxy[:] = np.clip((found.xyxy - np.tile(offset, 2)) / np.tile(gain, 2), 0, pixels.shape[1::-1] * 2)
        is_wanted = area(found.xyxy) > (request.min_size or 0) ** 2
        request.lap("suppress")
        return found[is_wanted]

    def _read_interface(self, metadata: dict[str, str]) -> None:
        kind = "RT-DETR" if "RTDETR" in metadata.get("head", "") else metadata.get("task", "detect")
        require(kind == "detect", f"it is a model for {kind!r:.40}")
        inputs = self._session.get_inputs()
        require(len(inputs) == 1, f"it has {len(inputs)} inputs")
        self._input, shape = inputs[0], inputs[0].shape
        declared = [side if isinstance(side, int) else None for side in shape]
        fits = self._input.type in _INPUT_TYPES and len(shape) == 4 and declared[1] in (3, None)
        require(fits and (declared[0] or 1) <= 64, f"its input is {self._input.type} {shape}")
        self._batch, self._takes_any_size = declared[0] or 1, None in declared[2:]
        self._size = np.array([declared[3] or USUAL_SIDE, declared[2] or USUAL_SIDE])
        try:
            self._stride = max(int(metadata.get("stride", USUAL_STRIDE)), 1)
            listed = ast.literal_eval(metadata.get("names", "[]"))
            names = tuple(str(listed[index]) for index in range(len(listed)))
        except (LookupError, SyntaxError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ModelError("its metadata is damaged") from error
        require(((self._size > 0) & (self._size <= _LONGEST_SIDE)).all(), f"its input size is {self._size.tolist()}")
        blank = self._run(np.full((*self._size[::-1], 3), PADDING, np.uint8))
        self._layout, count = _recognise(blank, len(names), self._size)
        self.classes = names or tuple(f"class{index}" for index in range(count))
        self.overlap = 0.45 if self._layout is OutputLayout.V5 else 0.7

    def _letterbox(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[Any], NDArray[Any]]:
        """Return the network's picture, and the gain and offset from the frame to it, x first."""
        size = np.array(pixels.shape[1::-1])
        scale = (self._size / size).min()
        inner = np.maximum(np.rint(size * scale), 1).astype(int)
        spare = self._size - inner
        if self._takes_any_size and self._layout is not OutputLayout.V5:
            spare %= self._stride
        (left, top), (right, bottom) = (spare // 2).tolist(), (spare - spare // 2).tolist()
        resized = cv2.resize(pixels, inner.tolist())
        bordered = cv2.copyMakeBorder(resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=[PADDING] * 3)
        canvas = np.asarray(bordered, np.uint8)
        if self._layout is OutputLayout.V5:  # its predictor leaves the rounding out of account
            return canvas, np.full(2, scale), (self._size - size * scale) / 2
        return canvas, inner / size, spare // 2

    def _run(self, canvas: NDArray[np.uint8]) -> NDArray[np.float32]:
        planes = canvas.transpose(2, 0, 1)[None, ::-1].astype(_INPUT_TYPES[self._input.type], order="C")
        planes /= 255
        try:
            output = self._session.run(None, {self._input.name: np.concatenate([planes] * self._batch)})[0]
            return np.asarray(output, np.float32)
        except Exception as error:  # onnxruntime's errors have no common base
            raise ModelError(f"onnxruntime cannot run it ({error})") from error

    def _decode(self, output: NDArray[np.float32], threshold: float) -> Detections:
        """Return the detections in the network's pixels, best first."""
        rows = output.T if self._layout is OutputLayout.V8 else output
        rows = rows[(rows[:, 4:].max(axis=1) if self._layout is OutputLayout.V8 else rows[:, 4]) >= threshold]
        if self._layout is OutputLayout.END_TO_END:
            found = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))
        else:
            scores = rows[:, 4:] if self._layout is OutputLayout.V8 else rows[:, 5:] * rows[:, 4:5]
            xyxy = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]).astype(np.float32)
            found = Detections(xyxy, scores.max(axis=1), scores.argmax(axis=1).astype(np.int64))
        is_sound = (np.abs(found.xyxy) < 8 * _LONGEST_SIDE).all(axis=1) & np.isin(
            found.class_id, range(len(self.classes))
        )
        found = found[is_sound & (found.confidence >= threshold)]
        if self._layout is OutputLayout.END_TO_END or not len(found):
            return found[np.argsort(-found.confidence, kind="stable")[:MOST_DETECTIONS]]
        # Boxes are suppressed before they are clipped, and enlarged so that the kernel's rounding decides nothing.
        moved = (found.xyxy - found.xyxy.min()) * np.float32(64)
        side = int(moved.max()) + 2
        kept = self.suppress(Detections(moved, found.confidence, found.class_id, data={"xyxy": found.xyxy}), side, side)
        return Detections(kept.data["xyxy"], kept.confidence, kept.class_id)[:MOST_DETECTIONS]


def _recognise(output: NDArray[np.float32], named: int, size: NDArray[Any]) -> tuple[OutputLayout, int]:
    """Return the layout of the output for a blank picture, and the number of classes. `named` is 0 if unknown."""
    problem = f"its output is {list(output.shape)}" + (f" for {named} classes" if named else ", with no class names")
    require(output.ndim == 3 and len(output), problem)
    rows = output[0]
    if rows.shape[1] == 6 and np.isin(rows[:, 5], range(named)).all() and named:
        return OutputLayout.END_TO_END, named
    # With no names, only the number of predictions shows that it is a YOLO: so many to each cell of some strides.
    cells = np.cumsum([0, *(np.ceil(size / stride).prod() for stride in (4, 8, 16, 32, 64))])
    counts = {last - first for first, last in combinations(cells.tolist(), 2)}
    for layout, (count, columns), first, anchors in (
        (OutputLayout.V8, rows.shape[::-1], 4, 1),
        (OutputLayout.V5, rows.shape, 5, 3),
    ):
        if columns - first == named > 0 or (not named and columns > first and count / anchors in counts):
            scores = (rows.T if layout is OutputLayout.V8 else rows)[:, 4:]
            require(((scores >= -1e-3) & (scores <= 1.001)).all(), "its scores are not probabilities")
            return layout, columns - first
    raise ModelError(problem)
