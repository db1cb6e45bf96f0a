"""Writes ONNX graphs as NumPy-like expressions.

Only standard operators of one opset are used, on the element types that onnxruntime 1.20 has kernels for. Pixel
arithmetic is in float32, which is exact for whole numbers below 2 ** 24 and for their halves, quarters and so on.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 18
IR_VERSION = 8  # the oldest that holds this opset; onnx's own default is too new for older runtimes
# Constants of more bytes go in the main graph, where all loops share one copy. Smaller ones stay beside their nodes,
# since onnxruntime gives a Conv its fastest kernel only then.
_LARGEST_LOCAL = 4096
_END = np.iinfo(np.int64).max

Shape = Sequence[int | str | None]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Numbers and arrays that meet one become constants of its type."""

    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that `array + tensor` comes here

    def apply(self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
        """Apply an operator whose inputs all have this tensor's type."""
        inputs = [self.graph.tensor(other, self.dtype) for other in others]
        return self.graph.add(operator, self, *inputs, dtype=dtype, **attributes)

    def __add__(self, other: Any) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.apply("Sub", other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.graph.tensor(other, self.dtype) - self

    def __mul__(self, other: Any) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        """Divide. Integers round towards zero."""
        return self.apply("Div", other)

    def __mod__(self, other: Any) -> Tensor:
        return self.apply("Mod", other)

    def __and__(self, other: Any) -> Tensor:
        return self.apply("And" if self.dtype == bool else "BitwiseAnd", other)

    def __gt__(self, other: Any) -> Tensor:
        return self.apply("Greater", other, dtype=bool)

    def __ge__(self, other: Any) -> Tensor:
        return self.apply("GreaterOrEqual", other, dtype=bool)

    def __lt__(self, other: Any) -> Tensor:
        return self.apply("Less", other, dtype=bool)

    def __le__(self, other: Any) -> Tensor:
        return self.apply("LessOrEqual", other, dtype=bool)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return self.graph.tensor(other, self.dtype) @ self

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, key: Any) -> Tensor:
        """Index as NumPy does, with slices, None, and at most one number or array of indices."""
        keys = key if isinstance(key, tuple) else (key,)
        result = self
        if added := [axis for axis, item in enumerate(keys) if item is None]:
            result = self.graph.add("Unsqueeze", result, added)
        cuts = {axis: item for axis, item in enumerate(keys) if isinstance(item, slice) and item != slice(None)}
        if cuts:
            starts = self.graph.vector(*(0 if cut.start is None else cut.start for cut in cuts.values()))
            stops = self.graph.vector(*(_END if cut.stop is None else cut.stop for cut in cuts.values()))
            result = self.graph.add("Slice", result, starts, stops, list(cuts))
        for axis, item in enumerate(keys):
            if item is not None and not isinstance(item, slice):
                result = self.graph.add("Gather", result, item, axis=axis)
        return result

    @property
    def shape(self) -> Tensor:
        """The sides, as a vector."""
        return self.apply("Shape", dtype=np.int64)

    @property
    def size(self) -> Tensor:
        """The number of elements, as a scalar."""
        return self.apply("Size", dtype=np.int64)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Convert. Floats round towards zero."""
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def reshape(self, *sides: int | Tensor) -> Tensor:
        """Reshape to numbers or scalar tensors. One may be -1, and a 0 keeps the side that is there."""
        return self.graph.add("Reshape", self, self.graph.vector(*sides))

    def transpose(self, *axes: int) -> Tensor:
        """Reorder the axes."""
        return self.apply("Transpose", perm=axes)

    def split(self, count: int, axis: int) -> list[Tensor]:
        """Cut into equal pieces."""
        return self.graph.add_many("Split", [self], [self.dtype] * count, axis=axis, num_outputs=count)

    def take(self, indices: Tensor) -> Tensor:
        """Look up elements of a vector. In onnxruntime this is several times faster than Gather."""
        values = self.graph.add("GatherElements", self, indices.reshape(-1))
        return self.graph.add("Reshape", values, indices.shape, allowzero=1)

    def scatter_rows(self, places: Tensor, rows: Tensor, reduction: str = "none") -> Tensor:
        """Return a matrix with `rows` put at `places`, or joined to what is there by "add" or "max"."""
        indices = self.graph.add("Expand", places[:, None], rows.shape)
        return self.graph.add("ScatterElements", self, indices, rows, reduction=reduction)

    def keep(self, mask: Tensor) -> Tensor:
        """Return the rows at which a vector of booleans holds."""
        return self.graph.add("Compress", self, mask, axis=0)

    def nonzero(self) -> Tensor:
        """Return the flat indices at which booleans hold."""
        return self.reshape(-1).apply("NonZero", dtype=np.int64).reshape(-1)

    def reduce(self, kind: str, axis: int, keepdims: bool = False) -> Tensor:
        """Take the "Sum", "Min" or "Max" along an axis, counted from the first."""
        return self.graph.add(f"Reduce{kind}", self, [axis], keepdims=keepdims)

    def minimum(self, other: Any) -> Tensor:
        """Return the smaller of each pair."""
        return self.apply("Min", other)

    def maximum(self, other: Any) -> Tensor:
        """Return the larger of each pair."""
        return self.apply("Max", other)

    def clip(self, low: Any, high: Any) -> Tensor:
        """Limit to a range given by scalars. `high` may be None."""
        return self.apply("Clip", low, np.finfo(self.dtype).max if high is None else high)

    def rounded(self) -> Tensor:
        """Round floats as the kernels do, with halves going up."""
        return (self + 0.5).apply("Floor")

    def floor_divide(self, divisor: Any) -> Tensor:
        """Divide integers as a right shift does, rounding down."""
        return (self - self % divisor) / divisor

    def falling_order(self) -> Tensor:
        """Return the indices that sort a vector from high to low; of equal values, the first comes first."""
        return self.graph.add_many("TopK", [self, self.shape], [self.dtype, np.int64])[1]


@dataclass
class _Scope:
    """The main graph, or the body of a loop."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[onnx.TensorProto] = field(default_factory=list)
    known: dict[Any, list[Tensor]] = field(default_factory=dict)  # so that nothing is computed or stored twice


class Graph:
    """Collects nodes, and then writes them as a model."""

    def __init__(self, is_static: bool = False) -> None:
        self.is_static = is_static  # whether every shape is known beforehand
        self._scopes = [_Scope()]
        self._inputs: list[onnx.ValueInfoProto] = []
        self._numbers = itertools.count()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        """Declare an input. A side is a number, or a name if it may vary."""
        tensor = Tensor(self, name, np.dtype(dtype))
        self._inputs.append(_declare(tensor, shape))
        return tensor

    def tensor(self, value: Tensor | ArrayLike, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
        """Return a tensor as it is, and anything else as a constant."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        scope = self._scopes[0 if array.nbytes > _LARGEST_LOCAL else -1]
        key = (name, array.dtype, array.shape, array.tobytes())
        if key not in scope.known:
            scope.known[key] = [Tensor(self, name, array.dtype) if name else self._fresh(array.dtype)]
            scope.initializers.append(numpy_helper.from_array(array, scope.known[key][0].name))
        return scope.known[key][0]

    def local(self, array: np.ndarray) -> Tensor:
        """Return a constant of any size that stays beside its node."""
        tensor = self._fresh(array.dtype)
        self._scopes[-1].initializers.append(numpy_helper.from_array(array, tensor.name))
        return tensor

    def add(self, operator: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
        """Add a node with one output, by default of its first input's type."""
        tensors = [self.tensor(value) for value in inputs]
        return self.add_many(operator, tensors, [tensors[0].dtype if dtype is None else dtype], **attributes)[0]

    def add_many(
        self, operator: str, inputs: Sequence[Tensor], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[Tensor]:
        """Add a node with an output of each of `dtypes`."""
        scope, names = self._scopes[-1], [tensor.name for tensor in inputs]
        key = (operator, *names, repr(attributes))
        if key not in scope.known:
            outputs = scope.known[key] = [self._fresh(dtype) for dtype in dtypes]
            made = [tensor.name for tensor in outputs]
            # Named, because onnxruntime 1.20 gives the nodes that it fuses from unnamed ones clashing names.
            scope.nodes.append(helper.make_node(operator, names, made, name=made[0], **attributes))
        return scope.known[key]

    def concatenate(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
        """Join along an axis."""
        return self.add("Concat", *tensors, axis=axis)

    def vector(self, *items: Any) -> Tensor:
        """Make an int64 vector of numbers and scalar tensors."""
        if not any(isinstance(item, Tensor) for item in items):
            return self.tensor(items, np.int64)
        pieces = [item.reshape(1) if isinstance(item, Tensor) else self.vector(item) for item in items]
        return self.concatenate(pieces) if len(pieces) > 1 else pieces[0]

    def arange(self, stop: int | Tensor) -> Tensor:
        """Count from 0, in int64."""
        return self.add("Range", 0, stop, 1)

    def zeros(self, dtype: DTypeLike, *sides: int | Tensor) -> Tensor:
        """Return zeros of a shape that may be known only at run time."""
        return self.add("Expand", np.zeros((), dtype), self.vector(*sides))

    def where(self, mask: Tensor, chosen: Tensor, other: Any) -> Tensor:
        """Take `chosen` where the mask holds, and `other` elsewhere."""
        return self.add("Where", mask, chosen, self.tensor(other, chosen.dtype), dtype=chosen.dtype)

    def loop(self, count: int | Tensor, body: Callable[..., Sequence[Tensor]], *state: Tensor) -> list[Tensor]:
        """Run `state = body(index, *state)` `count` times. Shapes may change from one turn to the next."""
        self._scopes.append(_Scope())
        index, going = self._fresh(np.int64), self._fresh(bool)
        before = [self._fresh(tensor.dtype) for tensor in state]
        after = [tensor.apply("Identity") for tensor in (going, *body(index, *before))]
        inputs = [_declare(index, ()), _declare(going, ()), *map(_declare, before)]
        inner = self._close(f"loop_{index.name}", inputs, [_declare(tensor) for tensor in after])
        arguments = [self.tensor(count), self.tensor(True), *state]
        return self.add_many("Loop", arguments, [tensor.dtype for tensor in state], body=inner)

    def in_chunks(
        self, rows: Tensor, size: int, work: Callable[[Tensor], Sequence[Tensor]], *none: Tensor
    ) -> list[Tensor]:
        """Do `work` on `size` rows at a time, which bounds its memory, and join its results after the empty `none`."""

        def add_chunk(turn: Tensor, *so_far: Tensor) -> list[Tensor]:
            results = work(rows[turn * size : (turn + 1) * size])
            return [self.concatenate(pair) for pair in zip(so_far, results, strict=True)]

        return self.loop((rows.shape[0] + (size - 1)) / size, add_chunk, *none)

    def model(self, name: str, outputs: Mapping[str, tuple[Tensor, Shape]], opset: int = OPSET) -> onnx.ModelProto:
        """Name the outputs and finish the graph."""
        declared = []
        for output, (tensor, shape) in outputs.items():
            self._scopes[-1].nodes.append(helper.make_node("Identity", [tensor.name], [output]))
            declared.append(_declare(Tensor(self, output, tensor.dtype), shape))
        graph = self._close(name, self._inputs, declared)
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", opset)])

    def _fresh(self, dtype: DTypeLike) -> Tensor:
        return Tensor(self, f"t{next(self._numbers)}", np.dtype(dtype))

    def _close(
        self, name: str, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        """End the innermost scope, leaving out what no output depends on."""
        scope, needed, nodes = self._scopes.pop(), {output.name for output in outputs}, []
        for node in reversed(scope.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_names_read(node))
        initializers = [constant for constant in scope.initializers if constant.name in needed]
        return helper.make_graph(nodes[::-1], name, inputs, outputs, initializers)


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declare(tensor: Tensor, shape: Shape | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, _element_type(tensor.dtype), shape)
