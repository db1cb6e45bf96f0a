"""`edge-runtime inspect DATA`: what a labelled set holds."""

from __future__ import annotations

import argparse
import json
import sys

from edge_export.data import describe, load_dataset
from edge_export.data.summary import long_summary


def run(args: argparse.Namespace) -> None:
    """Describe the sets in `args.paths`; the arguments are declared in `edge_runtime.cli.inspect`."""
    dataset = load_dataset(args.paths, args.split, purpose="inspect")
    print(json.dumps(describe(dataset)) if args.json else long_summary(dataset, args.all))
    if args.draw:
        from edge_export.data.plots import draw_dataset

        for path in draw_dataset(dataset, args.draw):
            print(f"Wrote {path}", file=sys.stderr)
    elif not args.json:
        print("\nAdd --draw DIR for plots and a contact sheet of the boxes.", file=sys.stderr)
