"""Run a model on a camera, stream or video: track, count and report."""

import argparse
import logging
import os
import sys
import threading
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

import edge_runtime

from ..arguments import parse_threshold
from ..detector import model_files
from ..errors import EdgeError
from ..guard import check_outputs
from ..loop import CameraLoop, Line, Settings, Summary, Zone, live
from ..loop.config import fill_from_config
from ..loop.memory import pool_frames
from ..loop.service import on_stop_signal
from ..loop.settings import ANCHORS, STDOUT
from ..loop.shapes import Shape
from ..loop.sources import SOURCE_HELP
from ..stages import EFFORTS
from .frames import add_picture_options, picture_from

logger = logging.getLogger("edge_runtime.loop")

AnyShape = TypeVar("AnyShape", bound=Shape)


def add_detection_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options that `profile` shares, and return their group."""
    group = parser.add_argument_group("detection")
    add = group.add_argument
    add("--threshold", type=parse_threshold, help="lowest confidence, or cat=0.3,dog=0.5 (default: the model's)")
    add("--min-size", type=float, metavar="PIXELS", help="smallest object to look for")
    add("--effort", choices=EFFORTS, help="speed against accuracy (default: balanced)")
    add("--stages", type=lambda text: tuple(text.split(",")), metavar="A,B|all", help="(default: the model's)")
    add("--threads", type=int, metavar="N", help="threads that detect (default: 1)")
    return group


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments. All default to None, so that a file can fill them in."""
    add = parser.add_argument
    add("model", nargs="?", help="a bundled name, or an .edge or .onnx file")
    add("--source", help=SOURCE_HELP)
    add("--config", type=Path, metavar="FILE.toml", help="options by their long names")
    add("--timeout", type=float, metavar="S", help="silence that makes an outage (default: 5)")
    add_picture_options(parser)

    add = add_detection_options(parser).add_argument
    add("--classes", metavar="A,B", help="report and count only these")
    add("--max-size", type=float, metavar="PIXELS", help="largest object to report")
    add("--full-scan", action="store_true", default=None, help="scan all of every frame")

    add = parser.add_argument_group("counting (points are fractions of the frame)").add_argument
    add("--zone", action="append", metavar="[NAME=]X,Y,X,Y...", help="polygon, or two corners")
    add("--mask", action="append", metavar="X,Y,X,Y...", help="ignore objects centred in here")
    add("--line", action="append", metavar="[NAME=]X,Y,X,Y", help="count crossings")
    add("--anchor", choices=ANCHORS, metavar="centre|foot", help="the point of a box that counts (default: centre)")
    add("--confirm", type=int, metavar="N", help="frames that confirm an event (default: 3)")
    add("--linger", type=float, metavar="S", help="absence that makes a leave (default: 1)")
    add("--state", type=Path, metavar="FILE", help="where totals and drawn shapes are kept over a restart")

    add = parser.add_argument_group("outputs").add_argument
    add("--events", type=Path, metavar="FILE|-", help="a JSON line per event (default: stdout)")
    add("--jsonl", type=Path, metavar="FILE|-", help="a JSON line per frame")
    add("--mqtt", metavar="URL", help="mqtt[s]://[user:password@]host[:port][/prefix]")
    add("--name", help="this camera's name in MQTT topics (default: $EDGE_RUNTIME_NAME, or the host's name)")
    add("--discovery", metavar="PREFIX", help="Home Assistant's prefix; '' turns discovery off")
    add("--preview", metavar="[HOST:]PORT", help="a page to watch and draw on, by default on 127.0.0.1")
    add("--record", type=Path, metavar="FILE", help="annotated video: .mp4, .mkv, .mov or .avi")
    add("--snapshots", type=Path, metavar="DIR", help="a picture per arrival and crossing")
    add("--clips", type=Path, metavar="DIR", help="a short video around each arrival and crossing")
    add("--collect", type=Path, metavar="DIR", help="clean frames with draft labels, to correct and train on")
    add("--max-megabytes", type=float, metavar="MB", help="cap of each output (default: 1000 with a camera)")


def run(args: argparse.Namespace) -> None:
    """Run until the source ends, or until Ctrl-C or SIGTERM."""
    if args.config:
        fill_from_config(args, args.config, configure)
    if args.model is None or args.source is None:
        raise EdgeError("give a model and --source, on the command line or in a --config file")
    settings = settings_from(args)
    is_file = os.path.isfile(args.source) or os.path.isdir(args.source)  # noqa: PTH112, PTH113 (a URL may be too long)
    pool_frames(large_blocks=is_file or not (settings.record or settings.clips))
    detector = edge_runtime.load(args.model, threads=1 if args.threads is None else args.threads)
    check_outputs(settings.files, [args.config, *model_files(args.model)])
    loop = CameraLoop(detector, args.source, settings)
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    with on_stop_signal(loop.stop):
        summary = loop.run()
        _report(summary)
        if any(thread.name == live.THREAD_NAME for thread in threading.enumerate()):
            # It is waiting inside FFmpeg or a driver, and would crash an interpreter that is
            # shutting down. Every output is closed by now.
            sys.stderr.flush()
            os._exit(0)
    if summary.finished and summary.unwritten:
        raise EdgeError(f"the output is incomplete: {', '.join(summary.unwritten)}")


def settings_from(args: argparse.Namespace) -> Settings:
    """Return the settings that the options describe."""
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    given |= {
        "picture": picture_from(args),
        "name": os.environ.get("EDGE_RUNTIME_NAME") if args.name is None else args.name,
        "zones": _parse_shapes(Zone, "zone", args.zone),
        "masks": _parse_shapes(Zone, "mask", args.mask),
        "lines": _parse_shapes(Line, "line", args.line),
        "events": args.events or (None if args.jsonl == STDOUT else STDOUT),
    }
    return Settings(**{name: value for name, value in given.items() if value is not None})


def _parse_shapes(kind: type[AnyShape], name: str, texts: list[str] | None) -> tuple[AnyShape, ...]:
    return tuple(kind.parse(text, f"{name}{n}") for n, text in enumerate(texts or (), 1))


def _report(summary: Summary) -> None:
    logger.info(
        "%d frames at %.1f fps, %d dropped; outages: %d; objects: %d",
        *(summary.frames, summary.fps, summary.dropped, summary.outages, summary.objects),
    )
    for name, entries in summary.totals["zones"].items():
        by_class = {label: totals["zones"][name] for label, totals in summary.by_class.items()}
        logger.info("zone %s: %d entered%s", name, entries, _of_which(by_class))
    for name, ways in summary.totals["lines"].items():
        parts = []
        for way, crossings in ways.items():
            by_class = {label: totals["lines"][name][way] for label, totals in summary.by_class.items()}
            parts.append(f"{crossings} {way}{_of_which(by_class)}")
        logger.info("line %s: %s", name, ", ".join(parts))
    for name, lost in summary.unwritten.items():
        logger.warning("%s: %d items were not written", name, lost)


def _of_which(by_class: dict[str, int]) -> str:
    parts = [f"{label} {number}" for label, number in by_class.items() if number]
    return f" ({', '.join(parts)})" if parts and len(by_class) > 1 else ""
