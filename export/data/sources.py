"""Open one DATA argument: find its label files, and the pictures that they are about."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edge_export.data.discovery import FORMATS, UNKNOWN, Discovery
from edge_export.data.name_lists import YAML_SUFFIXES, NameListError, NameLists
from edge_export.data.notes import Kind, Note, Notes
from edge_export.data.picture_lists import PictureLists, locate, names_backgrounds
from edge_export.data.records import LabelFile, Record
from edge_export.data.tree import (
    AmbiguousPictureError,
    Tree,
    absolute,
    looks_derived,
    names_photos,
    shared_start,
    split_path,
)
from edge_runtime.errors import EdgeError
from edge_runtime.guard import is_own

_LEVELS_ABOVE = 2
_LABEL_FOLDER = re.compile(r"^(ann|labels?$|xmls?$|jsons?$|data$)", re.IGNORECASE)
_PICTURE_FOLDER = re.compile(
    r"(jpe?g|png|raw|all|train(ing)?|val(id(ation)?)?|test(ing)?|images?|imgs?|photos?|pics|pictures|frames|[\d_ -])+",
    re.IGNORECASE,
)
_NOT_LABELS = re.compile(r"^(readme|licen[cs]e|thumbs\.db|desktop\.ini)|\.(md|pdf|mp4|mov|edge|onnx)$", re.IGNORECASE)
_MAX_FILES_ABOVE = 300_000  # the folder above may be a whole home folder


class Claim(NamedTuple):
    """A label file's statement about a picture."""

    file: LabelFile
    record: Record
    exact: bool  # the picture is where the file says it is


@dataclass
class Source:
    """The labels of one DATA argument, matched to pictures."""

    path: str
    tree: Tree
    files: list[LabelFile]
    claims: dict[str, list[Claim]]  # by picture, the one to believe first
    lists: PictureLists
    broken: list[Note]
    has_unmatched: bool  # some labels found no picture, so a picture without labels may be theirs

    @property
    def is_bare(self) -> bool:
        """Whether DATA is a folder of pictures with nothing in or beside it that might label them."""
        folder, name = os.path.split(self.path)
        others = (path for path in self.tree.others if not _NOT_LABELS.search(os.path.basename(path)))
        derived = (path for path in self.tree.pictures if looks_derived(self.tree.relative(path)))
        if not os.path.isdir(self.path) or any(others) or any(derived):
            return False
        return not (names_photos(name) or names_photos(os.path.basename(folder))) or not any(
            _LABEL_FOLDER.search(beside) for above in (folder, os.path.dirname(folder)) for beside in os.listdir(above)
        )

    @property
    def is_yaml(self) -> bool:
        """Whether DATA is a data.yaml."""
        return self.path.lower().endswith(YAML_SUFFIXES)


def open_source(data: str | os.PathLike[str], notes: Notes, split: str | None) -> Source:
    """Read the label files of a folder, or one annotation file."""
    path = absolute(data)
    if not os.path.isdir(path) and not os.path.isfile(path):
        raise EdgeError(f"{data}: no such folder or file")
    try:
        return _open(path, notes, split)
    except NameListError as error:
        raise EdgeError(str(error)) from None


def _open(path: str, notes: Notes, split: str | None) -> Source:
    is_folder = os.path.isdir(path)
    chosen = path if not is_folder and path.lower().endswith(YAML_SUFFIXES) else None
    tree = Tree(path if is_folder else split_path(path)[0] or "/")
    tree.add(tree.root)
    names = NameLists(tree, notes, chosen)
    if chosen and names.parse(chosen) is None:
        raise EdgeError(f'{path} is not a YOLO data.yaml: it has no "names"')
    if chosen or not tree.pictures:
        for yaml_path in [chosen] if chosen else [p for p in tree.others if p.lower().endswith(YAML_SUFFIXES)]:
            _follow_yaml(yaml_path, names, tree)
    candidates = [p for p in tree.others if is_folder or p.lower().endswith(".txt")] if is_folder or chosen else [path]

    wider = _widen(tree)
    while candidates and not tree.pictures and next(wider, False):
        pass
    found = Discovery(tree, notes, names)
    found.read(candidates)
    while found.files and not _finds_a_picture(found.files, tree) and next(wider, False):
        pass

    lists = PictureLists(tree, notes)
    for list_path, settings in names.used.items():
        notes.used[list_path] = "list"
        lists.read_yaml(list_path, settings)
    beside = [p for p in tree.others if split_path(p)[0] == tree.root and names_backgrounds(split_path(p)[1])]
    if not lists.splits:
        lists.read_lists(found.lists if is_folder or chosen else beside, split)
    claims = _claim_pictures(found.files, tree)
    matched = {claim.file for rivals in claims.values() for claim in rivals}
    has_unmatched = bool(found.unmatched) or any(file.per_picture for file in found.files if file not in matched)
    return Source(path, tree, found.files, claims, lists, found.broken, has_unmatched)


