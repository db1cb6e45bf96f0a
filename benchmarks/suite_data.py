"""Lays out the suite's public sets for suite.py, as train/ and test/ folders of pictures with VOC XML.

    python benchmarks/suite_data.py NAME SOURCE OUT

NAME      SOURCE                                              the test split
kangaroo  a clone of github.com/experiencor/kangaroo          every fourth picture
dog       the folder VOC2007                                  the first 150 test pictures with a dog; 180 to train
pcb       PCBData in github.com/tangsanli5201/DeepPCB         its own; OUT/pcb-good gets the good boards
plates    endtoend in github.com/openalpr/benchmarks          144 at random; 10 others to train
walkers   the folder PennFudanPed (Wang, Shi, Song and Shen)  every fourth picture
"""

import argparse
import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

CORNERS = ("xmin", "ymin", "xmax", "ymax")
DEFECTS = {"1": "open", "2": "short", "3": "mousebite", "4": "spur", "5": "copper", "6": "pin-hole"}


def write_split(folder, pictures):
    """Write (path, boxes) pairs. A box is (name, corners, is_difficult), 1-based and inclusive; None is no label."""
    folder.mkdir(parents=True, exist_ok=True)
    for path, boxes in pictures:
        shutil.copy(path, folder)
        if boxes is None:
            continue
        root = ElementTree.Element("annotation")
        add_fields(root, {"filename": path.name})
        with Image.open(path) as picture:
            add_fields(ElementTree.SubElement(root, "size"), {"width": picture.width, "height": picture.height})
        for name, corners, is_difficult in boxes:
            entry = ElementTree.SubElement(root, "object")
            add_fields(entry, {"name": name, "difficult": int(is_difficult)})
            add_fields(ElementTree.SubElement(entry, "bndbox"), dict(zip(CORNERS, corners, strict=True)))
        ElementTree.ElementTree(root).write(folder / f"{path.stem}.xml")


def add_fields(parent, fields):
    for tag, value in fields.items():
        ElementTree.SubElement(parent, tag).text = str(value)


def voc_boxes(path, name):
    return [
        (name, [entry.findtext(f"bndbox/{corner}") for corner in CORNERS], entry.findtext("difficult") == "1")
        for entry in ElementTree.parse(path).findall("object")
        if entry.findtext("name") == name
    ]


def every_fourth(name, pictures):
    return {f"{name}/test": pictures[::4], f"{name}/train": [each for at, each in enumerate(pictures) if at % 4]}


def kangaroo(source):
    labels = sorted(source.glob("annots/*.xml"))
    return every_fourth("kangaroo", [(source / f"images/{xml.stem}.jpg", voc_boxes(xml, "kangaroo")) for xml in labels])


def dog(source):
    splits = {}
    for theirs, ours, count in (("trainval", "train", 180), ("test", "test", 150)):
        stems = (source / f"ImageSets/Main/{theirs}.txt").read_text().split()
        boxes = {stem: voc_boxes(source / f"Annotations/{stem}.xml", "dog") for stem in stems}
        splits[f"dog/{ours}"] = [(source / f"JPEGImages/{stem}.jpg", own) for stem, own in boxes.items() if own][:count]
    return splits


def pcb(source):
    splits = {}
    for theirs, ours in (("trainval", "train"), ("test", "test")):
        faulty, good = splits.setdefault(f"pcb/{ours}", []), splits.setdefault(f"pcb-good/{ours}", [])
        for board, labels in map(str.split, (source / f"{theirs}.txt").read_text().splitlines()):
            rows = filter(None, map(str.split, (source / labels).read_text().splitlines()))
            boxes = [(DEFECTS[kind], (int(x0) + 1, int(y0) + 1, x1, y1), False) for x0, y0, x1, y1, kind in rows]
            faulty.append((source / board.replace(".jpg", "_test.jpg"), boxes))
            good.append((source / board.replace(".jpg", "_temp.jpg"), None))
    return splits


def plates(source):
    pictures = []
    for labels in sorted(source.glob("*/*.txt")):
        if labels.parent.name in ("br", "eu", "us") and labels.with_suffix(".jpg").exists():
            x, y, width, height = map(int, labels.read_text().split()[1:5])
            pictures.append((labels.with_suffix(".jpg"), [("plate", (x + 1, y + 1, x + width, y + height), False)]))
    random.Random(0).shuffle(pictures)
    return {"plates/test": pictures[:144], "plates/train": pictures[144:154]}


def walkers(source):
    pictures = []
    for labels in sorted(source.glob("Annotation/*.txt")):
        corners = re.findall(r": \((\d+), (\d+)\) - \((\d+), (\d+)\)", labels.read_text())
        pictures.append((source / f"PNGImages/{labels.stem}.png", [("person", each, False) for each in corners]))
    return every_fourth("walkers", pictures)


def main():
    sets = {read.__name__: read for read in (kangaroo, dog, pcb, plates, walkers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=sets)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for folder, pictures in sets[args.name](args.source).items():
        if not pictures:
            parser.error(f"{args.source} is not the source of {args.name}")
        write_split(args.out / folder, pictures)
        print(f"{args.out / folder}: {len(pictures)} pictures")


if __name__ == "__main__":
    main()
