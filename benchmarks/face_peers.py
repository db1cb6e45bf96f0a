"""Other face detectors, each as a function from a BGR picture to Detections."""

import cv2
import dlib
import numpy as np
import onnxruntime

from edge_runtime import Detections
from edge_runtime.boxes import iou


def as_detections(xyxy, scores):
    xyxy = np.asarray(xyxy, np.float32).reshape(-1, 4)
    return Detections(xyxy, np.asarray(scores, np.float32).ravel(), np.zeros(len(xyxy), np.int64))


def dlib_hog():
    """dlib's frontal face detector without upsampling, and with a low threshold for the sake of its AP."""
    detector = dlib.get_frontal_face_detector()

    def detect(image):
        boxes, scores, _ = detector.run(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), 0, -1.0)
        return as_detections([(box.left(), box.top(), box.right() + 1, box.bottom() + 1) for box in boxes], scores)

    return detect


def haar():
    """OpenCV's alt2 cascade, scored by its count of neighbours. OpenCV 5 has dropped it."""
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def detect(image):
        boxes, neighbours = cascade.detectMultiScale2(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 1.1, 1)
        return as_detections([(x, y, x + width, y + height) for x, y, width, height in boxes], neighbours)

    return detect


def yunet(weights, divisor, threads):
    """YuNet in onnxruntime, on the picture shrunk by `divisor` and padded to a multiple of 32."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
    strides, input_name = (8, 16, 32), session.get_inputs()[0].name
    outputs = [f"{head}_{stride}" for head in ("cls", "obj", "bbox") for stride in strides]
    anchors = {}

    def detect(image):
        small = image if divisor == 1 else cv2.resize(image, None, fx=1 / divisor, fy=1 / divisor)
        height, width = (-(-side // 32) * 32 for side in small.shape[:2])
        blob = np.zeros((1, 3, height, width), np.float32)
        blob[0, :, : small.shape[0], : small.shape[1]] = small.transpose(2, 0, 1)
        heads = session.run(outputs, {input_name: blob})
        if (height, width) not in anchors:
            grids = [(x, y, s) for s in strides for y in range(0, height, s) for x in range(0, width, s)]
            anchors[height, width] = np.array(grids, np.float32) * divisor
        scores = np.concatenate(heads[:3], 1).ravel() * np.concatenate(heads[3:6], 1).ravel()
        rows = np.flatnonzero(scores > 0.02)
        moves, anchor, scores = np.concatenate(heads[6:], 1)[0, rows], anchors[height, width][rows], scores[rows]
        sides = np.exp(moves[:, 2:]) * anchor[:, 2:]
        corners = anchor[:, :2] + moves[:, :2] * anchor[:, 2:] - sides / 2
        kept = np.asarray(cv2.dnn.NMSBoxes(np.hstack([corners, sides]), scores, 0, 0.3), int)
        return as_detections(np.hstack([corners, corners + sides])[kept], scores[kept])

    return detect


def fit_box_shape(detect, samples):
    """Return a function that moves a peer's boxes to the labels' shape, by their median offset on `samples`."""
    offsets = []
    for sample in samples:
        found = detect(sample.read())
        boxes = found.xyxy[np.argsort(-found.confidence)[: len(sample.xyxy)]]
        overlaps = iou(boxes, sample.xyxy)
        matched = overlaps.max(axis=1, initial=0) > 0.3
        offsets.append(((sample.xyxy[overlaps.argmax(axis=1)] - boxes) / _sides(boxes))[matched])
    offset = np.median(np.vstack(offsets), axis=0)

    def reshape(found, sample):
        xyxy = (found.xyxy + offset * _sides(found.xyxy)).clip(0, [sample.width, sample.height] * 2)
        return as_detections(xyxy, found.confidence)

    return reshape


def _sides(boxes):
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)
