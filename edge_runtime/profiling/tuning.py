"""Finding the most accurate settings that reach a frame rate."""

import json
import math
import time
from collections.abc import Callable, Container, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice, product

import numpy as np

from ..errors import EdgeError
from ..frames import frame_size
from ..model import Model
from ..stages import EFFORTS, PROPOSERS
from .feed import Feed
from .run_setup import Setup
from .samples import spread
from .scaling import thread_scaling

_TRIAL_FRAMES = 1000  # at most: a longer trial gives a surer p95, and a slower search
_SHORTEST_TRIAL = 20  # frames, however slow they are
_TRIAL_SECONDS = 5.0
_SIZE_STEP = 2 ** (1 / 3)  # finer loses fewer small objects, in more trials
_WORTH_A_THREAD = 1.05  # a lower speed-up takes more cores from other programs, for little
_CAMERA_SLACK = 0.97  # a camera sold as 30 fps gives 29.97


@dataclass(frozen=True)
class Choice:
    """Settings, and what they are expected to find."""

    setup: Setup
    smallest: float  # pixels of the frame
    mean_ap: float | None  # on the model's held-back pictures, at the default min_size
    too_small: float | None  # the fraction of training objects that these settings no longer look for


@dataclass(frozen=True)
class Timing:
    """A choice's time from capture to result."""

    p95_ms: float
    camera_fps: float | None = None


@dataclass(frozen=True)
class Tuning:
    """The best choice that reaches the target or, if none does, the quickest."""

    target_fps: float
    reached: bool
    choice: Choice
    trial: Timing
    default: Choice

    def as_json(self) -> dict[str, object]:
        """Return it as plain data."""
        return asdict(self)

    def configuration(self, feed: Feed) -> str:
        """Return a file for `edge-runtime run --config`, whose comments give the cost."""
        picture, setup = feed.picture, self.choice.setup
        has_secret = feed.source is not None and feed.source != feed.name
        options = {
            "model": setup.model,
            "source": None if has_secret else feed.source,
            **asdict(picture),
            "rotate": picture.rotate or None,
            **asdict(setup),
        }
        if isinstance(setup.threshold, dict):
            options["threshold"] = ",".join(f"{name}={value}" for name, value in setup.threshold.items())
        lines = [f"# {line}" for line in self.explanation()]
        if feed.source is None:
            lines.append("# Timed on a generated picture, with no capture and no objects: time your own with --source.")
        if options["source"] is None:
            lines.append("# Add the source here, or give --source.")
        # TOML reads these values as JSON writes them.
        lines += [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in options.items() if value is not None
        ]
        return "\n".join(lines)

    def explanation(self) -> list[str]:
        """Say what was reached, and at what cost in accuracy and object size."""
        choice, default, trial = self.choice, self.default, self.trial
        verdict = "reached" if self.reached else "NOT reached"
        lines = [
            f"{self.target_fps:g} fps {verdict}: p95 of a full scan, capture included, "
            f"is {trial.p95_ms:.3g} ms ({1e3 / trial.p95_ms:.0f} fps)."
        ]
        if _camera_is_slow(trial, self.target_fps):
            lines.append(
                f"The camera gives only {trial.camera_fps:.1f} fps: try --fps, a smaller --size or more light."
            )
        elif not self.reached:
            lines.append("These are the quickest settings tried. A smaller --size or --roi also speeds up capture.")
        if choice.mean_ap is None or default.mean_ap is None:
            lines.append("Accuracy: the model holds no held-back figure for these settings.")
        else:
            lines.append(f"Accuracy: held-back mean AP {choice.mean_ap:.3f}, against {default.mean_ap:.3f} by default.")
        lines.append(f"Object size: from {choice.smallest:.0f} pixels, against {default.smallest:.0f} by default.")
        if choice.too_small:
            lines.append(
                f"On top of that AP, about {choice.too_small:.0%} of objects like the training ones are too small."
            )
        return lines


def tune(base: Setup, feed: Feed, target_fps: float, keep: Container[str] = ()) -> Tuning:
    """Try settings, most accurate first. A min_size or stages in `base` stay, as do the options named in `keep`."""
    if not 0 < target_fps < math.inf:
        raise EdgeError(f"the target must be above 0 frames a second, not {target_fps}")
    if not _proposing(base.detector.require_model("--target-fps").trained_stages):
        raise EdgeError("--target-fps tunes the stage 'boost' or 'network', and the model has neither")
    with closing(feed.captures()) as captures:
        images = [capture.frame.image for capture in islice(captures, 4)]
    if "threads" not in keep:
        rows = thread_scaling(base, images, 1.0)
        quickest = min(row["p50_ms"] for row in rows)
        base = replace(
            base, threads=next(row["threads"] for row in rows if row["p50_ms"] <= quickest * _WORTH_A_THREAD)
        )
    size = frame_size(images[0])
    default = _describe(replace(base, effort="balanced", min_size=None, stages=None), base, size)
    ranked = [choice for choice in choices(base, size) if "effort" not in keep or choice.setup.effort == base.effort]
    return first_to_reach(ranked, default, target_fps, lambda setup: run_trial(setup, feed, target_fps))


