"""The network's trainer: its pieces against plain versions, and short trainings from the bundled model."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from safetensors.numpy import load_file, save_file
from torch.nn import functional

import edge_export
import edge_runtime
from edge_export import proposers, synthetic
from edge_export.augmentation import Symmetry
from edge_export.network import design, fitting, training
from edge_export.network.backbones import load_backbone
from edge_export.network.convolution import convolve
from edge_export.network.graph import INPUT, Start, keep_strides, stage_ends, to_float, with_classes
from edge_export.network.loss import Targets, detection_loss
from edge_export.network.mining import find_hard_places
from edge_export.network.module import TunedLayers, compute
from edge_export.network.mosaics import MosaicMaker
from edge_export.network.pruning import prune
from edge_export.network.quantising import quantise
from edge_export.pictures import Picture
from edge_export.run import start_run
from edge_runtime import EdgeError
from edge_runtime.boxes import iou
from edge_runtime.model.network import Node, map_strides
from edge_runtime.native import kernels
from edge_runtime.network.lowering import lower_network

OBJECTS = edge_runtime.load("objects").model
HUB_NAME = "timm/mobilenetv3_small_100.lamb_in1k"


def discs(count, seed=0):
    """Red and blue discs, which differ in nothing but their colour."""
    rng, images, boxes, labels = np.random.default_rng(seed), [], [], []
    for index in range(count):
        image, (left, top), side = (
            synthetic.background(rng)[:120, :160].copy(),
            rng.integers(5, 55, 2),
            rng.integers(40, 60),
        )
        inside = np.hypot(*(np.indices((side, side)) - side / 2 + 0.5)) < side / 2
        image[top : top + side, left : left + side][inside] = [(30, 30, 220), (220, 60, 30)][index % 2]
        images.append(image)
        boxes.append([[left, top, left + side, top + side]])
        labels.append([["red", "blue"][index % 2]])
    return edge_export.from_arrays(images, boxes, labels)


@pytest.fixture
def steps(monkeypatch):
    monkeypatch.setattr(design, "LEAST_INPUT", 128.0)
    return lambda count: monkeypatch.setattr(design, "STEP_RANGE", (count, count))


def train(data, **options):
    return edge_export.train(data, **{"stages": "network", "flip": True, "rotate": False, "verbose": False} | options)


def photo_inputs():
    image = kernels("detect").Image(np.ascontiguousarray(skimage.data.astronaut()[..., ::-1]))
    grids = [(0, 0, step << 16, step << 16) for step in (2, 3, 4)]
    planes = np.array([[image.sample(plane, grid, 128, 128) for plane in range(3)] for grid in grids])
    values = np.pad(np.minimum((planes + np.int16(1)) // 2, 127), ((0, 0), (0, 1), (0, 0), (0, 0)))
    return values, torch.tensor((values - INPUT.zero_point[:, None, None]) / 64, dtype=torch.float32)


def float_outputs(start, inputs):
    def convolver(index, source):
        layer = start.tuned[index - 1]
        return convolve(layer.node, source, torch.tensor(layer.weights), torch.tensor(layer.bias))

    maps = compute(start.nodes, {0: inputs}, convolver, 1)
    return [values for index, values in maps if start.nodes[index].operation == "output"]


@pytest.mark.parametrize(
    ("kernel", "stride", "side"), [(3, 1, 6), (3, 2, 7), (5, 1, 6), (5, 2, 7), (5, 2, 8), (7, 1, 5)]
)
def test_the_depthwise_gradient_is_pytorchs_own(kernel, stride, side):
    torch.manual_seed(0)
    parts = [torch.randn(shape, requires_grad=True) for shape in [(2, 8, side, side + 1), (8, 1, kernel, kernel), (8,)]]
    own = convolve(Node("depthwise", 8, 0, kernel=kernel, stride=stride), *parts)
    plain = functional.conv2d(*parts, stride, kernel // 2, groups=8)
    for got, wanted in zip(*(torch.autograd.grad(sums.sin().sum(), parts) for sums in (own, plain)), strict=True):
        torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("has_batch_norm", [False, True])
def test_tuned_layers_start_as_the_model_that_they_came_from(has_batch_norm):
    start, inputs = Start((INPUT,), tuple(to_float(OBJECTS.network.layers)[1:])), photo_inputs()[1]
    module = TunedLayers(start, {0: inputs}, has_batch_norm, 0)
    for got, wanted in zip(
        module({0: inputs}, module.with_weights(module.folded())), float_outputs(start, inputs), strict=True
    ):
        torch.testing.assert_close(got, wanted, atol=0.01, rtol=0.01)


def test_rounding_stays_close_to_the_real_network():
    start, (values, inputs) = Start((INPUT,), tuple(to_float(OBJECTS.network.layers)[1:])), photo_inputs()
    layers = quantise(start, [{0: inputs}])
    plan = kernels("graph").Graph(lower_network(layers)).plan(128, 128)
    memory = np.zeros(plan.memory_bytes, np.uint8)
    plan.view(memory, 0)[:] = values[0].transpose(1, 2, 0)
    plan.run(memory)
    for index, wanted in zip(OBJECTS.network.outputs, float_outputs(start, inputs), strict=True):
        wanted = wanted[0].permute(1, 2, 0).numpy()
        assert (plan.view(memory, index) * layers[index].scale - wanted).std() < 0.1 * wanted.std()


def test_dropping_a_stride_drops_the_layers_that_only_it_needs():
    layers = to_float(OBJECTS.network.layers)
    for wanted in ((32, 16), (16, 8)):
        nodes = [layer.node for layer in keep_strides(layers, wanted)]
        strides = map_strides(nodes)
        assert tuple(strides[at] for at, node in enumerate(nodes) if node.operation == "output") == wanted
        assert max(strides) == max(stage_ends(nodes)) == wanted[0]
        assert stage_ends(nodes)[16] == stage_ends([layer.node for layer in layers])[16]


def test_a_pruned_graph_has_no_gates_nor_wide_blocks_and_starts_near_the_whole_one():
    layers, inputs = keep_strides(to_float(OBJECTS.network.layers), (16, 8)), photo_inputs()[1]
    whole = Start((INPUT,), tuple(layers[1:]))
    pruned = prune(whole, {0: inputs})
    assert not {"gate", "mean"} & {node.operation for node in pruned.nodes}
    assert max(node.channels for node in pruned.nodes) == 240
    assert prune(pruned, {0: inputs}).nodes == pruned.nodes
    for got, wanted in zip(float_outputs(pruned, inputs), float_outputs(whole, inputs), strict=True):
        assert (got - wanted).std() < 0.5 * wanted.std()


def test_mining_aims_at_false_alarms_and_misses_but_not_at_what_is_found():
    photo = np.ascontiguousarray(skimage.data.chelsea()[..., ::-1])
    cat, missed = edge_runtime.load("objects").detect(photo).xyxy[0], [10, 10, 60, 60]
    samples = edge_export.from_arrays([photo] * 3, [[cat], [], [cat, missed]], [["cat"], [], ["cat"] * 2]).samples
    samples = [replace(sample, class_id=sample.class_id + OBJECTS.classes.index("cat")) for sample in samples]
    pictures = [Picture(sample, 1, (0, 0, sample.width, sample.height), photo) for sample in samples]
    maker = MosaicMaker(pictures, dict.fromkeys(pictures, 0.6), 20, 128, Symmetry(), False)
    with start_run(0, 1, False) as run:
        places = find_hard_places(OBJECTS.network.layers, maker, 0, run)
    on_cat = iou(places[:, 1:], cat[None])[:, 0] > 0.5
    assert (on_cat & (places[:, 0] == 1)).sum() > 5 * (on_cat & (places[:, 0] == 0)).sum()
    assert (places == [2, *missed]).all(axis=1).mean() > 0.05


def test_a_known_class_keeps_its_weights():
    layers = to_float(OBJECTS.network.layers)
    last = with_classes(layers, OBJECTS.classes, ["kangaroo", "Dog"])[-1]
    np.testing.assert_allclose(last.weights[1:], layers[-1].weights[[OBJECTS.classes.index("dog"), -4, -3, -2, -1]])
    np.testing.assert_allclose(last.bias[0], layers[-1].bias[:-4].mean(), rtol=1e-5)


def test_cells_in_an_ignored_box_are_no_background_for_its_class_alone():
    outputs = [torch.zeros(1, 6, 4, 4, requires_grad=True)]
    targets = Targets(torch.tensor([[[0.0, 0, 16, 32]]]), torch.tensor([[-1]]), torch.tensor([[[0.0, 1]]]))
    (gradient,) = torch.autograd.grad(detection_loss(outputs, [8], targets)[0], outputs)
    assert (gradient[0, 0] > 0).all() and (gradient[0, 1, :, 2:] > 0).all()
    assert not gradient[0, 1, :, :2].any() and not gradient[0, 2:].any()


def test_a_box_thinner_than_a_cell_still_gets_one():
    targets = Targets(torch.tensor([[[7.0, 0, 9, 30]]]), torch.tensor([[0]]), torch.zeros(1, 1, 1))
    assert detection_loss([torch.zeros(1, 5, 4, 4)], [8], targets)[1] > 0


def test_a_mosaics_boxes_lie_on_their_objects():
    image = np.zeros((100, 150, 3), np.uint8)
    image[30:70, 90:130] = 255
    (sample,) = edge_export.from_arrays([image], [[[90, 30, 130, 70]]], [["square"]]).samples
    picture = Picture(sample, 1, (0, 0, 150, 100), image)
    maker, checked = MosaicMaker([picture], {picture: 1.0}, 1, 128, Symmetry(True, False), False), 0
    for mosaic in map(maker, np.random.default_rng(0).spawn(20)):
        for left, top, right, bottom in np.rint(mosaic.xyxy[mosaic.class_id == 0]).astype(int):
            inside, checked = mosaic.pixels[top + 3 : bottom - 3, left + 3 : right - 3].mean(axis=2), checked + 1
            assert np.percentile(inside, 5) > 0.75 * np.percentile(inside, 95)
    assert checked > 40


def test_it_learns_classes_that_differ_in_colour(steps):
    steps(120)
    detector, test = train(discs(40)), discs(10, seed=1)
    assert detector.stages == ("network",)
    for sample in test.samples:
        found = detector.detect(sample.read(), 0)[0]
        assert iou(found.xyxy, sample.xyxy) > 0.5
        assert detector.classes[found.class_id[0]] == test.classes[sample.class_id[0]]


def test_the_file_does_not_depend_on_the_threads(steps, tmp_path):
    steps(3)
    for threads in (1, 3):
        train(discs(12), output=tmp_path / f"{threads}.edge", threads=threads)
    assert (tmp_path / "1.edge").read_bytes() == (tmp_path / "3.edge").read_bytes()


def interrupt_at(monkeypatch, call):
    calls, real = iter(range(10**6)), fitting.torch.nn.utils.clip_grad_norm_

    def clip(*arguments, **options):
        if next(calls) == call:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(fitting.torch.nn.utils, "clip_grad_norm_", clip)


def test_a_training_goes_on_from_its_checkpoint_to_the_same_file(steps, monkeypatch, tmp_path):
    steps(4)
    train(discs(12), output=tmp_path / "whole.edge")
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    interrupt_at(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train(discs(12), checkpoint=tmp_path / "state")
    train(discs(12), output=tmp_path / "resumed.edge", checkpoint=tmp_path / "state")
    assert (tmp_path / "resumed.edge").read_bytes() == (tmp_path / "whole.edge").read_bytes()


def test_small_objects_train_pruned_and_go_on_from_a_checkpoint_with_their_hard_places(steps, monkeypatch, tmp_path):
    steps(3)
    for name, value in {"COARSE_ABOVE": 1000, "FEW_BOXES": 1, "MANY_BOXES": 10}.items():
        monkeypatch.setattr(design, name, value)
    monkeypatch.setattr(fitting, "MINING_STEPS", 4)
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "MINED_GENERIC", 10)
    whole = train(discs(12), output=tmp_path / "whole.edge", threads=1)
    assert all(layer.node.operation != "gate" for layer in whole.model.network.layers)
    interrupt_at(monkeypatch, 4)
    with pytest.raises(KeyboardInterrupt):
        train(discs(12), checkpoint=tmp_path / "state")
    assert len(torch.load(tmp_path / "state")["hard_places"])
    train(discs(12), output=tmp_path / "resumed.edge", checkpoint=tmp_path / "state", threads=2)
    assert (tmp_path / "resumed.edge").read_bytes() == (tmp_path / "whole.edge").read_bytes()


def test_another_file_is_never_taken_for_a_checkpoint(steps, tmp_path):
    steps(1)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(EdgeError, match="no checkpoint"):
        train(discs(12), checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_ctrl_c_in_a_time_budget_keeps_the_model(steps, monkeypatch, tmp_path):
    interrupt_at(monkeypatch, 3)
    train(discs(12), output=tmp_path / "early.edge", minutes=5)
    assert edge_runtime.load(tmp_path / "early.edge").stages == ("network",)


def test_without_pytorch_the_boosted_model_is_written(monkeypatch, capsys):
    monkeypatch.setattr(proposers, "ENOUGH_AP", 2)
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in [name for name in sys.modules if name.startswith("edge_export.network.")]:
        monkeypatch.delitem(sys.modules, name)
    assert train(discs(12), stages=None, verbose=True).model.network is None
    assert "pip install" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("aps", "seconds", "boxes", "expected"),
    [
        ((0.90, 0.905, 0.91), 0.001, 500, "boost"),
        ((0.90, 0.895, 0.91), 0.02, 500, "network"),
        ((0.60, 0.80, 0.81), 0.001, 500, "network"),
        ((0.80, 0.80, 0.88), 0.001, 500, "boost,network"),
        ((1.00, 0.50, 1.00), 0.001, 2, "boost,network"),
        ((0.60, 0.50, 1.00), 0.001, 2, "network"),
        ((1.00, 0.50, 1.00), 0.001, 12, "boost"),
    ],
)
def test_the_fastest_choice_that_is_not_clearly_worse_wins(aps, seconds, boxes, expected):
    choices = {("boost",): seconds, ("network",): 0.002, ("boost", "network"): seconds + 0.002}
    trials = [proposers.Trial(stages, ap, ap, time) for (stages, time), ap in zip(choices.items(), aps, strict=True)]
    assert ",".join(proposers._choose(trials, boxes)) == expected


@pytest.fixture(scope="module")
def hub_files():
    from huggingface_hub import hf_hub_download

    try:
        return [hf_hub_download(HUB_NAME, name) for name in ("config.json", "model.safetensors")]
    except OSError:
        pytest.skip("needs the model hub")


def test_a_hub_backbone_still_knows_imagenet(hub_files):
    """With the classifier that the reader leaves out, a cup of coffee is an espresso."""
    backbone, arrays = (
        load_backbone(HUB_NAME),
        {key: torch.tensor(part) for key, part in load_file(hub_files[1]).items()},
    )
    image = kernels("detect").Image(np.ascontiguousarray(skimage.data.coffee()[..., ::-1]))
    planes = [image.sample(plane, (100 << 16, 0, 117028, 117028), 224, 224) / 2 for plane in range(3)]
    inputs = torch.tensor((np.array([*planes, np.zeros((224, 224))]) - INPUT.zero_point[:, None, None]) / 64).float()

    def convolver(index, source):
        return convolve(
            backbone[index].node, source, *map(torch.tensor, (backbone[index].weights, backbone[index].bias))
        )

    *_, (_, features) = compute([layer.node for layer in backbone], {0: inputs[None]}, convolver, 1)
    norm = (arrays[f"blocks.5.0.bn1.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
    features = functional.hardswish(
        functional.batch_norm(functional.conv2d(features, arrays["blocks.5.0.conv.weight"]), *norm)
    )
    hidden = functional.hardswish(
        arrays["conv_head.weight"].flatten(1) @ features.mean((0, 2, 3)) + arrays["conv_head.bias"]
    )
    assert int((arrays["classifier.weight"] @ hidden + arrays["classifier.bias"]).argmax()) == 967


def test_it_trains_from_a_backbone_in_a_folder(hub_files, steps, tmp_path):
    steps(2)
    (tmp_path / "config.json").write_bytes(Path(hub_files[0]).read_bytes())
    save_file(load_file(hub_files[1]), tmp_path / "model.safetensors")
    assert len(train(discs(12), backbone=tmp_path).model.network.layers) < len(OBJECTS.network.layers)


def test_a_folder_without_a_mobilenet_is_refused(tmp_path):
    with pytest.raises(EdgeError, match=r"has no config\.json"):
        load_backbone(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(EdgeError, match="resnet18"):
        load_backbone(str(tmp_path))


def test_the_bundled_model_finds_a_person_and_a_cat():
    detector = edge_runtime.load("objects")
    assert len(detector.classes) == 20
    for photo, name in ((skimage.data.astronaut(), "person"), (skimage.data.chelsea(), "cat")):
        assert detector.classes[detector.detect(photo[..., ::-1]).class_id[0]] == name
