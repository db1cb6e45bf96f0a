"""How a model was made. It is plain JSON and no detection depends on it, so any key may be absent."""

from typing import TypedDict


class HeldBack(TypedDict, total=False):
    """Accuracy on the pictures that were held back from training."""

    images: int
    boxes: dict[str, int]  # by class
    detections: int  # at the model's threshold
    is_fair: bool  # false if the set was too small to hold any back
    mean_ap: float
    grey_mean_ap: float
    ap: dict[str, float]  # by class
    efforts: dict[str, float]  # mean AP by effort
    stages: dict[str, float]  # mean AP by choice of stages, such as "boost,parts"
    precision: float  # at the model's threshold
    recall: float


class Lighting(TypedDict):
    """The 5th and 95th percentiles, over the training pictures, of what `lighting.measure` gives."""

    brightness: list[float]
    warmth: list[float]
    greenness: list[float]


class Provenance(TypedDict, total=False):
    """The data, the settings and the result of a training run."""

    version: str
    seed: int
    images: int
    boxes: dict[str, int]  # by class
    object_sizes: list[float]  # every fifth percentile of the square root of a box's area
    lighting: Lighting
    model_labelled: int  # pictures whose labels a model made, and nobody has corrected
    flip: bool
    rotate: bool
    held_back: HeldBack
    milliseconds: dict[
        str, float
    ]  # a picture, by choice of stages. Times vary, so `train` returns but never saves them.
