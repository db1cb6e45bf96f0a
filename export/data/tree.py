"""The files of a data set, and the search for the picture that a label means."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from urllib.parse import unquote

from edge_export.data.splits import split_of_folder
from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, WRITTEN_SUFFIXES, is_image

MAX_FILES = 2_000_000
MAX_DEPTH = 32
CONTACT_SHEET = "contact-sheet.jpg"  # `train --find` leaves it among the pictures

_STRAY_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "node_modules", "site-packages"})
_NOT_A_PHOTO = re.compile(
    r"visuali[sz]|segmentation|thumbnail|(?<![a-z])(masks?|depths?|vi[sz]|previews?|thumbs?)(?![a-z])"
)
_PHOTO_FOLDER = re.compile(r"image|img|jpe?g|photo|pic(s|ture)|frames", re.IGNORECASE)
# Label Studio names an upload with this prefix, with underscores for spaces, and without other signs.
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")
_LOST_IN_UPLOAD = re.compile(r"[^-\w.]")


class AmbiguousPictureError(EdgeError):
    """Several pictures fit a label equally well."""

    def __init__(self, message: str, pictures: Sequence[str]) -> None:
        super().__init__(message)
        self.pictures = pictures


def fold(text: str) -> str:
    """Return the form under which names are compared: macOS and Windows change case and accents' form."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def split_path(path: str) -> tuple[str, str, str]:
    """Return the folder, the stem and the lower-case suffix of a path with forward slashes."""
    folder, _, name = path.rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    return (folder, stem, "." + suffix.lower()) if dot else (folder, name, "")


def absolute(path: str | os.PathLike[str]) -> str:
    """Return a normalised absolute path with forward slashes. Links are kept: their names carry meaning."""
    return os.path.abspath(path).replace(os.sep, "/")


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """Return how many leading items two sequences have in common."""
    pairs = zip(first, second, strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))


def names_photos(name: str) -> bool:
    """Whether a folder is named like images/ or JPEGImages/."""
    return _PHOTO_FOLDER.search(name) is not None


def looks_derived(name: str) -> bool:
    """Whether a folder or file is named like masks, depth maps or previews."""
    return _NOT_A_PHOTO.search(name.lower()) is not None