def _follow_yaml(path: str, names: NameLists, tree: Tree) -> None:
    """Index the folders that a data.yaml keeps elsewhere, each with its twin under labels/."""
    settings = names.parse(path)
    for entry in [entry for entries in settings.splits.values() for entry in entries] if settings else []:
        place = locate(path, settings.path if settings else "", entry)
        if place and tree.relative(place) == place:
            pictures = place if os.path.isdir(place) else split_path(place)[0]
            for folder in (pictures, "/labels/".join((pictures + "/").rsplit("/images/", 1)).rstrip("/")):
                if os.path.isdir(folder):
                    tree.add(folder)


def _widen(tree: Tree) -> Iterator[bool]:
    """Index one more folder above at each step: DATA may be Annotations/, with the pictures next door."""
    for level in range(1, _LEVELS_ABOVE + 1):
        folder = absolute(tree.root + "/.." * level)
        # Other folders next door may be other data sets, whose pictures have the same names.
        is_part = level == 1 and _LABEL_FOLDER.search(os.path.basename(tree.root))
        with contextlib.suppress(EdgeError, OSError):
            tree.add_beside(folder, bool if is_part else _may_hold_pictures, _MAX_FILES_ABOVE)
        yield True


def _may_hold_pictures(name: str) -> bool:
    """Whether a folder is named like images/, JPEGImages/ or train2017/, and not like another data set."""
    return _PICTURE_FOLDER.fullmatch(name) is not None


def _find(file: LabelFile, record: Record, tree: Tree) -> tuple[str | None, bool]:
    if not file.per_picture:
        return tree.find_picture(record.reference, file.path)
    # Files get renamed in pairs, which leaves the name inside the label stale.
    picture = tree.picture_named_like(file.path, record.reference)
    if record.embedded and (not picture or tree.relative(picture) == picture):
        named, as_written = tree.find_picture(record.reference, file.path)
        return named if as_written else file.path, True
    if picture:
        return picture, True
    stem = split_path(file.path)[1]
    reference = record.reference or (stem if tree.originals(stem) else "")
    return (tree.find_picture(reference, file.path)[0] if reference else None), False


def _finds_a_picture(files: list[LabelFile], tree: Tree) -> bool:
    try:
        return any(_find(file, record, tree)[0] for file in files for record in file.records)
    except AmbiguousPictureError:
        return True


def _claim_pictures(files: list[LabelFile], tree: Tree) -> dict[str, list[Claim]]:
    claims = defaultdict(list)
    for file in files:
        for record in file.records:
            try:
                picture, exact = _find(file, record, tree)
            except AmbiguousPictureError as error:
                file.note(Kind.AMBIGUOUS_PICTURE, record.line, str(error))
                for picture in error.pictures:  # one of them has objects, so neither is a background
                    claims[picture].append(Claim(file, Record(record.reference, refused=True), False))
                continue
            if picture:
                claims[picture].append(Claim(file, record, exact))
            else:
                file.note(Kind.MISSING_PICTURE, record.line, record.reference[:200] or "no picture has this name")
    for picture, rivals in claims.items():
        if len(rivals) > 1:
            rivals.sort(key=lambda claim, picture=picture: _rank(claim, picture))  # type: ignore[misc]
    return dict(claims)


def _rank(claim: Claim, picture: str) -> tuple[int, ...]:
    file, record, exact = claim
    return (
        record.refused and not exact and not record.boxes,
        file.format == UNKNOWN,
        file.is_draft or is_own(Path(file.path)),
        (*FORMATS, UNKNOWN).index(file.format),
        not exact,
        -shared_start(file.path.split("/"), picture.split("/")),
        -len(record.boxes),
    )
