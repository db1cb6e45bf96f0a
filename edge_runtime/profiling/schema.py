"""The report, as `--json` prints it. docs/profiling.md explains the keys."""

from typing import Literal, NotRequired, TypedDict

from .device import Device

Unknown = Literal["unknown"]
UNKNOWN: Unknown = "unknown"


class Times(TypedDict):
    """The spread of one time over the frames."""

    mean_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float


class Work(TypedDict):
    """What the cascades did in a frame."""

    windows: float
    trees_per_window: float | None


class Level(Times, Work):
    """One pyramid level."""

    scale: float
    channels_ms: float
    scan_ms: float


class ThreadScaling(Times):
    """Detection alone on so many threads."""

    threads: int
    speedup: float


class Range(TypedDict):
    """A sensor over the run."""

    min: float
    max: float
    last: float


class Health(TypedDict):
    """Whether the device ran as fast as it can."""

    flags: list[str]
    flags_before_run: list[str]
    temperature_c: Range | Unknown
    clock_mhz: Range | Unknown
    clock_is_real: bool
    throttled: bool | Unknown
    under_voltage: bool | Unknown


class Moment(TypedDict):
    """One point of the timeline."""

    seconds: float
    fps: float
    temperature_c: float | None
    clock_mhz: float | None
    flags: list[str]


class ColdStart(TypedDict):
    """A new process, up to its first detections."""

    import_numpy_ms: float
    import_ms: float
    load_ms: float
    first_detection_ms: float
    total_ms: float
    peak_mb: float | None


class SourceFacts(TypedDict):
    """Where the frames came from."""

    name: str
    live: bool
    generated: bool
    size: tuple[int, int]
    fps_cap: float | None


class Limit(TypedDict):
    """What holds the frame rate down."""

    cause: str  # "camera", "heat", "power", "other programs" or a stage's name
    sentence: str


class FrameFigures(Work):
    """All that comes from single frames."""

    frames: int
    frame: Times
    detect: Times
    latency: Times
    stages: dict[str, Times]
    levels: list[Level]
    per_frame: dict[str, float]


class RunFigures(FrameFigures):
    """A sustained run."""

    seconds: float
    fps: float
    cpu_fraction: float
    health: Health
    timeline: list[Moment]


class Report(RunFigures):
    """The whole profile."""

    version: str
    limit: Limit
    settings: dict[str, object]  # the options of `run`, by name
    source: SourceFacts
    object_size: tuple[float, float]
    device: Device
    peak_memory_mb: float | None
    thread_scaling: list[ThreadScaling]
    cold_start: ColdStart
    target: NotRequired[dict[str, object]]
