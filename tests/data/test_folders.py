"""Whole folders: finding pictures, splits, rival label files, and several sets together."""

import shutil

import label_files as files
import pytest
from label_files import TRUTH, as_json, contents, make_set, picture, voc_xml, write

from edge_export.data import describe, load_dataset, short_summary
from edge_export.data.notes import Kind
from edge_runtime import EdgeError

CAT, DOG = ("cat", 10, 20, 50, 60), ("dog", 60, 8, 90, 40)


def names(path, purpose="train", split=None):
    return list(contents(load_dataset(path, split, purpose)))


def ultralytics(folder, yaml, splits=("train", "val"), layout="{kind}/{split}"):
    for split in splits:
        picture(folder / layout.format(kind="images", split=split) / f"{split}.jpg")
        write(folder / layout.format(kind="labels", split=split) / f"{split}.txt", "0 0.3 0.5 0.4 0.5")
    return write(folder / "data.yaml", yaml + "names: [cat]\n")


def test_system_strays_are_skipped(tmp_path):
    make_set(tmp_path)
    for name in ("._a.xml", "._a.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/a.xml", ".ipynb_checkpoints/a.xml"):
        write(tmp_path / name, b"\0\5\x16\7")
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == TRUTH
    assert not dataset.notes.events


@pytest.mark.parametrize("reference", [r"..\images\a.jpg", r"C:\old\a.jpg", "/home/old/A.JPG", "a.png", "a"])
def test_stale_paths_resolve(tmp_path, reference):
    picture(tmp_path / "images/a.jpg")
    labels = write(tmp_path / "labels/boxes.json", as_json(files.coco_document({reference: [CAT]})))
    assert contents(load_dataset(tmp_path)) == contents(load_dataset(labels)) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("yaml", "layout"),
    [
        ("path: C:\\old\\set\ntrain: images\\train\nval: images\\val\n", "{kind}/{split}"),
        ("path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:\n", "{kind}/{split}"),
        ("train: /content/set/images/train\nval: /content/set/images/val\n", "{kind}/{split}"),
        ("train: [images/train/train.jpg]\nval: [images/val/val.jpg]\n", "{kind}/{split}"),
        ("train: ../train/images\nval: ../val/images\n", "{split}/{kind}"),  # Roboflow
    ],
)
def test_yaml_paths_of_another_machine_resolve(tmp_path, yaml, layout):
    for data in (ultralytics(tmp_path, yaml, layout=layout), tmp_path):
        assert (names(data), names(data, "eval")) == (["train.jpg"], ["val.jpg"])
        assert not load_dataset(data).notes.events


def test_namesakes_are_told_apart_by_folder_or_reported(tmp_path):
    for name in ("day/a.jpg", "night/a.jpg", "day/b.jpg"):
        picture(tmp_path / name)
    write(tmp_path / "boxes.csv", files.table({r"D:\night\a.jpg": [CAT], "b.jpg": [DOG]})["boxes.csv"])
    assert [sample.source.parent.name for sample in load_dataset(tmp_path).samples] == ["day", "night"]
    write(tmp_path / "boxes.csv", files.table({"a.jpg": [CAT], "b.jpg": [DOG]})["boxes.csv"])
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"b.jpg": [DOG]}
    assert "both day/a.jpg and night/a.jpg fit" in dataset.notes.of(Kind.AMBIGUOUS_PICTURE)[0].detail


@pytest.mark.parametrize("labels", ["images", "labels", "annotations"])
def test_folders_of_frames_numbered_alike_keep_their_own_labels(tmp_path, labels):
    for clip in (1, 2, 3):
        picture(tmp_path / f"images/clip{clip}/0001.jpg")
        write(tmp_path / f"{labels}/clip{clip}/0001.txt", f"{clip} 0.3 0.5 0.4 0.5")
    samples = load_dataset(tmp_path).samples
    assert [(s.source.parent.name, *s.class_id) for s in samples] == [("clip1", 0), ("clip2", 1), ("clip3", 2)]


def test_labels_without_pictures_do_not_take_those_of_the_set_next_door(tmp_path):
    picture(tmp_path / "open_images_set/a.jpg")
    write(tmp_path / "mine/Annotations/a.xml", voc_xml([CAT]))
    with pytest.raises(EdgeError, match=r"not found: 1.*holds both the pictures and the labels"):
        load_dataset(tmp_path / "mine")


@pytest.mark.parametrize(
    ("writer", "kind"),
    [(files.yolo, Kind.UNLABELLED_BACKGROUND), *((w, Kind.UNLABELLED) for w in (files.voc, files.coco, files.table))],
)
def test_empty_labels_are_backgrounds_and_unlabelled_pictures_follow_the_format(tmp_path, writer, kind):
    picture(make_set(tmp_path, writer) / "d.jpg")
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == TRUTH | ({"d.jpg": []} if writer is files.yolo else {})
    assert f"{kind.value}: 1" in short_summary(dataset)


