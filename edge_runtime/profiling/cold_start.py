"""How long a new process takes to reach its first detections, and in how much memory."""

import json
import marshal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..errors import EdgeError
from .run_setup import Setup
from .schema import ColdStart

# device.py is run by path: importing this package would add to the memory.
_PROGRAM = """
import marshal, sys, time
clock_name, pixels, shape, options, device = marshal.load(sys.stdin.buffer)
clock = getattr(time, clock_name)
marks = [clock()]
import numpy
marks.append(clock())
import edge_runtime
marks.append(clock())
detector = edge_runtime.load(options.pop("model"), options.pop("threads"))
marks.append(clock())
detector.detect(numpy.frombuffer(pixels, numpy.uint8).reshape(shape), **options)
marks.append(clock())
import json, runpy
print(json.dumps([marks, runpy.run_path(device)["peak_megabytes"]()]))
"""


def cold_start(setup: Setup, image: np.ndarray, clock: str = "perf_counter") -> ColdStart:
    """Time each step in a new interpreter, by the named function of `time`. The files are already in the disk cache."""
    job = clock, image.tobytes(), image.shape, asdict(setup), str(Path(__file__).with_name("device.py"))
    done = subprocess.run([sys.executable, "-P", "-c", _PROGRAM], input=marshal.dumps(job), capture_output=True)
    if done.returncode:
        raise EdgeError(f"a new process could not run the model: {done.stderr.decode(errors='replace')[-300:]}")
    marks, peak = json.loads(done.stdout)
    numpy_ms, import_ms, load_ms, detect_ms = steps = (1e3 * np.diff(marks)).tolist()
    return ColdStart(
        import_numpy_ms=numpy_ms,
        import_ms=import_ms,
        load_ms=load_ms,
        first_detection_ms=detect_ms,
        total_ms=sum(steps),
        peak_mb=peak,
    )
