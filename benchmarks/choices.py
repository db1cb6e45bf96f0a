"""Sets each automatic choice of the trainer beside its alternative, on a quarter of the training pictures.

    python benchmarks/choices.py SETS/kangaroo ../shared/data/cards VOC2007:bottle

FOLDER:CLASS takes the first pictures that hold one class. Every alternative trains the stages that the default chose.
"""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from comparison import print_table

import edge_export
from edge_export.boost import design, training
from edge_export.data import load_dataset
from edge_export.data.holdback import split_held_back
from edge_export.evaluation.metrics import mean_ap
from edge_runtime.stages import PROPOSERS

CLASS_PICTURES = 240


def read(name):
    folder, _, only = name.partition(":")
    data = load_dataset(folder, classes=[only] if only else None)
    if only:
        data = data.subset(np.flatnonzero([not sample.difficult.all() for sample in data.samples])[:CLASS_PICTURES])
    return split_held_back(data, seed=1, fraction=0.25)


def alternatives(default):
    """Yield each choice's name, what was chosen, and the options and patch that give its alternative."""
    for option, name in (("flip", "mirrored copies"), ("rotate", "turned copies")):
        chosen = default.provenance[option]
        yield name, "yes" if chosen else "no", {option: not chosen}, nullcontext()
    if "boost" not in default.stages:
        return
    boost, classes = default.model.boost, range(len(default.classes))
    if len(classes) > 1:
        is_shared = any(len(cascade.classes) > 1 for cascade in boost.cascades)
        groups = [(each,) for each in classes] if is_shared else [tuple(classes)]
        yield (
            "shared cascades",
            "yes" if is_shared else "no",
            {},
            patch.object(training, "group_classes", lambda *_: groups),
        )
    is_light = len(boost.verifier.layers) == len(design.LIGHT) + 1

    def other_design(*arguments):
        return replace(design.choose_design(*arguments), plan=design.DEEP if is_light else design.LIGHT)

    yield "verifier", "light" if is_light else "larger", {}, patch.object(training, "choose_design", other_design)


def audit(name, args):
    fit, validation = read(name)

    def score(detector, effort="balanced"):
        return mean_ap([detector.detect(sample.read(), 0, effort=effort) for sample in validation.samples], validation)

    common = {"threads": args.threads, "verbose": False}
    default = edge_export.train(fit, stages=args.stages, **common)
    stages = [stage for stage in default.stages if stage in PROPOSERS]
    common |= {"stages": stages, "flip": default.provenance["flip"], "rotate": default.provenance["rotate"]}
    default.stages = tuple(stages)
    row = {"set": Path(name).name, "stages": "+".join(stages), "AP": f"{score(default):.3f}"}
    row["at `best`"] = f"{score(default, 'best'):.3f}"
    for choice, chosen, options, patched in alternatives(default):
        with patched:
            row[choice] = f"{chosen}; else {score(edge_export.train(fit, **common | options)):.3f}"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--stages", help="default: the trainer's choice")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    print_table([audit(name, args) for name in args.sets])


if __name__ == "__main__":
    main()
