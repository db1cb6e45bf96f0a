"""One sustained run, and everything else that goes into a profile."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import islice

from ..errors import EdgeError
from ..frames import frame_size, to_bgr
from ..timing import FrameProfile
from ..version import VERSION
from .cold_start import cold_start
from .device import describe_device, peak_megabytes
from .feed import Capture, Feed
from .limit import find_limit
from .run_setup import Setup
from .samples import Samples
from .scaling import thread_scaling
from .schema import Moment, Report, RunFigures, SourceFacts
from .sensors import Reading, read_sensors, summarise_health

LONGEST_RUN = 86400.0
_WARM_UP = 2  # frames: the first plans the buffers and the second finds them mapped
_FEWEST_FRAMES = 5
_SCALING_FRAMES = 8
_MOST_READINGS = 600


def check_seconds(seconds: float) -> None:
    """Refuse a length of run that is out of range."""
    if not 0 < seconds <= LONGEST_RUN:
        raise EdgeError(f"seconds must be above 0 and at most {LONGEST_RUN:.0f}, not {seconds}")


def profile(setup: Setup, feed: Feed, seconds: float = 5.0, sensors: Callable[[], Reading] = read_sensors) -> Report:
    """Scan every frame in full for `seconds`, then measure thread scaling and a cold start."""
    check_seconds(seconds)
    back_end = setup.detector.back_end  # a bad model is reported before a camera is waited for
    with closing(feed.captures()) as captures:
        for capture in islice(captures, _WARM_UP):
            setup.detect(capture.frame.image)
        run = _sustained_run(setup, captures, seconds, sensors)
        peak = peak_megabytes()
        images = [capture.frame.image for capture in islice(captures, _SCALING_FRAMES)]
    size = frame_size(images[0])
    source = SourceFacts(
        name=feed.name, live=capture.live, generated=feed.source is None, size=size, fps_cap=feed.picture.fps
    )
    scaling = thread_scaling(setup, images, min(seconds / 3, 5.0))
    return {
        "version": VERSION,
        "limit": find_limit(run, source, setup, scaling),
        "settings": asdict(setup),
        "source": source,
        "object_size": setup.size_range(*size),
        "device": describe_device(back_end),
        **run,
        "peak_memory_mb": peak,
        "thread_scaling": scaling,
        "cold_start": cold_start(setup, to_bgr(images[0])),
    }


def _sustained_run(
    setup: Setup, captures: Iterator[Capture], seconds: float, sensors: Callable[[], Reading]
) -> RunFigures:
    samples, frame_profile = Samples(), FrameProfile()
    readings = [sensors()]
    timeline: list[Moment] = []
    period = max(min(seconds / 10, 1.0), seconds / _MOST_READINGS)
    cpu_clock = time.thread_time if setup.threads == 1 else time.process_time
    elapsed = detecting = on_cpu = last_reading = 0.0
    frames, finished, done = 0, False, time.perf_counter()
    while not finished:
        previous, asked = done, time.perf_counter()
        capture = next(captures)
        cpu_before, received = cpu_clock(), time.perf_counter()
        found = setup.detect(capture.frame.image, frame_profile)
        done, now = time.perf_counter(), time.monotonic()
        detecting, on_cpu = detecting + done - received, on_cpu + cpu_clock() - cpu_before
        # The profiler's own work between frames is left out, unless a camera runs on meanwhile.
        began = previous if capture.live else asked
        # Windows' monotonic clock is coarse; no result comes sooner than its detection.
        latency = max(now - capture.began, done - received) if capture.live else done - asked
        samples.add(frame_profile, received - began, done - received, latency, len(found))
        frames, elapsed = frames + 1, elapsed + done - began
        finished = elapsed >= seconds and samples.frames >= _FEWEST_FRAMES
        if finished or elapsed - last_reading >= period:
            readings.append(reading := sensors())
            timeline.append(
                {
                    "seconds": elapsed,
                    "fps": frames / (elapsed - last_reading),
                    "temperature_c": reading.celsius,
                    "clock_mhz": reading.megahertz,
                    "flags": summarise_health(readings[-2:])["flags"],
                }
            )
            last_reading, frames = elapsed, 0
    return {
        "seconds": elapsed,
        "fps": samples.frames / elapsed,
        **samples.summary(),
        "cpu_fraction": min(on_cpu / detecting, 1.0),
        "health": summarise_health(readings),
        "timeline": timeline,
    }
