"""Bounded reading of untrusted label files, and the values that all formats share."""

from __future__ import annotations

import json
import os
import reprlib
import unicodedata
from functools import lru_cache
from typing import Any

from lxml import etree

from edge_runtime.errors import EdgeError

Element = etree._Element
Json = dict[str, Any]

MAX_FILE_BYTES = 256 * 2**20
MAX_COORDINATE = 1e9
MAX_NAME_LENGTH = 200

# Without huge_tree, libxml2 itself refuses nesting past 256 levels and text nodes past 10 MB.
_XML_PARSER = etree.XMLParser(
    resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True
)


def read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return a file's content, unless it is larger than `limit`."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise EdgeError(f"it has {size >> 20} MiB; the limit for such a file is {limit >> 20} MiB")
        return file.readall()


def decode(data: bytes) -> str:
    """Return UTF-8 bytes as text."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise EdgeError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def text_lines(data: bytes) -> list[tuple[int, str]]:
    """Return the numbered lines that are not blank, stripped."""
    lines = enumerate(map(str.strip, decode(data).splitlines()), 1)
    return [(line, text) for line, text in lines if text]


def parse_json(data: bytes | str) -> Any:
    """Return the JSON value."""
    try:
        return json.loads(data)
    except RecursionError:
        raise EdgeError("the JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise EdgeError("it is not UTF-8 text; save the file as UTF-8") from None
    except ValueError as error:
        raise EdgeError(f"not valid JSON: {error}") from None


def parse_xml(data: bytes) -> Element:
    """Return the root element. A file that declares entities is refused."""
    try:
        root = etree.fromstring(data.lstrip(), _XML_PARSER)
    except etree.XMLSyntaxError as error:
        raise EdgeError(f"not valid XML: {error.msg}") from None
    if root.getroottree().docinfo.internalDTD is not None and _declares_entities(root):
        raise EdgeError("it declares XML entities, which are never expanded; remove the DOCTYPE")
    return root


def _declares_entities(root: Element) -> bool:
    declarations: Any = root.getroottree().docinfo.internalDTD
    return bool(declarations.entities())


def number(value: object, what: str = "a coordinate") -> float:
    """Return a finite number from a JSON value or text, which may have a decimal comma."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = _with_decimal_comma(value, what)
    if not -MAX_COORDINATE <= result <= MAX_COORDINATE:
        raise EdgeError(f"{what} is {reprlib.repr(value)}; correct or delete this box")
    return result


def _with_decimal_comma(value: object, what: str) -> float:
    if value is None or value == "":
        raise EdgeError(f"{what} is missing; correct or delete this box")
    try:
        return float(value.replace(",", ".")) if isinstance(value, str) else float("nan")
    except ValueError:
        return float("nan")


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """Return a declared picture size, or None where it is absent or zero, as tools often leave it."""
    try:
        size = number(width), number(height)
    except EdgeError:
        return None
    return size if min(size) >= 1 else None


def flag(value: object) -> bool:
    """Return a yes-or-no field, which tools write as 1, 1.0, true or yes."""
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true", "yes")


def class_name(value: object) -> str:
    """Return a class name in one Unicode form, with plain single spaces."""
    if not isinstance(value, str | int | float):
        raise EdgeError("a box has no class name; give it one")
    return _clean_name(str(value))


@lru_cache(maxsize=4096)
def _clean_name(text: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(text.split()))
    if not name:
        raise EdgeError("a box has no class name; give it one")
    if len(name) > MAX_NAME_LENGTH or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise EdgeError(f"the class name {reprlib.repr(name)} has control characters or over {MAX_NAME_LENGTH} letters")
    return name


def json_objects(value: object, what: str) -> list[Json]:
    """Return a JSON list of objects; null counts as an empty one."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise EdgeError(f'"{what}" is not a list of objects')
    return value


def json_numbers(value: object, *keys: str) -> list[float]:
    """Return the numbers under these keys of a JSON object."""
    return [number(value.get(key) if isinstance(value, dict) else None, key) for key in keys]


def json_points(value: object) -> tuple[list[float], list[float]]:
    """Return the xs and ys of a JSON list of [x, y] pairs."""
    if not (value and isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value)):
        raise EdgeError('"points" is not a list of [x, y] pairs; correct or delete this shape')
    return [number(point[0]) for point in value], [number(point[1]) for point in value]
