"""From unlabelled sources and some names to a data set."""

from __future__ import annotations

import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_export.data import Dataset, load_dataset
from edge_export.data.class_names import match_names, name_key
from edge_export.data.loading import Location
from edge_export.data.notes import Kind
from edge_export.data.parsing import class_name
from edge_export.data.tree import CONTACT_SHEET, absolute
from edge_export.run import progress
from edge_export.teacher.contact_sheet import contact_sheet
from edge_export.teacher.cuts import Cuts, agree, best_scores, select, steady
from edge_export.teacher.folder import RECORD, LabelFolder
from edge_export.teacher.stills import Still, files_in, open_video, read_still, varied_pictures, varied_video_frames
from edge_export.teacher.teachers import DEFAULT_TEACHER, Teacher, open_teacher
from edge_runtime import Detections, Detector, EdgeError
from edge_runtime.arguments import check_threads
from edge_runtime.guard import is_replaceable, write_own
from edge_runtime.images import is_image
from edge_runtime.loop.varied import MAX_COUNT, WATCH_SECONDS
from edge_runtime.passwords import redact

# More teach more, and the teacher's time grows with them. A frame costs up to three looks, with its neighbours.
MOST_PICTURES, MOST_FRAMES = 200, 80
_FEWEST_FRAMES = 10  # of each of many videos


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
    threads = os.cpu_count() or 1 if threads is None else check_threads(threads)
    teacher = os.fspath(teacher) if isinstance(teacher, os.PathLike) else teacher
    store = LabelFolder(_checked_folder(Path(folder)), names, teacher if isinstance(teacher, str) else repr(teacher))
    pictures, videos, labelled_sets = _sort_sources(sources, names, store.path)
    new_pictures = [path for path in pictures if str(path) not in store.sources]
    new_videos = [spec for spec in videos if _key(spec) not in store.sources]
    for spec in (spec for spec in videos if spec not in new_videos):
        _say(f"{redact(str(spec))} has been labelled already, and is not read again.", verbose)
    if new_pictures or new_videos or (not store.is_current() and store.drafts()):
        model = open_teacher(teacher, names, threads)
        stills = varied_pictures(new_pictures, count or MOST_PICTURES)
        for spec in new_videos:
            with open_video(spec) as source:
                _say(
                    f"Watching {source.name} for {WATCH_SECONDS:g} s; Ctrl-C ends it."
                    if source.live
                    else f"Reading {source.name}.",
                    verbose,
                )
                stills += varied_video_frames(
                    source, spec, count or max(MOST_FRAMES // len(new_videos), _FEWEST_FRAMES)
                )
        drafts = store.drafts()
        # A few new pictures say little of what the scores mean, so earlier ones are looked at beside them.
        stale, context = ([], drafts[:: len(drafts) // 20 + 1]) if store.is_current() else (drafts, [])
        if stills := stale + stills:
            known = _labelled_names([store.path, *labelled_sets]) if store.sources or labelled_sets else []
            store.add(stills, _label_stills(stills, context, model, names, known, verbose))
            store.finish([*map(str, new_pictures), *map(_key, new_videos)])
    if not store.sources and not labelled_sets and not any(store.path.glob("[!.]*.json")):
        raise EdgeError("the sources hold no picture or video that can be read")
    return _load(store.path, labelled_sets, pictures, verbose)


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


def _sort_sources(
    sources: Location | Sequence[Location], names: list[str], folder: Path
) -> tuple[list[Path], list[str | Path], list[Path]]:
    """Return the pictures to label, the videos and cameras, and the folders that have labels of the user's own."""
    pictures: list[Path] = []
    videos: list[str | Path] = []
    labelled_sets = []
    for spec in map(str, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if os.path.isdir(spec):  # noqa: PTH112 (a long URL makes Path.is_dir raise)
            if Path(absolute(spec)) == folder and not (folder / RECORD).exists():
                raise EdgeError(
                    f"the labels need a folder of their own, not the source {spec}; give another with --labels"
                )
            own_pictures, own_videos = files_in(Path(spec), folder)
            if labelled := _labelled_pictures(Path(spec), names, folder):
                labelled_sets.append(Path(spec))
            pictures += [path for path in own_pictures if path not in labelled]
            videos += own_videos
        elif os.path.isfile(spec) and is_image(spec):  # noqa: PTH113
            pictures.append(Path(absolute(spec)))
        else:
            videos.append(spec)
    return list(dict.fromkeys(pictures)), list(dict.fromkeys(videos)), labelled_sets


def _labelled_pictures(source: Path, names: list[str], without: Path) -> set[Path]:
    """Return the pictures that have labels already, if the source is a set that labels some of the names."""
    with suppress(EdgeError):
        dataset = load_dataset(source, purpose="inspect")
        if max(match_names(names, dataset.classes)) >= 0:
            unlabelled = {Path(note.file) for note in dataset.notes.of(Kind.UNLABELLED_BACKGROUND)}
            paths = (sample.source for sample in dataset.samples if isinstance(sample.source, Path))
            return {path for path in paths if not path.is_relative_to(without)} - unlabelled
    return set()


def _labelled_names(sets: list[Path]) -> Sequence[str]:
    with suppress(EdgeError):
        return load_dataset([path for path in sets if path.exists()], purpose="inspect").classes
    return ()


def _label_stills(
    stills: list[Still], context: list[Still], teacher: Teacher, names: list[str], known: Sequence[str], verbose: bool
) -> list[Detections]:
    """Return each picture's boxes. A name may be missing from all of them only if it is `known` from other labels."""
    look = cache(lambda source: teacher.propose(read_still(source)))  # a neighbour is often a chosen frame too
    _say(f"The teacher looks for {', '.join(names)} in {len(stills)} pictures.", verbose)
    proposals = [look(still.source) for still in progress([*stills, *context], "labelling", verbose)]
    cuts = teacher.choose_cuts(proposals)
    labels = [select(found, cuts) for found in proposals[: len(stills)]]
    _check_found(labels, proposals, names, known)
    frames = [index for index, still in enumerate(stills) if still.neighbours]
    for index in progress(frames, "checking neighbours", verbose):
        labels[index] = _with_neighbours(labels[index], stills[index], look, cuts)
    _check_found(labels, proposals, names, known)
    found = Detections.merge(labels)
    for index, name in enumerate(names):
        scores = found.confidence[found.class_id == index]
        cut = f", at a cut near {cuts.scores[index]:.2f}" if np.isfinite(cuts.scores[index]) else ""
        _say(f"  {name}: {(scores >= 1).sum()} boxes and {(scores < 1).sum()} doubtful ones{cut}", verbose)
    return labels


def _with_neighbours(own: Detections, still: Still, look: Callable[[Path | bytes], Detections], cuts: Cuts) -> Detections:
    """The second neighbour is only asked to settle a difference."""
    before = select(look(still.neighbours[0]), cuts)
    return own if agree(before, own) else steady(before, own, select(look(still.neighbours[1]), cuts))


def _check_found(labels: list[Detections], proposals: list[Detections], names: list[str], known: Sequence[str]) -> None:
    found = Detections.merge(labels)
    for index, (name, known_as) in enumerate(zip(names, match_names(names, known), strict=True)):
        if known_as < 0 and not (found.confidence[found.class_id == index] >= 1).any():
            best = best_scores(Detections.merge(proposals), len(names))[index]
            raise EdgeError(
                f"the teacher found no {name!r} in {len(labels)} pictures (its best score was {best:.2f}). Try a "
                "more common English name, pictures that show it larger, or another --teacher; or draw the boxes"
            )


def _load(folder: Path, labelled_sets: list[Path], drafted: list[Path], verbose: bool) -> Dataset:
    has_labels = any(folder.glob("[!.]*.json"))
    dataset = load_dataset([folder] * has_labels + labelled_sets)
    originals = set(drafted)  # YOLO's convention would take them for backgrounds
    dataset = dataset.subset(index for index, sample in enumerate(dataset.samples) if sample.source not in originals)
    own = [sample for sample in dataset.samples if isinstance(sample.source, Path) and sample.source.parent == folder]
    if not own:
        return dataset
    if is_replaceable(folder / CONTACT_SHEET):
        write_own(folder / CONTACT_SHEET, contact_sheet(own, dataset.classes))
    else:
        warnings.warn(f"{folder / CONTACT_SHEET} is not as it was written, so it is not drawn again", stacklevel=3)
    place = str(folder).removeprefix(f"{Path.cwd()}{os.sep}")
    _say(
        f"Labels are in {place}; pictures with labels of your own: {len(dataset.samples) - dataset.model_labelled()}. "
        f"See {CONTACT_SHEET} there, correct them with `labelme {shlex.quote(place)}`, and run this again.",
        verbose,
    )
    return dataset


def _say(message: str, verbose: bool) -> None:
    if verbose:
        tqdm.write(message, sys.stderr)
