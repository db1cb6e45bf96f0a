"""Which pictures a person has labelled already, in whatever format. Files are searched for names, not parsed."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from .guard import is_own

_LEVELS_ABOVE = 2  # images/train/a.jpg has its labels under labels/train/ or annotations/
_LARGEST_FILE = 256 << 20
_LABEL_FOLDER = re.compile(r"ann|label|xml|json", re.IGNORECASE)
_PICTURE_FILE_SUFFIXES = (".txt", ".xml", ".json")
_SET_FILE_SUFFIXES = (*_PICTURE_FILE_SUFFIXES, ".csv", ".tsv", ".dat", ".labels", ".jsonl", ".manifest")
# What sets labels apart from a plain list of pictures, or from the output of `detect --json`.
_BOX_MARKS = re.compile(
    rb'"(annotations?|regions|shapes|objects|boundingBoxes)"|<(annotation|box|polygon|track|loc)|_shape_attributes|'
    rb"original_width|(^|[,;\t |])\d[\d.]*([,;\t |]{1,3}\d[\d.]*){3}(?![\d.]*\])",
    re.MULTILINE,
)
_BEFORE_NAME = re.compile(rb"""(^|["'/\\,;|=>\s]|\xef\xbb\xbf|[0-9a-f]{8}(-|__))\Z""")


def find_labels(pictures: Sequence[Path], also_in: Path) -> dict[Path, Path]:
    """Return a label file for each picture that has one in, beside or above its folder, or in `also_in`."""
    by_folder = defaultdict(list)
    for picture in pictures:
        by_folder[Path(os.path.normpath(picture.absolute())).parent].append(picture)
    listing, found = cache(_listing), {}
    for folder, own in by_folder.items():
        label_folders = [place for above in _above(folder) for place in _label_folders(listing(above))]
        twins = [folder, *(twin for place in label_folders for twin in _twins(place, folder))]
        if len(by_folder) == 1:
            twins.append(also_in)
        for picture in own:
            names = [f"{stem}{suffix}".lower() for stem in _label_stems(picture) for suffix in _PICTURE_FILE_SUFFIXES]
            files = (listing(twin).get(name) for twin in twins for name in names)
            if labels := next((path for path in files if path and _holds_labels(path)), None):
                found[picture] = labels
        stems = {stem.lower() for picture in own for stem in _label_stems(picture)}
        for place in dict.fromkeys([*_above(folder), *label_folders, also_in]):
            for path in listing(place).values():
                if path.suffix.lower() in _SET_FILE_SUFFIXES and path.stem.lower() not in stems:
                    found = dict.fromkeys(_named_in(path, own), path) | found
    return found


def _above(folder: Path) -> list[Path]:
    return [folder, *folder.parents[:_LEVELS_ABOVE]]


def _listing(folder: Path) -> dict[str, Path]:
    with suppress(OSError):
        return {path.name.lower(): path for path in folder.iterdir() if path.name[0] != "."}
    return {}


def _label_folders(listing: dict[str, Path]) -> list[Path]:
    return [path for name, path in listing.items() if _LABEL_FOLDER.match(name) and path.is_dir()]


def _twins(label_folder: Path, folder: Path) -> list[Path]:
    """Return where the labels of a/images/train would be under a/labels."""
    parts = folder.relative_to(label_folder.parent).parts
    return [label_folder.joinpath(*parts), label_folder.joinpath(*parts[1:])]


def _label_stems(picture: Path) -> tuple[str, ...]:
    return picture.stem, picture.name, quote(os.fsencode(picture.stem))


def _holds_labels(path: Path) -> bool:
    """Whether a file named like a picture is neither a model's draft, a caption nor a photo library's metadata."""
    text = _content(path)
    if path.suffix.lower() == ".txt":
        return not is_own(path) and (not text.strip() or len(re.findall(rb"\d[\d.]*", text[:4096])) >= 4)
    return not is_own(path) and bool(_BOX_MARKS.search(text))


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST_FILE else b""
    return b""


def _named_in(path: Path, pictures: Sequence[Path]) -> Iterator[Path]:
    """Yield those pictures that a file of labels mentions."""
    text = _content(path)
    if not _BOX_MARKS.search(text) or is_own(path):
        return
    names = {
        os.fsencode(spelling): picture
        for picture in pictures
        for name in [picture.name]
        for spelling in (name, json.dumps(name)[1:-1], quote(os.fsencode(name)), name.replace(" ", "_"))
    }
    lengths = {len(name) for name in names}
    for suffix in re.finditer(b"|".join({re.escape(name[-4:]) for name in names}), text):
        for start in (suffix.end() - length for length in lengths if length <= suffix.end()):
            if (picture := names.get(text[start : suffix.end()])) and _BEFORE_NAME.search(
                text[max(start - 10, 0) : start]
            ):
                yield picture
