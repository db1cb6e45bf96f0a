"""The stage `network`, from the frame to candidates, as in edge_runtime/network/."""

from __future__ import annotations

import math

import numpy as np

from edge_runtime.model.network import NetworkModel, edge_distances
from edge_runtime.network.stage import MATCH, SAME_OBJECT
from edge_runtime.network.windows import EASY_SIZE, LARGEST_TILE, LEVEL_SLACK, MOST_ZOOM, SIDE_MULTIPLE, TILE_OVERLAP
from edge_runtime.stages import FAINTEST_LOGIT

from .channels import BOX_UNIT
from .graph import Tensor
from .layers import output_maps
from .octaves import Octaves
from .sampling import CHROMA, LUMA, UNIT, Grids, LevelSampler
from .suppress import CHUNK, best_of_each_class, iou
from .verifier import clip_boxes


def score_cells(
    octaves: Octaves, network: NetworkModel, effort: int, min_size: float, floor: float = FAINTEST_LOGIT
) -> tuple[Tensor, Tensor]:
    """Return the (n, 4) boxes and (n, classes) logits of the cells that reach `floor` in some class."""
    graph = octaves.graph
    sides = graph.vector(octaves.width, octaves.height)
    zooms = _choose_zooms(network, sides, effort, min_size)

    def add_level(level: Tensor, *so_far: Tensor) -> list[Tensor]:
        pixels = (sides.astype(np.float64) * zooms[level] / SIDE_MULTIPLE).apply("Round").maximum(1) * SIDE_MULTIPLE
        step = (sides.astype(np.float64) * UNIT / pixels).apply("Round").maximum(1).astype(np.int64)
        corners, sizes, cores = _cut_windows(pixels.astype(np.int64))
        grids = Grids(corners * step, corners * 0 + step)
        samplers = [LevelSampler(octaves, planes, grids, sizes, is_square=False) for planes in (LUMA, CHROMA)]

        def add_window(window: Tensor, *found: Tensor) -> list[Tensor]:
            luma, chroma = (sampler.sample(window) for sampler in samplers)
            levels = (graph.concatenate([luma, chroma, luma * 0], 1) * 0.5).rounded().minimum(127)
            for index, values in zip(network.outputs, output_maps(network, levels), strict=True):
                centres, boxes, logits = _read_cells(values, network.strides[index])
                inside = ((centres >= cores[window][:2]) & (centres < cores[window][2:])).astype(np.float32)
                rows = ((inside.reduce("Min", 1) > 0) & (logits.reduce("Max", 1) >= floor)).nonzero()
                corner, scale = (pair[[0, 1, 0, 1]].astype(np.float32) for pair in (corners[window], step))
                new = (boxes[rows] + corner) * (scale / UNIT), logits[rows]
                found = tuple(graph.concatenate(pair) for pair in zip(found, new, strict=True))
            return list(found)

        return graph.loop(corners.shape[0], add_window, *so_far)

    none = graph.zeros(np.float32, 0, 4), graph.zeros(np.float32, 0, network.class_count)
    boxes, logits = graph.loop(zooms.size, add_level, *none)
    return boxes, logits


def clipped(octaves: Octaves, boxes: Tensor) -> Tensor:
    """Round and clip boxes as selection does."""
    return clip_boxes(octaves, (boxes * BOX_UNIT).apply("Round").astype(np.int64)).astype(np.float32) / BOX_UNIT