def first_to_reach(ranked: list[Choice], default: Choice, target_fps: float, run: Callable[[Setup], Timing]) -> Tuning:
    """Take the first of `ranked` whose trial is quick enough."""
    missed = []
    for choice in ranked:
        trial = run(replace(choice.setup))  # a copy, so that its detector's buffers and threads go with the trial
        if trial.p95_ms <= 1e3 / target_fps:
            return Tuning(target_fps, not _camera_is_slow(trial, target_fps), choice, trial, default)
        missed.append(Tuning(target_fps, False, choice, trial, default))
    return min(missed, key=lambda tuning: tuning.trial.p95_ms)


def choices(base: Setup, size: tuple[int, int]) -> list[Choice]:
    """Return the settings worth trying, by falling fraction of objects found; equals come cheapest first."""
    usual, stage_sets = base.detector.stages, [base.stages]
    if base.stages is None and _proposing(usual) not in (usual, ()):
        stage_sets.insert(0, _proposing(usual))
    found = [
        _describe(replace(base, stages=stages, effort=effort, min_size=min_size), base, size)
        for stages, effort in product(stage_sets, EFFORTS)
        for min_size in _min_sizes(base, effort, size)
    ]
    if all(choice.mean_ap is not None for choice in found):
        return sorted(found, key=lambda choice: -(choice.mean_ap or 0) * (1 - (choice.too_small or 0)))
    # With no figures, losing small objects is taken to be worse than less effort.
    return sorted(
        found,
        key=lambda choice: (
            (choice.setup.min_size or 0, choice.setup.stages is not None, -EFFORTS.index(choice.setup.effort))
        ),
    )


def run_trial(setup: Setup, feed: Feed, target_fps: float) -> Timing:
    """Time five seconds' worth of frames from capture to result, giving up once p95 cannot be met."""
    planned = int(np.clip(_TRIAL_SECONDS * target_fps, _SHORTEST_TRIAL, _TRIAL_FRAMES))
    times, late = [], 0
    with closing(feed.captures(fresh=True)) as captures:
        first = next(captures)
        setup.detect(first.frame.image)
        for capture in islice(captures, planned):
            start = time.perf_counter()
            waited = time.monotonic() - capture.began
            setup.detect(capture.frame.image)
            times.append(waited + time.perf_counter() - start)
            late += times[-1] > 1 / target_fps
            if late > planned // 20:
                break
    camera_fps = None
    if capture.live:
        camera_fps = (capture.frame.index - first.frame.index) / max(capture.frame.time - first.frame.time, 1e-3)
        camera_fps = min(camera_fps, feed.picture.fps or math.inf)
    return Timing(spread(times)["p95_ms"], camera_fps)


def _proposing(stages: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in stages if name in PROPOSERS)


def _camera_is_slow(trial: Timing, target_fps: float) -> bool:
    return trial.camera_fps is not None and trial.camera_fps < _CAMERA_SLACK * target_fps


def _min_sizes(base: Setup, effort: str, size: tuple[int, int]) -> Iterator[float | None]:
    yield base.min_size
    if base.min_size is None:
        smallest, largest = base.detector.size_range(*size, effort, None, base.stages)
        while 0 < (smallest := smallest * _SIZE_STEP) <= largest / 2:
            yield round(smallest)


def _describe(setup: Setup, loaded: Setup, size: tuple[int, int]) -> Choice:
    detector = loaded.detector
    smallest = detector.size_range(*size, setup.effort, setup.min_size, setup.stages)[0]
    usual = detector.size_range(*size, setup.effort, None, setup.stages)[0]
    model = detector.require_model("--target-fps")
    return Choice(setup, smallest, _held_back_ap(model, setup), _too_small(model, usual, smallest, size))


def _held_back_ap(model: Model, setup: Setup) -> float | None:
    """The trainer measures each effort with the default stages, and each choice of stages at the default effort."""
    held_back = model.provenance.get("held_back", {})
    by_effort, by_stages = held_back.get("efforts", {}), held_back.get("stages", {})
    stages, usual = ",".join(setup.stages or model.stages), ",".join(model.stages)
    if setup.effort not in by_effort:
        return None
    if stages == usual:
        return by_effort[setup.effort]
    if stages not in by_stages or usual not in by_stages:
        return None
    return by_effort[setup.effort] + by_stages[stages] - by_stages[usual]


def _too_small(model: Model, usual: float, smallest: float, size: tuple[int, int]) -> float | None:
    """Take the frame to show as much of the scene as a training picture does."""
    if (stage := model.boost or model.network) is None or "object_sizes" not in model.provenance:
        return None
    sizes = np.array(model.provenance["object_sizes"]) * math.sqrt(size[0] * size[1]) / stage.picture_size
    under_usual, under = np.interp([usual, smallest], sizes, np.linspace(0, 1, len(sizes)))
    return max(float(under - under_usual), 0.0)
