"""The `edge-runtime` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ..errors import EdgeError
from ..version import VERSION

# Only the chosen module is imported, so a device never needs the workstation's libraries.
COMMANDS = {
    "demo": ("edge_export.commands.demo", "generate data, train, detect and run the camera loop"),
    "frames": ("edge_runtime.cli.frames", "save varied frames from a camera or video, ready to label"),
    "inspect": ("edge_runtime.cli.inspect", "describe a labelled set or a model"),
    "train": ("edge_export.commands.train", "train a detector on labelled pictures"),
    "eval": ("edge_export.commands.eval", "measure a model's accuracy"),
    "export": ("edge_export.commands.export", "write a model as ONNX"),
    "detect": ("edge_runtime.cli.detect", "find objects in pictures"),
    "run": ("edge_runtime.cli.run", "run the camera loop"),
    "profile": ("edge_runtime.cli.profile", "measure a model's speed on this device"),
}
_EXTRA_OF_LIBRARY = {"paho": "mqtt", "onnxruntime": "onnx"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone. Python flushes again on exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except (EdgeError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"edge-runtime: {describe_error(error)}", file=sys.stderr)
        return 1
    return status or 0


def describe_error(error: Exception) -> str:
    """Return one line that names the cause."""
    if isinstance(error, ModuleNotFoundError):
        library = (error.name or "").partition(".")[0]
        if library == "cv2":
            return "this needs OpenCV: install opencv-python-headless, or python3-opencv on a Pi"
        extra = _EXTRA_OF_LIBRARY.get(library, "train")
        return f"this needs {library}: in the project's folder, run pip install '.[{extra}]'"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def _dispatch(argv: list[str]) -> int | None:
    parser = argparse.ArgumentParser(prog="edge-runtime", description="Train and run small, fast object detectors.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            module = import_module(module_name)
            module.configure(command)
    args = parser.parse_args(argv)
    return module.run(args)
