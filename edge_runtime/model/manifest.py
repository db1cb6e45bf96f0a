"""Between a tree of dataclasses and JSON with named arrays.

Decoding follows the classes' annotations, never the file: a manifest cannot name a class or a function.
"""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .checks import require


def encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON data. Each array goes into `arrays`, and its name stands in its place."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return name
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: encode(getattr(value, field.name), f"{name}/{field.name}", arrays) for field in fields}
    if isinstance(value, tuple):
        return [encode(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def decode(kind: Any, data: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Build an instance of `kind` from what `encode` gave, taking each array out of `arrays`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else decode(arguments[0], data, name, arrays)
    if getattr(origin or kind, "__name__", "") in ("ndarray", "NDArray"):
        require(isinstance(data, str) and data in arrays, f"the array {name} is missing")
        return arrays.pop(data)
    if origin is tuple:
        require(isinstance(data, list), f"{name} must be a list")
        kinds = arguments[:1] * len(data) if arguments[-1] is Ellipsis else arguments
        require(len(kinds) == len(data), f"{name} must have {len(kinds)} entries")
        return tuple(decode(kinds[index], item, f"{name}/{index}", arrays) for index, item in enumerate(data))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {field.name: field for field in dataclasses.fields(kind)}
        require(isinstance(data, Mapping) and data.keys() == fields.keys(), f"{name} must hold {', '.join(fields)}")
        members = {
            key: None
            if data[key] is None and str(field.type).endswith("| None")
            else decode(_resolve(str(field.type), _home(field, kind)), data[key], f"{name}/{key}", arrays)
            for key, field in fields.items()
        }
        return kind(**members)
    plain = dict if typing.is_typeddict(kind) else origin or kind
    require(type(data) is plain or (plain is float and type(data) is int), f"{name} must be of type {plain.__name__}")
    return data


def _home(field: dataclasses.Field[Any], owner: type) -> str:
    """Return the module in which a field's annotation is to be looked up."""
    return f"{__package__}.{field.metadata['module']}" if field.metadata else owner.__module__


@cache
def _resolve(annotation: str, module: str) -> Any:
    """Turn an annotation from this package's own source into the type that it names."""
    if annotation.startswith("NDArray"):
        return np.ndarray
    holder = types.SimpleNamespace(__annotations__={"field": annotation})
    return typing.get_type_hints(holder, vars(import_module(module)))["field"]
