"""`edge-runtime detect`: find objects in picture files."""

from __future__ import annotations

import argparse
import json
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..arguments import parse_threshold
from ..detections import Detections
from ..detector import load
from ..errors import EdgeError, describe_error
from ..guard import check_replaceable, is_replaceable, mark_own
from ..images import WRITTEN_SUFFIXES, ImageError, list_images, read_frames, write_image
from ..label_writers import add_label_options, writer_from
from ..parts.search import add_search_options, search_from
from ..stages import EFFORTS

_READ_AHEAD = 2  # decoding a picture takes longer than searching it

Pixels = NDArray[np.uint8]
Reading = tuple[list[Pixels], Iterator[Pixels]]  # a file's first two frames, and the rest


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("model", metavar="MODEL", help="an .edge or .onnx file, or a bundled name such as faces")
    parser.add_argument("images", metavar="IMAGE", type=Path, nargs="+", help="a picture, or a folder of them")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="save NAME-drawn copies there, with the boxes")
    parser.add_argument("--json", action="store_true", help="print one JSON line per picture")
    parser.add_argument(
        "--threshold", type=parse_threshold, help="the lowest confidence, or a=0.3,b=0.5 by class; default: the model's"
    )
    parser.add_argument("--classes", metavar="A,B", help="report only these")
    parser.add_argument("--min-size", type=float, metavar="PIXELS", help="the smallest object to look for")
    parser.add_argument("--max-size", type=float, metavar="PIXELS", help="the largest object to report")
    parser.add_argument("--effort", choices=EFFORTS, default="balanced", help="default: balanced")
    parser.add_argument("--stages", metavar="A,B", help="run these of the model's stages")
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    add_label_options(parser)
    add_search_options(parser)


def run(args: argparse.Namespace) -> int:
    """Search each picture. One that cannot be read is reported, the rest go on, and the exit status is 1."""
    detector, status = load(args.model, args.threads), 0
    options = {"classes": args.classes, "max_size": args.max_size, "search": search_from(args)}
    paths = [path for given in args.images for path in _pictures(given)]
    drawings = _drawing_paths(paths, args.draw) if args.draw else {}
    writer = writer_from(args, detector.classes, paths)
    for path, reading in _read_ahead(paths):
        try:
            first, rest = reading.result()
            for index, image in enumerate(chain(first, rest)):
                frame = index if len(first) > 1 else None
                found = detector.detect(image, args.threshold, args.min_size, args.effort, args.stages, **options)
                print((_json_line if args.json else _text)(path, frame, image, found, detector.classes))
                if args.draw:
                    from ..draw import draw_detections

                    target = _numbered(drawings[path], frame)
                    check_replaceable([target])
                    write_image(target, draw_detections(image, found, detector.classes))
                    mark_own(target)
                if writer is not None and not index:
                    writer.add(path, image.shape[1], image.shape[0], found)
        except (ImageError, FileNotFoundError, PermissionError) as error:
            print(f"edge-runtime: {describe_error(error)}", file=sys.stderr)
            status = 1
    if writer is not None:
        writer.close()
    return status


def _pictures(given: Path) -> list[Path]:
    paths = list_images(given) if given.is_dir() else [given]
    if not paths:
        raise EdgeError(f"{given} holds no pictures")
    return paths


def _start_reading(path: Path) -> Reading:
    frames = read_frames(path)
    return list(islice(frames, 2)), frames


def _read_ahead(paths: Sequence[Path]) -> Iterator[tuple[Path, Future[Reading]]]:
    with ThreadPoolExecutor(_READ_AHEAD) as pool:
        waiting: deque[tuple[Path, Future[Reading]]] = deque()
        for path in paths:
            waiting.append((path, pool.submit(_start_reading, path)))
            if len(waiting) > _READ_AHEAD:
                yield waiting.popleft()
        yield from waiting


def _numbered(path: Path, frame: int | None) -> Path:
    return path if frame is None else path.with_stem(f"{path.stem}-{frame}")


def _drawing_paths(paths: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Name each NAME-drawn, so that only earlier drawings are replaced, and number those whose names clash."""
    taken, targets = {str(path.resolve()).lower() for path in paths}, {}
    for path in dict.fromkeys(paths):
        suffix = path.suffix if path.suffix.lower() in WRITTEN_SUFFIXES else ".png"
        target, copy = folder / f"{path.stem}-drawn{suffix}", 2
        while str(target.resolve()).lower() in taken or not is_replaceable(target):
            target, copy = folder / f"{path.stem}-drawn{copy}{suffix}", copy + 1
        taken.add(str(target.resolve()).lower())
        targets[path] = target
    return targets


def _json_line(path: Path, frame: int | None, image: Pixels, found: Detections, classes: Sequence[str]) -> str:
    place = {"image": str(path)} if frame is None else {"image": str(path), "frame": frame}
    height, width = image.shape[:2]
    return json.dumps({**place, "width": width, "height": height, "detections": found.to_records(classes)})


def _text(path: Path, frame: int | None, image: Pixels, found: Detections, classes: Sequence[str]) -> str:
    lines = [
        f"  {record['label']} {record['confidence']:.2f} at {', '.join(f'{edge:.0f}' for edge in record['xyxy'])}"
        for record in found.to_records(classes)
    ]
    place = path if frame is None else f"{path}, frame {frame}"
    return "\n".join([f"{place}: {len(found)} found in {image.shape[1]}x{image.shape[0]}", *lines])
