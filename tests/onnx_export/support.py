"""Pictures, and a model of random numbers with every stage. It fires on anything, so every path has work to do."""

from dataclasses import replace

import cv2
import numpy as np
from native import random_models
from parts.reference import random_star
from skimage import data

from edge_export.onnx_export.graph import Graph
from edge_runtime.model import Model
from edge_runtime.model.context import PLACES, SIZES, Calibration, ContextModel, Geometry, Rescoring
from edge_runtime.model.onnx_file import open_session
from edge_runtime.model.parts import ObjectModel, PartsModel, Plane, SceneModel, StarPair, SurfaceClassifier

CLASSES = ("cup", "Tür", 'a "b", c')


def photograph(name, size):
    return cv2.resize(getattr(data, name)()[:, :, ::-1], size, interpolation=cv2.INTER_AREA)


def compiled(build, **inputs):
    """Return a function that runs `build(*tensors)` in onnxruntime. Each input is given as (dtype, dimensions)."""
    graph = Graph()
    results = build(*(graph.input(name, dtype, [None] * rank) for name, (dtype, rank) in inputs.items()))
    proto = graph.model("test", {f"out{index}": (result, None) for index, result in enumerate(results)})
    session = open_session(proto.SerializeToString(), 1)
    return lambda *arrays: session.run(None, dict(zip(inputs, arrays, strict=True)))


def assert_identical(found, expected):
    np.testing.assert_array_equal(found.xyxy, expected.xyxy, strict=True)
    np.testing.assert_array_equal(found.class_id, expected.class_id, strict=True)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-6)
    assert found.confidence.dtype == np.float32


def random_model(rng):
    return Model(
        CLASSES,
        ("boost", "context"),
        threshold=0.2,
        duplicate_limits=np.array([[0.7003, 0.4503, 1], [0.4503, 1, 0.6003], [1, 0.6003, 0.8003]], np.float32),
        boost=_boost(rng),
        parts=_parts(rng),
        scene=_scene(rng),
        context=_context(rng),
        trained_on=np.array([3, 2**63 + 1], np.uint64),
        provenance={"seed": 0},
    )


def _boost(rng):
    """The kernel tests' stage, with a cascade of one group and one of many, and a coarser fast effort."""
    boost = random_models.random_model().boost
    cascades = (
        *boost.cascades[:2],
        *(random_models.random_cascade(rng, (1,), *shape) for shape in ((13, 3, 4), (2, 9, 120))),
    )
    short = replace(cascades[2], rejection=np.array([[75], [70], [65]], np.int16))
    fast, balanced, best = boost.efforts
    efforts = replace(fast, level_stride=4), replace(balanced, proposals=12), replace(best, proposals=30)
    return replace(boost, cascades=(*cascades[:2], short, cascades[3]), efforts=efforts, picture_size=200.0)


def _weights(rng, *shape):
    return rng.integers(-127, 128, shape, np.int8)


def _parts(rng):
    def view(class_id, shapes, means, **options):
        generative, refitted = (
            random_star(rng, shapes, means, [plane] * len(shapes), stride=2, **options)
            for plane in (Plane.CANNY_EDGES, Plane.FINE_EDGES)
        )
        return ObjectModel(
            class_id, generative, refitted, "side", 80.0, 60.0, np.zeros((2 * len(shapes) + 1, 4), np.float32)
        )

    views = (
        view(0, [(8, 12), (4, 4), (3, 4)], [(-2, -3), (1.4, -5.2), (-4.6, 3)], reach=3),
        view(0, [(4, 5)], [(1, 2)]),
        view(2, [(4, 4), (16, 16)], [(-1, -1), (0, 0)], reach=0, scale=0.2, temperature=0.41),
    )
    return PartsModel(views, np.full(len(CLASSES), 40, np.float32), 200.0)


def _scene(rng):
    def pair(class_id, planes):
        star = random_star(rng, [(4, 4), (2, 6), (4, 3)], [(-2, -2), (3, -3), (-6.3, 1)], planes, reach=2)
        return StarPair(class_id, star, star)

    surfaces = SurfaceClassifier(_weights(rng, 4, 16), _weights(rng, 3, 4))
    return SceneModel(len(CLASSES), (pair(0, [0, 2, 3]), pair(2, [3, 2, 2])), surfaces)


def _context(rng):
    count = len(CLASSES)
    by_place, by_size = (rng.integers(-40, 40, (count, kinds, count), np.int8) for kinds in (PLACES, SIZES))
    rescoring = Rescoring(0.9, 0.3, by_place, by_size, np.array([[0, 1, 0], [1, 0, 1], [0, 0, 0]], np.uint8))
    geometry = Geometry(np.zeros(4, np.float32), np.ones(4, np.float32), np.zeros((15, count), np.float32))
    calibration = Calibration(geometry, np.ones(5, np.float32), np.zeros(count, np.float32))
    even = np.full((count, count), 1 / count, np.float32)
    return ContextModel(even, even[0], by_place, np.ones(2, np.float32), calibration, rescoring)
