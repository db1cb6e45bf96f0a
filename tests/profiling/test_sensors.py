"""A hot, throttled or under-powered board flags the run; missing sensors read "unknown"."""

import os
import sys

import pytest

from edge_runtime.profiling import Feed, Setup, profile
from edge_runtime.profiling.device import describe_device
from edge_runtime.profiling.page import as_html
from edge_runtime.profiling.sensors import Reading, read_sensors, summarise_health
from edge_runtime.profiling.tables import as_text, facts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stands in for vcgencmd with a shell script")

TEMPERATURE = "sys/class/thermal/thermal_zone0/temp"
CLOCK = "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq"


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Writes a board's files under a root of its own, which is also the only place to find vcgencmd."""
    monkeypatch.setenv("PATH", os.fspath(tmp_path))

    def make(files=(), vcgencmd=None):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        if vcgencmd:
            (tmp_path / "vcgencmd").write_text(f"#!/bin/sh\n{vcgencmd}\n")
            (tmp_path / "vcgencmd").chmod(0o755)
        return tmp_path

    return make


def test_a_struggling_board_flags_the_run_everywhere(board, model_file):
    root = board(
        {TEMPERATURE: "84700\n", CLOCK: "1500000\n"},
        'case $1 in get_throttled) echo throttled=0x50005;; *) echo "frequency(48)=600117184";; esac',
    )
    report = profile(Setup(model_file), Feed(), 0.05, lambda: read_sensors(root))
    assert report["health"]["flags"] == report["timeline"][-1]["flags"] == ["hot", "under-voltage", "throttled"]
    shown = dict(facts(report))
    assert (shown["temperature"], shown["clock"], shown["throttled"]) == ("85 to 85 C", "600 to 600 MHz", "yes")
    for text in (as_text(report), as_html(report)):
        assert "FLAGGED RUN (hot, under-voltage, throttled)" in text
    assert report["limit"]["cause"] == "power"
    assert 'class="flag"' in as_html(report)


def test_no_sensors_read_unknown(board, model_file):
    root = board()
    report = profile(Setup(model_file), Feed(), 0.05, lambda: read_sensors(root))
    shown = dict(facts(report))
    assert [shown[name] for name in ("temperature", "clock", "throttled", "under-voltage")] == ["unknown"] * 4
    assert report["health"]["temperature_c"] == "unknown"
    assert "FLAGGED" not in as_text(report)


@pytest.mark.parametrize("answer", ["echo VCHI initialization failed; exit 255", "echo error=1", "echo throttled=zz"])
def test_failing_sensors_are_unknown_too(board, answer):
    assert read_sensors(board({TEMPERATURE: "", CLOCK: "<unknown>"}, answer)) == Reading()


def test_without_the_firmware_the_kernel_still_tells_of_under_voltage(board):
    monitor = "sys/class/hwmon/hwmon1"
    root = board({f"{monitor}/name": "rpi_volt\n", f"{monitor}/in0_lcrit_alarm": "1\n", CLOCK: "1500000"})
    health = summarise_health([read_sensors(root)] * 2)
    assert (health["flags"], health["throttled"], health["clock_is_real"]) == (["under-voltage"], "unknown", False)
    assert health["clock_mhz"]["last"] == 1500


@pytest.mark.parametrize(
    ("words", "during", "before"),
    [
        ((0, 0), [], []),
        ((0x50000, 0x50000), [], ["under-voltage", "throttled"]),
        ((0x10000, 0x30000), ["clock capped"], ["under-voltage"]),  # it came and went between the readings
        ((0, 0x80008, 0x80000), ["soft temperature limit"], []),
    ],
)
def test_only_what_happened_during_the_run_flags_it(words, during, before):
    health = summarise_health([Reading(celsius=79.9, throttled=word) for word in words])
    assert (health["flags"], health["flags_before_run"]) == (during, before)


def test_a_pi_is_named(board):
    cpuinfo = "processor\t: 0\nmodel name\t: ARMv7 Processor rev 3 (v7l)\nCPU part\t: 0xd08\n"
    device = describe_device(
        "neon", board({"proc/cpuinfo": cpuinfo, "proc/device-tree/model": "Raspberry Pi 4 Model B\0"})
    )
    assert (device["board"], device["cpu"]) == ("Raspberry Pi 4 Model B", "Cortex-A72")
