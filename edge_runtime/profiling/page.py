"""A report as one HTML file that needs no script and no network."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from .plots import bar_plot, time_plot
from .schema import Moment, Report
from .tables import Table, cautions, facts, headline, tables


def as_html(report: Report, notes: Sequence[str] = ()) -> str:
    """Return the page. `notes` are shown under its headline."""
    body = [f'<p class="caution">{escape(text)}</p>' for text in cautions(report)]
    body += [f"<p>{escape(text)}</p>" for text in notes]
    body.append(f'<table class="facts">{"".join(_row(fact) for fact in facts(report))}</table>')
    body += [_section(table.title, [_table(table), _plot(table)]) for table in tables(report)]
    timeline = report["timeline"]
    curves: dict[str, Sequence[float | None]] = {
        "frames a second": [moment["fps"] for moment in timeline],
        "temperature, °C": [moment["temperature_c"] for moment in timeline],
        "clock, MHz": [moment["clock_mhz"] for moment in timeline],
    }
    title = "Over the run" + " (red marks are flagged)" * bool(report["health"]["flags"])
    body.append(_section(title, [_curve(timeline, values, name) for name, values in curves.items()]))
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    limit = escape(report["limit"]["sentence"])
    return template.substitute(limit=limit, title=escape(headline(report)), body="\n".join(body))


def _plot(table: Table) -> str:
    bars = [(cells[0], row["p50_ms"], row["p95_ms"]) for cells, row in zip(table.rows, table.plotted, strict=False)]
    return bar_plot(bars, "ms: median, and a line to p95") if bars else ""


def _curve(timeline: Sequence[Moment], values: Sequence[float | None], name: str) -> str:
    pairs = zip(timeline, values, strict=True)
    points = [(moment["seconds"], value, bool(moment["flags"])) for moment, value in pairs if value is not None]
    return time_plot(points, name) if points else ""


def _section(title: str, parts: Iterable[str]) -> str:
    return f'<h2>{title}</h2><div class="pair">{"".join(f"<div>{part}</div>" for part in parts if part)}</div>'


def _table(table: Table) -> str:
    rows = "".join(_row(cells, table.meanings.get(cells[0], "")) for cells in table.rows)
    return f"<table><thead>{_row(table.head)}</thead><tbody>{rows}</tbody></table>"


def _row(cells: Sequence[str], meaning: str = "") -> str:
    row = f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
    return row + f'<tr class="meaning"><td colspan="{len(cells)}">{escape(meaning)}</td></tr>' * bool(meaning)
