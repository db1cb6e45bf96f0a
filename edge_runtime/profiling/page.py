"""A report as one HTML file that needs no script and no network."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from .plots import bar_plot, time_plot
from .report import Report
from .tables import Table, cautions, facts, headline, tables

_TITLES = {
    "stages": "Time per stage",
    "levels": "Time per pyramid level, channels and scan",
    "thread_scaling": "Thread scaling, detection alone",
    "cold_start": "Cold start",
}
_CURVES = {"fps": "frames a second", "temperature_c": "temperature, °C", "clock_mhz": "clock, MHz"}


def as_html(report: Report, notes: Sequence[str] = ()) -> str:
    """Return the page. `notes` are shown under its headline."""
    body = [f'<p class="caution">{escape(text)}</p>' for text in cautions(report)]
    body += [f"<p>{escape(text)}</p>" for text in notes]
    body.append(f'<table class="facts">{"".join(_row(fact) for fact in facts(report))}</table>')
    for key, table in tables(report).items():
        body.append(_section(_TITLES[key], [_table(table), _plot(report, key, table)]))
    curves = {
        title: [(row["seconds"], row[key], bool(row["flags"])) for row in report["timeline"] if row[key] is not None]
        for key, title in _CURVES.items()
    }
    title = "Over the run" + " (red marks are flagged)" * bool(report["health"]["flags"])
    body.append(_section(title, [time_plot(points, name) for name, points in curves.items() if points]))
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=escape(headline(report)), body="\n".join(body))


def _plot(report: Report, key: str, table: Table) -> str:
    if key == "cold_start":
        return ""
    rows = report[key].values() if key == "stages" else report[key]
    bars = [(cells[0], row["p50_ms"], row["p95_ms"]) for cells, row in zip(table.rows, rows, strict=False)]
    return bar_plot(bars, "ms: median, and a line to p95")


def _section(title: str, parts: Iterable[str]) -> str:
    return f'<h2>{title}</h2><div class="pair">{"".join(f"<div>{part}</div>" for part in parts)}</div>'


def _table(table: Table) -> str:
    return f"<table><thead>{_row(table.head)}</thead><tbody>{''.join(map(_row, table.rows))}</tbody></table>"


def _row(cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
