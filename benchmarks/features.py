"""Times every feature through each interface that has it, to find the slow paths.

python benchmarks/features.py ../shared/data --models faces build/models/vehicles.edge tests/deploy/four_stages.edge
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import edge_export
import edge_runtime
from edge_export import synthetic
from edge_runtime.images import write_image
from edge_runtime.loop import CameraLoop, Settings

SIZES = [(160, 120), (320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]
TILE = (320, 240)
CLIP_FRAMES = 100


def milliseconds(call, budget=0.25):
    """Return the median time of as many calls as fit the budget in seconds. Slow ones run once."""
    times, stop = [], time.perf_counter() + budget
    while time.perf_counter() < stop:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times))


def command(*words):
    full = [sys.executable, "-m", "edge_runtime", *map(str, words)]
    return milliseconds(lambda: subprocess.run(full, check=True, capture_output=True))


def table(title, columns, rows):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:.4g}' for cell in row)} |", flush=True)


def natural(photos, width, height, first=0):
    """A mosaic of photographs at their own scale, so that a larger frame holds more of the same."""
    across, down = -(-width // TILE[0]), -(-height // TILE[1])
    rows = [np.hstack([photos[(first + y * across + x) % len(photos)] for x in range(across)]) for y in range(down)]
    return np.ascontiguousarray(np.vstack(rows)[:height, :width])


def per_natural_frame(detect, photos, width, height):
    """One small frame may happen to be easy, so as many are taken as would fill the largest."""
    tiles = max(1, width * height // (TILE[0] * TILE[1]))
    frames = [natural(photos, width, height, first) for first in range(0, len(photos), tiles)]
    detect(frames[0])
    return milliseconds(lambda: [detect(frame) for frame in frames]) / len(frames)


def unnatural(width, height):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:height, :width]
    return {
        "flat": np.full((height, width, 3), 128, np.uint8),
        "noise": rng.integers(0, 256, (height, width, 3), np.uint8),
        "blotches": cv2.resize(rng.integers(0, 256, (height // 8, width // 8, 3), np.uint8), (width, height)),
        "chequer": (255 * ((x // 12 + y // 12) % 2)).astype(np.uint8),
    }


def choices(models):
    """Each model with its default stages, and with all of them if it holds more."""
    for name in models:
        model = edge_runtime.load(name).model
        for stages in dict.fromkeys([model.stages, model.trained_stages if model.parts else model.stages]):
            yield f"{Path(name).stem} ({len(model.classes)}), {'+'.join(stages)}", name, stages


def detect_tables(models, photos):
    def detector(name, stages, threads=1):
        loaded = edge_runtime.load(name, threads)
        return lambda frame: loaded.detect(frame, stages=stages)

    def by_size(title, name, stages):
        times = [per_natural_frame(detector(name, stages), photos, *size) for size in SIZES]
        per_pixel = np.array(times[2:]) / np.prod(SIZES[2:], axis=1)
        both = per_natural_frame(detector(name, stages, 2), photos, 1280, 720)
        return title, *times, per_pixel.max() / per_pixel.min(), times[3] / both

    def by_content(title, name, stages):
        detect = detector(name, stages)
        usual = per_natural_frame(detect, photos, 640, 480)
        return title, *(milliseconds(lambda frame=frame: detect(frame)) / usual for frame in odd.values())

    odd = unnatural(640, 480)
    sizes = [f"{width}x{height}" for width, height in SIZES]
    columns = ["model (classes)", *sizes, "spread per pixel from 640x480", "gain of 2 threads at 720p"]
    table("detect on natural frames, ms", columns, (by_size(*choice) for choice in choices(models)))
    rows = (by_content(*choice) for choice in choices(models))
    table("detect at 640x480, as a multiple of a natural frame's time", ["model (classes)", *odd], rows)


def model_rows(name, photos, folder):
    detector, boxes = edge_runtime.load(name), np.tile([[40.0, 30, 140, 110]], (20, 1)) + np.arange(20)[:, None]
    yield "load", milliseconds(lambda: edge_runtime.load(name)), ""
    yield "inspect model", "", command("inspect", name)
    for width, height in (SIZES[0], SIZES[2], SIZES[-1]):
        frame, picture = natural(photos, width, height), folder / "frame.jpg"
        write_image(picture, frame)
        python = milliseconds(lambda frame=frame: detector.detect(frame))
        yield f"detect {width}x{height}", python, command("detect", name, picture)
        yield f"classify 20 boxes, {width}x{height}", milliseconds(lambda f=frame: detector.classify(f, boxes)), ""
    clip = folder / "clip.avi"
    python = milliseconds(lambda: CameraLoop(detector, clip, Settings()).run())
    yield f"run, {CLIP_FRAMES} changing frames of 640x480", python, command("run", name, "--source", clip)
    python = milliseconds(lambda: edge_export.export(detector, folder / "m.onnx", size=(640, 480)))
    yield "export", python, command("export", name, "-o", folder / "m.onnx", "--size", "640x480")


def data_rows(count, folder):
    data, model = folder / f"signs{count}", folder / "signs.edge"
    synthetic.write_dataset(data, count, count)
    yield "inspect", milliseconds(lambda: edge_export.load_dataset(data, purpose="inspect")), command("inspect", data)
    yield "train", milliseconds(lambda: edge_export.train(data, verbose=False)), command("train", data, "-o", model)
    yield "eval", milliseconds(lambda: edge_export.evaluate(model, data)), command("eval", model, data)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of sets; photographs come from its vehicles")
    parser.add_argument(
        "--models", nargs="+", default=["faces"], help="the first and last also go through every interface"
    )
    parser.add_argument("--only", nargs="+", choices=("detect", "models", "data"), default=("detect", "models", "data"))
    args = parser.parse_args()
    images = (sample.read() for sample in edge_export.load_dataset(args.data / "vehicles", purpose="eval").samples)
    photos = [
        image[-TILE[1] :, : TILE[0]] for image in images if image.shape[0] >= TILE[1] and image.shape[1] >= TILE[0]
    ]
    photos, columns = photos[:108], ["feature", "Python, ms", "command line, ms"]
    if "detect" in args.only:
        detect_tables(args.models, photos)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        video = cv2.VideoWriter(str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
        for index in range(CLIP_FRAMES):
            video.write(natural(photos, 640, 480, index))
        video.release()
        for model in dict.fromkeys([args.models[0], args.models[-1]]) if "models" in args.only else ():
            table(Path(model).stem, columns, model_rows(model, photos, folder))
        for count in (100, 1000) if "data" in args.only else ():
            table(f"{count} generated pictures in each split", columns, data_rows(count, folder))


if __name__ == "__main__":
    main()
