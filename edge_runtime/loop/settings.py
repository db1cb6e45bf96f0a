"""Everything that can be set on a camera loop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import EdgeError
from ..guard import check_outputs
from .picture import PictureOptions
from .shapes import Line, Shapes, Zone

STDOUT = Path("-")
ANCHORS = ("centre", "center", "foot")


@dataclass(frozen=True)
class Settings:
    """The options of `edge-runtime run`, under the same names. No output is on by default."""

    picture: PictureOptions = field(default_factory=PictureOptions)
    timeout: float = 5.0

    threshold: float | Mapping[str, float] | None = None
    classes: str | tuple[str, ...] | None = None
    min_size: float | None = None
    max_size: float | None = None
    effort: str = "balanced"
    stages: tuple[str, ...] | None = None
    full_scan: bool = False

    confirm: int = 3
    linger: float = 1.0
    anchor: str = "centre"
    zones: tuple[Zone, ...] = ()
    masks: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    state: Path | None = None

    jsonl: Path | None = None
    events: Path | None = None
    mqtt: str | None = field(default=None, repr=False)  # may hold a password
    name: str | None = None
    discovery: str = "homeassistant"
    record: Path | None = None
    snapshots: Path | None = None
    clips: Path | None = None
    collect: Path | None = None
    max_megabytes: float | None = None
    preview: str | int | None = None

    def __post_init__(self) -> None:
        for option in ("state", "jsonl", "events", "record", "snapshots", "clips", "collect"):
            if isinstance(path := getattr(self, option), str):
                object.__setattr__(self, option, Path(path))
        for option, low, high in (
            ("timeout", 0.05, 3600),
            ("threshold", 0, 1),
            ("min_size", 1, 1e5),
            ("max_size", self.min_size or 1, 1e5),
            ("confirm", 1, 1000),
            ("linger", 0, 86400),
            ("max_megabytes", 0.1, 1e9),
        ):
            given = getattr(self, option)
            for value in given.values() if isinstance(given, Mapping) else [given]:
                if value is not None and not low <= value <= high:
                    raise EdgeError(f"{option} must be from {low:g} to {high:g}, not {value}")
        if self.anchor not in ANCHORS:
            raise EdgeError(f"anchor must be centre or foot, not {self.anchor!r}")
        Shapes(self.zones, self.lines)  # refuses a name that is used twice
        check_outputs(self.files)

    @property
    def shapes(self) -> Shapes:
        """The zones, lines and masks. Masks need no names, and are numbered if theirs do not tell them apart."""
        masks = tuple(self.masks)
        if len({mask.name for mask in masks}) < len(masks):
            masks = tuple(replace(mask, name=f"mask{number}") for number, mask in enumerate(masks, 1))
        return Shapes(tuple(self.zones), tuple(self.lines), masks)

    def storage_cap(self, live: bool) -> float:
        """Return the bytes that each output may take. A video ends by itself, so by default nothing is deleted."""
        return 1e6 * (self.max_megabytes or (1000 if live else math.inf))

    @property
    def files(self) -> list[Path]:
        """The files that the loop is told to write."""
        return [path for path in (self.jsonl, self.events, self.record, self.state) if path]
