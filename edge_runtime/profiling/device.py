"""What this device is, and how much memory this process has used."""

import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import numpy as np

# An ARM kernel gives the number of the core's design, not its name.
_ARM_PARTS = {
    "0xb76": "ARM1176",
    "0xc07": "Cortex-A7",
    "0xd03": "Cortex-A53",
    "0xd08": "Cortex-A72",
    "0xd0b": "Cortex-A76",
}


class Device(TypedDict):
    """The board, the CPU and the software. What cannot be read is None."""

    board: str | None
    cpu: str | None
    cores: int
    system: str
    python: str
    numpy: str
    back_end: str


def read_text(path: Path) -> str:
    """Return a system file's text, or "" if it is missing or its driver fails."""
    with suppress(OSError):
        return path.read_text(errors="replace").strip("\0\n ")
    return ""


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def describe_device(back_end: str, root: Path = Path("/")) -> Device:
    """Return this device. `root` is where /proc is found."""
    cpu = dict(re.findall(r"^(\S.*?)\s*: (.+)$", read_text(root / "proc/cpuinfo"), re.MULTILINE))
    return {
        "board": read_text(root / "proc/device-tree/model") or None,
        "cpu": _ARM_PARTS.get(cpu.get("CPU part", "")) or cpu.get("model name") or platform.processor() or None,
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}, {64 if sys.maxsize > 2**32 else 32}-bit Python",
        "python": platform.python_version(),
        "numpy": np.__version__,
        "back_end": back_end,
    }


def peak_megabytes() -> float | None:
    """Return this process's highest resident memory so far, or None on Windows."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux getrusage would also count the parent's memory from before exec.
    peak = re.search(r"VmHWM:\s*(\d+) kB", read_text(Path("/proc/self/status")))
    return int(peak[1]) * 1024 / 1e6 if peak else None
