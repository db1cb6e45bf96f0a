"""What held-back pictures settle for a trained network: its input sizes, confidences, and fusion with boost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_export.backgrounds import calibration_backgrounds
from edge_export.data.dataset import Dataset, Sample
from edge_export.evaluation.metrics import judge, mean_ap
from edge_export.regression import fit_logistic
from edge_export.run import Run
from edge_runtime.detections import Detections
from edge_runtime.detector import NativeDetector
from edge_runtime.model import Model
from edge_runtime.model.network import NetworkModel
from edge_runtime.network.stage import pair_up
from edge_runtime.stages import EFFORTS, Candidates

OVERLAP = 0.5503  # for suppression: less loses objects that stand close together, more leaves loose duplicates
FACTORS = (0.7, 0.84, 1.0)  # of the input size that was trained for; what a larger one gains is mostly chance
AP_PER_DOUBLING = 0.015  # what twice the time must gain
# Few held-back boxes say little, so a factor f must also gain DOUBT * log(f) ** 2 / boxes.
DOUBT = 40.0
_USUAL_CALIBRATION = np.array([2.0, 0.5])  # a focal loss leaves logits about half as far from 0 as the odds are
_USUAL_FUSION = np.array([0.45, 0.6, 0.3])


def calibrate_network(network: NetworkModel, held_back: Dataset, run: Run) -> NetworkModel:
    """Return the network with an input size for each effort, and with log-odds for logits."""
    trained, classes = network.input_sizes[0], held_back.classes
    resized = (replace(network, input_sizes=(trained * factor,) * len(EFFORTS)) for factor in FACTORS)
    detectors = [NativeDetector(Model(classes, ("network",), overlap=OVERLAP, network=each)) for each in resized]

    def detect(sample: Sample) -> list[Detections]:
        pixels = sample.read()
        return [detector.detect(pixels, 0.02) for detector in detectors]

    by_factor = list(zip(*run.map(detect, held_back.samples, "choosing its size"), strict=True))
    logs = np.log(FACTORS)
    doubt, doublings = DOUBT * logs**2 / held_back.box_counts().sum(), logs / math.log(2**0.5)
    aps, tight_aps = (np.array([mean_ap(found, held_back, iou) for found in by_factor]) - doubt for iou in (0.5, 0.7))
    merits = (aps + tight_aps) / 2
    balanced = int(np.argmax(merits - AP_PER_DOUBLING * doublings))
    best = balanced + int(np.argmax(merits[balanced:]))
    sizes = (0.8 * trained * FACTORS[balanced], trained * FACTORS[balanced], trained * FACTORS[best])

    generic = calibration_backgrounds(run)
    found = [*by_factor[balanced], *run.map(lambda sample: detectors[balanced].detect(sample.read(), 0.02), generic)]
    confidence = np.concatenate([each.confidence for each in found]).astype(np.float64).clip(1e-6, 1 - 1e-6)
    terms = np.column_stack([np.log(confidence / (1 - confidence)), np.ones(len(confidence))])
    gain, offset = _fit(terms, found, [*held_back.samples, *generic], _USUAL_CALIBRATION, np.array([0.5, -np.inf]))
    layers = list(network.layers)
    for index in network.outputs:
        layer = layers[index]
        assert layer.step is not None and layer.bias is not None
        is_class = np.arange(layer.node.channels) < len(classes)
        step = (layer.step * np.where(is_class, gain, 1)).astype(np.float32)
        bias = np.rint(layer.bias + is_class * offset / step).clip(-(2**29), 2**29).astype(np.int32)
        layers[index] = replace(layer, step=step, scale=step, bias=bias)
    return replace(network, layers=tuple(layers), input_sizes=tuple(round(size, 1) for size in sizes))


def fit_fusion(model: Model, held_back: Dataset, run: Run) -> Model:
    """Return a model that holds boost and a network, with the weights by which their logits are added."""
    assert model.network is not None
    detectors = [NativeDetector(replace(model, stages=(name,))) for name in ("boost", "network")]

    def detect(sample: Sample) -> Detections:
        pixels = sample.read()
        xyxy, logits = pair_up(*(detector.propose(pixels) for detector in detectors))
        terms = np.pad(logits, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        candidates = Candidates(xyxy, (terms @ _USUAL_FUSION).astype(np.float32), {"terms": terms})
        return candidates.select(0, OVERLAP, sample.width, sample.height)

    found = run.map(detect, held_back.samples, "fusing")
    terms = np.concatenate([each.data["terms"] for each in found]).astype(np.float64)
    first, second, offset = _fit(terms, found, held_back.samples, _USUAL_FUSION, np.array([0, 0, -np.inf])).tolist()
    return replace(model, network=replace(model.network, fusion=(first, second, offset)))


def _fit(
    terms: NDArray[np.float64],
    found: Sequence[Detections],
    samples: Sequence[Sample],
    prior: NDArray[np.float64],
    least: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the weights that turn each detection's terms, the last being 1, into the log-odds that it is true."""
    verdicts = judge(found, samples)
    terms, is_true = terms[verdicts.row][verdicts.counts], verdicts.truth_index[verdicts.counts] >= 0
    l2 = np.append(np.full(len(prior) - 1, 10.0), 1.0)
    return fit_logistic(lambda weights: terms @ weights, lambda error: error @ terms, is_true, prior, l2, least)
