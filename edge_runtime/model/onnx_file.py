"""An exported .onnx file: plain ONNX, whose last metadata entry is the SHA-256 of every byte before it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ..errors import EdgeError, ModelError
from .checks import require

PRODUCER = "edge-runtime"
FORMAT_VERSION = 1
OUTPUTS = ["xyxy", "confidence", "class_id"]
THRESHOLD = "threshold"  # the name of the graph's constant
CHECKSUM_LENGTH = 64
MOST_GRAPH_PIXELS = 64_000_000  # in a frame or its finest level, of which the graph holds several float copies

# The declaration of the input `image`, in protobuf's encoding, around the tags of its height and width.
_DECLARED_SIZE = re.compile(rb"(\n\x05image\x12.\n.\x08\x02\x12.\n.)\x08([\x80-\xff]*[\x00-\x7f]\n.)\x08", re.DOTALL)
_UNUSED_TAG = b"\x78"


def checksum(body: bytes) -> bytes:
    """Return the bytes that end a file."""
    return hashlib.sha256(body).hexdigest().encode()


def check_seal(content: bytes) -> None:
    """Raise ModelError unless `export` wrote exactly these bytes. Nothing else is given to onnxruntime."""
    require(
        PRODUCER.encode() in content[:32],
        "not an ONNX file from `edge-runtime export`: it is from another tool, or damaged",
    )
    require(
        content[-CHECKSUM_LENGTH:] == checksum(content[:-CHECKSUM_LENGTH]),
        "damaged, cut short or edited since its export: the checksum does not match",
    )


def check_frame_size(width: int, height: int, finest_step: float) -> None:
    """Refuse a frame that would take the graph many gigabytes."""
    most = MOST_GRAPH_PIXELS * min(finest_step, 1) ** 2
    if width * height > most:
        advice = ", or export with a larger --min-size" if finest_step < 1 else ""
        raise EdgeError(
            f"a frame of {width}x{height} is past this export's limit of {most / 1e6:.0f} megapixels: "
            f"reduce the frame, or use the .edge model{advice}"
        )


def without_declared_size(content: bytes) -> bytes:
    """Return a file whose input takes any size. The graph always could: `--size` only declares one.

    onnxruntime has no option for this. A side under a tag that ONNX does not use is unknown, and no length changes.
    """
    return _DECLARED_SIZE.sub(rb"\1" + _UNUSED_TAG + rb"\2" + _UNUSED_TAG, content, count=1)


def open_session(content: bytes, threads: int, constants: Mapping[str, Any] | None = None) -> Any:
    """Return an onnxruntime session on the CPU. `constants` are OrtValues to use in place of the graph's own."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # so that threads sleep between frames
    for name, value in (constants or {}).items():
        options.add_initializer(name, value)
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base
        raise ModelError(f"onnxruntime {onnxruntime.__version__} cannot load it: {error}") from error
