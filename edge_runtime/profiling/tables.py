"""A report in words and tables, for the terminal and for the page."""

from dataclasses import dataclass
from typing import Any

from .report import Report
from .sensors import UNKNOWN

_PERCENTILES = ("p50_ms", "p95_ms", "p99_ms")
_PERCENTILE_HEADS = ("median ms", "p95 ms", "p99 ms")


@dataclass(frozen=True)
class Table:
    """The first cell of `head` is its title."""

    head: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(report: Report) -> str:
    """Return the result in one line."""
    source = report["source"]
    width, height = source["size"]
    rates = f"{report['fps']:.1f} fps ({1e3 / report['detect']['mean_ms']:.1f} without capture)"
    return f"{report['settings']['model']} on {source['name']}, {width}x{height}: {rates}"


def cautions(report: Report) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    health, notes = report["health"], []
    if health["flags"]:
        notes.append(f"FLAGGED RUN ({', '.join(health['flags'])}): check the cooling and the power supply.")
    if health["flags_before_run"]:
        notes.append(f"Since boot, but not during this run: {', '.join(health['flags_before_run'])}.")
    if report["source"]["generated"]:
        notes.append("The time depends on what is in view, and this picture holds no objects: give --source.")
    return notes


def facts(report: Report) -> list[tuple[str, str]]:
    """Return the device, the settings and the single figures."""
    device, settings, health, each = (report[key] for key in ("device", "settings", "health", "per_frame"))
    cpu = ", ".join(filter(None, (device["board"], device["cpu"] or f"{UNKNOWN} CPU", f"{device['cores']} cores")))
    clock_note = "" if health["clock_is_real"] or health["clock_mhz"] == UNKNOWN else " (as asked for by the kernel)"
    answers = {True: "yes", False: "no", UNKNOWN: UNKNOWN}
    work = f"{each['detections']:.1f} detections"
    if report["windows"]:
        scan = f"{report['windows']:,.0f} windows at {report['trees_per_window']:.1f} trees each"
        work = f"{scan}, {each['proposals']:.1f} proposals, {work}"
    memory = f"{_megabytes(report['peak_memory_mb'])}; {_megabytes(report['cold_start']['peak_mb'])} in the cold start"
    return [
        ("CPU", cpu),
        ("software", f"{device['system']} {device['python']}, NumPy {device['numpy']}"),
        ("back end", device["back_end"]),
        (
            "settings",
            ", ".join(
                f"{key} {_setting(value)}" for key, value in settings.items() if key != "model" and value is not None
            ),
        ),
        (
            "object size",
            "{:.0f} to {:.0f} pixels".format(*report["object_size"]) if any(report["object_size"]) else UNKNOWN,
        ),
        ("run", f"{report['frames']:,} frames in {report['seconds']:.1f} s, each scanned in full"),
        ("per frame", work),
        ("peak memory", memory),
        ("temperature", _range(health["temperature_c"], "C")),
        ("clock", _range(health["clock_mhz"], "MHz") + clock_note),
        ("throttled", answers[health["throttled"]]),
        ("under-voltage", answers[health["under_voltage"]]),
    ]


def tables(report: Report) -> dict[str, Table]:
    """Return the tables that have rows, by the report's key."""
    timed = report["stages"] | {
        "whole frame": report["frame"],
        "detection alone": report["detect"],
        "capture to result": report["latency"],
    }
    cold = report["cold_start"]
    steps = {
        "import numpy": "import_numpy_ms",
        "import edge_runtime": "import_ms",
        "load": "load_ms",
        "first detection": "first_detection_ms",
        "total": "total_ms",
    }
    made = {
        "stages": Table(
            ("stage", *_PERCENTILE_HEADS, "share"),
            [
                (
                    name,
                    *_times(row),
                    f"{row['mean_ms'] / report['frame']['mean_ms']:.0%}" if name in report["stages"] else "",
                )
                for name, row in timed.items()
            ],
        ),
        "levels": Table(
            ("level's scale", *_PERCENTILE_HEADS, "windows", "trees per window"),
            [
                (f"{row['scale']:.3f}", *_times(row), f"{row['windows']:,.0f}", f"{row['trees_per_window'] or 0:.1f}")
                for row in report["levels"]
            ],
        ),
        "thread_scaling": Table(
            ("threads", *_PERCENTILE_HEADS, "speed-up"),
            [(str(row["threads"]), *_times(row), f"{row['speedup']:.2f}") for row in report["thread_scaling"]],
        ),
        "cold_start": Table(("cold start", "ms"), [(name, f"{cold[key]:.1f}") for name, key in steps.items()]),
    }
    return {key: table for key, table in made.items() if table.rows}


def as_text(report: Report) -> str:
    """Return the whole report for a terminal."""
    blocks = [
        "\n".join([headline(report), *cautions(report)]),
        "\n".join(f"{name:<15}{text}" for name, text in facts(report)),
    ]
    for table in tables(report).values():
        rows = [table.head, *table.rows]
        widths = [max(9, *map(len, column)) for column in zip(*rows, strict=True)]
        lines = (row[0].ljust(20) + "  ".join(map(str.rjust, row[1:], widths[1:])) for row in rows)
        blocks.append("\n".join(line.rstrip() for line in lines))
    return "\n\n".join(blocks)


def _times(row: dict[str, float]) -> list[str]:
    return [f"{row[key]:.3f}" for key in _PERCENTILES]


def _setting(value: Any) -> str:
    return "+".join(value) if isinstance(value, list | tuple) else str(value)


def _megabytes(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.0f} MB"


def _range(values: dict[str, float] | str, unit: str) -> str:
    return values if isinstance(values, str) else f"{values['min']:.0f} to {values['max']:.0f} {unit}"
