"""What more threads buy."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from time import perf_counter

from ..arguments import MOST_THREADS
from ..frames import Frame
from .device import usable_cores
from .run_setup import Setup
from .samples import spread
from .schema import ThreadScaling


def thread_scaling(setup: Setup, images: Sequence[Frame], seconds: float) -> list[ThreadScaling]:
    """Time detection alone on 1 to 4, 8, 16... threads, up to the cores. They take turns, so heat slows all alike."""
    cores = min(usable_cores(), MOST_THREADS)
    counts = sorted({count for count in (1, 2, 3, 4, 8, 16, 32) if count < cores} | {cores, setup.threads})
    variants: list[tuple[Setup, list[float]]] = [(replace(setup, threads=count), []) for count in counts]
    for variant, _ in variants:
        variant.detect(images[0])
    end = perf_counter() + seconds
    for turn, image in enumerate(cycle(images)):
        if turn >= 3 and perf_counter() >= end:
            break
        for variant, taken in variants:
            start = perf_counter()
            variant.detect(image)
            taken.append(perf_counter() - start)
    rows = {variant.threads: spread(taken) for variant, taken in variants}
    return [{"threads": count, **row, "speedup": rows[1]["p50_ms"] / row["p50_ms"]} for count, row in rows.items()]
