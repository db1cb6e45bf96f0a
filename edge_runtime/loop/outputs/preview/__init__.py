"""A live view for the browser, on which shapes are drawn. Nothing is encoded unless someone is looking."""

import json
import logging
import math
import threading
import time
import zlib
from collections import deque
from typing import Any

import cv2

from ....errors import EdgeError
from ....frames import frame_size, to_bgr
from ...object_counter import ObjectCounter
from ...results import Counts, Event, FrameResult
from ...settings import Settings
from ...shapes import Shapes
from ...source import FrameSource
from ...state import StateFile
from ..output import Output
from .server import EditConflict, Server

logger = logging.getLogger(__name__)

MAX_SHAPES, MAX_POINTS, MAX_NAME = 200, 200, 100
_WIDEST = 1280  # pixels that are sent: more are sharper, and slower to encode on a Pi
_WATCHED_SECONDS = 2.0
_STALE_SECONDS = 2.0
# The server outlives the loop by this long, for a page to learn why. A hidden tab asks once a second.
_END_SECONDS, _STOP_SECONDS = 1.3, 0.4


class Preview(Output):
    """What the page shows and changes. `Server` calls it, from several threads."""

    def __init__(self, settings: Settings, source: FrameSource, counter: ObjectCounter, state: StateFile) -> None:
        super().__init__("preview", capacity=1)
        self._settings, self._source, self._counter, self._state = settings, source, counter, state
        self._result: FrameResult | None = None
        self._outage: str | None = None
        self._end: str | None = None
        self._asked = self._watched = -math.inf
        self._offered: deque[FrameResult] = deque(maxlen=3)  # so that a picture goes with the boxes just sent
        self._encoded: tuple[FrameResult | None, bytes] = (None, b"")
        self._encoding, self._editing = threading.Lock(), threading.Lock()
        self._server = Server(str(settings.preview), self)

    def on_frame(self, result: FrameResult) -> None:
        """Keep the newest result."""
        self._result, self._outage = result, None

    def on_event(self, event: Event, counts: Counts) -> None:
        """Note an outage."""
        if event.type == "outage":
            self._outage = event.reason

    def is_watched(self) -> bool:
        """Return whether a visible page has asked lately."""
        return time.monotonic() - self._watched < _WATCHED_SECONDS

    def finish(self) -> None:
        """Tell the pages why the loop ends."""
        self._end = "finished" if self._source.finished and not self._source.live else "stopped"
        super().finish()

    def prepare(self) -> None:
        """Serve until the loop ends."""
        with self._server:
            while not self._finishing.is_set():
                self._server.handle_request()
            if time.monotonic() - self._asked < _WATCHED_SECONDS:
                until = time.monotonic() + (_END_SECONDS if self._end == "finished" else _STOP_SECONDS)
                while time.monotonic() < until:
                    self._server.handle_request()

    def status(self, is_visible: bool) -> dict[str, Any]:
        """Return all that the page shows but the picture, as JSON types."""
        now = self._asked = time.monotonic()
        if is_visible:
            self._watched = now
        status = {
            "source": self._source.name,
            "outage": self._outage,
            "end": self._end,
            "warnings": self._counter.warnings,
            "anchor": self._settings.anchor,
            "stale_after": max(_STALE_SECONDS, 1.5 / self._source.fps),
            **_describe(self._state.shapes),
        }
        if result := self._result:
            if is_visible and not (self._offered and self._offered[-1] is result):
                self._offered.append(result)
            weak = [record for record in result.weak.to_records(result.classes) if record["tracker_id"] > 0]
            status |= result.to_record() | {"weak": weak, "size": frame_size(result.frame.image)}
            status |= {"fps": round(result.fps, 1), "age": now - result.frame.captured - result.latency}
        return status | {"counts": self._counter.counts}

    def picture(self, frame: str) -> bytes:
        """Return the frame of that number, or else the newest, as JPEG. It is encoded once for all viewers."""
        self._watched = time.monotonic()
        result = next((offer for offer in self._offered.copy() if str(offer.frame.index) == frame), self._result)
        with self._encoding:
            if result and result is not self._encoded[0]:
                image = to_bgr(result.frame.image)
                if (scale := _WIDEST / max(image.shape)) < 1:
                    size = [max(round(side * scale), 1) for side in frame_size(image)]
                    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
                self._encoded = result, cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
            return self._encoded[1]

    def edit(self, body: bytes) -> dict[str, Any]:
        """Take the `shapes` that a page has made from those of `version`, and return them as `status` would."""
        try:
            request = json.loads(body)
            version, shapes = request["version"], _read_shapes(request["shapes"])
        except EdgeError:
            raise
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise EdgeError("expected a version, and shapes that each have a kind, a name and points") from None
        with self._editing:
            if version != _describe(self._state.shapes)["version"]:
                raise EditConflict
            try:
                self._state.edit(shapes)
            except (OSError, EdgeError) as error:
                logger.warning("the edited shapes will not outlast a restart: %s", error)
                return _describe(shapes) | {"unsaved": str(error)}
        return _describe(shapes)


def _describe(shapes: Shapes) -> dict[str, Any]:
    listed = [{"kind": kind, "name": name, "points": points} for (kind, name), points in shapes.to_points().items()]
    return {"shapes": listed, "version": zlib.crc32(json.dumps(listed).encode())}


def _read_shapes(listed: list[dict[str, Any]]) -> Shapes:
    if len(listed) > MAX_SHAPES or any(len(shape["points"]) > MAX_POINTS for shape in listed):
        raise EdgeError(f"there can be {MAX_SHAPES} shapes at most, of {MAX_POINTS} points each")
    points = {}
    for shape in listed:
        kind, name = shape["kind"], shape["name"]
        if not 0 < len(name) <= MAX_NAME:
            raise EdgeError(f"a name must have 1 to {MAX_NAME} characters")
        if (kind, name) in points:
            raise EdgeError(f"there is a {kind} named {name!r} already")
        points[kind, name] = shape["points"]
    return Shapes.from_points(points)
