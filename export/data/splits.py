"""Names of splits, and which pictures each purpose gets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from edge_runtime.errors import EdgeError

Purpose = Literal["train", "eval", "inspect"]

_SYNONYMS = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "testingset"), "test"),
    "trainval": "trainval",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@lru_cache(maxsize=4096)
def split_of_name(name: str) -> str:
    """Return the split that a name such as `instances_val2017` or `Training` stands for, or ""."""
    found = {_SYNONYMS[word] for word in map(str.lower, _WORD.findall(name)) if word in _SYNONYMS}
    if found == {"train", "val"}:
        return "trainval"
    return found.pop() if len(found) == 1 else ""


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> str:
    """Return the split of the innermost folder that names one, or "". A path outside the set names none."""
    names = folder.split("/")[-2:] if folder.startswith("/") else folder.split("/")
    return next(filter(None, map(split_of_name, reversed(names))), "")


def canonical(split: str) -> str:
    """Return the one spelling of a split's name."""
    name = split.strip().lower()
    return _SYNONYMS.get(name, name)


def choose_split(
    memberships: Sequence[frozenset[str]], wanted: str | None, purpose: Purpose
) -> tuple[str | None, list[bool]]:
    """Return the split's name (None for the whole set) and which pictures are in it.

    `memberships` holds each picture's splits. Pictures in none are the training split of a set that
    names only its test or validation pictures.
    """
    present = frozenset().union(*memberships)
    names_training = bool(present & {"train", "trainval"})

    def members(name: str) -> list[bool]:
        accepted = {name}
        if name == "trainval" and name not in present:
            accepted = {"train", "val"}
        elif name == "train" and name not in present:
            accepted = {"trainval"}
        takes_unsplit = name in ("train", "trainval") and not names_training
        return [bool(splits & accepted) or (takes_unsplit and not splits) for splits in memberships]

    if wanted is not None and canonical(wanted) != "all":
        mask = members(canonical(wanted))
        if not any(mask):
            offer = f"it has {', '.join(sorted(present))}" if present else "it is not split, so leave out --split"
            raise EdgeError(f"the data set has no split {wanted!r}; {offer}")
        return canonical(wanted), mask
    if wanted is None and purpose != "inspect" and present:
        # Without a test split, trainval would leave `eval` nothing to test on.
        spares_val = "test" not in present and {"train", "val"} <= present
        training = ("trainval",) if "trainval" in present and not spares_val else ("train", "val")
        for name in training if purpose == "train" else ("test", "val"):
            if any(mask := members(name)):
                return name, mask
    return None, [True] * len(memberships)
