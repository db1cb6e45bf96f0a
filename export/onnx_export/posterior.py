"""The second file: from label planes to each star's root posterior map, bit for bit as in parts/star.pxi."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from edge_runtime.model import Model
from edge_runtime.model.parts import LABELS, NAT, Plane, Star
from edge_runtime.parts.matching import Matcher, spring_costs

from .graph import Graph, Tensor

_LOG_LIMIT = 23000  # where a part's tempered log-likelihood saturates, in 1/128 nat
_WIDEST_GAP = 1023  # between two log-probabilities whose sum is more than the larger


def posterior_graph(model: Model) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Return the graph of the refitted stars, which `detect` uses, and a description of its inputs and outputs."""
    graph, outputs = Graph(), {}
    inputs: dict[str, Any] = {}
    maps: dict[str, Any] = {}
    for source, stars in stars_by_input(model).items():
        planes = planes_of(stars.values())
        labels = graph.input(source, np.uint8, (len(planes), f"{source}_rows", f"{source}_columns"))
        marks = labels[:, None].astype(np.int32).apply("Equal", np.arange(LABELS)[:, None, None], dtype=bool)
        one_hot = {plane: marks[slot : slot + 1].astype(np.float32) for slot, plane in enumerate(planes)}
        for name, star in stars.items():
            outputs[name] = _root_posterior(star, one_hot), (f"{name}_rows", f"{name}_columns")
            maps[name] = {"input": source, "stride": star.stride, "margins": Matcher(star).margins}
        least = np.reshape([maps[name]["margins"] for name in stars], (-1, 2, 2)).sum(axis=1).max(axis=0) + 1
        stride = max(star.stride for star in stars.values())
        inputs[source] = {
            "planes": [Plane(plane).name.lower() for plane in planes],
            "stride": stride,
            "smallest": (least * stride).tolist(),
        }
    for index, view in enumerate(model.parts.views if model.parts else ()):
        maps[f"view_{index}"] |= {"class_id": view.class_id, "view": view.name, "box": [view.width, view.height]}
    for pair in model.scene.stars if model.scene else ():
        maps[f"scene_{pair.class_id}"]["class_id"] = pair.class_id
    return graph.model("root_posteriors", outputs), {"classes": model.classes, "inputs": inputs, "outputs": maps}


def stars_by_input(model: Model) -> dict[str, dict[str, Star]]:
    """Return the stars by the names of their input and their output. It is empty if the model has none."""
    views, scenes = model.parts.views if model.parts else (), model.scene.stars if model.scene else ()
    groups = {
        "object_labels": {f"view_{index}": view.refitted for index, view in enumerate(views)},
        "scene_labels": {f"scene_{pair.class_id}": pair.refitted for pair in scenes},
    }
    return {source: stars for source, stars in groups.items() if stars}


def planes_of(stars: Iterable[Star]) -> list[int]:
    """Return the planes of the input that these stars share."""
    return sorted({plane for star in stars for plane in star.planes.tolist()})


def _root_posterior(star: Star, one_hot: dict[int, Tensor]) -> Tensor:
    """Return (rows, columns) nats at the positions that keep every part inside at any shift."""
    margins, likelihoods = np.reshape(Matcher(star).margins, (2, 2)), []
    for part, (template, plane) in enumerate(zip(star.templates, star.planes.tolist(), strict=True)):
        marks = one_hot[plane]
        weights = marks.graph.tensor(template.transpose(2, 0, 1)[None]).astype(np.float32)
        sums = marks.apply("Conv", weights, strides=(star.stride,) * 2)
        reach = star.reach if part else 0
        top, left = (margins[0] + star.anchors[part] - reach).tolist()
        below, right = (margins[1] - star.anchors[part] - reach - (star.shapes[part] - 1) // star.stride).tolist()
        likelihoods.append(sums[:, :, top : -below or None, left : -right or None])

    total = _temper(likelihoods[0], star)
    if len(likelihoods) > 1:
        messages = _temper(total.graph.concatenate(likelihoods[1:]), star)
        for axis in range(2):
            messages = _convolve_logs(messages, spring_costs(star)[1:, axis], axis + 2)
        total += messages.reduce("Sum", 0, keepdims=True)
    return total[0][0].astype(np.float32) / NAT


def _temper(sums: Tensor, star: Star) -> Tensor:
    return (sums.astype(np.int32) * star.gain + 512).floor_divide(1024).clip(-_LOG_LIMIT, _LOG_LIMIT)


def _convolve_logs(logs: Tensor, costs: NDArray[np.int16], axis: int) -> Tensor:
    """Apply each part's spring along one axis of (parts, 1, rows, columns). `costs` is (parts, taps)."""
    taps = costs.shape[1]
    cuts = [(slice(None),) * axis + (slice(tap, tap + 1 - taps or None),) for tap in range(taps)]
    return reduce(_log_add, (logs[cut] - costs[:, tap, None, None, None] for tap, cut in enumerate(cuts)))


def _log_add(first: Tensor, second: Tensor) -> Tensor:
    gap = (first - second).apply("Abs").minimum(_WIDEST_GAP)
    return first.maximum(second) + first.graph.tensor(_corrections(), np.int32).take(gap)


def _corrections() -> NDArray[np.int64]:
    """Return the kernel's fixed-point log(1 + exp(-gap)) for every gap."""

    def scaled(value: Any, factor: Any) -> Any:
        return (value * factor + 2**14) >> 15

    closeness = (_WIDEST_GAP - np.arange(_WIDEST_GAP + 1)) << 5
    square = scaled(closeness, closeness)
    return scaled(scaled(square, scaled(scaled(square, square), 22165) + 600), NAT)
