"""The guard on every output path: no input is written over, nor a file that the user did not name.

A file whose name the product chooses is marked when written, and replaced or deleted only while the mark still
matches its name and content. The mark is an extended attribute, or a hidden file where the system has none.
"""

from __future__ import annotations

import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .errors import EdgeError
from .files import write_atomically

_ATTRIBUTE = "user.edge-runtime"
_MARKS_FOLDER = ".edge-runtime"
_CHECKED_BYTES = 4 << 20  # of a file's start: all of a picture or report, and little of a recording


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | os.PathLike[str] | None] = ()) -> None:
    """Refuse an output that is one of the inputs or another output, under any spelling or link.

    Both may be files or folders. `inputs` is consumed only if an output exists, so it may be slow to list.
    """
    taken: dict[object, Path] = {}
    for output in filter(None, outputs):
        if re.match(r"[A-Za-z]{2,}:[/\\]", str(output)):
            raise EdgeError(f"an output must be a file or folder, not the URL {output.parts[0]}//...")
        key = _identity(output) or os.path.realpath(output)
        if key in taken and not output.is_char_device():
            raise EdgeError(f"{output} is named for two outputs, and each needs a file of its own")
        taken[key] = output
    if any(isinstance(key, tuple) for key in taken):
        for given in filter(None, inputs):
            if clash := taken.get(_identity(given)):
                alias = "" if Path(given) == clash else f" ({os.fspath(given)})"
                raise EdgeError(f"{clash} is an input{alias}, and would be overwritten; choose another name")


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to go on if one of these names, which the product chose, holds a file of the user's."""
    for path in paths:
        if not is_replaceable(path):
            raise EdgeError(
                f"{path} is not as edge-runtime wrote it, and this would replace it; move it, or choose another place"
            )


def is_replaceable(path: Path) -> bool:
    """Return whether nothing is there, or only what the product wrote."""
    return not os.path.lexists(path) or is_own(path)


def write_own(path: Path, data: bytes) -> None:
    """Write a file whose name the product chose, unless the user has one there."""
    check_replaceable([path])
    write_atomically(path, data)
    mark_own(path)


def mark_own(path: Path, growing: bool = False) -> None:
    """Note that the product wrote this file. One that is `growing` stays its own when more is appended."""
    size = path.stat().st_size
    mark = b"%d %d %d" % (size, _checksum(path, size), growing and size > 0)
    if sys.platform == "linux":
        with suppress(OSError):  # as on FAT
            os.setxattr(path, _ATTRIBUTE, mark)
            return
    _mark_file(path).parent.mkdir(exist_ok=True)
    _mark_file(path).write_bytes(mark)


def is_marked(path: Path) -> bool:
    """Return whether the file has a mark, without reading it as `is_own` does."""
    return bool(_read_mark(path))


def is_own(path: Path) -> bool:
    """Return whether the product wrote this file, and nobody has renamed or changed it since."""
    try:
        size, checksum, growing = map(int, _read_mark(path).split())
        status = path.lstat()
        fits = status.st_size >= size if growing else status.st_size == size
        return stat.S_ISREG(status.st_mode) and fits and _checksum(path, size) == checksum
    except (OSError, ValueError):
        return False


def delete_own(path: Path) -> None:
    """Delete the file if it is the product's own."""
    if is_own(path):
        path.unlink(missing_ok=True)
    _mark_file(path).unlink(missing_ok=True)


def _identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _mark_file(path: Path) -> Path:
    return path.parent / _MARKS_FOLDER / f"{path.name}.mark"


def _read_mark(path: Path) -> bytes:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        return _mark_file(path).read_bytes()
    return b""


def _checksum(path: Path, size: int) -> int:
    with path.open("rb") as file:
        return zlib.crc32(file.read(min(size, _CHECKED_BYTES)), zlib.crc32(os.fsencode(path.name)))
