"""The boost stage in plain NumPy: what each kernel must give, bit for bit."""

import numpy as np

from edge_runtime import Yuv420

UNIT = 65536


def scaled(values, factor):
    """Multiply by factor / 2 ** 15, and round."""
    return (values * factor + 2**14) >> 15


def sums_of_four(plane):
    plane = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    return plane[::2, ::2] + plane[1::2, ::2] + plane[::2, 1::2] + plane[1::2, 1::2]


def halved(plane):
    return (sums_of_four(plane) + 2) >> 2


def octaves(frame):
    """Return planes[plane][octave]; chroma has no octave 0."""
    if isinstance(frame, Yuv420):
        luma, blue, red = (plane.astype(np.int64) for plane in (frame.y, frame.u, frame.v))
        if not frame.full_range:
            luma = (luma - 16 + scaled(luma - 16, 5387)).clip(0, 255)
            blue, red = ((plane + scaled(plane - 128, 4535)).clip(0, 255) for plane in (blue, red))
    else:
        pixels = np.atleast_3d(frame).astype(np.int64)
        b, g, r = (pixels[..., min(channel, pixels.shape[2] - 1)] for channel in range(3))
        luma = (15 * b + 75 * g + 38 * r + 64) >> 7
        blue = (scaled(sums_of_four(b - luma), 4623) + 128).clip(0, 255)
        red = (scaled(sums_of_four(r - luma), 5843) + 128).clip(0, 255)
    planes = [[luma, halved(luma)], [None, blue], [None, red]]
    while planes[0][-1].size > 1:
        for plane in planes:
            plane.append(halved(plane[-1]))
    return planes


