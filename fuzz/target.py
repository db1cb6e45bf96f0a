"""What the harness needs to know of a target, and mutations that keep a document well-formed."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import atheris

_ODD_VALUES = (
    *(None, True, 0, 1, -1, 2, 0.5, 255, 2**31, 2**63, 10**400, 1e308, 1e-308, float("nan"), float("inf")),
    *("", " ", "1", "1,5", "\0", "\ud800", "é", "a.jpg", [], {}, [[]], [{}], [None], [1, 2, 3, 4], [[1, 2]]),
)
_ODD_TEXTS = (
    b"",
    b" ",
    b"0",
    b"-1",
    b"1e308",
    b"1e-308",
    b"nan",
    b"inf",
    b"1,024",
    b"9" * 5000,
    "²٣".encode(),
    b"a.jpg",
)
_TOKEN = re.compile(rb"[\w.]+")


@dataclass(frozen=True)
class Target:
    """Code to run on bytes, and inputs to start from."""

    run: Callable[[bytes], object]
    seeds: Sequence[bytes]
    restructure: Callable[[bytes, random.Random], bytes]
    longest: int = 8192

    def mutate(self, data: bytes, max_size: int, seed: int) -> bytes:
        """Change bytes as libFuzzer does, or, since that seldom gets past a syntax check, change one value."""
        rng = random.Random(seed)
        if rng.random() < 0.6:
            try:
                return self.restructure(data, rng)[:max_size]
            except (ValueError, IndexError, RecursionError):
                pass  # it is not well-formed to begin with
        return bytes(atheris.Mutate(data, max_size))


def combined(*targets: Target) -> Target:
    """Return one target whose inputs' first byte chooses among several."""

    def chosen(data: bytes) -> Target:
        return targets[sum(data[:1]) % len(targets)]

    return Target(
        lambda data: chosen(data).run(data[1:]),
        [bytes([index]) + seed for index, target in enumerate(targets) for seed in target.seeds],
        lambda data, rng: data[:1] + chosen(data).restructure(data[1:], rng),
    )


def change_token(data: bytes, rng: random.Random) -> bytes:
    """Replace a word or number by an odd one or by another of the document's, or repeat or drop a line."""
    if rng.random() < 0.2:
        lines = data.splitlines(keepends=True)
        lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines), rng.choice(lines) * 2])
        return b"".join(lines)
    tokens = list(_TOKEN.finditer(data))
    old, new = rng.choice(tokens), rng.choice([rng.choice(_ODD_TEXTS), rng.choice(tokens)[0]])
    return data[: old.start()] + new + data[old.end() :] if rng.random() < 0.7 else data.replace(old[0], new)


def change_json(data: bytes, rng: random.Random) -> bytes:
    """Replace, move or delete one value."""
    document = [json.loads(data)]
    slots = list(_slots(document))
    (holder, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
    action = rng.random()
    if action < 0.15 and holder is not document:
        del holder[key]
    elif action < 0.3 and type(holder[key]) is int:
        holder[key] += rng.choice((-1, 1, holder[key]))
    else:
        holder[key] = rng.choice(_ODD_VALUES) if action < 0.75 else json.loads(json.dumps(other[other_key]))
    return json.dumps(document[0], separators=(",", ":")).encode()


def _slots(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _slots(holder[key])
