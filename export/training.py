"""From labelled pictures to a finished model: every stage in turn, then its defaults."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from edge_runtime.arguments import check_threads
from edge_runtime.boxes import area
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import EdgeError
from edge_runtime.guard import check_outputs
from edge_runtime.model import Model, lighting
from edge_runtime.model.provenance import Provenance
from edge_runtime.stages import PROPOSERS, STAGES, parse_stages
from edge_runtime.version import VERSION

from .boost.crops import sample_crops
from .boost.shapes import class_boxes
from .boost.symmetry import choose_symmetry
from .budget import Budget
from .data import Dataset, training_record
from .data.holdback import HELD_BACK_FRACTION, split_held_back
from .defaults import choose_stages, set_defaults
from .duplicates import learn_duplicate_limits
from .preparation import Location, prepare, report_out_of_reach
from .proposers import NetworkOptions, Trial, train_proposers
from .run import Run, start_run
from .small_frames import limit_enlargement

_MOST_DEFAULT_THREADS = 16
_MOST_MINUTES = 100_000
_MOST_HELD_BACK = 500  # pictures: more would steady the figures little, and are better learned from


def train(
    data: Dataset | Location | Sequence[Location],
    output: Location | None = None,
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    stages: str | Iterable[str] | None = None,
    backgrounds: Location | Sequence[Location] = (),
    rotate: bool | None = None,
    flip: bool | None = None,
    minutes: float | None = None,
    backbone: Location | None = None,
    checkpoint: Location | None = None,
    seed: int = 0,
    threads: int | None = None,
    verbose: bool = True,
) -> NativeDetector:
    """Train a detector, and save it if `output` is given. The same data and seed give the same file.

    data: one or several labelled folders or annotation files, or a Dataset such as `from_arrays` makes.
    stages: by default "boost", "network" where that leaves room, and "context" for several classes. "all" adds
        "parts" and "scene".
    backgrounds: folders or videos that show none of the objects.
    rotate, flip: whether to learn from turned and mirrored copies; by default held-back pictures decide.
    minutes: a time budget, which is spent on accuracy. The file then depends on the machine's speed.
    backbone: where the network starts: a model that holds one, or a MobileNetV3 by its name on the hub or its folder.
    checkpoint: a file in which the network's training is kept, and from which it goes on.
    threads: by default every core. The model does not depend on it.
    """
    wanted = ("boost", "network", "context") if stages is None else parse_stages(stages)
    if "context" in wanted and not set(PROPOSERS) & set(wanted):
        raise EdgeError("the stage context works on the candidates of boost or network, so it needs one of those too")
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes <= _MOST_MINUTES):
        raise EdgeError(f"minutes must be above 0 and at most {_MOST_MINUTES:,}, not {minutes!r}")
    if minutes is not None and not set(PROPOSERS) & set(wanted):
        raise EdgeError("minutes are spent on the stages boost and network, which the stages leave out")
    if "network" not in wanted and (backbone, checkpoint) != (None, None):
        raise EdgeError("backbone and checkpoint are for the stage network, which the stages leave out")
    options = NetworkOptions(
        is_required=backbone is not None or (stages is not None and wanted is not STAGES),
        backbone=None if backbone is None else os.fspath(backbone),
        budget=None if minutes is None else Budget(time.monotonic() + 60 * minutes, "network" in wanted),
        checkpoint=None if checkpoint is None else Path(checkpoint),
    )
    if not isinstance(seed, Integral) or seed < 0:
        raise EdgeError(f"seed must be a whole number, 0 or more, not {seed!r}")
    if output is not None:
        check_model_path(Path(output), [data, backgrounds])
    with start_run(int(seed), usable_cores() if threads is None else check_threads(threads), verbose) as run:
        dataset = prepare(data, split, classes, backgrounds, run)
        pictures = (sample.source for sample in dataset.samples if isinstance(sample.source, Path))
        check_outputs([None if output is None else Path(output), options.checkpoint], pictures)
        model, trials = _train_stages(dataset, wanted, rotate, flip, options, run)
    detector = NativeDetector(model)
    detector.provenance = model.provenance | {
        "milliseconds": {",".join(each.stages): 1000 * each.seconds for each in trials}
    }
    if output is not None:
        detector.save(output)
    return detector


def _train_stages(
    dataset: Dataset, wanted: tuple[str, ...], rotate: bool | None, flip: bool | None, options: NetworkOptions, run: Run
) -> tuple[Model, list[Trial]]:
    fit, held_back = split_held_back(dataset, run.seed, min(HELD_BACK_FRACTION, _MOST_HELD_BACK / len(dataset.samples)))
    is_fair = bool(held_back.box_counts().any() and fit.box_counts().all())
    if not is_fair:
        run.say("Too few pictures hold each class for any to be held back, so its accuracy cannot be measured.")
        fit = held_back = dataset
    sizes = np.percentile(np.sqrt(area(class_boxes(dataset))), range(0, 101, 5))
    provenance: Provenance = {
        "version": VERSION,
        "seed": run.seed,
        "images": len(dataset.samples),
        "boxes": dict(zip(dataset.classes, dataset.box_counts().tolist(), strict=True)),
        "object_sizes": sizes.astype(float).round(1).tolist(),
        "model_labelled": dataset.model_labelled(),
        "lighting": lighting.summarise(sample.thumbnail for sample in dataset.samples),
    }

    crops = sample_crops(fit, run)
    symmetry = choose_symmetry(crops, sample_crops(held_back, run), rotate, flip, run)
    provenance["flip"], provenance["rotate"] = symmetry.flip, symmetry.rotate
    model, trials = train_proposers(fit, held_back, wanted, crops, symmetry, options, run)
    if model is not None:
        report_out_of_reach(dataset, model, run)
    by_stages = {",".join(trial.stages): round(trial.ap, 4) for trial in trials}
    if "parts" in wanted or "scene" in wanted:
        from .parts.training import train_parts

        model, with_parts = choose_stages(train_parts(model, fit, held_back, wanted, symmetry, run), held_back, run)
        by_stages |= with_parts
    assert model is not None
    if "context" in wanted and len(dataset.classes) > 1:
        from .context.training import train_context

        model = train_context(model, fit, held_back, symmetry, run)
    model = limit_enlargement(replace(model, duplicate_limits=learn_duplicate_limits(dataset)), held_back, run)
    model, figures = set_defaults(model, held_back, run)
    provenance["held_back"] = figures | {"stages": by_stages, "is_fair": is_fair}
    return replace(model, trained_on=training_record(dataset), provenance=provenance), trials


def check_model_path(path: Path, inputs: Sequence[object]) -> None:
    """Fail now, rather than after the work."""
    if path.is_dir():
        raise EdgeError(f"{path} is a folder; name a file, such as {path / 'model.edge'}")
    if path.exists() and not path.is_file():
        raise EdgeError(f"{path} exists and is not an ordinary file")
    if path.suffix.lower() == ".onnx":
        raise EdgeError(f"{path}: training writes a .edge file, which `export` then turns into ONNX")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise EdgeError(f"{path} cannot be written: {folder} is not a writable folder")
    if path.resolve().suffix.lower() != ".edge":  # a model may well be kept among its data
        check_outputs([path], _files_in(inputs))


def _files_in(given: object) -> Iterator[Path]:
    if isinstance(given, str | os.PathLike):
        yield Path(given)
        yield from Path(given).rglob("*")
    elif isinstance(given, Sequence):
        for item in given:
            yield from _files_in(item)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_THREADS)
