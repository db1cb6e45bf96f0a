"""Numbered files in a folder, of which the oldest are deleted to stay under a size."""

import errno
import math
import os
import re
import shutil
from collections import deque
from pathlib import Path

from ...guard import delete_own, is_marked, is_own, mark_own
from ..settings import STDOUT, Settings

# Left free on the disk, so that a recording can still be closed and the totals saved.
RESERVE_BYTES = 16_000_000
SNAPSHOT_NAMES, CLIP_NAMES = ("event-", ".jpg"), ("clip-", ".mp4")
_MAX_FILES = 10_000  # more would make a folder slow to open


class NumberedFiles:
    """Files named `<prefix><8 digits>[-note]<suffix>`. Only those that the loop wrote are counted or deleted.

    Their order is in the number and not in a date, since a board's clock jumps.
    """

    def __init__(self, folder: Path, prefix: str, suffix: str, budget: float) -> None:
        self._folder, self._prefix, self._suffix, self._budget = folder, prefix, suffix, budget
        folder.mkdir(parents=True, exist_ok=True)
        found = find_numbered(folder, prefix, suffix)
        self._number = found[-1][0] if found else 0
        self._files = deque((path.name, path.stat().st_size) for _, path in found)
        self._bytes = sum(size for _, size in self._files)

    def next_path(self, note: str = "") -> Path:
        """Return a free name for a new file; call `add` once it is written."""
        while True:
            self._number += 1
            path = self._folder / f"{self._prefix}{self._number:08d}{note}{self._suffix}"
            if not os.path.lexists(path):
                return path

    def claim(self, path: Path) -> None:
        """Mark a file that is still being written, so that a later run counts it in if this one is killed."""
        mark_own(path, growing=True)

    def add(self, path: Path) -> None:
        """Mark a new file as the loop's own, and delete older ones as needed."""
        mark_own(path)
        self._files.append((path.name, path.stat().st_size))
        self._bytes += self._files[-1][1]
        most = _MAX_FILES if self._budget < math.inf else math.inf
        while len(self._files) > 1 and (self._bytes > self._budget or len(self._files) > most):
            name, size = self._files.popleft()
            self._bytes -= size
            delete_own(self._folder / name)


def find_numbered(folder: Path, prefix: str, suffix: str) -> list[tuple[int, Path]]:
    """Return the numbered files that the loop has written there, oldest first, each after its number."""
    pattern = re.compile(rf"{re.escape(prefix)}([0-9]{{8}})(-.*)?{re.escape(suffix)}")
    matches = ((pattern.fullmatch(path.name), path) for path in (folder.iterdir() if folder.is_dir() else ()))
    return sorted((int(match[1]), path) for match, path in matches if match and is_marked(path))


class RollingFile:
    """A file that is moved aside to a numbered one whenever it has used a quarter of a cap."""

    def __init__(self, path: Path, cap: float) -> None:
        self.path = path
        self.limit = cap / 4
        # A tenth is slack for what a writer adds between two looks at its size.
        self._budget = (0.9 - 1 / 4) * cap

    def claim(self) -> None:
        """Mark the file as the loop's own. Call it after the first write to a new or emptied file."""
        mark_own(self.path, growing=True)

    def roll(self) -> None:
        """Move the file aside, if it holds anything. It is deleted in its turn only if the loop wrote all of it."""
        path = self.path
        if path.is_file() and path.stat().st_size:
            older = NumberedFiles(path.parent, f"{path.stem}.", path.suffix, self._budget)
            if is_own(path):
                older.add(path.rename(older.next_path()))
            else:
                path.rename(older.next_path("-kept"))


def paths_at_risk(settings: Settings) -> list[Path]:
    """Return all that a loop may write or delete: the files and folders that it is given, and its numbered files."""
    files = [path for path in settings.files if path != STDOUT]
    numbered = [found for path in files for found in find_numbered(path.parent, f"{path.stem}.", path.suffix)]
    for folder, names in ((settings.snapshots, SNAPSHOT_NAMES), (settings.clips, CLIP_NAMES)):
        numbered += find_numbered(folder, *names) if folder else []
    # Snapshots and clips may share a folder. Collected frames may not: drawn-on pictures would pass for backgrounds.
    folders = [*{folder.resolve() for folder in (settings.snapshots, settings.clips) if folder}, settings.collect]
    return [*files, *filter(None, folders), *(path for _, path in numbered)]


def require_space(folder: Path) -> None:
    """Raise OSError if the disk is nearly full."""
    if shutil.disk_usage(folder).free < RESERVE_BYTES:
        raise OSError(errno.ENOSPC, "the disk is nearly full")
