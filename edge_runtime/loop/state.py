"""The state file: a camera's totals, and the changes to its shapes that were made in the preview.

Several loops may share one. Each change is merged into the file as it then stands, under a lock.
"""

import json
import logging
import os
import re
import sys
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import EdgeError
from ..files import write_atomically
from .settings import Settings
from .shapes import Point, Shapes
from .source import FrameSource
from .totals import DIRECTIONS, ENTRIES, NOTHING, UNKNOWN_CLASS, ShapeKey, Tallies, Tally, key_of

logger = logging.getLogger(__name__)

FORMAT = 2
# A change is saved at once, but in the long run only this often: what a kill can lose, against wear on the card.
_SAVE_EVERY = 1.0  # seconds
_SAVES_IN_A_BURST = 20
_MOST_TALLIES = 1000  # those that changed longest ago are dropped


class _Edit(NamedTuple):
    """It holds for as long as the options give the shape as they did then. None stands for no shape."""

    given: tuple[Point, ...] | None
    points: tuple[Point, ...] | None


@dataclass
class _Content:
    tallies: dict[tuple[ShapeKey, str], Tally] = field(default_factory=dict)  # by shape and view
    edits: dict[tuple[str, str], _Edit] = field(default_factory=dict)  # by kind and name


def camera_key(spec: object, source: FrameSource, classes: Sequence[str], settings: Settings) -> str:
    """Return eight digits that stand for a camera, its name and the model's classes. They hold no password."""
    if isinstance(spec, FrameSource):
        address = source.name
    else:
        address = re.sub(r"://.*@", "://", str(spec)) if source.live else os.path.realpath(str(spec))
    return f"{zlib.crc32(json.dumps([settings.name, address, sorted(classes)]).encode()):08x}"


