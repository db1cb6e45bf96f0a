"""From real-valued log-ratios and covariances to a star that the kernels can run, and to its turned copies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_export.orientation import Orientation
from edge_runtime.model.parts import LABELS, MAX_SCALE, TABLE_LIMIT, ObjectModel, Plane, Star
from edge_runtime.parts.matching import Floats

# Each plane's runs of edge labels: the first, and how many directions share half a turn.
DIRECTIONS = {Plane.FINE_EDGES: ((1, 6), (7, 8)), Plane.CANNY_EDGES: ((1, 4),)}


def quantise(log_ratios: NDArray[np.floating], coarsest: float = MAX_SCALE) -> tuple[NDArray[np.int8], float]:
    """Return tables and their scale. The rarest extremes are clipped, to spend the levels on the rest."""
    scale = float(np.clip(np.quantile(np.abs(log_ratios), 0.999) / TABLE_LIMIT, 1e-5, coarsest))
    return np.clip(np.rint(log_ratios / scale), -TABLE_LIMIT, TABLE_LIMIT).astype(np.int8), scale


def with_springs(star: Star, covariances: Floats) -> Star:
    """Return the star with these (parts, 2, 2) covariances in y and x."""
    (down, both), (_, across) = covariances.transpose(1, 2, 0)
    sigmas = np.sqrt(np.column_stack([down - both**2 / across, across]))
    return replace(star, sigmas=sigmas.astype(np.float32), slopes=(both / across).astype(np.float32))


def oriented_labels(plane: int, orientation: Orientation) -> NDArray[np.int64]:
    """Return the (16,) label that each label becomes. The same map leads back."""
    labels = np.arange(LABELS)
    for first, count in DIRECTIONS.get(Plane(plane), ()):
        turned = np.arange(count) * (-1 if orientation.flip else 1) + orientation.turns * count // 2
        labels[first : first + count] = first + turned % count
    return labels


def orient_star(star: Star, orientation: Orientation) -> Star:
    """Return the star that finds, in this orientation, what the given one finds as it is."""
    templates = [
        orientation.array(table)[..., oriented_labels(plane, orientation)]
        for table, plane in zip(star.templates, star.planes, strict=True)
    ]
    corners, matrix = star.means[:, ::-1], orientation.matrix[::-1, ::-1]
    boxes = orientation.boxes(np.hstack([corners, corners + star.shapes[:, ::-1] / star.stride]))
    turned = replace(
        with_springs(star, matrix @ star.covariances @ matrix.T),
        tables=np.ascontiguousarray(np.concatenate([table.reshape(-1, LABELS) for table in templates])),
        shapes=np.array([table.shape[:2] for table in templates], np.int32),
        means=np.ascontiguousarray(boxes[:, 1::-1], np.float32),
    )
    if star.background is not None:
        frequencies = star.background.log_frequencies[oriented_labels(star.planes[0], orientation)]
        turned = replace(turned, background=replace(star.background, log_frequencies=frequencies))
    return replace(turned, slopes=None) if star.slopes is None else turned


def orient_view(view: ObjectModel, orientation: Orientation, name: str) -> ObjectModel:
    """Return the viewpoint mirrored or turned."""
    matrix = orientation.matrix
    # A side of the box that changes its sign changes places with the opposite side.
    sides = np.kron(np.eye(2), matrix.clip(min=0)) + np.kron(np.eye(2)[::-1], matrix.clip(max=0))
    weights = view.box_weights @ sides.T
    weights[:-1] = (matrix[::-1, ::-1] @ weights[:-1].reshape(-1, 2, 4)).reshape(-1, 4)
    stars = orient_star(view.generative, orientation), orient_star(view.refitted, orientation)
    return ObjectModel(
        view.class_id, *stars, name, *orientation.size(view.width, view.height), weights.astype(np.float32)
    )