def test_a_folder_of_negatives_joins_the_training_split(tmp_path):
    make_set(tmp_path / "train")
    make_set(tmp_path / "test", truth={"t.jpg": [CAT]})
    picture(tmp_path / "negatives/wall.jpg")
    assert contents(load_dataset(tmp_path)) == TRUTH | {"wall.jpg": []}


def test_each_split_may_number_the_classes_its_own_way(tmp_path):
    truth = {"a.jpg": [("zebra", 10, 20, 50, 60), ("ant", 60, 8, 90, 40)]}
    make_set(tmp_path / "train", lambda truth: files.yolo(truth, ["zebra", "ant"]), truth)
    make_set(tmp_path / "test", lambda truth: files.yolo(truth, ["ant", "zebra"]), truth)
    assert contents(load_dataset(tmp_path)) == contents(load_dataset(tmp_path, purpose="eval")) == truth


def test_coco_ids_have_gaps_and_an_unused_parent(tmp_path):
    document = files.coco_document(TRUTH, {"animals": 0, "dog": 1, "cat": 7})
    write(make_set(tmp_path, files.coco) / "instances.json", as_json(document))
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, contents(dataset)) == (("dog", "cat"), TRUTH)
    assert dataset.notes.of(Kind.UNUSED_CLASS)[0].detail == "animals"


def test_a_picture_in_train_and_test_is_reported(tmp_path):
    make_set(tmp_path / "train")
    make_set(tmp_path / "test", truth={"t.jpg": [CAT], "u.jpg": [CAT]})
    shutil.copy(tmp_path / "train/a.jpg", tmp_path / "test/t.jpg")
    (leak,) = load_dataset(tmp_path).notes.of(Kind.LEAK)
    assert str(leak) == f"{tmp_path}/test/t.jpg: a copy of {tmp_path}/train/a.jpg"


@pytest.mark.parametrize("second", [files.table, files.yolo, files.coco, files.labelme, files.opencv])
def test_the_same_labels_in_two_formats_are_read_once(tmp_path, second):
    dataset = load_dataset(make_set(make_set(tmp_path), second))
    assert contents(dataset) == TRUTH
    assert describe(dataset)["label_files"]["ignored"]


def test_val_that_names_the_training_pictures_is_a_leak(tmp_path):
    dataset = load_dataset(ultralytics(tmp_path, "train: images/train\nval: images/train\n", ["train"]))
    assert len(dataset.samples) == len(dataset.notes.of(Kind.LEAK)) == 1


def test_an_unsplit_set_is_used_whole(tmp_path):
    assert names(make_set(tmp_path)) == names(tmp_path, "eval") == list(TRUTH)
    with pytest.raises(EdgeError, match="no split 'val'; it is not split"):
        load_dataset(tmp_path, "val")


@pytest.mark.parametrize(
    ("writer", "training", "testing"),
    [
        (files.dlib, "training.xml", "testing.xml"),
        (files.table, "data/train_labels.csv", "data/test_labels.csv"),
        (files.coco, "annotations/instances_train2017.json", "annotations/instances_val2017.json"),
    ],
)
def test_a_split_given_by_label_file_names(tmp_path, writer, training, testing):
    for label_name, name in ((training, "a.jpg"), (testing, "b.jpg")):
        picture(tmp_path / name)
        write(tmp_path / label_name, *writer({name: [CAT]}).values())
    assert (names(tmp_path), names(tmp_path, "eval")) == (["a.jpg"], ["b.jpg"])


def test_tables_give_the_split_of_pictures_that_xml_labels(tmp_path):
    make_set(tmp_path, truth={"a.jpg": [CAT], "b.jpg": [CAT]})
    for split, name in (("train", "a.jpg"), ("test", "b.jpg")):
        write(tmp_path / f"{split}_labels.csv", *files.table({name: [CAT]}).values())
    assert (names(tmp_path), names(tmp_path, "eval")) == (["a.jpg"], ["b.jpg"])


def test_a_split_given_by_a_column(tmp_path):
    rows = "file,class,xmin,ymin,xmax,ymax,set\na.jpg,cat,1,1,9,9,TRAIN\nb.jpg,cat,1,1,9,9,Validation\n"
    write(make_set(tmp_path, files.table) / "boxes.csv", rows)
    assert (names(tmp_path), names(tmp_path, "eval")) == (["a.jpg"], ["b.jpg"])


