"""Coverage-guided fuzzing of the model loader and the label parsers, with atheris.

    python fuzz/harness.py TARGET CORPUS [--model FILE.edge] [--cpu-seconds N] [libFuzzer options]

TARGET is model, folder, documents (json and xml together), rows (csv, text, yaml and header together) or one of those.
A target may refuse its input with EdgeError. Any other exception, a hang or runaway memory is a finding.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path

import atheris

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # the tests' label writers make the first inputs

with atheris.instrument_imports(include=["edge_export", "edge_runtime"], enable_loader_override=False):
    import edge_export.data  # noqa: F401
    from edge_runtime.errors import EdgeError

from folder_target import folder_target
from label_targets import LABEL_TARGETS
from target import Target

# libFuzzer holds its corpus in memory, and that of models grows past a gigabyte.
_LIMITS = ("-timeout=60", "-rss_limit_mb=4096", "-verbosity=0")


def main() -> None:
    """Seed the corpus and fuzz until the CPU time is spent."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=[*LABEL_TARGETS, "folder", "model"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", type=Path, action="append", default=[], help="a model to start from")
    parser.add_argument("--cpu-seconds", type=float, default=600)
    parser.add_argument("--wall-seconds", type=float, default=float("inf"), help="stop then, whatever the CPU time")
    args, passed_on = parser.parse_known_args()

    target: Target
    if args.target == "model":
        with atheris.instrument_imports(include=["edge_runtime"], enable_loader_override=False):
            from model_target import model_target

            target = model_target(args.model)
    elif args.target == "folder":
        target = folder_target(args.corpus.with_name(f"{args.corpus.name}-files"))
    else:
        target = LABEL_TARGETS[args.target]
    args.corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(target.seeds):
        (args.corpus / f"seed-{index}").write_bytes(seed)

    runs, cpu_start, wall_start = 0, time.process_time(), time.monotonic()

    def run_once(data: bytes) -> None:
        nonlocal runs
        runs += 1
        spent = time.process_time() - cpu_start
        if spent > args.cpu_seconds or time.monotonic() - wall_start > args.wall_seconds:
            print(f"{args.target}: {runs} runs in {spent:.0f} s of CPU, no finding", flush=True)
            os._exit(0)  # libFuzzer's own limit is on wall time, which says little on a busy machine
        with contextlib.suppress(EdgeError):
            target.run(data)

    options = [*_LIMITS, f"-max_len={target.longest}", f"-artifact_prefix={args.corpus}-", *passed_on]
    atheris.Setup([sys.argv[0], str(args.corpus), *options], run_once, custom_mutator=target.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
