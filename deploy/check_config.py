"""Check a file for `edge-runtime run --config` as far as is possible without its camera, and print its model file."""

import argparse
import os
import sys
from pathlib import Path

import edge_runtime
from edge_runtime.cli import run
from edge_runtime.errors import describe_error
from edge_runtime.loop.config import fill_from_config


def model_file(config: Path) -> str:
    """Return the model's path as the file gives it, from the file's own folder, or "" for a bundled model."""
    parser = argparse.ArgumentParser()
    run.configure(parser)
    args = parser.parse_args([])
    fill_from_config(args, config, run.configure)
    if args.model is None or args.source is None:
        raise edge_runtime.EdgeError(f"{config} must give a model and a source")
    run.settings_from(args)
    os.chdir(config.parent)
    edge_runtime.load(args.model)
    return args.model if Path(args.model).is_file() else ""


if __name__ == "__main__":
    try:
        print(model_file(Path(sys.argv[1])))
    except (edge_runtime.EdgeError, OSError, ModuleNotFoundError) as error:
        sys.exit(describe_error(error))
