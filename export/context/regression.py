"""The one fit behind the stage's weights: a linear softmax with a Gaussian prior."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax

from edge_runtime.context.evidence import Doubles

_ITERATIONS = 100


def fit_softmax(
    forward: Callable[[Doubles], Doubles],
    backward: Callable[[Doubles], Doubles],
    labels: NDArray[np.int64],
    usual: Doubles,
    stiffness: Doubles | float,
    least: Doubles | float = -np.inf,
) -> Doubles:
    """Return the likeliest weights, which are `usual` where there are no labels and never below `least`.

    `forward` maps weights to (n, classes) logits; `backward` maps the logits' gradient to the weights'.
    """
    rows = np.arange(len(labels))

    def cost(weights: Doubles) -> tuple[float, Doubles]:
        logs, away = log_softmax(forward(weights), axis=1), weights - usual
        error = np.exp(logs)
        error[rows, labels] -= 1
        return float((stiffness * away) @ away / 2 - logs[rows, labels].sum()), backward(error) + stiffness * away

    if not len(labels):
        return usual
    options = {"maxiter": _ITERATIONS}
    return minimize(cost, usual, jac=True, method="L-BFGS-B", bounds=Bounds(least, np.inf), options=options).x
