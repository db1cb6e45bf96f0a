"""ImageNet backbones from the model hub or a folder: timm's MobileNetV3s, read into the product's own graph."""

from __future__ import annotations

import json
import re
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edge_runtime.errors import EdgeError
from edge_runtime.model.network import Node

from .graph import INPUT, FloatLayer

# The stride of each stage, and how many stages use ReLU before hard swish takes over (Howard et al., tables 1 and 2).
_FAMILIES = {"large": ((1, 2, 2, 2, 1, 2), 3), "small": ((2, 2, 2, 1, 2), 2)}
_FILES = ("config.json", "model.safetensors")
_BATCH_NORM_EPSILON = 1e-5
_RGB_FROM_YCBCR = np.array([[1, 0, 1.402, 0], [1, -0.344136, -0.714136, 0], [1, 1.772, 0, 0]])


def load_backbone(name: str) -> list[FloatLayer]:
    """Return the input and the layers up to the last inverted residual block, with batch normalisation folded in."""
    config_file, weights_file = _find_files(name)
    try:
        config = json.loads(config_file.read_bytes())
        family = re.fullmatch(r"mobilenetv3_(large|small)_\d+", config["architecture"])
        if family is None:
            raise EdgeError(f"the backbone {name} is a {config['architecture']}, not one of timm's MobileNetV3s")
        reader = _Reader({key: array.astype(np.float64) for key, array in load_file(weights_file).items()})
        reader.add_stem(*(np.array(config["pretrained_cfg"][key]) for key in ("mean", "std")))
        strides, relu_stages = _FAMILIES[family[1]]
        for stage, stride in enumerate(strides):
            reader.add_stage(f"blocks.{stage}", stride, "relu" if stage < relu_stages else "hard_swish")
    except (KeyError, TypeError, json.JSONDecodeError, SafetensorError) as error:
        raise EdgeError(f"the backbone {name} is damaged, or not as timm saves it ({error})") from error
    return reader.layers


def _find_files(name: str) -> list[Path]:
    if Path(name).is_dir():
        if missing := [file for file in _FILES if not Path(name, file).is_file()]:
            raise EdgeError(f"the backbone's folder {name} has no {missing[0]}")
        return [Path(name, file) for file in _FILES]
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(name, file)) for file in _FILES]
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"the backbone {name} is no folder, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}): put its {' and '.join(_FILES)} in a folder, and name that with --backbone"
        ) from error


class _Reader:
    """Appends layers, each reading the one before it."""

    def __init__(self, arrays: dict[str, NDArray[np.float64]]) -> None:
        self.arrays, self.layers = arrays, [FloatLayer(INPUT.node)]

    @property
    def last(self) -> int:
        return len(self.layers) - 1

    def add_stem(self, mean: NDArray[np.float64], spread: NDArray[np.float64]) -> None:
        """The stem was trained on normalised RGB, which is a linear function of the input."""
        weights, bias = self.folded("conv_stem", "bn1")
        at_zero = _RGB_FROM_YCBCR @ (2.0 * INPUT.zero_point - [0, 128, 128, 0]) / 255
        bias = bias + weights.sum(axis=(2, 3)) @ ((at_zero - mean) / spread)
        weights = np.einsum("orhw,ri->oihw", weights, _RGB_FROM_YCBCR * 2 / INPUT.scale / 255 / spread[:, None])
        self.add("convolution", weights, bias, stride=2, activation="hard_swish")

    def add_stage(self, stage: str, stride: int, activation: str) -> None:
        for index in count():
            block, entry = f"{stage}.{index}.", self.last
            if index and f"{block}conv_dw.weight" not in self.arrays:
                return
            names = (
                ["conv_pw", "conv_dw", "conv_pwl"]
                if f"{block}conv_pwl.weight" in self.arrays
                else ["conv_dw", "conv_pw"]
            )
            *expansion, depthwise, projection = (
                self.folded(block + name, f"{block}bn{place}") for place, name in enumerate(names, 1)
            )
            for weights, bias in expansion:
                self.add("convolution", weights, bias, activation=activation)
            self.add("depthwise", *depthwise, stride=stride, activation=activation)
            if f"{block}se.conv_reduce.weight" in self.arrays:
                self.add_squeeze_excite(f"{block}se.")
            is_residual = stride == 1 and len(projection[0]) == self.layers[entry].node.channels
            self.add("convolution", *projection, other=entry if is_residual else -1)
            stride = 1

    def add_squeeze_excite(self, prefix: str) -> None:
        source, channels = self.last, self.layers[-1].node.channels
        self.layers.append(FloatLayer(Node("mean", channels, source)))
        for name, activation in (("conv_reduce", "relu"), ("conv_expand", "hard_sigmoid")):
            weights, bias = (self.arrays[f"{prefix}{name}.{part}"] for part in ("weight", "bias"))
            self.add("convolution", weights, bias, activation=activation)
        self.layers.append(FloatLayer(Node("gate", channels, source, self.last)))

    def add(self, operation: str, weights: NDArray[np.float64], bias: NDArray[np.float64], **options: Any) -> None:
        node = Node(operation, len(weights), self.last, kernel=weights.shape[-1], **options)
        self.layers.append(FloatLayer(node, weights.astype(np.float32, order="C"), bias.astype(np.float32)))

    def folded(self, convolution: str, norm: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        gain = self.arrays[f"{norm}.weight"] / np.sqrt(self.arrays[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        bias = self.arrays[f"{norm}.bias"] - gain * self.arrays[f"{norm}.running_mean"]
        return self.arrays[f"{convolution}.weight"] * gain[:, None, None, None], bias
