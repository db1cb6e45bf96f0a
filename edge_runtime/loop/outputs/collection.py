"""Clean frames with draft labels, to correct and train on: varied, the doubtful ones first, under a size cap."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...detections import Detections
from ...frames import to_bgr
from ...guard import delete_own, is_marked, is_own, write_own
from ...images import list_images, read_image
from ...label_writers import write_class_list, yolo_rows
from ..results import FrameResult
from ..settings import Settings
from ..varied import THUMBNAIL_VALUES, make_thumbnail, pack
from .output import Output
from .storage import require_space

MOST_FRAMES = 1000  # about what one person will correct
_WINDOW_SECONDS = 0.5  # each offers its most doubtful frame; shorter costs more, for frames that are much alike
_SAME = 16  # grey levels in any cell of the thumbnail: lower also keeps changes of light, higher misses faint objects
_CLEARLY_MORE = 0.1  # of worth, for a frame to replace another: less rewrites the card more often
_NOVELTY_WORTH, _WHOLLY_NEW = 0.25, 20.0  # beside a doubt of 1; at this mean difference in grey levels
_NAME = re.compile(r"([0-9]{2})-([0-9]{8})\.jpg")


@dataclass(frozen=True, eq=False)
class _Kept:
    path: Path
    size: int  # bytes, with its labels
    thumbnail: np.ndarray
    doubt: float
    worth: float


class Collection(Output):
    """Writes `<rank>-<number>.jpg` with YOLO labels beside it. Rank 00 is the most doubtful."""

    def __init__(self, folder: Path, settings: Settings, classes: tuple[str, ...], live: bool) -> None:
        super().__init__(str(folder), capacity=2)
        with suppress(OSError):  # `write` tries again, and reports it
            has_labels = folder.is_dir() and any(path.with_suffix(".txt").exists() for path in list_images(folder))
            write_class_list(folder, classes, has_labels)
        self._folder, self._cap, self._live = folder, settings.storage_cap(live), live
        self._classes = classes
        self._cap -= len("\n".join(classes).encode()) + 1
        self._kept: list[_Kept] = []
        self._number = 0
        self._best: tuple[float, FrameResult] | None = None
        self._judged: tuple[Detections, Detections] | None = None
        self._window_ends = 0.0

    def on_frame(self, result: FrameResult) -> None:
        """Offer the most doubtful frame of each short while, and every picture of a folder."""
        if result.frame.time >= self._window_ends or result.frame.file:
            self._offer()
            self._window_ends = result.frame.time + _WINDOW_SECONDS
        elif self._judged and self._judged[0] is result.detections and self._judged[1] is result.weak:
            return
        self._judged, doubt = (result.detections, result.weak), _doubt(result)
        if not self._best or doubt > self._best[0]:
            self._best = doubt, result

    def finish(self) -> None:
        """Offer the last frame too."""
        self._offer()
        super().finish()

    def prepare(self) -> None:
        """Take stock of what earlier runs left."""
        for path in sorted(self._folder.iterdir()):
            if name := _NAME.fullmatch(path.with_suffix(".jpg").name):
                self._number = max(self._number, int(name[2]))
                if path.suffix == ".jpg" and is_marked(path) and is_own(labels := path.with_suffix(".txt")):
                    thumbnail, doubt = make_thumbnail(read_image(path, 4)), 1 - int(name[1]) / 99
                    worth = _worth(doubt, self._differences(thumbnail))
                    self._kept.append(_Kept(path, path.stat().st_size + labels.stat().st_size, thumbnail, doubt, worth))

    def write(self, item: tuple[float, FrameResult]) -> None:
        """Keep the frame if it is worth more than any that it is like, and than those that must make room for it."""
        doubt, result = item
        image = to_bgr(result.frame.image)
        thumbnail = make_thumbnail(image)
        differences = self._differences(thumbnail)
        leaving = [self._kept[index] for index in np.flatnonzero(differences.max(axis=1) <= _SAME)]
        if any(doubt < kept.doubt + _CLEARLY_MORE for kept in leaving):
            return
        drafts = Detections.merge([result.detections, _followed(result.weak)])
        jpeg, rows = pack(image).tobytes(), yolo_rows(drafts, *image.shape[1::-1]).encode()
        size, worth = len(jpeg) + len(rows), _worth(doubt, differences)
        others = (kept for kept in self._kept if kept not in leaving and kept.path.exists())
        staying = sorted(others, key=lambda kept: -kept.worth)
        while len(staying) >= MOST_FRAMES or sum(kept.size for kept in staying) + size > self._cap:
            if not staying or worth < staying[-1].worth + _CLEARLY_MORE:
                return
            leaving.append(staying.pop())
        write_class_list(self._folder, self._classes, has_labels=False)
        require_space(self._folder)
        self._kept = staying
        for kept in leaving:
            _discard(kept.path)
        self._number += 1
        path = self._folder / f"{round(99 * (1 - doubt)):02d}-{self._number:08d}.jpg"
        write_own(path.with_suffix(".txt"), rows)  # first, or a crash would leave what passes for a background
        write_own(path, jpeg)
        self._kept.append(_Kept(path, size, thumbnail, doubt, worth))

    def _offer(self) -> None:
        best, self._best = self._best, None
        if best and not (self._live and self._items):  # a camera will soon offer another
            self.submit(best)

    def _differences(self, thumbnail: np.ndarray) -> np.ndarray:
        others = np.array([kept.thumbnail for kept in self._kept], np.uint8).reshape(-1, THUMBNAIL_VALUES)
        lower = np.minimum(others, thumbnail)
        return np.subtract(np.maximum(others, thumbnail, out=others), lower, out=others)


def _doubt(result: FrameResult) -> float:
    """Return 1 for a box that is as likely wrong as right, or a known object that was nearly missed; 0 for none."""
    if len(_followed(result.weak)):
        return 1.0
    confidence = [*result.detections.confidence.tolist(), *result.weak.confidence.tolist()]
    return max((1 - abs(2 * value - 1) for value in confidence), default=0.0)


def _followed(weak: Detections) -> Detections:
    return weak[:0] if weak.tracker_id is None else weak[weak.tracker_id > 0]


def _worth(doubt: float, differences: np.ndarray) -> float:
    nearest = differences.mean(axis=1, dtype=np.float32).min(initial=_WHOLLY_NEW)
    return doubt + _NOVELTY_WORTH * float(nearest) / _WHOLLY_NEW


def _discard(picture: Path) -> None:
    """Delete a frame and its draft, unless someone has changed either, or labelled it in another file."""
    files = list(picture.parent.glob(f"{picture.stem}.*"))
    if all(map(is_own, files)):
        for path in files:
            delete_own(path)