class Tree:
    """The pictures and other files under some folders, indexed by name."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.pictures: dict[str, None] = {}  # ordered sets
        self.others: dict[str, None] = {}
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        self._by_place: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # by folder and stem
        self._by_upload_stem: defaultdict[str, list[str]] = defaultdict(list)
        self._walked: set[str] = set()

    def add(self, folder: str, max_files: int = MAX_FILES, depth: int = 0, links: tuple[str, ...] = ()) -> None:
        """Index a folder and those below it, without hidden files and system strays."""
        real = os.path.realpath(folder)
        if folder in self._walked or real in links:
            return
        if depth > MAX_DEPTH:
            raise EdgeError(f"{folder} is nested more than {MAX_DEPTH} folders deep")
        self._walked.add(folder)
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if len(self.pictures) + len(self.others) + len(self._walked) + len(entries) > max_files:
            raise EdgeError(f"{self.root} holds more than {max_files:,} files; name the data set's own folder")
        prefix = folder.rstrip("/") + "/"
        for entry in entries:
            name = entry.name
            if name[0] == "." or name in _STRAY_FOLDERS or name == CONTACT_SHEET:
                continue
            if entry.is_file():
                self._add_file(prefix + name)
            elif entry.is_dir() and os.access(entry.path, os.R_OK | os.X_OK) and not _leads_up(entry, real):
                self.add(prefix + name, max_files, depth + 1, (*links, real))

    def add_beside(self, folder: str, wanted: Callable[[str], object], max_files: int) -> None:
        """Index the pictures directly in a folder, and its subfolders whose names are `wanted`."""
        for name in sorted(os.listdir(folder)):
            path = f"{folder}/{name}"
            if name[0] == ".":
                continue
            if is_image(path) and path not in self.pictures:
                self._add_file(path)
            elif wanted(name) and os.path.isdir(path):
                self.add(path, max_files)

    def _add_file(self, path: str) -> None:
        folder, stem, _ = split_path(path)
        if not is_image(path):
            self.others[path] = None
            return
        self.pictures[path] = None
        key = fold(stem)
        for spelling in {key, fold(unquote(stem))}:
            self._by_stem[spelling].append(path)
        self._by_place[folder, key].append(path)
        if _LOST_IN_UPLOAD.search(key):
            self._by_upload_stem[_LOST_IN_UPLOAD.sub("", key.replace(" ", "_"))].append(path)

    def relative(self, path: str) -> str:
        """Return a path without the root, where it is under it."""
        return path[len(self.root) + 1 :] if (path + "/").startswith(self.root + "/") else path

    def census(self) -> str:
        """Return how many files of each type there are, in words."""
        own = (path for path in (*self.pictures, *self.others) if self.relative(path) != path)
        counts = Counter(split_path(path)[2] or "no suffix" for path in own)
        return ", ".join(f"{count} {suffix}" for suffix, count in counts.most_common(8)) or "no files"

    def namesakes(self, stem: str) -> Sequence[str]:
        """Return the pictures with this stem, anywhere. Label Studio percent-encodes one side or the other."""
        return self._by_stem.get(fold(stem)) or self._by_stem.get(fold(unquote(stem)), ())

    def originals(self, stem: str) -> Sequence[str]:
        """Return the pictures that would have this stem once uploaded to Label Studio."""
        prefix = _UPLOAD_PREFIX.match(stem)
        key = fold(unquote(stem[prefix.end() :])) if prefix else ""
        return self._by_stem.get(key) or self._by_upload_stem.get(key, ())

    def has_namesake(self, label_stem: str) -> bool:
        """Whether some picture is named like a label file with this stem."""
        _, stem, suffix = split_path(label_stem)
        named = self.namesakes(label_stem) or (suffix in IMAGE_SUFFIXES and self.namesakes(stem))
        return bool(named or self.originals(label_stem))

    def picture_named_like(self, label_path: str, reference: str = "") -> str | None:
        """Return the picture of a label file that is named after it, as a.xml or a.jpg.xml is after a.jpg."""
        folder, stem, _ = split_path(label_path)
        twin = "/images/".join(f"{folder}/".rsplit("/labels/", 1))[:-1]
        beside = self._by_place.get((folder, fold(stem))) or self._by_place.get((twin, fold(stem)))
        candidates = beside or self.namesakes(stem)
        if not candidates and split_path(stem)[2] in IMAGE_SUFFIXES:
            candidates, reference = self.namesakes(split_path(stem)[1]), stem
        # A label under train/ whose picture is lost must not take a namesake from test/.
        own = split_of_folder(self.relative(folder))
        if own:
            candidates = [
                path for path in candidates if split_of_folder(self.relative(split_path(path)[0])) in ("", own)
            ]
        return self._closest(candidates, label_path, reference.replace("\\", "/").rpartition("/")[2])

    def find_picture(self, reference: str, label_path: str) -> tuple[str | None, bool]:
        """Return the picture that a label file refers to, and whether the reference holds as written."""
        folder = split_path(label_path)[0]
        reference = reference.strip().replace("\\", "/")
        if (beside := f"{folder}/{reference}") in self.pictures:
            return beside, True
        if not reference or "\0" in reference:
            return None, False
        joined = absolute(os.path.join(folder, reference))
        if joined in self.pictures or (not os.path.isabs(reference) and os.path.isfile(joined)):
            return joined, True
        behind_url = unquote(reference.partition("?d=")[2] or reference.partition("?")[0]).replace("\\", "/")
        for spelling, look_up in (
            (reference, self.namesakes),
            (behind_url, self.namesakes),
            (behind_url, self.originals),
        ):
            _, stem, suffix = split_path(spelling)
            candidates = look_up(stem if suffix in IMAGE_SUFFIXES else spelling.rpartition("/")[2])
            if found := self._closest(candidates, label_path, spelling):
                return found, found.endswith("/" + reference)
        # Last, since a copied data set should use its own pictures even while the old ones exist.
        return (joined, True) if os.path.isfile(joined) else (None, False)

    def _closest(self, candidates: Sequence[str], label_path: str, reference: str) -> str | None:
        if len(candidates) > 1 and "/" in reference:  # a short cut, for many folders of frames numbered alike
            tail = "/" + reference
            candidates = [path for path in candidates if path.endswith(tail)] or candidates
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        folder, stem, _ = split_path(label_path)
        wanted = fold(reference).split("/")[::-1]
        split = split_of_folder(self.relative(folder)) or split_of_folder(stem)

        def closeness(path: str) -> tuple[int, ...]:
            home, _, suffix = split_path(path)
            shared_tail = shared_start(wanted, fold(path).split("/")[::-1])
            return (
                shared_tail if shared_tail > 1 else 0,
                home == folder,
                not looks_derived(self.relative(home)),
                bool(split) and split_of_folder(self.relative(home)) == split,
                *_common_folders(folder, home),
                fold(home.rpartition("/")[2]) == fold(stem),
                shared_tail,
                names_photos(home.rpartition("/")[2]),
                path.endswith("/" + reference),
                (suffix in WRITTEN_SUFFIXES) - (suffix in UNREAD_SUFFIXES),  # a JPEG beside its HEIC or raw original
            )

        (best, first), (next_best, second) = sorted(((closeness(p), p) for p in candidates), reverse=True)[:2]
        if best == next_best:
            raise AmbiguousPictureError(
                f"both {self.relative(second)} and {self.relative(first)} fit; rename or remove one", candidates
            )
        return first


def _leads_up(entry: os.DirEntry[str], folder: str) -> bool:
    """A link to a folder above would walk out of the data set, or in circles."""
    return entry.is_symlink() and (folder + "/").startswith(os.path.realpath(entry.path).rstrip("/") + "/")


@lru_cache(maxsize=4096)
def _common_folders(first: str, second: str) -> tuple[int, int]:
    """Return how many leading folders two paths share, and how many names in all."""
    a, b = fold(first).split("/"), fold(second).split("/")
    return shared_start(a, b), (Counter(a) & Counter(b)).total()
