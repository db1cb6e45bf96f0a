"""Settings of the whole-image search, and their command-line options."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, fields, replace

from edge_runtime.errors import EdgeError

TABLES = ("refitted", "generative")
MAX_SCALES = 256
MAX_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Search:
    """How `parts` searches an image when there are no proposals. `PAPER` is the paper's model and settings."""

    scales: int | None = None  # from the smallest object to the whole frame; None leaves it to `effort`
    samples: int | None = None  # for each viewpoint; None draws a few at each promising position
    keep: float = 1.0  # the fraction of each viewpoint's samples that go on to suppression
    tables: str = "refitted"

    def __post_init__(self) -> None:
        for name, limit in (("scales", MAX_SCALES), ("samples", MAX_SAMPLES)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 1 <= value <= limit):
                raise EdgeError(f"{name} must be a whole number from 1 to {limit}, not {value!r}")
        if not 0 < self.keep <= 1:
            raise EdgeError(f"keep must be above 0 and at most 1, not {self.keep!r}")
        if self.tables not in TABLES:
            raise EdgeError(f"tables must be {' or '.join(TABLES)}, not {self.tables!r}")

    @property
    def generative(self) -> bool:
        return self.tables == "generative"


PAPER = Search(scales=32, samples=20_000, keep=0.1, tables="generative")


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `search_from` reads."""
    group = parser.add_argument_group("whole-image search (--stages parts or parts,scene)")
    group.add_argument(
        "--search",
        choices=("default", "paper"),
        help="paper: generative tables, 32 scales, 20,000 samples, the top 10%% kept",
    )
    group.add_argument("--scales", type=int, metavar="N", help="number of image scales")
    group.add_argument("--samples", type=int, metavar="N", help="configurations drawn for each viewpoint")
    group.add_argument("--keep", type=float, metavar="FRACTION", help="the fraction of samples to keep, such as 0.1")
    group.add_argument("--tables", choices=TABLES, help="generative: the paper's tables, without the refit")


def search_from(args: argparse.Namespace) -> Search | None:
    """Return the settings that the options ask for, or None if none was given."""
    given = {field.name: value for field in fields(Search) if (value := getattr(args, field.name)) is not None}
    if not given and args.search is None:
        return None
    return replace(PAPER if args.search == "paper" else Search(), **given)
