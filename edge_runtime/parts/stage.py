"""The stages `parts` and `scene`, as the detector calls them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.errors import EdgeError
from edge_runtime.model.parts import Cue, Fusion
from edge_runtime.parts.evidence import Evidence
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.objects import ObjectFinder
from edge_runtime.parts.scenes import SceneScorer
from edge_runtime.parts.search import Search
from edge_runtime.stages import FAINTEST_LOGIT, Candidates

if TYPE_CHECKING:
    from edge_runtime._kernels.detect import Image
    from edge_runtime.model import Model

# A guess is a proposal with one class. Those that are not examined keep the log-odds they came with.
# Examining more costs time in proportion, and reorders ever fainter detections.
LIKELY_LOGIT = -2.0
MOST_LIKELY = 128  # guesses above that, in a frame
MOST_FAINT = 7  # the next best, down to FAINTEST_LOGIT
SCENE_SAMPLES = 200  # at each object, when a search names its number of samples
ABSENT_LOGIT = -30.0  # for the classes that did not find a box


class PartsStage:
    """Runs a model's object and scene stars on the frame that a native `Image` holds. Thread-safe.

    Each use has two halves: gathering evidence, which is the work, and fusing it. Evidence gathered for
    several stages can be fused for any fewer.
    """

    def __init__(self, model: Model, back_end: str | None = None, threads: int = 1) -> None:
        self._back_end, self._threads = back_end, threads
        self._parts, self._scene = model.parts, model.scene
        self._classes = len(model.classes)
        self._fusions = {
            _fusion_key(fusion.stages, fusion.generative): fusion
            for holder in (model.parts, model.scene)
            if holder is not None
            for fusion in holder.fusions
        }
        # Built on first use. Two threads may both build one; they are equal.
        self._finders: dict[bool, ObjectFinder] = {}
        self._scorers: dict[bool, SceneScorer] = {}

    def rescore(self, image: Image, candidates: Candidates, stages: Sequence[str]) -> Candidates:
        """Check the promising proposals with the parts, the scene or both."""
        return self.fuse_proposals(candidates, self.examine_proposals(image, candidates, stages), stages)

    def search(
        self, image: Image, stages: Sequence[str], effort: str, min_size: float | None, search: Search | None = None
    ) -> Candidates:
        """Search the whole image, as the paper does."""
        search = search or Search()
        return self.fuse_search(self.examine_image(image, stages, effort, min_size, search), stages, search.generative)

    def examine_proposals(self, image: Image, candidates: Candidates, stages: Sequence[str]) -> Evidence:
        """Gather evidence on each proposal, for each class that it may well be."""
        logits = candidates.logits.ravel()
        guesses = np.flatnonzero(logits > FAINTEST_LOGIT)
        count = min(int(np.count_nonzero(logits > LIKELY_LOGIT)), MOST_LIKELY) + MOST_FAINT
        guesses = guesses[np.argsort(-logits[guesses], kind="stable")[:count]]
        source, class_id = np.divmod(guesses, self._classes)
        finder = self._finder(False) if "parts" in stages else None
        evidence = Evidence.blank(source, class_id, candidates.xyxy[source], finder.most_parts if finder else 0)
        evidence.cues[:, Cue.PROPOSAL] = logits[guesses]
        if len(evidence):
            labeller = self._labeller(image)
            if finder:
                finder.examine(labeller, evidence)
            if "scene" in stages:
                self._scene_scorer(False).examine(labeller, evidence)
        return evidence

    def fuse_proposals(self, candidates: Candidates, evidence: Evidence, stages: Sequence[str]) -> Candidates:
        """Return the candidates with the log-odds, boxes and parts that the evidence gives them."""
        fusion = self._fusion(stages, False)
        fused = evidence.logits(fusion)
        logits, xyxy, data = candidates.logits.copy(), candidates.xyxy, dict(candidates.data)
        logits[evidence.source, evidence.class_id] = fused
        if "parts" in stages:
            data["parts"] = self._parts_by_class(evidence, len(xyxy))
            leading = fused.astype(np.float32) >= logits[evidence.source].max(axis=1)
            xyxy = xyxy.copy()
            xyxy[evidence.source[leading]] = evidence.boxes(fusion.box_fraction)[leading]
        return Candidates(xyxy, logits, data)

    def examine_image(
        self, image: Image, stages: Sequence[str], effort: str, min_size: float | None, search: Search
    ) -> Evidence:
        """Gather evidence on the objects that a whole-image search finds.

        The paper's model draws a scene for every configuration, and leaves suppression to their joint score.
        Refitted scenes were trained on what outlives suppression, so they see only that.
        """
        labeller = self._labeller(image)
        evidence = self._finder(search.generative).search(labeller, effort, min_size, search)
        if not search.generative:
            evidence = evidence.suppressed(evidence.cues[:, Cue.OBJECT_MARGINAL])
        if "scene" in stages and len(evidence):
            scorer = self._scene_scorer(search.generative)
            if search.samples is None:
                scorer.examine(labeller, evidence)
            else:
                scorer.examine(labeller, evidence, min(search.samples, SCENE_SAMPLES))
        return evidence

    def fuse_search(self, evidence: Evidence, stages: Sequence[str], generative: bool = False) -> Candidates:
        """Return one candidate for each object and class that a search found."""
        fusion = self._fusion(stages, generative)
        if generative:
            evidence = evidence.suppressed(evidence.logits(fusion))
        evidence.source[:] = np.arange(len(evidence))
        logits = np.full((len(evidence), self._classes), ABSENT_LOGIT, np.float32)
        fused = evidence.logits(fusion)
        # The faintest are squeezed, in their order, above the limit for a candidate: threshold 0 returns them all.
        shortfall = np.maximum(FAINTEST_LOGIT + 1 - fused, 0)
        logits[evidence.source, evidence.class_id] = fused + shortfall - shortfall / (1 + shortfall)
        parts = np.broadcast_to(evidence.parts[:, None], (*logits.shape, *evidence.parts.shape[1:]))
        return Candidates(evidence.xyxy.astype(np.float32), logits, {"parts": parts})

    def _parts_by_class(self, evidence: Evidence, rows: int) -> NDArray[np.float32]:
        parts = np.full((rows, self._classes, *evidence.parts.shape[1:]), np.nan, np.float32)
        parts[evidence.source, evidence.class_id] = evidence.parts
        return parts

    def _labeller(self, image: Image) -> Labeller:
        return Labeller(image, self._scene.surfaces if self._scene else None, self._back_end)

    def _fusion(self, stages: Sequence[str], generative: bool) -> Fusion:
        if (key := _fusion_key(stages, generative)) not in self._fusions:
            raise EdgeError(f"this model was not trained for the stages {','.join(stages)}")
        return self._fusions[key]

    def _finder(self, generative: bool) -> ObjectFinder:
        if self._parts is None:
            raise EdgeError("this model has no parts stage")
        if generative not in self._finders:
            self._finders[generative] = ObjectFinder(self._parts, generative, self._back_end, self._threads)
        return self._finders[generative]

    def _scene_scorer(self, generative: bool) -> SceneScorer:
        if self._scene is None:
            raise EdgeError("this model has no scene stage")
        if generative not in self._scorers:
            self._scorers[generative] = SceneScorer(self._scene, generative, self._back_end, self._threads)
        return self._scorers[generative]


def _fusion_key(stages: Sequence[str], generative: bool) -> tuple[bool, ...]:
    """Proposals are calibrated log-odds whichever stage made them, so one fusion serves them all."""
    return stages[0] == "parts", "parts" in stages, "scene" in stages, generative
