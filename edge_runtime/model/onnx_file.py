"""An exported .onnx file: plain ONNX, whose last metadata entry is the SHA-256 of every byte before it."""

from __future__ import annotations

import hashlib
from typing import Any

from ..errors import EdgeError, ModelError
from .checks import require

PRODUCER = "edge-runtime"
FORMAT_VERSION = 2
OUTPUTS = ["xyxy", "confidence", "class_id"]
THRESHOLD = "threshold"  # the name of the graph's constant: one for each class, or in format 1 for all
CHECKSUM_LENGTH = 64
MOST_GRAPH_PIXELS = 64_000_000  # in a frame or its finest level, of which the graph holds several float copies


def checksum(body: bytes) -> bytes:
    """Return the bytes that end a file."""
    return hashlib.sha256(body).hexdigest().encode()


def check_seal(content: bytes) -> None:
    """Raise ModelError unless `export` wrote exactly these bytes."""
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


def parse(content: bytes) -> Any:
    """Return a file's ModelProto."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model_from_string(content)
    except DecodeError as error:
        raise ModelError("not an ONNX file, or a damaged one: onnx cannot load it") from error


def unrestricted(content: bytes) -> bytes:
    """Return an export that takes any frame size and has a threshold of 0. onnxruntime has no option for either.

    The graph always could take any size. A weaker box never affects a stronger one, so a threshold can follow.
    """
    model = parse(content)
    for side in model.graph.input[0].type.tensor_type.shape.dim[:2]:
        side.ClearField("dim_value")
    for constant in model.graph.initializer:
        if constant.name == THRESHOLD:
            constant.raw_data = bytes(len(constant.raw_data))
    return model.SerializeToString()


def open_session(content: bytes | str, threads: int) -> Any:
    """Return an onnxruntime session on the CPU, for a file's content or its path."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # so that threads sleep between frames
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base
        raise ModelError(f"onnxruntime {onnxruntime.__version__} cannot load it: {error}") from error
