"""What every step of one training run shares: threads, random numbers and progress."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    """Work is cut up, and its random numbers keyed, without regard to `threads`, so the result never depends on it."""

    seed: int
    threads: int
    verbose: bool
    pool: ThreadPoolExecutor

    def random(self, purpose: str, *indices: int) -> np.random.Generator:
        """Return the random numbers of one piece of work."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *indices])

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], title: str | None = None) -> list[Result]:
        """Do `work` on every item, on all threads, and return the results in order."""
        results = self.pool.map(work, items) if self.threads > 1 else map(work, items)
        return list(self.progress(results, title, len(items)) if title else results)

    def progress(self, items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
        """Show a bar while `items` are consumed. A log file gets few updates."""
        layout = "{desc:<22}{percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
        interval = 0.1 if sys.stderr.isatty() else 30
        return tqdm(items, title, total, disable=not self.verbose, bar_format=layout, mininterval=interval)

    def say(self, message: str) -> None:
        """Tell the user, on stderr."""
        if self.verbose:
            tqdm.write(message, sys.stderr)


@contextmanager
def start_run(seed: int, threads: int, verbose: bool) -> Iterator[Run]:
    """Hold BLAS and OpenCV to one thread each: the run's own threads fill the cores, and sums keep their order."""
    opencv_threads, pool = cv2.getNumThreads(), ThreadPoolExecutor(threads)
    cv2.setNumThreads(1)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse instead of returning their pages.
    np.empty(31 << 20, np.uint8)
    try:
        with threadpool_limits(1):
            yield Run(seed, threads, verbose, pool)
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
