"""The `edge-runtime` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

Other packages add theirs through the entry point group `edge_runtime.commands`, as entries like those of COMMANDS.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ..errors import EdgeError, describe_error
from ..passwords import hidden_from_stderr
from ..version import VERSION

# The module of each, and its line in the help. Only the chosen module is imported, which keeps the start quick.
COMMANDS = {
    "detect": ("edge_runtime.cli.detect", "find objects in pictures"),
    "run": ("edge_runtime.cli.run", "run the camera loop"),
    "frames": ("edge_runtime.cli.frames", "save varied frames from a camera or video, ready to label"),
    "inspect": ("edge_runtime.cli.inspect", "describe a labelled set or a model"),
    "profile": ("edge_runtime.cli.profile", "measure a model's speed on this device"),
}


class _StoreOnce(argparse.Action):
    """In place of argparse's default action, which drops all but an option's last value."""

    is_given = False

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, values: object, flag: str | None = None
    ) -> None:
        if self.is_given:
            raise argparse.ArgumentError(self, "may be given only once")
        self.is_given = True
        setattr(args, self.dest, values)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if argv is None else argv)
    with hidden_from_stderr(arguments):
        return _run(arguments)


def _run(arguments: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            status = _dispatch(arguments)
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


def _dispatch(argv: list[str]) -> int | None:
    parser = argparse.ArgumentParser(prog="edge-runtime", description="Train and run small, fast object detectors.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    known = COMMANDS
    if not argv or argv[0] not in COMMANDS:
        from importlib.metadata import entry_points  # slow to import, so a device's own commands do without

        known = {point.name: point.load() for point in entry_points(group="edge_runtime.commands")} | COMMANDS
    for name, (module_name, summary) in known.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            command.register("action", None, _StoreOnce)
            module = import_module(module_name)
            module.configure(command)
    args = parser.parse_args(argv)
    return module.run(args)
