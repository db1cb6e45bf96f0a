"""What each stage does, and the one sentence that says what limits the frame rate."""

from collections.abc import Sequence
from typing import NamedTuple

from ..stages import EFFORTS
from .run_setup import Setup
from .schema import Limit, RunFigures, SourceFacts, ThreadScaling

_BUSY = 0.85  # of a camera's time spent detecting, from which detection and not the camera sets the rate
_CROWDED = 0.8  # of the time on a CPU: higher blames other programs sooner, also for the capture thread's work
_WORTH_NAMING = 1.2  # the speed-up from which more threads are advised


class Stage(NamedTuple):
    """A stage's work in words, and what makes it less. "{effort}" stands for a lower effort, if there is one."""

    work: str
    remedy: str = "{effort}a smaller --size"


_SEARCH_LESS = "{effort}a larger --min-size or a smaller --roi"
_LEAVE_OUT = "leaving it out of --stages"
_STAGES = {
    "capture": Stage("reading and resizing a frame, or waiting for a camera's", "a source with smaller frames"),
    "convert": Stage("converting colours and halving the frame", "a smaller --size"),
    "channels": Stage("computing colour and gradient features at each scale", _SEARCH_LESS),
    "scan": Stage("running the cascades over every window", _SEARCH_LESS),
    "propose": Stage("grouping the windows that passed", _SEARCH_LESS),
    "verify": Stage("checking each proposal with a small network", _SEARCH_LESS),
    "network": Stage("running the network over the frame", _SEARCH_LESS),
    "suppress": Stage("keeping one box for each object", "a higher --threshold"),
    "parts": Stage("matching each candidate's parts", _LEAVE_OUT),
    "scene": Stage("matching each candidate's surroundings", _LEAVE_OUT),
    "parts+scene": Stage("matching each candidate's parts and surroundings", _LEAVE_OUT),
    "context": Stage("weighing objects by those around them", _LEAVE_OUT),
    "search": Stage("searching the whole frame for parts", "a smaller --size, or boost among the --stages"),
    "onnxruntime": Stage("running the ONNX model", "a model exported for a smaller input, or an .edge model"),
    "python": Stage("checking arguments and wrapping the result", "a smaller --size"),
}


def describe_stage(name: str) -> Stage:
    """Return what the stage of this name does."""
    return _STAGES.get(name) or Stage(f"the model's {name} step")


def find_limit(run: RunFigures, source: SourceFacts, setup: Setup, scaling: Sequence[ThreadScaling]) -> Limit:
    """Name the cause without which the rate would rise, and the option that helps."""
    rate, flags = f"{run['fps']:.1f} fps", run["health"]["flags"]
    if source["live"] and run["fps"] * run["detect"]["mean_ms"] / 1e3 < _BUSY:
        is_capped = run["fps"] > 0.9 * (source["fps_cap"] or float("inf"))
        remedy = "raise --fps" if is_capped else "try a higher --fps, a smaller --size or more light"
        could = f"detection alone could do {1e3 / run['detect']['mean_ms']:.0f}"
        return Limit(cause="camera", sentence=f"The camera limits the rate to {rate} ({could}): {remedy}.")
    if "under-voltage" in flags:
        return Limit(cause="power", sentence=f"Too little power limits the rate to {rate}: use a stronger supply.")
    if flags:
        remedy = "add a heat sink or a fan, or give the board a rest with a lower --fps"
        return Limit(cause="heat", sentence=f"Heat limits the rate to {rate}: {remedy}.")
    if run["cpu_fraction"] < _CROWDED:
        waited = f"detection waited for a CPU {1 - run['cpu_fraction']:.0%} of the time"
        remedy = "stop them, or lower --threads" if setup.threads > 1 else "stop them, or run them under nice"
        return Limit(cause="other programs", sentence=f"Other programs limit the rate to {rate} ({waited}): {remedy}.")

    stages = {name: times["mean_ms"] for name, times in run["stages"].items()}
    if source["live"] or source["generated"] or stages["capture"] < run["detect"]["mean_ms"]:
        del stages["capture"]
    name = max(stages, key=lambda name: stages[name])
    stage, rank = describe_stage(name), EFFORTS.index(setup.effort)
    remedy = stage.remedy.format(effort=f"--effort {EFFORTS[rank - 1]}, " if rank else "")
    best = min(scaling, key=lambda row: row["p50_ms"])
    speedup = next(row["p50_ms"] for row in scaling if row["threads"] == setup.threads) / best["p50_ms"]
    if name != "capture" and speedup >= _WORTH_NAMING:
        remedy = f"--threads {best['threads']} ({speedup:.1f} times as fast), {remedy}"
    work = "decoding the source" if name == "capture" else stage.work
    fraction = f"{stages[name] / run['frame']['mean_ms']:.0%} of a frame's time"
    return Limit(
        cause=name, sentence=f"The stage {name} ({work}) limits the rate to {rate}, with {fraction}: try {remedy}."
    )
