"""FastestDet, a small network trained on COCO, as a function from a BGR picture to Detections."""

import cv2
import numpy as np
import onnxruntime
from scipy.special import expit, logit

from edge_runtime.stages import Candidates

# Of VOC's classes.
COCO_INDEX = {"person": 0, "bicycle": 1, "car": 2, "motorbike": 3, "aeroplane": 4, "bus": 5, "train": 6, "boat": 8}
COCO_INDEX |= {"bird": 14, "cat": 15, "dog": 16, "horse": 17, "sheep": 18, "cow": 19, "bottle": 39, "chair": 56}
COCO_INDEX |= {"sofa": 57, "pottedplant": 58, "diningtable": 60, "tvmonitor": 62}
OVERLAP = 0.45


def fastestdet(weights, classes):
    """Decode each cell of the network's output as its authors' example does, with a low threshold for the AP's sake."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
    entry, wanted = session.get_inputs()[0], np.array([COCO_INDEX[name] for name in classes])

    def detect(image):
        height, width = image.shape[:2]
        small = cv2.resize(image, entry.shape[:1:-1], interpolation=cv2.INTER_AREA)
        cells = session.run(None, {entry.name: small.transpose(2, 0, 1)[None] / np.float32(255)})[0][0]
        grid = np.array(cells.shape[:0:-1])
        places = np.indices(cells.shape[1:])[::-1].reshape(2, -1).T
        cells = cells.reshape(len(cells), -1).T
        centres, halves = (places + np.tanh(cells[:, 1:3])) / grid, expit(cells[:, 3:5]) / 2
        xyxy = np.hstack([centres - halves, centres + halves]) * (width, height, width, height)
        scores = cells[:, :1] ** 0.6 * cells[:, 5 + wanted] ** 0.4 * (cells[:, 5:].argmax(axis=1)[:, None] == wanted)
        logits = logit(scores.clip(1e-6, 1 - 1e-6))
        return Candidates(xyxy.astype(np.float32), logits.astype(np.float32)).select(0, OVERLAP, width, height)

    return detect
