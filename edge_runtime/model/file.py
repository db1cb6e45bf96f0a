"""The .edge file: a zip of `manifest.json` and .npy arrays, which `numpy.load` opens too.

The zip's comment, at the very end, is the SHA-256 of every byte before it.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError
from ..files import write_atomically
from . import Model
from .checks import require
from .manifest import decode, encode
from .migrations import FORMAT_VERSION, MIGRATIONS

FORMAT = "edge-runtime"
LARGEST_MODEL = 256 << 20  # bytes, packed or unpacked
LARGEST_MANIFEST = 8 << 20
MOST_ARRAYS = 20_000

_MANIFEST = "manifest.json"
_SEAL = b"sha256:"
_SEAL_LENGTH = len(_SEAL) + 64
# The one header that `numpy.save` writes for plain arrays. Matching it keeps a file's text away from any evaluator.
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(\|[biu]1|<[iu][248]|<f[48])', 'fortran_order': False, "
    rb"'shape': \(((?:\d{1,9},? ?){0,8})\), \} *\n",
    re.DOTALL,
)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write `model` atomically. The same model always gives the same bytes."""
    write_atomically(path, model_to_bytes(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read and fully check a model, or raise ModelError."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            require(size <= LARGEST_MODEL, f"the file is over {LARGEST_MODEL >> 20} MB")
            return model_from_bytes(file.read(size))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def model_to_bytes(model: Model) -> bytes:
    """Return the content of a .edge file."""
    arrays: dict[str, np.ndarray] = {}
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **encode(model, "model", arrays)}
    members = {_MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    return pack(members)


def pack(members: dict[str, bytes]) -> bytes:
    """Zip `members` with fixed dates, and seal the result."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(_SEAL_LENGTH)
    body = buffer.getvalue()[:-_SEAL_LENGTH]
    return body + _seal(body)


def model_from_bytes(content: bytes) -> Model:
    """Check and decode the content of a .edge file."""
    require(content.startswith(b"PK"), "not an edge-runtime model")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = archive.infolist()
            require(len(entries) <= MOST_ARRAYS, f"it holds over {MOST_ARRAYS} arrays")
            require(sum(entry.file_size for entry in entries) <= LARGEST_MODEL, "it is too large when unpacked")
            # The version comes first: a later format may be sealed in another way.
            manifest, version = _read_manifest(archive)
            require(content[-_SEAL_LENGTH:] == _seal(content[:-_SEAL_LENGTH]), "damaged: the checksum does not match")
            arrays = {
                entry.filename.removesuffix(".npy"): _to_array(entry.filename, _read(archive, entry))
                for entry in entries
                if entry.filename != _MANIFEST
            }
        for migrate in MIGRATIONS[version - 1 :]:
            try:
                migrate(manifest, arrays)
            except (AttributeError, LookupError, TypeError) as error:
                raise ModelError(f"damaged: it does not hold what format {version} does") from error
        return decode(Model, manifest, "model", arrays)
    except ModelError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError) as error:
        raise ModelError(f"damaged or cut short ({error})") from error


def _seal(body: bytes) -> bytes:
    return _SEAL + hashlib.sha256(body).hexdigest().encode()


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    require(entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "damaged: unknown compression")
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # with no size, a false header would let it inflate without limit


def _read_manifest(archive: zipfile.ZipFile) -> tuple[dict[str, Any], int]:
    require(_MANIFEST in archive.namelist(), "not an edge-runtime model, or damaged: it has no manifest")
    entry = archive.getinfo(_MANIFEST)
    require(entry.file_size <= LARGEST_MANIFEST, "its manifest is too large when unpacked")
    manifest = json.loads(_read(archive, entry))
    require(isinstance(manifest, dict) and manifest.pop("format", None) == FORMAT, "not an edge-runtime model")
    version = manifest.pop("format_version", None)
    require(type(version) is int and version > 0, "damaged: it has no format version")
    require(version <= FORMAT_VERSION, f"format version {version} is newer than this release reads: upgrade it")
    return manifest, version


def _to_array(name: str, content: bytes) -> np.ndarray:
    header = _NPY_HEADER.match(content, endpos=256)
    if header is None:
        raise ModelError(f"{name} is not a plain array of numbers")
    dtype, shape = np.dtype(header[1].decode()), [int(side) for side in re.findall(rb"\d+", header[2])]
    require(math.prod(shape) * dtype.itemsize == len(content) - header.end(), f"{name} does not fill its shape")
    return np.frombuffer(content[header.end() :], dtype).reshape(shape)
