"""Numbered files in a folder, of which the oldest are deleted to stay under a size."""

import errno
import re
import shutil
from collections import deque
from pathlib import Path

# Left free on the disk, so that a recording can still be closed and the totals saved.
RESERVE_BYTES = 16_000_000
_MAX_FILES = 10_000


class NumberedFiles:
    """Files named `<prefix><8 digits>[-note]<suffix>`. No other file is ever touched.

    Their order is in the number and not in a date, since a board's clock jumps.
    """

    def __init__(self, folder: Path, prefix: str, suffix: str, budget: float) -> None:
        self._folder, self._prefix, self._suffix, self._budget = folder, prefix, suffix, budget
        folder.mkdir(parents=True, exist_ok=True)
        pattern = re.compile(rf"{re.escape(prefix)}([0-9]{{8}})(-.*)?{re.escape(suffix)}")
        matches = (pattern.fullmatch(path.name) for path in folder.iterdir())
        found = sorted((int(match[1]), match[0]) for match in matches if match)
        self._number = found[-1][0] if found else 0
        self._files = deque((name, (folder / name).stat().st_size) for _, name in found)
        self._bytes = sum(size for _, size in self._files)

    def next_path(self, note: str = "") -> Path:
        """Return the name for a new file; call `add` once it is written."""
        self._number += 1
        return self._folder / f"{self._prefix}{self._number:08d}{note}{self._suffix}"

    def add(self, path: Path) -> None:
        """Count a new file in, and delete old ones as needed."""
        self._files.append((path.name, path.stat().st_size))
        self._bytes += self._files[-1][1]
        while self._bytes > self._budget or len(self._files) > _MAX_FILES:
            name, size = self._files.popleft()
            self._bytes -= size
            (self._folder / name).unlink(missing_ok=True)


class RollingFile:
    """A file that is moved aside to a numbered one whenever it has used its share of a cap."""

    def __init__(self, path: Path, cap: float) -> None:
        self.path = path
        self.limit = cap / 4
        # A tenth is slack for what a writer adds between two looks at its size.
        self._budget = 0.9 * cap - self.limit

    def roll(self) -> None:
        """Move the file aside, if it holds anything."""
        if self.path.is_file() and self.path.stat().st_size:
            path = self.path
            older = NumberedFiles(path.parent, f"{path.stem}.", path.suffix, self._budget)
            older.add(path.rename(older.next_path()))


def require_space(folder: Path) -> None:
    """Raise OSError if the disk is nearly full."""
    if shutil.disk_usage(folder).free < RESERVE_BYTES:
        raise OSError(errno.ENOSPC, "the disk is nearly full")
