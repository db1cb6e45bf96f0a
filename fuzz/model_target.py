"""The model loader, then the kernels on whatever it accepts.

Inputs are sealed again after each change, so that they get past the checksum.
"""

from __future__ import annotations

import hashlib
import io
import random
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from target import Target, change_json

from edge_runtime import NativeDetector
from edge_runtime.cli.inspect import describe_model
from edge_runtime.model.file import model_from_bytes

_SEAL_LENGTH = len("sha256:") + 64
_FRAME = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)


def model_target(paths: Sequence[Path]) -> Target:
    """Return a target that starts from these models; small ones with every stage serve best."""
    seeds = [_zip(_unzip(path.read_bytes())) for path in paths or Path(__file__).parents[1].glob("tests/**/*.edge")]
    for seed in seeds:
        _load(seed)  # imports the stages' modules while they can still be instrumented
    return Target(_load, seeds, _change_member, 2 * max(map(len, seeds)))


def _load(data: bytes) -> None:
    body = data[:-_SEAL_LENGTH]
    model = model_from_bytes(body + b"sha256:" + hashlib.sha256(body).hexdigest().encode())
    describe_model(model)
    NativeDetector(model).detect(_FRAME, threshold=0.0, min_size=24, effort="fast", stages="all")


def _unzip(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {entry.filename: archive.open(entry).read(2**24) for entry in archive.infolist()}
    except Exception as error:
        raise ValueError("not a zip file any more") from error


def _zip(members: dict[str, bytes]) -> bytes:
    """Store without compression, which is many times quicker; only the manifest is deflated."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            method = zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method, 1)
        archive.comment = bytes(_SEAL_LENGTH)
    return buffer.getvalue()


def _change_member(data: bytes, rng: random.Random) -> bytes:
    """Change the manifest, or an array's values, type or shape, or put one array in another's place."""
    members = _unzip(data)
    name, action = rng.choice(list(members)), rng.random()
    content = members[name]
    if action < 0.5:
        members["manifest.json"] = change_json(members.get("manifest.json", b"{}"), rng)
    elif action < 0.7:
        at = rng.randrange(len(content))
        members[name] = (
            content[:at] + bytes([rng.choice((0, 1, 127, 128, 255, rng.randrange(256)))]) + content[at + 1 :]
        )
    elif action < 0.85:
        members[name] = members[rng.choice(list(members))]
    else:
        members[name] = _another_array(content, rng)
    return _zip(members)


def _another_array(content: bytes, rng: random.Random) -> bytes:
    try:
        array = np.atleast_1d(np.load(io.BytesIO(content)))
    except Exception as error:
        raise ValueError("not an array any more") from error
    buffer = io.BytesIO()
    changed = (array[:0], array[:-1], array[..., :0], array[..., 1:], array.ravel(), array[None], array.ravel()[0])
    np.save(buffer, rng.choice([*changed, np.zeros(array.shape, rng.choice("?bBhiqfd")), np.zeros_like(array)]))
    return buffer.getvalue()
