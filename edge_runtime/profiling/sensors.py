"""Temperature, clock and throttling: whether a run shows what the device can do."""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .device import read_text
from .schema import UNKNOWN, Health, Range, Unknown

HOT_CELSIUS = 80.0  # a Raspberry Pi slows its cores from here
# Bits 0-3 of `vcgencmd get_throttled` are the present state; the same bits 16 places up stay set until a reboot.
_STATES = ("under-voltage", "clock capped", "throttled", "soft temperature limit")
_SINCE_BOOT = 16


@dataclass(frozen=True)
class Reading:
    """The sensors at one moment. None is unknown."""

    celsius: float | None = None
    megahertz: float | None = None
    clock_is_real: bool = False  # the kernel only knows what it asked for, which hides throttling
    throttled: int | None = None
    under_voltage: bool | None = None


def read_sensors(root: Path = Path("/")) -> Reading:
    """Read what there is. `root` is where /sys is found."""
    millidegrees = _number_in(root / "sys/class/thermal/thermal_zone0/temp")
    asked = _number_in(root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq")
    real = _ask_firmware("measure_clock", "arm")
    alarm = None
    for monitor in root.glob("sys/class/hwmon/*"):
        if read_text(monitor / "name") == "rpi_volt":
            alarm = _number_in(monitor / "in0_lcrit_alarm")
    return Reading(
        celsius=None if millidegrees is None else millidegrees / 1e3,
        megahertz=real / 1e6 if real else asked / 1e3 if asked else None,
        clock_is_real=bool(real),
        throttled=_ask_firmware("get_throttled"),
        under_voltage=None if alarm is None else bool(alarm),
    )


def summarise_health(readings: Sequence[Reading]) -> Health:
    """Sum up a run's readings, the first of which precedes it. `flags` names whatever may have slowed it."""
    words = [reading.throttled for reading in readings if reading.throttled is not None]
    alarms = [reading.under_voltage for reading in readings if reading.under_voltage is not None]
    earlier = words[0] >> _SINCE_BOOT if words else 0
    during = int(any(alarms))
    for word in words:
        # A spell between two readings shows only as a newly set since-boot bit.
        during |= word | (word >> _SINCE_BOOT & ~earlier)
    temperature = _spread([reading.celsius for reading in readings])
    is_hot = isinstance(temperature, dict) and temperature["max"] >= HOT_CELSIUS
    return {
        "flags": ["hot"] * is_hot + _states_in(during),
        "flags_before_run": _states_in(earlier & ~during),
        "temperature_c": temperature,
        "clock_mhz": _spread([reading.megahertz for reading in readings[1:]]),
        "clock_is_real": any(reading.clock_is_real for reading in readings),
        "throttled": bool(during & 0b1110) if words else UNKNOWN,
        "under_voltage": bool(during & 1) if words or alarms else UNKNOWN,
    }


def _states_in(bits: int) -> list[str]:
    return [name for bit, name in enumerate(_STATES) if bits >> bit & 1]


def _spread(values: Sequence[float | None]) -> Range | Unknown:
    known = [value for value in values if value is not None]
    return {"min": min(known), "max": max(known), "last": known[-1]} if known else UNKNOWN


def _number_in(path: Path) -> int | None:
    with suppress(ValueError):
        return int(read_text(path))
    return None


def _ask_firmware(*question: str) -> int | None:
    """Return the number in an answer such as "throttled=0x50005" or "frequency(48)=1500398464"."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        answer = subprocess.run(["vcgencmd", *question], capture_output=True, text=True, timeout=2, check=True)
        if number := re.fullmatch(r"(?:throttled|frequency\(\d+\))=(\w+)\s*", answer.stdout):
            return int(number[1], 0)
    return None