def distinct(boxes: Tensor, logits: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Return one cell for each object and each class that is best somewhere on it."""
    graph = boxes.graph
    best = graph.where(logits >= logits.reduce("Max", 1, keepdims=True), logits, -math.inf)
    pairs = best_of_each_class(boxes, best, classes, graph.tensor(0, np.float32), SAME_OBJECT)
    rows = _is_among(pairs % boxes.shape[0].maximum(1), boxes.shape[0]).nonzero()
    return boxes[rows], logits[rows]


def fuse(network: NetworkModel, of_boost: tuple[Tensor, Tensor], own: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the candidates of both stages, each scored by both."""
    graph, count = own[0].graph, of_boost[0].shape[0]
    # A first row stands for no partner.
    boxes = graph.concatenate([graph.zeros(np.float32, 1, 4), of_boost[0]])
    logits = graph.concatenate([graph.zeros(np.float32, 1, network.class_count) + FAINTEST_LOGIT, of_boost[1]])

    def best_partners(some: Tensor) -> list[Tensor]:
        scores = graph.where(iou(some, boxes) > MATCH, logits.reduce("Max", 1), -1e30)
        return [scores.apply("ArgMax", axis=1, keepdims=0, dtype=np.int64)]

    (partners,) = graph.in_chunks(own[0], CHUNK, best_partners, graph.zeros(np.int64, 0))
    alone = _is_among(partners, count + 1)[1:].apply("Not").nonzero() + 1
    paired = graph.where(partners[:, None] > 0, (own[0] + boxes[partners]) / 2, own[0])
    first = logits[graph.concatenate([partners, alone])].maximum(FAINTEST_LOGIT)
    second = graph.concatenate([own[1], logits[alone * 0]]).maximum(FAINTEST_LOGIT)
    weights = network.fusion
    return graph.concatenate([paired, boxes[alone]]), first * weights[0] + second * weights[1] + weights[2]


def _choose_zooms(network: NetworkModel, sides: Tensor, effort: int, min_size: float) -> Tensor:
    graph, size = sides.graph, (sides[0] * sides[1]).astype(np.float64).apply("Sqrt")
    trained = network.input_sizes[effort] / network.picture_size
    whole = (graph.tensor(network.input_sizes[effort], np.float64) / size).minimum(max(network.most_zoom, trained))
    coarsest, finest = (whole, whole) if network.fits_frame else (whole.minimum(trained), whole.maximum(trained))
    if min_size:
        finest = finest.maximum(network.smallest / min_size).minimum(EASY_SIZE * network.smallest / min_size)
    finest = finest.minimum(MOST_ZOOM)
    steps = ((finest / coarsest).apply("Log") / math.log(2) - LEVEL_SLACK).apply("Ceil").maximum(0)
    progress = graph.arange(steps.astype(np.int64) + 1).astype(np.float64) / steps.maximum(1)
    return finest * (coarsest / finest).apply("Pow", progress)


def _cut_windows(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the tiles' (n, 2) corners and sizes in an input, and the (n, 4) part of each that it answers for."""
    graph, span, longest = pixels.graph, (pixels - TILE_OVERLAP).maximum(1), LARGEST_TILE - TILE_OVERLAP
    counts = (span + (longest - 1)) / longest
    pitch = (span + counts * 32 - 1) / (counts * 32) * 32
    tiles = graph.arange(counts[0] * counts[1])[:, None]
    places = graph.concatenate([tiles % counts[0], tiles / counts[0]], 1)
    is_last, seam = places >= counts - 1, TILE_OVERLAP // 2
    sizes = graph.where(is_last, pixels - places * pitch, pitch + TILE_OVERLAP)
    cores = graph.concatenate([places.minimum(1) * seam, graph.where(is_last, sizes + seam, pitch + seam)], 1)
    return places * pitch, sizes, cores.astype(np.float32)


def _read_cells(values: Tensor, stride: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return one map's (n, 2) centres and (n, 4) boxes in the input's pixels, and its (n, classes) logits."""
    graph, columns = values.graph, values.shape[3]
    rows = values.reshape(values.shape[1], -1).transpose(1, 0)
    cells = graph.arange(rows.shape[0])[:, None]
    centres = (graph.concatenate([cells % columns, cells / columns], 1).astype(np.float32) + 0.5) * stride
    boxes = centres[:, [0, 1, 0, 1]] + edge_distances(rows[:, -4:]) * (np.array([-1, -1, 1, 1]) * stride)
    return centres, boxes, rows[:, :-4]


def _is_among(rows: Tensor, count: Tensor) -> Tensor:
    """Return a mask of `count` that holds at `rows`."""
    return rows.graph.add("ScatterElements", rows.graph.zeros(np.int64, count), rows, rows * 0 + 1) > 0
