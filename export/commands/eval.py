"""`edge-runtime eval`: a model's accuracy on labelled pictures."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import edge_runtime
from edge_export.data import Dataset, load_dataset, short_summary
from edge_export.evaluation import evaluate
from edge_export.evaluation.fair_test import fair_test
from edge_export.evaluation.scoring import WANTED_RECALL, left_out_caution
from edge_runtime.arguments import parse_threshold
from edge_runtime.errors import EdgeError
from edge_runtime.guard import check_replaceable
from edge_runtime.parts.search import add_search_options, search_from
from edge_runtime.stages import EFFORTS


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("model", metavar="MODEL", help="an .edge or .onnx file, or a bundled name")
    parser.add_argument(
        "data", metavar="DATA", nargs="+", help="a labelled folder, an annotation file, or a folder of good pictures"
    )
    parser.add_argument("--split", metavar="NAME", help="default: the test split, else validation, else everything")
    parser.add_argument("--stages", metavar="A,B", help="run only these of the model's stages")
    parser.add_argument("--effort", choices=EFFORTS, help="default: balanced")
    parser.add_argument("--min-size", type=float, metavar="PIXELS", help="the smallest object to look for")
    parser.add_argument(
        "--threshold", type=parse_threshold, help="for precision and recall: 0.4, or a=0.3,b=0.5; default: the model's"
    )
    parser.add_argument(
        "--recall",
        type=float,
        default=WANTED_RECALL,
        help=f"name the threshold that gives it; default: {WANTED_RECALL}",
    )
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    parser.add_argument("--given-boxes", action="store_true", help="score the labelling of the true boxes instead")
    parser.add_argument("--report", type=Path, metavar="DIR", help="write index.html, with plots and the worst errors")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_search_options(parser)


def run(args: argparse.Namespace) -> None:
    """Evaluate and print."""
    detector = edge_runtime.load(args.model, threads=args.threads)
    dataset = load_dataset(args.data, args.split, purpose="eval")
    print(short_summary(dataset), file=sys.stderr)
    if args.report:
        args.report.mkdir(parents=True, exist_ok=True)  # fail before the long part
        check_replaceable([] if args.given_boxes else [args.report / "index.html"])
    if args.given_boxes:
        _report_given_boxes(detector, dataset, args)
        return
    options = {
        "stages": args.stages,
        "effort": args.effort,
        "min_size": args.min_size,
        "search": search_from(args),
    }
    given = {name: value for name, value in options.items() if value is not None}
    evaluation = evaluate(detector, dataset, threshold=args.threshold, progress=True, recall=args.recall, **given)
    print(json.dumps(evaluation.to_dict()) if args.json else evaluation)
    if args.report:
        from edge_export.evaluation.report import write_report

        title = f"{Path(args.model).name} on {', '.join(Path(data).absolute().name for data in args.data)}"
        print(f"Wrote {write_report(evaluation, args.report, title, args.model)}", file=sys.stderr)


def _report_given_boxes(detector: edge_runtime.Detector, dataset: Dataset, args: argparse.Namespace) -> None:
    from edge_export.context.given_boxes import report

    test = fair_test(detector, dataset)
    if not test.dataset.samples:
        raise EdgeError("the model trained on every one of these pictures; label others to test it")
    if test.training_pictures:
        print(left_out_caution(test.training_pictures), file=sys.stderr)
    report(detector, test.dataset, args.report, args.json)
