"""Writing files without losing the old ones, and naming them after users' text."""

from __future__ import annotations

import os
from pathlib import Path

from .errors import EdgeError

_LONGEST_NAME = 120


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace `path` with `data`. After an interrupt, a full disk or a power cut it is either old or new, and whole."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise EdgeError(f"{path} exists and is not an ordinary file")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    """Return `text` as one path component. Different texts give different names."""
    name = "".join(
        letter if letter.isalnum() or letter in "-_" else "".join(f"%{byte:02X}" for byte in _utf8(letter))
        for letter in text
    )
    if len(_utf8(name)) <= _LONGEST_NAME:
        return name or "%"
    from hashlib import sha256

    return f"{name[: _LONGEST_NAME // 4]}~{sha256(_utf8(text)).hexdigest()[:16]}"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
