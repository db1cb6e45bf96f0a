"""The .edge file: round trips, damage and failed writes."""

import errno
import io
import json
import os
import zipfile

import numpy as np
import pytest
from native.random_models import random_frame, random_model

import edge_runtime
from edge_runtime import ModelError, NativeDetector
from edge_runtime.model.file import LARGEST_MODEL, model_from_bytes, model_to_bytes, pack, save_model

MODEL = random_model()
CONTENT = model_to_bytes(MODEL)


def members():
    with zipfile.ZipFile(io.BytesIO(CONTENT)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_manifest(change):
    files = members()
    manifest = json.loads(files["manifest.json"])
    change(manifest)
    return pack(files | {"manifest.json": json.dumps(manifest).encode()})


def with_array(name, change):
    files, buffer = members(), io.BytesIO()
    np.save(buffer, change(np.load(io.BytesIO(files[f"model/{name}.npy"]))), allow_pickle=True)
    return pack(files | {f"model/{name}.npy": buffer.getvalue()})


def test_a_saved_model_detects_the_same_and_saves_the_same(tmp_path):
    save_model(MODEL, tmp_path / "m.edge")
    loaded, frame = edge_runtime.load(tmp_path / "m.edge"), random_frame(np.random.default_rng(0), 90, 70)
    assert loaded.detect(frame, 0.0) == NativeDetector(MODEL).detect(frame, 0.0)
    assert model_to_bytes(loaded.model) == CONTENT
    with np.load(tmp_path / "m.edge") as arrays:
        np.testing.assert_array_equal(arrays["model/boost/cascades/0/leaves"], MODEL.boost.cascades[0].leaves)


def test_every_cut_and_flipped_bit_is_refused():
    rng = np.random.default_rng(0)
    for place in [*range(40), *rng.integers(len(CONTENT), size=150), *range(len(CONTENT) - 100, len(CONTENT))]:
        flipped = bytearray(CONTENT)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in (CONTENT[:place], bytes(flipped)):
            with pytest.raises(ModelError):
                model_from_bytes(damaged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_manifest(lambda manifest: manifest.update(format_version=99)), "newer"),
        (with_manifest(lambda manifest: manifest.update(threshold="high")), "threshold"),
        (with_manifest(lambda manifest: manifest.update(classes=["a"])), "other classes"),
        (with_manifest(lambda manifest: manifest["boost"]["cascades"][0].update(classes=[3])), "class is out of range"),
        (with_manifest(lambda manifest: manifest["boost"]["cascades"][0].update(classes=[-1])), "class"),
        (with_manifest(lambda manifest: manifest["boost"]["cascades"][0].update(columns=2)), "cells"),
        (with_manifest(lambda manifest: manifest["boost"]["verifier"].update(rows=30)), "last layer"),
        (with_array("boost/cascades/0/cells", lambda cells: cells + np.uint8(100)), "cells"),
        (with_array("boost/cascades/0/leaves", lambda leaves: leaves[:-1]), "leaves"),
        (with_array("boost/efforts/0/fusion", lambda fusion: fusion * np.nan), "fusion"),
        (with_array("trained_on", lambda _: np.array([print], object)), "not a plain array"),
        (pack({"weights.npy": b""}), "not an edge-runtime model"),
        (b"\x80\x04a pickle", "not an edge-runtime model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_models_are_refused(content, message):
    with pytest.raises(ModelError, match=message):
        model_from_bytes(content)


def test_a_model_that_unpacks_to_a_huge_size_is_refused():
    with pytest.raises(ModelError, match="too large when unpacked"):
        model_from_bytes(pack(members() | {"filler.npy": bytes(LARGEST_MODEL)}))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_old_model(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (tmp_path / "m.edge").write_bytes(CONTENT)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        save_model(random_model(1), tmp_path / "m.edge")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]


def test_saving_keeps_a_files_permissions_and_replaces_no_special_file(tmp_path):
    (tmp_path / "m.edge").touch(0o600)
    save_model(MODEL, tmp_path / "m.edge")
    assert (tmp_path / "m.edge").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(edge_runtime.EdgeError, match="not an ordinary file"):
        save_model(MODEL, tmp_path / "pipe")


def test_a_missing_model_names_the_bundled_ones():
    with pytest.raises(ModelError, match=r"no such model file.*faces"):
        edge_runtime.load("face")
