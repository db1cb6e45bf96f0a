"""Runs an exported model in onnxruntime, behind the calls of `Detector`."""

from __future__ import annotations

import base64
import json
import math
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .arguments import check_effort, check_min_size, check_threads, check_threshold
from .detections import Detections
from .detector import GREY_FRAME
from .errors import EdgeError, GreyFrameWarning, ModelError
from .frames import Frame, Yuv420, frame_size
from .model.checks import require
from .model.file import LARGEST_MODEL
from .native import kernels
from .onnx_file import (
    FORMAT_VERSION,
    OUTPUTS,
    THRESHOLD,
    check_frame_size,
    check_seal,
    open_session,
    without_declared_size,
)
from .stages import parse_stages
from .timing import FrameProfile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from .parts.search import Search


class OnnxDetector:
    """Finds an export's classes in frames of any size, at any threshold. Any number of threads may share one.

    Its `effort`, `min_size` and `stages` were fixed when it was exported.
    """

    supports_regions = False
    back_end = "onnxruntime"

    def __init__(self, source: str | os.PathLike[str] | bytes, threads: int = 1) -> None:
        """Open a file, or its content."""
        self.threads = check_threads(threads)
        try:
            self._content = source if isinstance(source, bytes) else _read(Path(source))
            check_seal(self._content)
            self._open()
        except ModelError as error:
            raise ModelError(f"{'the export' if isinstance(source, bytes) else source}: {error}") from error

    def __repr__(self) -> str:
        return f"<OnnxDetector of {', '.join(self.classes)}: {'+'.join(self.stages)} on {self.back_end}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxDetector, (self._content, self.threads), {"threshold": self.threshold}

    def detect(
        self,
        frame: Frame,
        threshold: float | None = None,
        min_size: float | None = None,
        effort: str = "balanced",
        stages: str | Iterable[str] | None = None,
        *,
        regions: ArrayLike | None = None,
        search: Search | None = None,
        profile: FrameProfile | None = None,
    ) -> Detections:
        """Return the objects in a frame, as `Detector.detect` does. The defaults stand for the export's settings."""
        width, height = frame_size(frame)
        threshold = self.threshold if threshold is None else check_threshold(threshold)
        self._check_fixed(effort, min_size, stages)
        if regions is not None:
            raise EdgeError("an export always scans the whole frame: use the .edge model for regions")
        check_frame_size(width, height, self._finest_step)
        if profile is not None:
            profile.start()
        if not width or not height:
            return Detections.empty()
        if self._needs_colour and kernels("detect").Image(frame).is_grey():
            warnings.warn(GREY_FRAME, GreyFrameWarning, stacklevel=2)
        found = Detections(*self._session.run(OUTPUTS, {"image": _as_bgr(frame)}))
        found = found[found.confidence >= np.float32(threshold)]
        if profile is not None:
            profile.lap("onnxruntime")
        return found

    def classify(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse: the graph has no input for boxes."""
        raise EdgeError("an export cannot label given boxes: use the .edge model")

    def size_range(
        self, width: int, height: int, effort: str = "balanced", min_size: float | None = None
    ) -> tuple[float, float]:
        """Return about the smallest and the largest object size that a frame is searched for.

        A frame smaller than the training pictures is also searched for somewhat smaller objects.
        """
        self._check_fixed(effort, min_size, None)
        largest = math.sqrt(width * height)
        return min(self._smallest_object, largest), largest

    def _open(self) -> None:
        from onnxruntime import OrtValue

        # A weaker box never suppresses a stronger one, so any threshold can be applied to the results of 0.
        self._constants = {THRESHOLD: OrtValue.ortvalue_from_numpy(np.zeros((), np.float32))}  # outlives the session
        self._session = open_session(without_declared_size(self._content), self.threads, self._constants)
        texts = self._session.get_modelmeta().custom_metadata_map
        try:
            self._take_settings({name: json.loads(text) for name, text in texts.items() if name != "sha256"})
        except ModelError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"its metadata is damaged ({error!r})") from error

    def _take_settings(self, settings: dict[str, Any]) -> None:
        version = settings["format_version"]
        require(version <= FORMAT_VERSION, f"format version {version} is newer than this release reads: upgrade it")
        require(settings["kind"] == "detector", "it holds root posterior maps; the detector is the file without .parts")
        self.classes: tuple[str, ...] = tuple(settings["classes"])
        self.threshold = check_threshold(settings["threshold"])
        self.effort: str = settings["effort"]
        self.min_size: float | None = settings["min_size"]
        self.stages = parse_stages(settings["stages"])
        self.size: tuple[int, int] | None = settings["size"] and tuple(settings["size"])  # as declared: width, height
        self.provenance: dict[str, Any] = settings["provenance"]
        self.trained_on = np.frombuffer(base64.b64decode(settings["trained_on"]), "<u8")
        self._needs_colour = bool(settings["needs_colour"])
        self._finest_step, self._smallest_object = float(settings["finest_step"]), float(settings["smallest_object"])

    def _check_fixed(self, effort: str, min_size: float | None, stages: str | Iterable[str] | None) -> None:
        check_effort(effort)
        if effort not in ("balanced", self.effort):
            raise _fixed("effort", self.effort)
        if min_size is not None and check_min_size(min_size) != self.min_size:
            raise _fixed("min-size", f"{self.min_size:g}" if self.min_size else "the model's default")
        if stages is not None and stages not in ("all", ("all",)):
            chosen = tuple(name for name in parse_stages(stages) if name != "context" or len(self.classes) > 1)
            if chosen != self.stages:
                raise _fixed("stages", ",".join(self.stages))


def _fixed(option: str, value: str) -> EdgeError:
    return EdgeError(f"this export has {option} fixed at {value}: export again with --{option}, or use the .edge model")


def _read(path: Path) -> bytes:
    require(path.stat().st_size <= LARGEST_MODEL, f"over {LARGEST_MODEL >> 20} MB, so not from `edge-runtime export`")
    return path.read_bytes()


def _as_bgr(frame: Frame) -> NDArray[np.uint8]:
    if isinstance(frame, Yuv420):
        from .loop.picture import to_bgr

        return to_bgr(frame)
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(frame)[:, :, :3], (*frame.shape[:2], 3)))
