"""A report in words and tables, for the terminal and for the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .limit import describe_stage
from .schema import UNKNOWN, Range, Report, Times, Unknown

_PERCENTILE_HEADS = ("median ms", "p95 ms", "p99 ms")

# Their time hardly depends on what is in view.
_STEADY_STAGES = {"capture", "convert", "network", "suppress", "python"}


@dataclass(frozen=True)
class Table:
    """The first cell of `head` names the first column."""

    title: str
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]
    plotted: Sequence[Times] = ()  # for the first rows
    meanings: Mapping[str, str] = field(default_factory=dict)  # of rows, by their first cell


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
    if report["source"]["generated"] and not report["stages"].keys() <= _STEADY_STAGES:
        notes.append("The time depends on what is in view, and this picture holds no objects: give --source.")
    return notes


def facts(report: Report) -> list[tuple[str, str]]:
    """Return the device, the settings and the single figures."""
    device, settings, health, each = report["device"], report["settings"], report["health"], report["per_frame"]
    cpu = ", ".join(filter(None, (device["board"], device["cpu"] or f"{UNKNOWN} CPU", f"{device['cores']} cores")))
    clock_note = "" if health["clock_is_real"] or health["clock_mhz"] == UNKNOWN else " (as asked for by the kernel)"
    answers: dict[bool | Unknown, str] = {True: "yes", False: "no", UNKNOWN: UNKNOWN}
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
        ("run", f"{report['frames']:,} frames in {report['seconds']:.2f} s, each scanned in full"),
        ("per frame", work),
        ("peak memory", memory),
        ("temperature", _range(health["temperature_c"], "C")),
        ("clock", _range(health["clock_mhz"], "MHz") + clock_note),
        ("throttled", answers[health["throttled"]]),
        ("under-voltage", answers[health["under_voltage"]]),
    ]


def tables(report: Report) -> list[Table]:
    """Return the tables that have rows."""
    timed = report["stages"] | {
        "whole frame": report["frame"],
        "detection alone": report["detect"],
        "capture to result": report["latency"],
    }
    cold = report["cold_start"]
    steps = {
        "import numpy": cold["import_numpy_ms"],
        "import edge_runtime": cold["import_ms"],
        "load": cold["load_ms"],
        "first detection": cold["first_detection_ms"],
        "total": cold["total_ms"],
    }
    meanings = {name: describe_stage(name).work for name in report["stages"]} | {
        "whole frame": "all the stages",
        "detection alone": "all but capture",
        "capture to result": "from a frame's arrival to its boxes",
    }
    made = [
        Table(
            "Time per stage",
            ("stage", *_PERCENTILE_HEADS, "of frame"),
            [
                (
                    name,
                    *_times(row),
                    f"{row['mean_ms'] / report['frame']['mean_ms']:.0%}" if name in report["stages"] else "",
                )
                for name, row in timed.items()
            ],
            list(report["stages"].values()),
            meanings,
        ),
        Table(
            "Time per pyramid level, channels and scan",
            ("level's scale", *_PERCENTILE_HEADS, "windows", "trees per window"),
            [
                (f"{row['scale']:.3f}", *_times(row), f"{row['windows']:,.0f}", f"{row['trees_per_window'] or 0:.1f}")
                for row in report["levels"]
            ],
            report["levels"],
        ),
        Table(
            "Thread scaling, detection alone",
            ("threads", *_PERCENTILE_HEADS, "speed-up"),
            [(str(row["threads"]), *_times(row), f"{row['speedup']:.2f}") for row in report["thread_scaling"]],
            report["thread_scaling"],
        ),
        Table("Cold start", ("cold start", "ms"), [(name, f"{ms:.1f}") for name, ms in steps.items()]),
    ]
    return [table for table in made if table.rows]


def as_text(report: Report) -> str:
    """Return the whole report for a terminal."""
    blocks = [
        "\n".join([report["limit"]["sentence"], headline(report), *cautions(report)]),
        "\n".join(f"{name:<15}{text}" for name, text in facts(report)),
    ]
    for table in tables(report):
        rows = [table.head, *table.rows]
        widths = [max(9, *map(len, column)) for column in zip(*rows, strict=True)]
        lines = (row[0].ljust(20) + "  ".join(map(str.rjust, row[1:], widths[1:])) for row in rows)
        meanings = (table.meanings.get(row[0], "") for row in rows)
        blocks.append("\n".join(f"{line}  {text}".rstrip() for line, text in zip(lines, meanings, strict=True)))
    return "\n\n".join(blocks)


def _times(row: Times) -> list[str]:
    return [f"{ms:.3f}" for ms in (row["p50_ms"], row["p95_ms"], row["p99_ms"])]


def _setting(value: object) -> str:
    return "+".join(value) if isinstance(value, list | tuple) else str(value)


def _megabytes(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.0f} MB"


def _range(values: Range | Unknown, unit: str) -> str:
    return values if isinstance(values, str) else f"{values['min']:.0f} to {values['max']:.0f} {unit}"
