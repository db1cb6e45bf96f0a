"""Reading options from a TOML file, through the parser that reads the command line."""

import argparse
import difflib
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..errors import EdgeError

_REPEATABLE = ("zone", "mask", "line")


def fill_from_config(
    args: argparse.Namespace, path: Path, configure: Callable[[argparse.ArgumentParser], None]
) -> None:
    """Set the options that the command line left at None from the file's top-level keys."""

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise EdgeError(f"{path}: {message}")

    parser = Parser()
    configure(parser)
    known = set(vars(parser.parse_args([]))) - {"config"}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise EdgeError(f"{path} is not valid TOML: {error}") from error
    for key, value in table.items():
        option = key.replace("-", "_")
        if option not in known:
            close = difflib.get_close_matches(option, known, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise EdgeError(f"{path}: {key!r} is not an option of `run`{hint}")
        parsed = getattr(parser.parse_args(list(_as_arguments(option, value))), option)
        if getattr(args, option) is None:
            setattr(args, option, parsed)


def _as_arguments(option: str, value: Any) -> Iterator[str]:
    flag = "--" + option.replace("_", "-")
    if option == "model":
        yield from ("--", _as_text(value))
    elif isinstance(value, bool):
        yield from [flag] * value
    elif option == "threshold" and isinstance(value, dict):
        yield f"{flag}={','.join(f'{name}={lowest}' for name, lowest in value.items())}"
    elif option in _REPEATABLE and isinstance(value, dict):
        yield from (f"{flag}={name}={_as_text(points)}" for name, points in value.items())
    elif option in _REPEATABLE and isinstance(value, list) and all(isinstance(v, str) for v in value):
        yield from (f"{flag}={text}" for text in value)
    else:
        yield f"{flag}={_as_text(value)}"


def _as_text(value: Any) -> str:
    return ",".join(map(_as_text, value)) if isinstance(value, list) else str(value)
