"""From unlabelled sources and some names to a data set."""

from __future__ import annotations

import os
import shlex
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import numpy as np

from edge_export.data import Dataset, load_dataset
from edge_export.data.class_names import match_names, name_key
from edge_export.data.loading import Location
from edge_export.data.parsing import class_name
from edge_export.data.tree import CONTACT_SHEET, absolute
from edge_export.run import Run, start_run
from edge_export.teacher.contact_sheet import contact_sheet
from edge_export.teacher.cuts import agree, best_scores, select, steady
from edge_export.teacher.folder import LabelFolder
from edge_export.teacher.sources import Sources, sort_sources
from edge_export.teacher.stills import Still, open_video, read_still, varied_pictures, varied_video_frames
from edge_export.teacher.teachers import DEFAULT_TEACHER, Teacher, open_teacher
from edge_export.training import usable_cores
from edge_runtime import Detections, Detector, EdgeError
from edge_runtime.arguments import check_threads
from edge_runtime.guard import is_replaceable, write_own
from edge_runtime.loop.varied import MAX_COUNT, WATCH_SECONDS
from edge_runtime.passwords import redact

# More teach more, and the teacher's time grows with them. A frame costs up to three looks, with its neighbours.
MOST_PICTURES, MOST_FRAMES = 200, 80
_FEWEST_FRAMES = 10  # of each of many videos
_CONTEXT = 20  # earlier pictures: more give later ones steadier cuts, in more time


def label(
    sources: Location | Sequence[Location],
    names: str | Sequence[str],
    folder: Location,
    teacher: Location | Detector = DEFAULT_TEACHER,
    *,
    count: int | None = None,
    threads: int | None = None,
    verbose: bool = True,
) -> Dataset:
    """Have a teacher label the named objects, keep the labels in `folder`, and return the set to train on.

    sources: pictures, folders, videos or cameras. Those that an earlier call labelled into `folder` are not read again.
    teacher: a zero-shot detector of the hub or in a folder, or anything that `edge_runtime.load` opens or returns.
    count: the most pictures, and the most frames, to label.
    """
    names = _checked_names(names)
    if count is not None and not 1 <= count <= MAX_COUNT:
        raise EdgeError(f"count must be 1 to {MAX_COUNT}, not {count}")
    teacher = os.fspath(teacher) if isinstance(teacher, os.PathLike) else teacher
    store = LabelFolder(_checked_folder(Path(folder)), names, teacher if isinstance(teacher, str) else repr(teacher))
    found = sort_sources([sources] if isinstance(sources, str | os.PathLike) else sources, names, store.path)
    with start_run(0, usable_cores() if threads is None else check_threads(threads), verbose) as run:
        _update(store, found, names, teacher, count, run)
        return _load(store.path, found, run)


