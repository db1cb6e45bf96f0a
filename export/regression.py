"""Logistic regression with a Gaussian prior and lower bounds: the one fit behind every stage's calibration."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax

Doubles: TypeAlias = NDArray[np.float64]
Linear: TypeAlias = Callable[[Doubles], Doubles]


def fit_softmax(
    forward: Linear,
    backward: Linear,
    labels: NDArray[np.int64],
    prior: Doubles,
    l2: Doubles | float,
    least: Doubles | float = -np.inf,
    iterations: int = 100,
) -> Doubles:
    """Return the likeliest weights, which `l2` pulls towards `prior` and which are never below `least`.

    `forward` maps weights to (n, classes) logits; `backward` maps the logits' gradient to the weights'.
    """
    rows = np.arange(len(labels))

    def cost(weights: Doubles) -> tuple[float, Doubles]:
        logs, away = log_softmax(forward(weights), axis=1), weights - prior
        error = np.exp(logs)
        error[rows, labels] -= 1
        return float((l2 * away) @ away / 2 - logs[rows, labels].sum()), backward(error) + l2 * away

    if not len(labels):
        return prior
    options = {"maxiter": iterations}
    return minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=Bounds(least, np.inf), options=options).x


def fit_logistic(
    forward: Linear, backward: Linear, is_true: NDArray[np.bool_], prior: Doubles, l2: Doubles, least: Doubles
) -> Doubles:
    """The same for two classes, where `forward` gives (n,) log-odds."""

    def both(weights: Doubles) -> Doubles:
        return forward(weights)[:, None] * (0, 1)

    return fit_softmax(both, lambda error: backward(error[:, 1]), is_true.astype(np.int64), prior, l2, least, 1000)