def sample(planes, plane, grid, width, height):
    x, y, step_x, step_y = grid
    octave = int(plane > 0)
    while octave + 1 < len(planes[0]) and max(step_x, step_y >> 1) >> octave >= 2 * UNIT:
        octave += 1
    source = planes[plane][octave]

    def neighbours(start, step, count, size):
        centres = (start + np.arange(count, dtype=np.int64) * step + (step >> 1)) >> octave
        positions = ((centres - UNIT // 2 + 512) >> 10).clip(0, 64 * (size - 1))
        return positions >> 6, np.minimum((positions >> 6) + 1, size - 1), positions & 63

    above, below, weight = neighbours(y, step_y, height, source.shape[0])
    rows = (source[above] * (64 - weight[:, None]) + source[below] * weight[:, None] + 32) >> 6
    left, right, weight = neighbours(x, step_x, width, source.shape[1])
    return (rows[:, left] * (64 - weight) + rows[:, right] * weight + 32) >> 6


def channels(planes, grid, columns, rows):
    """Return (10, rows, columns)."""
    x, y, step_x, step_y = grid
    pixels = sample(planes, 0, (x - 5 * step_x, y - 5 * step_y, step_x, step_y), 4 * columns + 10, 4 * rows + 10)
    dx, dy = pixels[1:-1, 2:] - pixels[1:-1, :-2], pixels[2:, 1:-1] - pixels[:-2, 1:-1]
    larger, smaller = np.maximum(abs(dx), abs(dy)), np.minimum(abs(dx), abs(dy))
    magnitude = np.minimum(np.minimum(larger + smaller // 4, larger // 4 + 20), 63)
    is_steep, is_axial, is_falling = abs(dy) >= abs(dx), larger // 4 >= smaller, (dx >= 0) != (dy >= 0)
    slant = np.where(is_falling, np.where(is_steep, 4, 5), np.where(is_steep, 2, 1))
    direction = np.where(is_axial, np.where(is_steep, 3, 0), slant)
    by_direction = magnitude * (direction == np.arange(6)[:, None, None])
    sums = by_direction.reshape(6, rows + 2, 4, columns + 2, 4).sum(axis=(2, 4))
    total = sums.sum(axis=0)
    around = sum(total[i : i + rows, j : j + columns] for i in range(3) for j in range(3))
    gain = 516096 // (16 * scaled(around, 2048) + 368)

    colours = [sample(planes, plane, (x, y, 4 * step_x, 4 * step_y), columns, rows) for plane in range(3)]
    halves = [np.minimum((values + 1) >> 1, 127) for values in colours]
    chroma = [(halves[plane] + (colours[plane] - 64).clip(0, 127) + 1) >> 1 for plane in (1, 2)]
    gradients = [scaled(total[1:-1, 1:-1], 8192), *scaled(32 * sums[:, 1:-1, 1:-1], gain)]
    return np.minimum([halves[0], *chroma, *gradients], 127)


def crop(planes, box, columns, rows, margin):
    """Return (rows, columns, 10), with the margin, for a box in 16ths of a pixel."""
    left, top, right, bottom = (4096 * int(edge) for edge in box)
    step_x, step_y = max(right - left, 4096) // (4 * columns), max(bottom - top, 4096) // (4 * rows)
    grid = (left - 4 * margin * step_x, top - 4 * margin * step_y, step_x, step_y)
    return channels(planes, grid, columns + 2 * margin, rows + 2 * margin).transpose(1, 2, 0)


def running_scores(cascade, windows):
    """Return (n, groups) for (n, rows, columns, 10) windows."""
    cells = windows.astype(np.int64)[(slice(None), *np.moveaxis(cascade.cells, -1, 0))]
    leaf = (cells[..., 0] - cells[..., 1] > cascade.thresholds) @ np.array([8, 4, 2, 1])
    return cascade.leaves[np.arange(len(cascade.leaves)), leaf].cumsum(axis=1)[:, 3::4]


def levels(model, width, height, effort, min_size):
    """Return (level, step in 65536ths, cascade, left, top, right, bottom), as `Engine.levels` does."""
    found, stride = [], model.efforts[effort].level_stride
    for level in range(12 % stride, 96, stride):
        step = round(65536 * 2 ** (level % 6 / 6)) * 2 ** (level // 6) // 4
        cells = np.floor(np.array([width, height]) * 65536 / (4 * step) + 0.5).astype(int)
        for index, cascade in enumerate(model.cascades):
            box = np.array([cascade.columns, cascade.rows])
            outside, nearest = (box + 3) // 5, 12 + 6 * np.log2(min_size / cascade.size)
            if level > nearest - stride / 2 and (box <= cells + outside).all():
                found.append((level, step, index, *-outside, *(cells + outside - box + 1)))
    return found


def hits(planes, model, levels, effort):
    """Return (margin, cascade, box in 16ths of a pixel) for each window that is never rejected, best first."""
    found = []
    for level, step, index, left, top, right, bottom in levels:
        cascade = model.cascades[index]
        shape = (cascade.rows + 2, cascade.columns + 2, 10)
        grid = (4 * step * (left - 1), 4 * step * (top - 1), step, step)
        cells = channels(planes, grid, right - left - 1 + shape[1], bottom - top - 1 + shape[0])
        windows = np.lib.stride_tricks.sliding_window_view(cells.transpose(1, 2, 0), shape).reshape(-1, *shape)
        margins = running_scores(cascade, windows) - cascade.rejection[effort]
        for window in np.flatnonzero((margins > 0).all(axis=1)).tolist():
            row, column = top + window // (right - left), left + window % (right - left)
            box = [edge * 4 * step >> 12 for edge in (column, row, column + cascade.columns, row + cascade.rows)]
            found.append((-int(margins[window, -1]), index, level, row, column, box))
    return [(-entry[0], entry[1], entry[-1]) for entry in sorted(found)]


def verify(planes, verifier, box):
    values = crop(planes, box, verifier.columns, verifier.rows, verifier.margin)
    for layer in verifier.layers:
        patches = np.lib.stride_tricks.sliding_window_view(values, layer.weights.shape[1:])
        patches = patches[:: layer.stride, :: layer.stride]
        weights = layer.weights.reshape(len(layer.weights), -1).astype(np.int64)
        sums = (patches.reshape(*patches.shape[:2], -1) @ weights.T + layer.bias) >> layer.shift
        values = sums.clip(0, 127)
    return sums.ravel()


def clipped(box, width, height):
    left, top = min(max(box[0], 0), 16 * (width - 1)), min(max(box[1], 0), 16 * (height - 1))
    return [left, top, min(max(box[2], left + 16), 16 * width), min(max(box[3], top + 16), 16 * height)]


def owners(boxes, overlap):
    """Greedy suppression of boxes that come best first: each one's keeper, itself if it is kept."""
    boxes, kept, result = np.array(boxes, np.float32).reshape(-1, 4), [], []
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    for index, box in enumerate(boxes):
        sides = (np.minimum(boxes[kept, 2:], box[2:]) - np.maximum(boxes[kept, :2], box[:2])).clip(0)
        shared = sides[:, 0] * sides[:, 1]
        over = np.flatnonzero(shared / (areas[kept] + areas[index] - shared) > np.float32(overlap))
        if not len(over):
            kept.append(index)
        result.append(kept[over[0]] if len(over) else index)
    return result


def candidates(planes, model, found, effort, limit, constants):
    """From `hits` to (n, 4) boxes in pixels and (n, classes) logits."""
    (height, width), classes, settings = planes[0][0].shape, model.verifier.classes, model.efforts[effort]

    def verified(box):
        outputs = verify(planes, model.verifier, box)
        moves = (outputs[classes:].clip(-3072, 3072) * np.tile(np.subtract(box[2:], box[:2]), 2) + 4096) >> 13
        return outputs[:classes], clipped((box + moves).tolist(), width, height)

    boxes, support = [clipped(box, width, height) for _, _, box in found], {}
    for (margin, cascade, _), owner in zip(found, owners(boxes, constants["group_overlap"]), strict=True):
        support.setdefault(owner, np.zeros(classes))[list(model.cascades[cascade].classes)] += margin
    proposals = [(*verified(boxes[owner]), support[owner]) for owner in support]
    while limit < len(proposals) and sum(row[0].max() >= -1024 for row in proposals[:limit]) >= limit / 4:
        limit *= 2
    proposals = proposals[:limit]
    proposals = [proposal for proposal in proposals if proposal[0].max() >= constants["weakest_proposal"]]
    proposals.sort(key=lambda proposal: -proposal[0].max())

    merged = owners([box for _, box, _ in proposals], constants["merge_overlap"])
    xyxy, logits = [], []
    for owner in dict.fromkeys(merged):
        first, box, _ = proposals[owner]
        last, box = verified(box) if first.max() >= settings.recheck_above else (first, box)
        pooled = sum(proposal[2] for proposal, other in zip(proposals, merged, strict=True) if other == owner)
        xyxy.append(box)
        logits.append((settings.fusion.T * [first / 1024, last / 1024, pooled**0.25, np.ones(classes)]).sum(axis=0))
    return np.reshape(xyxy, (-1, 4)) / 16, np.reshape(logits, (-1, classes))
