"""Keeping cameras' and brokers' passwords out of messages."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, TextIO

_CREDENTIALS = re.compile(r":(?!//)\S*@")
_PASSWORD_FIELD = re.compile(r"((?:pass|passwd|password|pwd|psw|pw)=)[^\s&'\"]+", re.IGNORECASE)


def redact(url: str) -> str:
    """Cut a URL down to scheme, host and port: cameras take passwords in paths and queries too."""
    scheme, separator, rest = url.partition("://")
    if not separator or "@" in scheme:
        return _mask(re.sub(r":.*@", ":***@", url))  # a URL without its scheme, or with a slip in it
    authority, *tail = re.split(r"[/?#]", rest, maxsplit=1)
    # An "@" further on may end a password that holds a slash, so the host is unknown.
    host = "***" if "@" in "".join(tail) else authority.rpartition("@")[2]
    return f"{scheme}://{host}"


@contextmanager
def hidden_from_stderr(arguments: Sequence[str]) -> Iterator[None]:
    """Redact whatever is written to stderr: these arguments wherever they are quoted, and what looks like a login."""
    stderr = sys.stderr
    sys.stderr = _Redacting(stderr, arguments)
    try:
        yield
    finally:
        sys.stderr = stderr


class _Redacting:
    def __init__(self, stream: TextIO, arguments: Sequence[str]) -> None:
        self._stream = stream
        values = [text.partition("=")[2] if text.startswith("--") else text for text in arguments]
        self._replacements = {
            spelling: redact(value)
            for value in sorted(values, key=len, reverse=True)
            if redact(value) != value
            for spelling in (value, repr(value)[1:-1], str(PurePath(value)))
        }

    def write(self, text: str) -> int:
        for secret, safe in self._replacements.items():
            text = text.replace(secret, safe)
        return self._stream.write(_mask(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _mask(text: str) -> str:
    return _PASSWORD_FIELD.sub(r"\1***", _CREDENTIALS.sub(":***@", text))
