"""`edge-runtime train`: labelled pictures in, one model file out."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from textwrap import indent

from edge_export.data import Dataset
from edge_export.data.text import table
from edge_export.evaluation.certainty import interval_text, model_labelled_caution
from edge_export.training import check_model_path, train
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import EdgeError
from edge_runtime.guard import check_outputs


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="+",
        help="a labelled folder or an annotation file; with --find, pictures, a folder, a video or a camera",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.edge")
    parser.add_argument("--split", metavar="NAME", help="default: the training split, else everything")
    parser.add_argument("--classes", metavar="A,B", help="learn only these")
    parser.add_argument(
        "--stages", metavar="A,B|all", help="of boost, network, parts, scene, context; by default it decides"
    )
    parser.add_argument(
        "--minutes", type=float, metavar="N", help="a time budget, spent on accuracy; Ctrl-C ends it early"
    )
    parser.add_argument("--backbone", metavar="MODEL|NAME|DIR", help="where the network starts; default: objects")
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="keep the network's training here, and resume it"
    )
    parser.add_argument(
        "--backgrounds", action="append", default=[], metavar="DIR|VIDEO", help="footage with none of the objects"
    )
    for option, copies in (("--rotate", "copies turned to any angle"), ("--flip", "mirrored copies")):
        text = f"learn from {copies} too; by default held-back pictures decide"
        parser.add_argument(option, action=argparse.BooleanOptionalAction, help=text)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the same seed gives the same file")
    parser.add_argument("--threads", type=int, metavar="N", help="default: every core")
    group = parser.add_argument_group("without labels")
    group.add_argument("--find", metavar="A,B", help="have a teacher label these objects, by their English names")
    group.add_argument(
        "--teacher",
        metavar="NAME",
        help="a zero-shot detector of the hub or in a folder, or a model file; default: OWL-ViT",
    )
    group.add_argument("--labels", type=Path, metavar="DIR", help="keep the labels there; default: MODEL-labels")
    group.add_argument("--count", type=int, metavar="N", help="label at most so many; default: 200 pictures, 80 frames")


def run(args: argparse.Namespace) -> None:
    """Train, save and sum up."""
    start = time.monotonic()
    detector = train(
        _data(args),
        args.output,
        split=args.split,
        classes=None if args.classes is None else [name.strip() for name in args.classes.split(",")],
        stages=args.stages,
        backgrounds=args.backgrounds,
        rotate=args.rotate,
        flip=args.flip,
        minutes=args.minutes,
        backbone=args.backbone,
        checkpoint=args.checkpoint,
        seed=args.seed,
        threads=args.threads,
    )
    print(summary(detector))
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1000:.0f} kB) in {time.monotonic() - start:.0f} s.")


def _data(args: argparse.Namespace) -> Dataset | list[str]:
    if args.find is None:
        if given := next((name for name in ("teacher", "labels", "count") if getattr(args, name) is not None), None):
            raise EdgeError(f"--{given} needs --find, with the names of the objects")
        return args.data
    if args.split is not None:
        raise EdgeError("--split chooses among labelled pictures; with --find, name the folder to label")
    from edge_export.teacher import DEFAULT_TEACHER, label

    check_model_path(args.output, [args.data, args.backgrounds])
    check_outputs([args.output], [args.teacher])
    folder = args.labels or args.output.with_name(f"{args.output.stem}-labels")
    return label(args.data, args.find, folder, args.teacher or DEFAULT_TEACHER, count=args.count, threads=args.threads)


def summary(detector: NativeDetector) -> str:
    """Return the held-back accuracy and the defaults of a model that `train` made."""
    model = detector.model
    figures, boxes = model.provenance["held_back"], model.provenance["boxes"]
    tested = figures["boxes"]
    rows = [
        [name, *_with_interval(figures["ap"].get(name), tested[name]), str(tested[name]), str(boxes[name])]
        for name in model.classes
    ]
    total = sum(tested.values())
    rows.append(["mean", *_with_interval(figures["mean_ap"], total), str(total), str(sum(boxes.values()))])
    precision = interval_text(figures["precision"], figures["detections"])
    recall = interval_text(figures["recall"], total)
    lines = [
        f"AP at IoU 0.5 on {figures['images']} {'held-back' if figures['is_fair'] else 'training'} pictures:",
        indent(table([["class", "AP", "95% interval", "boxes there", "in all"], *rows]), "  "),
        f"By effort: {', '.join(f'{effort} {ap:.3f}' for effort, ap in figures['efforts'].items())}.",
        f"On grey copies: {figures['grey_mean_ap']:.3f}" + (", so it needs colour." if model.needs_colour else "."),
        f"At the default threshold of {model.threshold}: "
        f"precision {figures['precision']:.2f} ({precision}), recall {figures['recall']:.2f} ({recall}).",
        f"Default stages: {', '.join(model.stages)}.",
    ]
    if len(times := detector.provenance.get("milliseconds", {})) > 1:
        choices = [[names, f"{figures['stages'][names]:.3f}", f"{ms:.2f}"] for names, ms in times.items()]
        lines.insert(-1, indent(table([["stages tried", "AP", "ms a picture"], *choices]), "  "))
    if not figures["is_fair"]:  # figures on pictures that it learned from would only mislead
        lines[:-1] = [f"Accuracy is unknown: too few pictures to hold any back. Default threshold: {model.threshold}."]
    elif made := model.provenance.get("model_labelled"):
        lines.append(model_labelled_caution(made, model.provenance["images"]))
    return "\n".join(lines)


def _with_interval(ap: float | None, boxes: int) -> tuple[str, str]:
    return ("-", "-") if ap is None else (f"{ap:.3f}", interval_text(ap, boxes))
