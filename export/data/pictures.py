"""Where a labelled picture's bytes are: in a file of its own, or inside its labelme file."""

from __future__ import annotations

import base64
import io
import os

from edge_export.data.parsing import parse_json, read_bytes
from edge_runtime.images import ImageError, ImageSource


def picture_source(path: str | os.PathLike[str]) -> ImageSource:
    """Return what `edge_runtime.images` should open. An embedded picture goes by its labelme file's path."""
    if not os.fspath(path).lower().endswith(".json"):
        return path
    try:
        return io.BytesIO(base64.b64decode(parse_json(read_bytes(os.fspath(path)))["imageData"]))
    except (ValueError, LookupError, TypeError):
        raise ImageError(path, 'its "imageData" is not a picture in base64') from None
