"""Save varied frames from a camera or a video, ready to label."""

import argparse
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..errors import EdgeError
from ..files import safe_name, write_atomically
from ..loop.picture import PictureOptions
from ..loop.service import on_stop_signal
from ..loop.shapes import parse_numbers
from ..loop.sources import SOURCE_HELP, CapturedFrame, open_source
from ..loop.varied import WATCH_SECONDS, choose_varied, watch


def add_picture_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `picture_from` reads."""
    group = parser.add_argument_group("picture (resized, then turned, then cropped)")
    group.add_argument("--size", metavar="WxH", help="ask the camera for this size, or resize to fit it")
    group.add_argument("--fps", type=float, help="take at most this many frames a second")
    group.add_argument("--rotate", type=int, choices=(0, 90, 180, 270), help="degrees clockwise")
    group.add_argument("--roi", metavar="X0,Y0,X1,Y1", help="keep this part, in fractions")
    add = parser.add_argument_group("camera (automatic unless given)").add_argument
    add("--focus", type=float, metavar="N", help="Pi camera: dioptres, 0 for infinity; USB: the driver's steps")
    add("--exposure", metavar="MS[,GAIN]", help="milliseconds, and the sensor's gain")
    add("--white-balance", metavar="KELVIN|RED,BLUE", help="a colour temperature, or a Pi camera's gains")


def picture_from(args: argparse.Namespace) -> PictureOptions:
    """Return the picture that the options describe."""
    size = None
    if args.size:
        sides = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX,]\s*([0-9]{1,9})\s*", args.size)
        if not sides:
            raise EdgeError(f"size must look like 640x480, not {args.size!r}")
        size = int(sides[1]), int(sides[2])
    roi, exposure, balance = (
        parse_numbers(text) if text else None for text in (args.roi, args.exposure, args.white_balance)
    )
    return PictureOptions(size, args.fps, args.rotate or 0, roi, args.focus, exposure, balance)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("source", help=SOURCE_HELP)
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("-n", "--count", type=int, default=100, help="at most (default: 100)")
    parser.add_argument(
        "--seconds",
        type=float,
        help=f"how long to watch (default: a camera {WATCH_SECONDS:.0f}, a video to its end)",
    )
    add_picture_options(parser)


def run(args: argparse.Namespace) -> None:
    """Choose the frames, and write them beside any that the folder holds already."""
    with open_source(args.source, picture_from(args)) as source:
        args.out.mkdir(parents=True, exist_ok=True)
        seconds = args.seconds or (WATCH_SECONDS if source.live else None)
        if source.live:
            print(f"watching {source.name} for {seconds:g} s; Ctrl-C ends it", file=sys.stderr)
        with on_stop_signal(source.finish):
            chosen = choose_varied(_until_lost(watch(source, seconds)), args.count)
    stem = "camera" if source.live else safe_name(Path(source.name).resolve().stem)
    for index, jpeg in chosen:
        # A label file may sit beside an earlier picture, so that one is never replaced.
        path, copy = args.out / f"{stem}-{index:06d}.jpg", 1
        while path.exists():
            copy += 1
            path = args.out / f"{stem}-{index:06d}-{copy}.jpg"
        write_atomically(path, jpeg.tobytes())
    note = "; the others were alike" if len(chosen) < args.count else ""
    print(f"saved {len(chosen)} frames in {args.out}{note}")


def _until_lost(frames: Iterator[CapturedFrame]) -> Iterator[CapturedFrame]:
    """End early if the camera goes away, keeping what has been seen."""
    yield from islice(frames, 1)
    try:
        yield from frames
    except EdgeError as error:
        print(f"warning: {error}", file=sys.stderr)
