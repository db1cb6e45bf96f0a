"""Measure a model's speed on this device."""

import argparse
import json
import sys
from dataclasses import fields
from pathlib import Path

from ..detector import model_files
from ..errors import EdgeError
from ..files import write_atomically
from ..guard import check_outputs
from ..loop.sources import SOURCE_HELP, source_files
from ..profiling import Feed, Setup, profile, tune
from ..profiling.page import as_html
from ..profiling.report import check_seconds
from ..profiling.tables import as_text
from .frames import add_picture_options, picture_from
from .run import add_detection_options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("model", help="a bundled name, or an .edge or .onnx file")
    add("--source", help=f"{SOURCE_HELP} (default: a generated picture)")
    add("--seconds", type=float, default=5.0, help="length of the run (default: 5; a board takes minutes to heat up)")
    add(
        "--target-fps", type=float, metavar="N", help="print the best settings that reach N, as a file for run --config"
    )
    add("--json", action="store_true", help="print JSON instead")
    add("--html", "--report", type=Path, metavar="FILE.html", help="also write a page with plots")
    add_picture_options(parser)
    add_detection_options(parser)


def run(args: argparse.Namespace) -> int:
    """Print the profile. Returns 1 if a target was not reached."""
    check_seconds(args.seconds)
    if args.html and args.html.suffix.lower() not in (".html", ".htm"):
        raise EdgeError(f"{args.html}: the page's name must end in .html")
    check_outputs([args.html], [*model_files(args.model), *source_files(args.source)])
    given = {field.name: vars(args).get(field.name) for field in fields(Setup) if field.name != "model"}
    setup = Setup(args.model, **{name: value for name, value in given.items() if value is not None})
    feed = Feed(args.source, picture_from(args))
    tuning = None
    if args.target_fps is not None:
        print(f"looking for settings that reach {args.target_fps:g} fps", file=sys.stderr)
        tuning = tune(setup, feed, args.target_fps, keep={name for name, value in given.items() if value is not None})
        setup = tuning.choice.setup
    print(f"measuring for {args.seconds:g} s", file=sys.stderr)
    report = profile(setup, feed, args.seconds)

    if tuning:
        report["target"] = tuning.as_json() | {"configuration": tuning.configuration(feed)}
    if args.json:
        print(json.dumps(report))
    elif tuning:
        print(as_text(report), end="\n\n", file=sys.stderr)
        print(tuning.configuration(feed))
    else:
        print(as_text(report))
    if args.html:
        page = as_html(report, tuning.explanation() if tuning else ())
        write_atomically(args.html, page.encode(errors="backslashreplace"))
    return int(tuning is not None and not tuning.reached)
