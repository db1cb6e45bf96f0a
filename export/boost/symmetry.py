"""Decides, on held-back pictures, whether mirrored and turned copies of the objects are worth learning from.

Training a detector each way would take minutes, so a kernel classifier on small crops stands in for it. Mirrored copies
are used unless they do harm, as when they make a left arrow into a right one. Turned copies make the detector's job
much larger, so they are used only if they help, the objects look steady, and they do not all stand one way up.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve

from edge_export.augmentation import Symmetry
from edge_export.run import Run

from .crops import Crops

MOST_LEARNED = 200  # objects, and as many backgrounds: with more, copies would add too little to measure
MOST_TESTED = 500
CLEAR_CHANGE = 0.03  # in the error, as a fraction of it
UPRIGHT_AUC = 0.96  # objects that are told from their turned copies better than this (area under ROC) stand upright
# Above this error the classifier knows the objects too poorly to see which way up they are, and any copies help it.
STEADY_ERROR = 0.25

Change = tuple[int, bool]  # quarter turns, and whether to mirror


def choose_symmetry(fit: Crops, held_back: Crops, rotate: bool | None, flip: bool | None, run: Run) -> Symmetry:
    """Settle what the user has left open, and say what was chosen."""
    if flip is None:
        flip = _effect(fit, held_back, [(0, True)], certainty=2) >= 0
    if rotate is None:
        turns = [(1, False), (2, False), (3, False)]
        rotate = (
            _upright_auc(fit, held_back) < UPRIGHT_AUC
            and _effect(fit, held_back, turns, certainty=1.5) > 0
            and _unexplained(fit, held_back, turns) < STEADY_ERROR
        )
    run.say(f"Mirrored copies: {'yes' if flip else 'no'}. Turned copies: {'yes' if rotate else 'no'}.")
    return Symmetry(flip, rotate)


def _effect(fit: Crops, held_back: Crops, changes: list[Change], certainty: float) -> int:
    """Return 1 if changed copies of the objects help by `certainty` standard errors, -1 if they so harm, else 0."""
    without, with_copies = _errors(fit, held_back, changes)
    gains = without - with_copies
    doubt = max(CLEAR_CHANGE * without.sum(), certainty * gains.std() * np.sqrt(len(gains)))
    return int(np.sign(gains.sum())) if abs(gains.sum()) > doubt else 0


def _unexplained(fit: Crops, held_back: Crops, changes: list[Change]) -> float:
    """Return the fraction of the variance that is left when objects of any class are told from backgrounds."""
    fit, held_back = (Crops(crops.patches, np.minimum(crops.class_id, 0)) for crops in (fit, held_back))
    return float(_errors(fit, held_back, changes)[1].mean() / 0.25)


def _errors(fit: Crops, held_back: Crops, changes: list[Change]) -> list[NDArray[np.float64]]:
    """Return each held-back crop's squared error, without and then with changed copies of the objects."""
    classes = np.arange(max(fit.class_id.max(), held_back.class_id.max()) + 1)
    objects, backgrounds = fit.first(MOST_LEARNED), fit.first(MOST_LEARNED, of_background=True)
    # Both classifiers get the backgrounds' copies, since more backgrounds would help any data set.
    parts = [(crops, change) for crops in (backgrounds, objects) for change in [(0, False), *changes]]
    features = np.vstack([crops.features(*change) for crops, change in parts])
    targets = np.concatenate([crops.class_id for crops, _ in parts])[:, None] == classes
    tested = [held_back.first(MOST_TESTED), held_back.first(MOST_TESTED, of_background=True)]
    wanted = np.concatenate([crops.class_id for crops in tested])[:, None] == classes
    known, asked = _gaussian_kernels(features, np.vstack([crops.features() for crops in tested]))

    errors = []
    for count in (len(features) - len(changes) * len(objects.class_id), len(features)):
        answers = asked[:, :count] @ _ridge_weights(known[:count, :count], targets[:count].astype(float))
        # Copies also shift the balance of objects and backgrounds, which a threshold would undo.
        line = np.column_stack([answers.ravel(), np.ones(answers.size)])
        errors.append(
            ((line @ np.linalg.lstsq(line, wanted.ravel(), rcond=None)[0]).reshape(wanted.shape) - wanted) ** 2
        )
    return [each.sum(axis=1) for each in errors]


def _upright_auc(fit: Crops, held_back: Crops) -> float:
    """Return how well held-back objects are told from their own copies on either side."""
    learned, tested = fit.first(MOST_LEARNED), held_back.first(MOST_LEARNED)
    known, asked = _gaussian_kernels(
        *(np.vstack([crops.features(turns) for turns in (0, 1, 3)]) for crops in (learned, tested))
    )
    answers = asked @ _ridge_weights(known, np.repeat([1, -0.5, -0.5], len(learned.class_id)))
    upright, turned = np.split(answers, [len(tested.class_id)])
    return float(np.mean(upright[:, None] > turned))


def _ridge_weights(kernel: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float64]:
    return solve(kernel + 0.3 * np.eye(len(kernel)), targets, assume_a="pos")


def _gaussian_kernels(known: NDArray[np.float32], asked: NDArray[np.float32]) -> list[NDArray[np.float64]]:
    """Return the similarity of each of `known`, and of each of `asked`, to each of `known`."""
    both = np.vstack([known, asked]) - known.mean(axis=0)
    squares = (both**2).sum(axis=1, dtype=np.float64)
    distances = squares[:, None] + squares[: len(known)] - 2 * both @ both[: len(known)].T
    return np.split(np.exp(-distances / (0.7 * distances.mean() + 1)), [len(known)])
