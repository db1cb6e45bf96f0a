"""Match class names that are spelled differently."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

_SEPARATORS = re.compile(r"[\s_-]+")


def name_key(name: str) -> str:
    """Return what `Traffic light` and `traffic_light` have in common. Letters such as `A` and `a` stay apart."""
    plain = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
    return _SEPARATORS.sub(" ", plain.casefold()).removesuffix(".") if len(plain) > 2 else plain


def match_names(names: Iterable[str], known: Sequence[str]) -> list[int]:
    """Return each name's index in `known`, by its exact spelling or else by its key; -1 for none."""
    exact = {name: index for index, name in enumerate(known)}
    loose = {name_key(name): index for index, name in reversed(list(enumerate(known)))}
    return [exact.get(name, loose.get(name_key(name), -1)) for name in names]


def unify(names: Iterable[str], declared: Iterable[Sequence[str]]) -> dict[str, str]:
    """Map each name to the first of its spellings, except those that one declared list tells apart."""
    apart = set()
    for classes in declared:
        keys = [name_key(name) for name in classes]
        if len(set(keys)) < len(keys):
            apart |= {key for key in keys if keys.count(key) > 1}
    first: dict[str, str] = {}
    return {name: name if name_key(name) in apart else first.setdefault(name_key(name), name) for name in names}
