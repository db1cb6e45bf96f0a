"""Zero-shot detectors, through transformers."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from edge_export.teacher.cuts import Cuts, RelativeCuts
from edge_runtime import Detections, EdgeError

_OWL_MODELS = ("owlvit", "owlv2")
# The score that a name must reach to count as found. Lower finds fainter objects, and takes more noise for them.
# The others' is the cut that transformers applies to them by default, or just above it.
_OWL_FLOOR, _OTHER_FLOOR = 0.15, 0.3
_LOWEST_SCORE = 0.01
_MOST_PROPOSALS = 1000


class ZeroShotTeacher:
    """A model of the hub, or a folder with one, that finds objects from their names."""

    def __init__(self, model: str, names: Sequence[str]) -> None:
        torch.set_num_threads(1)  # each of the run's threads takes a picture
        self._tokenizer_lock = threading.Lock()
        self._processor, self._model = _load(model)
        self._is_owl = self._model.config.model_type in _OWL_MODELS
        self._phrases = [" ".join(name.replace("_", " ").split()).lower() for name in names]
        if self._is_owl and _has_bfloat16():
            # Nearly all of the work. The heads stay in float32, which boxes need for their precision.
            backbone = getattr(self._model, self._model.config.model_type).vision_model
            backbone.forward = partial(_in_bfloat16, backbone.forward)

    def propose(self, pixels: NDArray[np.uint8]) -> Detections:
        """OWL scores all names in one pass. The others answer in free text, so they are asked one name at a time."""
        picture = Image.fromarray(np.ascontiguousarray(pixels[..., ::-1]))
        if self._is_owl:
            boxes, scores, ids = self._ask(picture, [f"a photo of a {phrase}" for phrase in self._phrases])
            found = Detections(boxes, scores, ids.numpy())
        else:
            answers = (self._ask(picture, [phrase]) for phrase in self._phrases)
            found = Detections.merge([Detections(b, s, np.full(len(s), k)) for k, (b, s, _) in enumerate(answers)])
        found.xyxy = found.xyxy.clip(0, np.array(picture.size * 2, np.float32))
        found = found[(found.xyxy[:, 2:] - found.xyxy[:, :2]).min(axis=1) >= 1]
        return found[np.argsort(-found.confidence, kind="stable")[:_MOST_PROPOSALS]]

    def choose_cuts(self, proposals: Sequence[Detections]) -> Cuts:
        """Such scores are no probabilities, and differ by name."""
        return RelativeCuts.of(proposals, len(self._phrases), _OWL_FLOOR if self._is_owl else _OTHER_FLOOR)

    def _ask(self, picture: Image.Image, prompts: list[str]) -> tuple[NDArray[np.float32], NDArray[np.float32], Any]:
        with self._tokenizer_lock:
            inputs = self._processor(images=picture, text=[prompts], truncation=True, return_tensors="pt")
        with torch.inference_mode():
            (answer,) = self._processor.post_process_grounded_object_detection(
                self._model(**inputs), threshold=_LOWEST_SCORE, target_sizes=[picture.size[::-1]]
            )
        return (
            answer["boxes"].float().numpy(),
            answer["scores"].float().numpy(),
            answer.get("labels") if self._is_owl else None,
        )


def _in_bfloat16(forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with torch.autocast("cpu", torch.bfloat16):
        return forward(*arguments, **options)


def _has_bfloat16() -> bool:
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _load(model: str) -> tuple[Any, Any]:
    """Load from the cache if the model is there, so that only the first run needs a network."""
    huggingface_hub.logging.set_verbosity_error()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    is_folder = Path(model).is_dir()
    for is_local in (True,) if is_folder else (True, False):
        if not is_local:
            print(f"Downloading the teacher {model}, once.", file=sys.stderr)
        options: dict[str, Any] = {"local_files_only": is_local, "trust_remote_code": False}
        try:
            config = transformers.AutoConfig.from_pretrained(model, **options)
            if type(config) not in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
                break
            network = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(
                model, dtype=torch.float32, **options
            )
            return transformers.AutoProcessor.from_pretrained(model, **options), network.eval()
        except ImportError as error:
            raise EdgeError(f"the teacher {model} needs another library: {_first_line(error)}") from error
        except Exception as error:  # the hub's clients and the file formats each have errors of their own
            failure = error
    else:
        if is_folder:
            raise EdgeError(f"{model} holds no model that transformers can open: {_first_line(failure)}") from failure
        raise EdgeError(
            f"could not download the teacher {model} from the Hugging Face hub ({_first_line(failure)}). Check the "
            f"name and the network, or run `hf download {model} --local-dir FOLDER` on another machine, copy the "
            "folder here and give --teacher FOLDER"
        ) from failure
    raise EdgeError(f"the teacher {model} is a {config.model_type} model, not a zero-shot object detector")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
