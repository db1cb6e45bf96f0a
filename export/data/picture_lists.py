"""Splits and backgrounds that are given as lists of pictures: ImageSets, train.txt, data.yaml, bg.txt."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from edge_export.data.formats import yolo
from edge_export.data.notes import Kind, Notes
from edge_export.data.parsing import read_bytes, text_lines
from edge_export.data.splits import canonical, split_of_name
from edge_export.data.tree import AmbiguousPictureError, Tree, absolute, split_path
from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES

_BACKGROUNDS = re.compile(r"(bg|neg(ative)?s?|backgrounds?)([_ -]?(images?|imgs?|samples?|list))?", re.IGNORECASE)
_CLASS_FLAG = re.compile(r"\s+(-1|0|1)$")  # ImageSets/Main/car_train.txt has "000012 -1"


def names_backgrounds(name: str) -> bool:
    """Whether a folder or a list is named as holding pictures without objects."""
    return _BACKGROUNDS.fullmatch(name) is not None


class PictureLists:
    """Which pictures the lists of a data set put in which split."""

    def __init__(self, tree: Tree, notes: Notes) -> None:
        self._tree, self._notes = tree, notes
        self.splits: defaultdict[str, set[str]] = defaultdict(set)
        self.backgrounds: dict[str, str] = {}  # picture -> the list that names it

    def read_lists(self, paths: Iterable[str], wanted: str | None) -> None:
        """Read those text files that are named after a split, or as backgrounds."""
        paths = list(paths)
        has_main = any("/imagesets/main/" in path.lower() for path in paths)
        for path in paths:
            folder, stem, _ = split_path(path)
            place = self._tree.relative(folder).lower().split("/")
            split = split_of_name(stem)
            if "imagesets" in place and ((has_main and place[-1] != "main") or canonical(stem) != split):
                split = ""  # the lists of other tasks, and of single classes
            if wanted and canonical(stem) == canonical(wanted) and (split or not split_of_name(stem) or "_" in stem):
                split = canonical(wanted)
            if split:
                self._assign(self._pictures_in(path), split)
            elif names_backgrounds(stem):
                self.backgrounds.update(dict.fromkeys(self._pictures_in(path), path))

    def read_yaml(self, path: str, settings: yolo.NameList) -> None:
        """Apply the train, val and test entries of a data.yaml."""
        for split, entries in settings.splits.items():
            for entry in entries:
                place = locate(path, settings.path, entry)
                if place is None:
                    self._notes.add(Kind.MISSING_SPLIT, path, 0, f"{split}: {entry}")
                elif os.path.isdir(place):
                    self._assign([p for p in self._tree.pictures if p.startswith(place + "/")], split)
                elif split_path(place)[2] in IMAGE_SUFFIXES:
                    self._assign([place], split)
                else:
                    self._assign(self._pictures_in(place), split)

    def _assign(self, pictures: Iterable[str], split: str) -> None:
        for picture in pictures:
            self.splits[picture].add(split)

    def _pictures_in(self, path: str) -> list[str]:
        try:
            lines = text_lines(read_bytes(path))
        except EdgeError as error:
            raise EdgeError(f"{path}: {error}") from None
        pictures, missing = [], []
        for line, text in lines:
            try:
                picture = self._tree.find_picture(text, path)[0]
                picture = picture or self._tree.find_picture(_CLASS_FLAG.sub("", text).strip("\"',;"), path)[0]
            except AmbiguousPictureError as error:
                self._notes.add(Kind.AMBIGUOUS_PICTURE, path, line, str(error))
                continue
            if picture:
                pictures.append(picture)
            else:
                missing.append((line, text))
        if lines and not pictures:
            self._notes.add(Kind.IGNORED_LABELS, path, 0, "it lists no picture that is here")
            return []
        for line, text in missing:
            self._notes.add(Kind.MISSING_SPLIT, path, line, text[:200])
        self._notes.used[path] = "list"
        return pictures


def locate(yaml_path: str, base: str, entry: str) -> str | None:
    """Return the folder or list that a data.yaml entry means, though its paths may be another machine's."""
    home = split_path(yaml_path)[0]
    entry, base = entry.replace("\\", "/"), base.replace("\\", "/")
    if "\0" in entry + base:
        return None
    written = absolute(os.path.join(home, base, entry))
    parts = [part for part in f"{base}/{entry}".split("/") if part not in ("", ".", "..")]
    tails = [absolute("/".join([home, *parts[start:]])) for start in range(max(len(parts) - 32, 0), len(parts))]
    own = len([part for part in entry.split("/") if part not in ("", ".", "..")])
    whole, cut = (tails[: len(tails) - own + 1], tails[len(tails) - own + 1 :]) if own else (tails, [home])
    # The copy beside the yaml goes before one elsewhere, but a shortened path only after both.
    inside = [written] if (written + "/").startswith(home + "/") else []
    stale = os.path.isabs(entry)
    places = [*inside, *whole, *(cut if stale else []), written, *cut]
    return next((place for place in places if os.path.isdir(place) or os.path.isfile(place)), None)