def test_a_devkit_trains_on_trainval_only_if_it_has_a_test_split(tmp_path):
    for name in "abc":
        picture(tmp_path / f"JPEGImages/{name}.jpg")
        write(tmp_path / f"Annotations/{name}.xml", voc_xml([CAT]))
    for split, rows in {"train": "a", "val": "b", "trainval": "a\nb", "train_val": "b -1", "cat_test": "a 1"}.items():
        write(tmp_path / f"ImageSets/Main/{split}.txt", rows)
    assert (names(tmp_path), names(tmp_path, "eval")) == (["a.jpg"], ["b.jpg"])
    write(tmp_path / "ImageSets/Main/test.txt", "c")
    assert (names(tmp_path), names(tmp_path, "eval")) == (["a.jpg", "b.jpg"], ["c.jpg"])
    assert names(tmp_path, split="Validation") == ["b.jpg"]


def test_a_damaged_training_file_does_not_leave_the_test_pictures_as_the_set(tmp_path):
    make_set(tmp_path / "train", files.coco, change=lambda text: text[:-20])
    make_set(tmp_path / "test", files.coco)
    with pytest.raises(EdgeError, match=r"train/instances.json: not valid JSON"):
        load_dataset(tmp_path)


def test_of_two_name_lists_one_is_used_and_the_other_listed(tmp_path):
    ultralytics(tmp_path, "train: images/train\nval: images/val\n")
    write(tmp_path / "classes.txt", "cta\n")
    facts = describe(load_dataset(tmp_path))
    assert list(facts["boxes"]) == ["cat"]
    assert f"{tmp_path}/data.yaml" in facts["label_files"]["used"]
    assert facts["label_files"]["ignored"] == [f"{tmp_path}/classes.txt"]


@pytest.mark.parametrize("other", ["Traffic_Light", "traffic-light.", "\uff54raffic light"])
def test_spellings_of_one_class_are_merged_and_listed(tmp_path, other):
    truth = {"a.jpg": [("traffic light", 1, 1, 9, 9), ("traffic light", 2, 2, 9, 9), (other, 3, 3, 9, 9)]}
    dataset = load_dataset(make_set(tmp_path, files.table, truth))
    assert dataset.classes == ("traffic light",)
    assert repr(other) in dataset.notes.of(Kind.RESPELLED)[0].detail


def test_label_files_that_cover_different_pictures_are_all_used(tmp_path):
    make_set(make_set(tmp_path, files.coco, {"a.jpg": [CAT]}), files.table, {"b.jpg": [DOG]})
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a.jpg": [CAT], "b.jpg": [DOG]}
    assert sorted(dataset.notes.used.values()) == ["COCO", "CSV"]


@pytest.mark.parametrize("writer", [files.voc, files.yolo, files.coco, files.table])
def test_a_picture_is_a_background_only_for_the_classes_of_its_own_set(tmp_path, writer):
    cats = make_set(tmp_path / "cats", writer, {"a.jpg": [CAT], "b.jpg": []})
    dogs = make_set(tmp_path / "dogs", writer, {"a.jpg": [DOG]})
    dataset = load_dataset([cats, dogs])
    assert dataset.classes == ("cat", "dog")
    assert [sample.labelled for sample in dataset.samples] == [{0}, {0}, {1}]


def test_sets_that_name_no_class_are_said_to_be_taken_as_one(tmp_path):
    dataset = load_dataset([make_set(tmp_path / name, files.opencv) for name in ("cats", "dogs")])
    assert "names no class" in dataset.notes.of(Kind.ASSUMED)[0].detail


def test_chosen_classes_keep_the_other_pictures_as_backgrounds(tmp_path):
    assert contents(load_dataset(make_set(tmp_path), classes=["Cat"])) == {"a.jpg": [CAT], "b.jpg": [], "c.jpg": []}
    with pytest.raises(EdgeError, match="'cow'; the classes are cat, dog"):
        load_dataset(tmp_path, classes=["cow"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("via_region_data.json", '{"a.jpg1": {"filename": "a.jpg", "regions": []}}'),
        ("Annotation/a.txt", '# PASCAL Annotation Version 1.00\nBounding box for object 1 "person" : (1, 2) - (9, 9)'),
        ("a.mat", "MATLAB 5.0"),
    ],
)
def test_an_unknown_format_with_masks_is_refused(tmp_path, name, text):
    for path in ("images/a.jpg", "images/b.jpg", "masks/a_mask.png", "masks/b_mask.png"):
        picture(tmp_path / path)
    write(tmp_path / name, text)
    with pytest.raises(EdgeError, match=rf"no usable box labels \(seen: 2 .jpg, 2 .png, 1 .{name.split('.')[1]}\)"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("name", "remedy"), [("export.zip", "Unpack"), ("boxes.xlsx", "as CSV")])
def test_files_that_need_a_step_first_get_its_name(tmp_path, name, remedy):
    for data in (write(tmp_path / name, "x"), tmp_path):
        with pytest.raises(EdgeError, match=remedy):
            load_dataset(data)
