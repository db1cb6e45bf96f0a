"""Keeping zone and line totals over a restart."""

import json
import logging
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from ...errors import EdgeError
from ...files import write_atomically
from ..results import Counts, Event, Totals
from ..settings import Settings
from ..source import FrameSource
from .output import Output

logger = logging.getLogger(__name__)

SAVE_EVERY = 10.0  # seconds: what a power cut can lose, against wear on the card


def default_state_path(spec: object, source: FrameSource, classes: Sequence[str], settings: Settings) -> Path | None:
    """Return a file of this camera's own. A video's counts start at zero, and get none."""
    if not (source.live and (settings.zones or settings.lines)):
        return None
    address = source.name if isinstance(spec, FrameSource) else re.sub(r"://.*@", "://", str(spec))
    key = zlib.crc32(json.dumps([settings.name, address, sorted(classes)]).encode())
    folder = os.environ.get("STATE_DIRECTORY", "").partition(":")[0] or Path(
        os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "edge-runtime"
    )
    return Path(folder, f"totals-{key:08x}.json")


def load_totals(path: Path) -> Totals | None:
    """Return the saved totals, or None if there are none yet. Any other file is left alone."""
    logger.info("totals are kept in %s", path)
    if not path.exists():
        return None
    try:
        text = path.read_bytes()
        if not text.strip():
            return None
        saved = json.loads(text)
        return Totals(
            zones={name: int(total) for name, total in saved["zones"].items()},
            lines={
                name: {way: int(totals[way]) for way in ("forward", "backward")}
                for name, totals in saved["lines"].items()
            },
        )
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise EdgeError(f"{path} is not a file of totals; mend it, or delete it") from error


class TotalsFile(Output):
    """Saves the totals when they change, but not more often than `SAVE_EVERY`."""

    def __init__(self, path: Path, saved: Totals | None) -> None:
        super().__init__(str(path), capacity=2)
        self._path = path
        self._saved = saved or Totals(zones={}, lines={})
        self._unsaved: Counts | None = None
        self._last_saved: Counts | None = None

    def on_event(self, event: Event, counts: Counts) -> None:
        """Note new totals."""
        if event.total is not None:
            self._unsaved = counts
            if not self._items:
                self.submit(None)

    def write(self, item: None) -> None:
        """Save, then rest."""
        try:
            self.release()
        finally:
            self._finishing.wait(SAVE_EVERY)

    def release(self) -> None:
        """Save the newest totals. Those of zones and lines that are not in use now are kept."""
        counts = self._unsaved
        if counts and counts is not self._last_saved:
            totals = Totals(
                zones=self._saved["zones"] | counts["zones"],
                lines=self._saved["lines"] | counts["lines"],
            )
            write_atomically(self._path, json.dumps(totals, indent=1).encode())
            self._last_saved = counts