def _update(
    store: LabelFolder, sources: Sources, names: list[str], teacher: str | Detector, count: int | None, run: Run
) -> None:
    """Label what is new, and the drafts again if the names or the teacher have changed."""
    pictures = [path for path in sources.pictures if str(path) not in store.sources]
    videos = [spec for spec in sources.videos if _key(spec) not in store.sources]
    for spec in (spec for spec in sources.videos if spec not in videos):
        run.say(f"{redact(str(spec))} has been labelled already, and is not read again.")
    drafts = store.drafts()
    # A few new pictures say little of what the scores mean, so earlier ones are looked at beside them.
    stills, context = ([], drafts[:: len(drafts) // _CONTEXT + 1]) if store.is_current() else (drafts, [])
    if not (pictures or videos or stills):
        return
    with ExitStack() as opened:  # a mistyped source is refused before the teacher is downloaded
        feeds = [opened.enter_context(open_video(spec)) for spec in videos]
        model = open_teacher(teacher, names)
        stills += varied_pictures(pictures, count or MOST_PICTURES)
        for feed, spec in zip(feeds, videos, strict=True):
            run.say(
                f"Watching {feed.name} for {WATCH_SECONDS:g} s; Ctrl-C ends it."
                if feed.live
                else f"Reading {feed.name}."
            )
            stills += varied_video_frames(feed, spec, count or max(MOST_FRAMES // len(videos), _FEWEST_FRAMES))
    if stills:
        known = _labelled_names([store.path, *sources.labelled_sets])
        store.add(stills, _label_stills(stills, context, model, names, known, run))
        store.finish([*map(str, pictures), *map(_key, videos)])


def _checked_names(names: str | Sequence[str]) -> list[str]:
    given = [name for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]
    if not given:
        raise EdgeError('name the objects to find, as in --find "forklift,person"')
    return list({name_key(name): name for name in map(class_name, given)}.values())


def _checked_folder(folder: Path) -> Path:
    """Fail now, rather than after the teacher's work."""
    home = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise EdgeError(f"the labels cannot be written to {folder}: {home} is not a writable folder")
    return Path(absolute(folder))


def _key(spec: str | Path) -> str:
    """A video is new again when its file has changed. A camera's password is never stored."""
    return f"{absolute(spec)} ({Path(spec).stat().st_size} bytes)" if os.path.isfile(spec) else redact(str(spec))  # noqa: PTH113


def _labelled_names(sets: list[Path]) -> Sequence[str]:
    with suppress(EdgeError):
        return load_dataset([path for path in sets if path.exists()], purpose="inspect").classes
    return ()


def _label_stills(
    stills: list[Still], context: list[Still], teacher: Teacher, names: list[str], known: Sequence[str], run: Run
) -> list[Detections]:
    """Return each picture's boxes. A name may be missing from all of them only if it is `known` from other labels."""

    @cache  # a neighbour is often a chosen frame too
    def look(source: Path | bytes) -> Detections:
        return teacher.propose(read_still(source))

    def with_neighbours(still: Still) -> Detections:
        own = select(look(still.source), cuts)
        if not still.neighbours or agree(before := select(look(still.neighbours[0]), cuts), own):
            return own  # the second neighbour is only asked to settle a difference
        return steady(before, own, select(look(still.neighbours[1]), cuts))

    run.say(f"The teacher looks for {', '.join(names)} in {len(stills)} pictures.")
    proposals = run.map(look, [still.source for still in stills + context], "labelling")
    cuts = teacher.choose_cuts(proposals)
    labels = run.map(with_neighbours, stills, "checking neighbours" if any(s.neighbours for s in stills) else None)
    _check_found(labels, proposals, names, known)
    found = Detections.merge(labels)
    for index, name in enumerate(names):
        scores = found.confidence[found.class_id == index]
        cut = f", at a cut near {cuts.scores[index]:.2f}" if np.isfinite(cuts.scores[index]) else ""
        run.say(f"  {name}: {(scores >= 1).sum()} boxes and {(scores < 1).sum()} doubtful ones{cut}")
    return labels


def _check_found(labels: list[Detections], proposals: list[Detections], names: list[str], known: Sequence[str]) -> None:
    found = Detections.merge(labels)
    for index, (name, known_as) in enumerate(zip(names, match_names(names, known), strict=True)):
        if known_as < 0 and not (found.confidence[found.class_id == index] >= 1).any():
            best = best_scores(Detections.merge(proposals), len(names))[index]
            raise EdgeError(
                f"the teacher found no {name!r} in {len(labels)} pictures (its best score was {best:.2f}). Try a "
                "more common English name, pictures that show it larger, or another --teacher; or draw the boxes"
            )


def _load(folder: Path, sources: Sources, run: Run) -> Dataset:
    sets = [folder] * any(folder.glob("[!.]*.json")) + sources.labelled_sets
    if not sets:
        raise EdgeError("the sources hold no picture or video that can be read")
    dataset, originals = load_dataset(sets), set(sources.pictures)  # YOLO's convention would make those backgrounds
    dataset = dataset.subset(index for index, sample in enumerate(dataset.samples) if sample.source not in originals)
    own = [sample for sample in dataset.samples if isinstance(sample.source, Path) and sample.source.parent == folder]
    if not own:
        return dataset
    if is_replaceable(folder / CONTACT_SHEET):
        write_own(folder / CONTACT_SHEET, contact_sheet(own, dataset.classes))
    else:
        warnings.warn(f"{folder / CONTACT_SHEET} is not as it was written, so it is not drawn again", stacklevel=3)
    place = str(folder).removeprefix(f"{Path.cwd()}{os.sep}")
    run.say(
        f"Labels are in {place}; pictures with labels of your own: {len(dataset.samples) - dataset.model_labelled()}. "
        f"See {CONTACT_SHEET} there, correct them with `labelme {shlex.quote(place)}`, and run this again.",
    )
    return dataset
