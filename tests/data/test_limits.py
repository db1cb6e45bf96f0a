"""Input past the stated limits, and XML entities."""

import os
import struct
import subprocess
import sys
import zlib

import label_files as files
import pytest
from label_files import contents, make_set, voc_xml, write

from edge_export.data import load_dataset
from edge_export.data.notes import Kind
from edge_export.data.parsing import MAX_FILE_BYTES
from edge_runtime import EdgeError

LOAD_UNDER_A_CAP = """
import resource, sys
from edge_export.data import load_dataset
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (100 << 20),) * 2)
for folder in sys.argv[1:]:
    try:
        print(load_dataset(folder).classes)
    except ValueError as error:
        print(error)
"""
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10)) + "names: *a10"


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT", b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set from /proc")
def test_input_past_the_limits_is_refused_within_100_mb(tmp_path):
    small = files.picture(tmp_path / "small.jpg").read_bytes()
    jpeg = small.replace(struct.pack(">BHH", 8, files.HEIGHT, files.WIDTH), struct.pack(">BHH", 8, 60_000, 60_000))
    cases = [
        (files.voc, "a.jpg", png_header(50_000, 50_000), "megapixels"),
        (files.voc, "a.jpg", jpeg, "megapixels"),
        (files.voc, "a.jpg", 2**30, "larger than 512 MB"),
        (files.coco, "instances.json", MAX_FILE_BYTES + 1, "the limit for such a file is 256 MiB"),
        (files.yolo, "a.txt", 2**25, "the limit for such a file is 16 MiB"),
        (files.yolo, "classes.txt", 2**21, "the limit for such a file is 1 MiB"),
        (files.coco, "instances.json", "[" * 10**6, "nested too deeply"),
        (files.voc, "a.xml", "<annotation>" * 10**5, "depth"),
        (files.yolo, "data.yaml", "names: " + "[" * 10**5, "nested too deeply"),
        (files.yolo, "data.yaml", ALIASES, "not plain text"),
        (files.voc, "a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e10;</annotation>', "entit"),
        (files.voc, "d/" * 40 + "a.txt", "", "nested more than 32 folders deep"),
    ]
    folders = [tmp_path / str(index) for index in range(len(cases))]
    for folder, (writer, name, content, _) in zip(folders, cases, strict=True):
        make_set(folder, writer, {"a.jpg": [("cat", 10, 20, 50, 60)]})
        if isinstance(content, int):
            os.truncate(folder / name, content)
        else:
            write(folder / name, content)
    done = subprocess.run([sys.executable, "-c", LOAD_UNDER_A_CAP, *folders], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, (*_, cause) in zip(done.stdout.splitlines(), cases, strict=True):
        assert cause in line


@pytest.mark.parametrize("declaration", ['"cow"', 'SYSTEM "name.ent"'])
def test_xml_entities_are_not_expanded(tmp_path, monkeypatch, declaration):
    monkeypatch.chdir(make_set(tmp_path))
    write(tmp_path / "name.ent", "cow")
    body = voc_xml([("NAME", 1, 1, 9, 9)]).replace("NAME", "&name;")
    write(tmp_path / "a.xml", f"<!DOCTYPE annotation [<!ENTITY name {declaration}>]>{body}")
    dataset = load_dataset(tmp_path)
    assert list(contents(dataset)) == ["b.jpg", "c.jpg"]
    assert "never expanded" in dataset.notes.of(Kind.UNREADABLE_LABELS)[0].detail


def test_a_link_to_a_folder_above_is_not_followed(tmp_path):
    (make_set(tmp_path / "set") / "up").symlink_to(tmp_path)
    assert contents(load_dataset(tmp_path / "set")) == files.TRUTH


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(EdgeError, match="nowhere: no such folder or file"):
        load_dataset(tmp_path / "nowhere")
