"""Which list of names the class numbers of a YOLO label folder refer to."""

from __future__ import annotations

import os
from collections import defaultdict

from edge_export.data.formats import yolo
from edge_export.data.notes import Kind, Notes
from edge_export.data.parsing import read_bytes
from edge_export.data.tree import Tree, absolute, split_path
from edge_runtime.errors import EdgeError

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = (
    "classes",
    "_classes",
    "labels",
    "names",
    "class_names",
    "class_list",
    "classnames",
    "predefined_classes",
)
_LEVELS_ABOVE = 2  # DATA may be labels/train of a set whose data.yaml is two folders up


class NameListError(Exception):
    """A list of names cannot be read. Unlike one picture's labels, this stops the load."""


def is_name_list(path: str) -> bool:
    """Whether a file is named like a data.yaml or a list of class names."""
    _, stem, suffix = split_path(path)
    if suffix == ".labels" and stem.lower().startswith(("info", "bounding_boxes")):  # Edge Impulse's JSON
        return False
    return suffix in (*YAML_SUFFIXES, ".names", ".labels") or (suffix == ".txt" and stem.lower() in _NAME_FILES)


class NameLists:
    """The name lists in and above a data set's folder."""

    def __init__(self, tree: Tree, notes: Notes, chosen: str | None = None) -> None:
        """`chosen` is a yaml file that the user named; it overrides all others."""
        self._tree, self._notes, self._chosen = tree, notes, chosen
        self._by_folder: defaultdict[str, list[str]] = defaultdict(list)
        self._parsed: dict[str, yolo.NameList | None] = {}
        self._decided: dict[str, yolo.NameList | None] = {}
        self.used: dict[str, yolo.NameList] = {}
        for path in (*tree.others, *_files_above(tree.root)):
            if is_name_list(path):
                self._by_folder[split_path(path)[0]].append(path)

    def settings_for(self, folder: str) -> yolo.NameList | None:
        """Return the names for the label files in a folder; None if nothing names its classes."""
        if folder not in self._decided:
            self._decided[folder] = self._decide(folder)
        return self._decided[folder]

    def parse(self, path: str) -> yolo.NameList | None:
        """Return what a name list says; None if it is about something else."""
        if path not in self._parsed:
            read = yolo.read_yaml if path.lower().endswith(YAML_SUFFIXES) else yolo.read_names
            try:
                self._parsed[path] = read(read_bytes(path, yolo.MAX_SETTINGS_BYTES))
            except (EdgeError, OSError) as error:
                if path == self._chosen or (self._is_inside(path) and _matters(path)):
                    raise NameListError(f"{path}: {error}") from None
                self._notes.add(Kind.IGNORED_LABELS, path, 0, str(error))
                self._parsed[path] = None
        return self._parsed[path]

    def _is_inside(self, path: str) -> bool:
        return self._tree.relative(path) != path

    def _candidates(self, folder: str) -> list[str]:
        """Return the lists on the way up from a folder, nearest first, or else those elsewhere in the set."""
        ordered = sorted(self._by_folder, key=len, reverse=True)
        on_the_way = [home for home in ordered if (folder + "/").startswith(home + "/")]
        inside = [home for home in on_the_way if self._is_inside(home)]
        elsewhere = [home for home in ordered if self._is_inside(home) and home not in on_the_way]
        for homes in (inside, elsewhere, on_the_way):
            paths = [path for home in homes for path in sorted(self._by_folder[home], key=_preference)]
            if paths := [path for path in paths if (settings := self.parse(path)) and settings.names]:
                return paths
        return []

    def _decide(self, folder: str) -> yolo.NameList | None:
        paths = list(dict.fromkeys([*self._candidates(folder), *filter(None, [self._chosen])]))
        lists = {path: settings for path in paths if (settings := self.parse(path)) and settings.names}
        if not lists:
            return None
        nearest = next(iter(lists))
        best = next((path for path in lists if path.lower().endswith(YAML_SUFFIXES)), nearest)
        best = self._chosen if self._chosen in lists else best
        self.used[best] = lists[best]
        # labelImg numbers classes as they come, folder by folder, and leaves its own list beside the labels.
        if split_path(nearest)[0] != split_path(best)[0] and set(lists[nearest].classes) <= set(lists[best].classes):
            best = nearest
            self.used[best] = lists[best]
        for path, settings in lists.items():
            if settings.names != lists[best].names:
                detail = f"its names differ from those of {self._tree.relative(best)}, which is used"
                self._notes.add(Kind.IGNORED_LABELS, path, 0, f"{detail} for {self._tree.relative(folder) or '.'}")
        return lists[best]


def _matters(path: str) -> bool:
    """Whether a file that cannot be parsed was surely meant to name the classes."""
    return not path.lower().endswith(YAML_SUFFIXES) or "data" in split_path(path)[1].lower()


def _preference(path: str) -> tuple[bool, bool, bool, str]:
    _, stem, suffix = split_path(path.lower())
    return (
        suffix not in YAML_SUFFIXES,
        stem not in ("data", "dataset", "obj", "classes"),
        stem in ("coco", "predefined_classes"),
        path,
    )


def _files_above(root: str) -> list[str]:
    folders = dict.fromkeys(absolute(root + "/.." * level) for level in range(1, _LEVELS_ABOVE + 1))
    paths = (
        f"{folder}/{name}" for folder in folders for name in ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")
    )
    return [path for path in paths if os.path.isfile(path)]