class StateFile:
    """Any thread may use it.

    Attributes:
        keeps_totals: A video's totals start from zero, unless the settings name a file.
        shapes: Those of the settings, as edited. Replaced, never changed.
        tallies: The newest totals. The loop replaces them, and `save_totals` writes them.
    """

    def __init__(self, settings: Settings, camera: str, live: bool) -> None:
        folder = os.environ.get("STATE_DIRECTORY", "").partition(":")[0] or Path(
            os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"),  # noqa: PTH111 (never raises)
            "edge-runtime",
        )
        self.camera, self.path = camera, settings.state or Path(folder, f"totals-{camera}.json")
        self.keeps_totals = live or settings.state is not None
        # Loops that share the default file watch one camera, so on one shape they count the same objects.
        self._adds_up = settings.state is not None
        picture = settings.picture
        self._view = f"rotate {picture.rotate}, roi {','.join(f'{side:g}' for side in picture.roi or (0, 0, 1, 1))}"
        self._given = settings.shapes.to_points()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._next_save = 0.0

        content = self._read()
        edits = {key: edit.points for key, edit in content.edits.items() if edit.given == self._given.get(key)}
        self.shapes = Shapes.from_points({key: points for key, points in (self._given | edits).items() if points})
        if edits:
            names = ", ".join(f"{kind} {name!r}" for kind, name in edits)
            logger.info("as edited in the preview and kept in %s: %s", self.path, names)
        self._saved: Tallies = {}
        if self.keeps_totals:
            self._saved = {key: tally for (key, view), tally in content.tallies.items() if view in (self._view, "")}
            if self.shapes.zones or self.shapes.lines:
                logger.info("totals are kept in %s", self.path)
        self._counted = dict(self._saved)  # what each shape had when it was last merged
        self.tallies = dict(self._saved)
        self._heirs: set[ShapeKey] = set()  # shapes that take over totals which were saved under a name alone
        for key in map(key_of, (*self.shapes.zones, *self.shapes.lines)):
            if key not in self._saved and (by_name := self._saved.get(key._replace(points=None))):
                self.tallies[key] = self._counted[key] = by_name
                self._heirs.add(key)

    @property
    def is_waiting(self) -> bool:
        """Whether `save_totals` would have to wait."""
        return time.monotonic() < self._next_save and not self._closing.is_set() and bool(self._unsaved())

    def save_totals(self) -> None:
        """Write `tallies` if they have changed. In a long run of changes, it waits for its turn."""
        if not self._unsaved():
            return
        self._closing.wait(max(self._next_save - time.monotonic(), 0))
        with self._lock:
            if unsaved := self._unsaved():
                self._next_save = max(self._next_save, time.monotonic() - _SAVES_IN_A_BURST * _SAVE_EVERY) + _SAVE_EVERY
                with self._changing() as content:
                    for key, tally in unsaved.items():
                        theirs = NOTHING
                        if key in self._heirs:
                            theirs = content.tallies.pop((key._replace(points=None), ""), NOTHING)
                        theirs = content.tallies.pop((key, self._view), theirs)
                        content.tallies[key, self._view] = self._merge(tally, theirs, self._counted.get(key, NOTHING))
                self._saved, self._counted = self._saved | unsaved, self._counted | unsaved

    def edit(self, shapes: Shapes) -> None:
        """Take other shapes, and save them. They are taken even if saving raises."""
        with self._lock:
            old, new, self.shapes = self.shapes.to_points(), shapes.to_points(), shapes
            with self._changing() as content:
                for key in old | new:
                    if new.get(key) != old.get(key):
                        content.edits[key] = _Edit(self._given.get(key), new.get(key))
                content.edits = {key: edit for key, edit in content.edits.items() if edit.given != edit.points}

    def stop_waiting(self) -> None:
        """Let saves go ahead at once, since the loop is ending."""
        self._closing.set()

    def _unsaved(self) -> Tallies:
        tallies, saved = self.tallies, self._saved
        return {key: tally for key, tally in tallies.items() if self.keeps_totals and tally != saved.get(key)}

    def _merge(self, ours: Tally, theirs: Tally, counted: Tally) -> Tally:
        numbers = dict(theirs.numbers)
        for cell, number in ours.numbers.items():
            added = number - counted.numbers.get(cell, 0) if self._adds_up else 0
            numbers[cell] = max(number, numbers.get(cell, 0) + added)
        return ours._replace(numbers=numbers)

    @contextmanager
    def _changing(self) -> Iterator[_Content]:
        folder = self.path.resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            content = self._read()
            yield content
            write_atomically(self.path, _format(content).encode())

    def _read(self) -> _Content:
        """Any other file is refused, and left alone."""
        text = self.path.read_bytes() if os.path.isfile(self.path) else b""  # noqa: PTH113 (never raises)
        try:
            return _parse(json.loads(text)) if text.strip() else _Content()
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise EdgeError(f"{self.path} is not a file of totals; mend it, or delete it") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The file itself is replaced at each save, so the lock is on its folder."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _format(content: _Content) -> str:
    totals = []
    for (key, view), tally in list(content.tallies.items())[-_MOST_TALLIES:]:
        by_class: dict[str, dict[str, int]] = {}
        for (label, what), number in tally.numbers.items():
            by_class.setdefault(label, {})[what] = number
        totals.append(key._asdict() | {"view": view, "by_class": by_class, "inside": tally.inside})
    edits = [{"kind": kind, "name": name} | edit._asdict() for (kind, name), edit in content.edits.items()]
    return json.dumps({"format": FORMAT, "totals": totals, "edits": edits})


def _parse(saved: dict[str, Any]) -> _Content:
    if "format" not in saved:
        saved = _from_format_1(saved)
    if saved["format"] != FORMAT:
        raise ValueError("another format")
    content = _Content()
    for entry in saved["totals"]:
        numbers = {(label, what): int(n) for label, row in entry["by_class"].items() for what, n in row.items()}
        key = ShapeKey(entry["kind"], entry["name"], _points(entry["points"]))
        content.tallies[key, entry["view"]] = Tally(numbers, None if entry["inside"] is None else int(entry["inside"]))
    for entry in saved["edits"]:
        content.edits[entry["kind"], entry["name"]] = _Edit(_points(entry["given"]), _points(entry["points"]))
    Shapes.from_points({key: edit.points for key, edit in content.edits.items() if edit.points})
    return content


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Its totals have only a name, and go to the first shape that bears it."""
    rows = [("zone", name, {ENTRIES: total}) for name, total in saved["zones"].items()]
    rows += [("line", name, {way: totals[way] for way in DIRECTIONS}) for name, totals in saved["lines"].items()]
    unknown = {"points": None, "view": "", "inside": None}
    totals = [{"kind": kind, "name": name, "by_class": {UNKNOWN_CLASS: row}, **unknown} for kind, name, row in rows]
    return {"format": FORMAT, "totals": totals, "edits": []}


def _points(saved: Any) -> tuple[Point, ...] | None:
    return None if saved is None else tuple((float(x), float(y)) for x, y in saved)
