"""The context kernels in plain NumPy, as the paper and the manual state them."""

import numpy as np

from edge_runtime.boxes import area, intersection
from edge_runtime.model.context import COINCIDENT
from edge_runtime.native import kernels

SAME_OBJECT, ACROSS, DOWN, AREAS = kernels("context").relation_limits()
MOST_FIXED, FAINTEST_LABEL = kernels("context").propagation_limits()
F = np.float32


def relate(anchor, boxes):
    """Return the place and the size of each of the float32 boxes, as seen from one."""
    own, areas, shared = area(anchor[None]), area(boxes), intersection(boxes, anchor[None])[:, 0]
    offset = (boxes[:, :2] + boxes[:, 2:]) - (anchor[:2] + anchor[2:])
    sides = (boxes[:, 2:] - boxes[:, :2]) + (anchor[2:] - anchor[:2])
    across = sum(np.abs(offset[:, 0]) > F(limit) * sides[:, 0] for limit in ACROSS)
    down = sum(offset[:, 1] > F(limit) * sides[:, 1] for limit in DOWN)
    place = np.where(shared > F(SAME_OBJECT) * (areas + own - shared), COINCIDENT, 5 * across + down)
    return place, sum(areas > F(limit) * own for limit in AREAS)


def rescore(rescoring, boxes, logits):
    """The stage inside `detect`. Every choice is made in float32."""
    by_place, by_size = rescoring.tables()
    logits = logits * F(rescoring.gain) + F(rescoring.bias)
    owner, mass = np.full(len(boxes), -1), F(1)
    for step in range(MOST_FIXED):
        best = np.where(owner < 0, logits.max(axis=1), -np.inf)
        if best.max(initial=-np.inf) < FAINTEST_LABEL:
            break
        anchor = best.argmax()
        label, confidence = logits[anchor].argmax(), F(1 / (1 + np.exp(-float(best[anchor]))))
        mass += confidence
        place, size = relate(boxes[anchor], boxes)
        same = (place == COINCIDENT) | (np.arange(len(boxes)) == anchor)
        owner[same & (owner < 0)] = step
        logits[~same] += (confidence / mass * (by_place[label, place] + by_size[label, size]))[~same]

    # An object has its rows' best logit for each class. A row that no fixed label took in is an object of its own.
    pooled = logits.copy()
    for step in np.unique(owner[owner >= 0]):
        pooled[owner == step] = logits[owner == step].max(axis=0)
    costs = np.log(1 + np.exp(np.minimum(pooled, 80).astype(np.float64)) @ rescoring.rivals.T).astype(F)
    competes = (owner >= 0) | (logits.max(axis=1) >= FAINTEST_LABEL)
    return logits - costs * competes[:, None]


def neighbours(boxes, neighbors):
    """Return an (n, n) mask: each row holds the boxes that one box passes its label to."""
    centres = (boxes[:, :2].astype(np.float64) + boxes[:, 2:]) / 2
    distances = np.square(centres[:, None] - centres).sum(axis=2)
    last = np.sort(distances, axis=1)[:, -1 if neighbors is None else min(neighbors, len(boxes) - 1)]
    return (distances <= last[:, None]) & ~np.eye(len(boxes), dtype=bool)


def propagate_labels(probabilities, boxes, factors, neighbors=None, is_weighted=False):
    """Figure 1 and section 4.4. Returns the probabilities, and the boxes in the order in which they were fixed."""
    probabilities, near = probabilities.copy(), neighbours(boxes, neighbors)
    unlabelled, order = list(range(len(boxes))), []
    while unlabelled:
        fixed = max(unlabelled, key=lambda row: probabilities[row].max())
        unlabelled.remove(fixed)
        order.append(fixed)
        place, _ = relate(boxes[fixed], boxes)
        trust = probabilities[fixed].max() if is_weighted else 1
        for row in unlabelled:
            if near[fixed, row]:
                probabilities[row] *= trust * factors[probabilities[fixed].argmax(), place[row]] + (1 - trust)
                probabilities[row] /= probabilities[row].sum()
    return probabilities, order


def classify_jointly(priors, boxes, cooccurrence, neighbors=None):
    """Section 4.2."""
    current, near = priors, neighbours(boxes, neighbors)
    for _ in range(50):
        messages = current @ cooccurrence
        updated = priors * np.array([messages[nearest].prod(axis=0) for nearest in near.T])
        current, before = updated / updated.sum(axis=1, keepdims=True), current
        if np.abs(current - before).max() < 1e-4:
            break
    return current
