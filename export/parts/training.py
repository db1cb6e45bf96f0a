"""Adding the stages `parts` and `scene` to a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset, Sample
from edge_export.parts.examples import best_overlap, choose_boxes, cut_examples, labeller_of, usable
from edge_export.parts.fusion import Trials, fit_fusion
from edge_export.parts.objects import FALSE_IOU, FalseAlarms, learn_views
from edge_export.parts.scenes import learn_scenes
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import EdgeError
from edge_runtime.model import Model
from edge_runtime.model.parts import OBJECT_SIZE, Cue, PartsModel, SceneModel
from edge_runtime.parts.evidence import Evidence
from edge_runtime.parts.matching import Floats
from edge_runtime.parts.objects import FINEST_SIZE
from edge_runtime.parts.search import Search
from edge_runtime.parts.stage import PartsStage

# Each of these trades time against the noise of a fit.
MOST_HELD_BACK = 260  # pictures searched whole to calibrate the refitted tables
MOST_HELD_BACK_GENERATIVE = 100  # which have only a gain and biases to fit
MOST_PROPOSING = 2000  # pictures whose false proposals teach the scene


def train_parts(
    model: Model | None, fit: Dataset, held_back: Dataset, stages: Sequence[str], symmetry: Symmetry, run: Run
) -> Model:
    """Add `parts`, `scene` or both, as `stages` asks, learned on `fit` and fused on `held_back`.

    `model` holds a stage that proposes candidates. Without one, the result is a model that searches whole images.
    """
    parts, scene = learn_stars(model, fit, stages, symmetry, run)
    if model is None:
        model = Model(fit.classes, ("parts", "scene") if scene else ("parts",), parts=parts, scene=scene)
    return fuse_stages(replace(model, parts=parts, scene=scene), held_back if held_back.samples else fit, run)


def smallest_sizes(sizes: list[Floats]) -> Floats:
    """Return the (classes,) sizes below which a search would spend much to find little."""
    smallest = np.full(len(sizes), float(OBJECT_SIZE))
    for class_id, own in enumerate(sizes):
        if len(own):
            # Much enlarged objects are rarely found, unless the class has no others.
            worthwhile = min(0.55 * OBJECT_SIZE, 0.6 * np.median(own))
            smallest[class_id] = max(0.9 * np.quantile(own, 0.05), worthwhile, FINEST_SIZE)
    return smallest


def learn_stars(
    model: Model | None, fit: Dataset, stages: Sequence[str], symmetry: Symmetry, run: Run
) -> tuple[PartsModel | None, SceneModel | None]:
    """Learn the object and scene stars, as yet without fusions."""
    rng = run.random("parts")
    chosen = choose_boxes(fit, rng)
    if not chosen:
        raise EdgeError("no box is fit to learn parts from: all are difficult or under 4 pixels a side")
    classes = len(fit.classes)
    all_sizes = np.sqrt(np.concatenate([area(sample.xyxy[usable(sample)]) for sample in fit.samples], dtype=np.float64))
    class_id = np.concatenate([sample.class_id[usable(sample)] for sample in fit.samples])

    parts = scene = None
    alarms: list[FalseAlarms] = []
    smallest = smallest_sizes([all_sizes[class_id == label] for label in range(classes)])
    if "parts" in stages:
        cuts = run.map(lambda boxes: cut_examples(*boxes), chosen)
        examples = [example for cut in cuts for example in cut]
        views, alarms = learn_views(fit, examples, smallest, symmetry, rng, run)
        picture_size = float(np.median([math.sqrt(sample.width * sample.height) for sample in fit.samples]))
        parts = PartsModel(tuple(views), smallest.astype(np.float32), picture_size)
    if "scene" in stages:
        if model is not None:
            alarms += false_proposals(model, fit, rng, run)
        truths = [(sample, sample.xyxy[rows].astype(np.float64), sample.class_id[rows]) for sample, rows in chosen]
        scene = learn_scenes(fit, truths, alarms, float(smallest.min()), symmetry, rng, run)
    return parts, scene


def false_proposals(model: Model, fit: Dataset, rng: np.random.Generator, run: Run) -> list[FalseAlarms]:
    """Return the proposing stage's mistakes on some of the training pictures."""
    detector = NativeDetector(model)

    def mistakes(sample: Sample) -> FalseAlarms:
        found = detector.propose(sample.read())
        class_id, logits = found.logits.argmax(axis=1), found.logits.max(axis=1).astype(np.float64)
        wrong = np.zeros(len(class_id), bool)
        for label in np.unique(class_id).tolist():
            wrong |= (class_id == label) & (best_overlap(sample, found.xyxy, label) < FALSE_IOU)
        weights = np.exp(np.clip(logits[wrong] / 2, -10, 0))
        return FalseAlarms(sample, found.xyxy[wrong].astype(np.float64), class_id[wrong], weights)

    samples = [fit.samples[index] for index in rng.permutation(len(fit.samples))[:MOST_PROPOSING]]
    return run.map(mistakes, samples, "false proposals")


def fuse_stages(model: Model, held_back: Dataset, run: Run) -> Model:
    """Return the model with a fusion for every choice of its stages that includes `parts` or `scene`."""
    stage, classes = PartsStage(model), len(model.classes)
    own = tuple(name for name in ("parts", "scene") if name in model.trained_stages)

    def trials(examine: Callable[[Sample], Evidence], most: int) -> Trials:
        samples = held_back.samples[:: math.ceil(len(held_back.samples) / most)]
        return Trials.join(run.map(lambda each: Trials.of(examine(each), each), samples, "fusing stages"))

    fusions = []
    if model.parts is not None:
        for tables, most in (("refitted", MOST_HELD_BACK), ("generative", MOST_HELD_BACK_GENERATIVE)):
            search = Search(tables=tables)

            def searched(sample: Sample, search: Search = search) -> Evidence:
                evidence = stage.examine_image(labeller_of(sample.read()).image, own, "balanced", None, search)
                joint = evidence.cues[:, [Cue.OBJECT_PATCHWORK, Cue.SCENE_PATCHWORK]].sum(axis=1)
                return evidence.suppressed(joint) if search.generative else evidence

            found = trials(searched, most)
            fusions += [fit_fusion(found, classes, stages, search.generative) for stages in sorted({own[:1], own})]
    if (first := model.stages[0]) != "parts":
        detector = NativeDetector(model)

        def proposed(sample: Sample) -> Evidence:
            pixels = sample.read()
            return stage.examine_proposals(labeller_of(pixels).image, detector.propose(pixels), own)

        found = trials(proposed, len(held_back.samples))
        fusions += [fit_fusion(found, classes, (first, *stages)) for stages in sorted({own[:1], own[-1:], own})]

    with_scene = tuple(fusion for fusion in fusions if "scene" in fusion.stages)
    without = tuple(fusion for fusion in fusions if "scene" not in fusion.stages)
    return replace(
        model,
        parts=model.parts and replace(model.parts, fusions=without),
        scene=model.scene and replace(model.scene, fusions=with_scene),
    )
