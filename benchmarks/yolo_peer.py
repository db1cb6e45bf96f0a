"""A YOLOv5 at its quickest, in onnxruntime or ncnn: a rectangular letterbox, and no decoding of faint cells."""

import ast
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import onnx
from scipy.special import expit, logit

from edge_runtime.detector.yolo import FAINTEST, PADDING, USUAL_STRIDE, YoloDetector
from edge_runtime.model.onnx_file import open_session

RUNTIMES = ("onnxruntime", "ncnn") if find_spec("ncnn") and find_spec("pnnx") else ("onnxruntime",)
STRIDES, ANCHORS = (8, 16, 32), 3


class YoloPeer(YoloDetector):
    """Takes YOLOv5's own ONNX export. One of any input size names its longest side in the metadata, as `imgsz`."""

    def __init__(self, path, runtime):
        super().__init__(path)
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.side = max(ast.literal_eval(metadata.get("imgsz", str(self._size.tolist()))))
        self.description = metadata.get("description", "")
        self._maps = {"onnxruntime": in_onnxruntime, "ncnn": in_ncnn}[runtime](convolutions(path))
        blank = np.full((*self._size[::-1], 3), PADDING, np.uint8)
        self._anchors = anchor_sizes(self._maps(blank), self._run(blank)[0])

    def find(self, frame, request):
        size = np.array(frame.shape[1::-1])
        inner = np.maximum(np.rint(size * self.side / size.max()), 1).astype(int)
        spare = -inner % USUAL_STRIDE
        (left, top), (right, bottom) = (spare // 2).tolist(), (spare - spare // 2).tolist()
        resized = cv2.resize(frame, inner.tolist())
        canvas = cv2.copyMakeBorder(resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=[PADDING] * 3)
        threshold, rows = max(request.threshold, FAINTEST), []
        for values, stride, anchors in zip(self._maps(canvas), STRIDES, self._anchors, strict=True):
            values = values.reshape(ANCHORS, -1, *values.shape[1:])
            anchor, y, x = np.nonzero(values[:, 4] >= logit(threshold))
            cells = expit(values[anchor, :, y, x])
            cells[:, :2] = (2 * cells[:, :2] - 0.5 + np.array([x, y]).T) * stride
            cells[:, 2:4] = (2 * cells[:, 2:4]) ** 2 * anchors[anchor]
            rows.append(cells)
        found = self._decode(np.concatenate(rows), threshold)
        found.xyxy[:] = ((found.xyxy - (left, top) * 2) * np.tile(size / inner, 2)).clip(0, np.tile(size, 2))
        return found


def convolutions(path):
    """Return the graph up to the three maps that it decodes, for any input size."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    reshaped = {node.input[0] for node in model.graph.node if node.op_type == "Reshape"}
    maps = [node.output[0] for node in model.graph.node if node.op_type == "Conv" and node.output[0] in reshaped]
    model = onnx.utils.Extractor(model).extract_model([model.graph.input[0].name], maps)
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        for axis in (2, 3):
            value.type.tensor_type.shape.dim[axis].dim_param = f"{value.name}{axis}"
    return model


def anchor_sizes(maps, decoded):
    """Return each map's (anchors, 2) sizes, as the whole graph's output for the same picture implies them."""
    sizes, first = [], 0
    for values in maps:
        cells = values[0].size
        factors = (2 * expit(values.reshape(ANCHORS, -1, cells)[:, 2:4])) ** 2
        rows = decoded[first : (first := first + ANCHORS * cells), 2:4]
        sizes.append(rows.reshape(ANCHORS, cells, 2).sum(axis=1) / factors.sum(axis=2))
    return sizes


def in_onnxruntime(model):
    session, name = open_session(model.SerializeToString(), 1), model.graph.input[0].name

    def run(canvas):
        planes = canvas.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        planes *= 1 / 255
        return [values[0] for values in session.run(None, {name: planes})]

    return run


def in_ncnn(model):
    import ncnn

    network, converter = ncnn.Net(), Path(find_spec("pnnx").origin).with_name("pnnx")
    network.opt.num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "yolo.onnx"))
        shapes = "inputshape=[1,3,64,64]", "inputshape2=[1,3,96,128]"
        subprocess.run([converter, "yolo.onnx", "fp16=0", *shapes], cwd=folder, check=True, capture_output=True)
        network.load_param(f"{folder}/yolo.ncnn.param")
        network.load_model(f"{folder}/yolo.ncnn.bin")

    def run(canvas):
        planes = ncnn.Mat.from_pixels(canvas, ncnn.Mat.PixelType.PIXEL_BGR2RGB, *canvas.shape[1::-1])
        planes.substract_mean_normalize([], [1 / 255] * 3)
        with network.create_extractor() as extractor:
            extractor.input("in0", planes)
            return [np.array(extractor.extract(f"out{index}")[1]) for index in range(len(STRIDES))]

    return run
