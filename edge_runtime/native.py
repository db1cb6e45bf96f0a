"""Chooses among the builds of the kernels."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from .errors import EdgeError

if TYPE_CHECKING:
    from ._kernels import boosting, context, detect, graph, motion, parts, tracking

_PACKAGE = "edge_runtime._kernels"


@cache
def back_ends() -> tuple[str, ...]:
    """Return the back ends that this CPU can run, fastest first."""
    if not find_spec(f"{_PACKAGE}.portable"):
        folder = Path(__file__).parents[1]
        raise EdgeError(f"the kernels in {folder} are not built: run `pip install -e .` there, or leave that folder")
    vectors = import_module(f"{_PACKAGE}.portable.cpu").vector_back_ends()
    return *(name for name in vectors if find_spec(f"{_PACKAGE}.{name}")), "portable"


def default_back_end() -> str:
    """Return the fastest back end, or the one that EDGE_RUNTIME_BACKEND names."""
    return os.environ.get("EDGE_RUNTIME_BACKEND") or back_ends()[0]


@overload
def kernels(name: Literal["detect"], back_end: str | None = None) -> detect.Module: ...
@overload
def kernels(name: Literal["graph"], back_end: str | None = None) -> graph.Module: ...
@overload
def kernels(name: Literal["boosting"]) -> boosting.Module: ...
@overload
def kernels(name: Literal["motion"]) -> motion.Module: ...
@overload
def kernels(name: Literal["tracking"]) -> tracking.Module: ...
@overload
def kernels(name: Literal["parts"], back_end: str | None = None) -> parts.Module: ...
@overload
def kernels(name: Literal["context"]) -> context.Module: ...
@cache
def kernels(name: str, back_end: str | None = None) -> Any:
    """Import one kernel module. One that gains nothing from a back end is taken from the next that has it."""
    back_end = back_end or default_back_end()
    if back_end not in back_ends():
        raise EdgeError(f"this CPU has no back end {back_end!r}; it has {', '.join(back_ends())}")
    builds = (f"{_PACKAGE}.{each}.{name}" for each in back_ends()[back_ends().index(back_end) : -1])
    return import_module(next(filter(find_spec, builds), f"{_PACKAGE}.portable.{name}"))
