"""Each reader: one ground truth in every format and in every ordinary spelling, then each tool's own shapes."""

import json
import unicodedata

import label_files as files
import pytest
from label_files import TRUTH, WRITERS, as_json, contents, make_set, picture, write

from edge_export.data import load_dataset
from edge_export.data.notes import Kind
from edge_runtime import EdgeError

ACCENTED = {"a.jpg": [("café", 10, 20, 50, 60), ("고양이", 60, 8, 90, 40)], "ü b.jpg": [("café", 0, 0, 100, 80)]}
SPELLINGS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\n\n  \n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last line end": str.rstrip,
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
}


def as_written_by(writer, truth):
    if writer is not files.opencv:
        return truth
    return {name: [("object", *box[1:]) for box in boxes] for name, boxes in truth.items()}


def boxes_of(folder, label_name, text):
    picture(folder / "a.jpg")
    write(folder / label_name, text)
    return contents(load_dataset(folder))["a.jpg"]


@pytest.mark.parametrize("writer", WRITERS)
def test_one_ground_truth_loads_identically_from_every_format(tmp_path, writer):
    dataset = load_dataset(make_set(tmp_path, writer))
    assert contents(dataset) == as_written_by(writer, TRUTH)
    assert dataset.notes.events == []


@pytest.mark.parametrize("writer", [files.coco, files.cvat, files.label_studio, files.dlib, files.table, files.opencv])
def test_an_annotation_file_stands_for_its_set(tmp_path, writer):
    make_set(tmp_path, writer)
    assert contents(load_dataset(tmp_path / next(iter(writer(TRUTH))))) == as_written_by(writer, TRUTH)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("writer", WRITERS)
def test_ordinary_spellings_give_the_clean_result(tmp_path, writer, spelling):
    if (writer, spelling) == (files.dlib, "bom and crlf"):
        writer = lambda truth: {"boxes.xml": files.dlib(truth)["boxes.xml"].replace("ISO-8859-1", "UTF-8")}  # noqa: E731
    dataset = load_dataset(make_set(tmp_path, writer, ACCENTED, SPELLINGS[spelling]))
    assert contents(dataset) == as_written_by(writer, ACCENTED)


@pytest.mark.parametrize("writer", WRITERS)
def test_label_files_may_have_capital_suffixes(tmp_path, writer):
    make_set(tmp_path, writer)
    for name in writer(TRUTH):
        (tmp_path / name).rename((tmp_path / name).with_suffix((tmp_path / name).suffix.upper()))
    assert contents(load_dataset(tmp_path)) == as_written_by(writer, TRUTH)


@pytest.mark.parametrize(("writer", "name"), [(files.table, "boxes.csv"), (files.yolo, "classes.txt")])
def test_another_encoding_is_refused_by_name(tmp_path, writer, name):
    truth = {"a.jpg": [("café", 10, 20, 50, 60)]}
    write(make_set(tmp_path, writer, truth) / name, writer(truth)[name].encode("cp1252"))
    with pytest.raises(EdgeError, match=rf"{name}: line \d is not UTF-8"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "Boxes, March\n\nFILENAME;Class;XMin;YMin;XMax;YMax\na.jpg;cat;10,5;20;50;60\n;;;;;\n",
        "sep=;\nImage Name;Label;X (px);Y (px);Width;Height\na.jpg;cat;10,5;20;39,5;40\n",
        'ymax,xmax,ymin,xmin,label,image\n60,50,20,"10,5",cat,a.jpg\n',
        "file\tclass\tcx\tcy\tw\th\na.jpg\tcat\t30.25\t40\t39.5\t40\n",
        "file,class,x0,y0,x1,y1\na.jpg,cat,10.5,20,50,60\n",
        '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",10.5,20,50,60,"cat"\n',  # VoTT
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\na,cat,1,0.105,0.5,0.25,0.75\n",  # Open Images
        'image_id,label,bbox\na,cat,"[10.5, 20, 39.5, 40]"\n',
        "a.jpg,10.5,20,50,60,cat\n",  # keras-retinanet
        "cat,10.5,20,39.5,40,a.jpg,100,80\n",  # makesense.ai
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert boxes_of(tmp_path, "boxes.csv", text) == [("cat", 10.5, 20, 50, 60)]


def test_a_number_that_may_be_thousands_or_a_fraction_is_not_guessed(tmp_path):
    with pytest.raises(EdgeError, match=r"boxes.csv:2: a.jpg: 1,024 may be a fraction or thousands"):
        boxes_of(tmp_path, "boxes.csv", "file;class;xmin;ymin;xmax;ymax\na.jpg;cat;10;20;1,024;60\n")


def test_a_table_without_a_known_class_column_says_so(tmp_path):
    boxes_of(tmp_path, "boxes.csv", "file,source,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,50,60\n")
    assert 'no column is headed "class"' in load_dataset(tmp_path).notes.of(Kind.ASSUMED)[0].detail


@pytest.mark.parametrize(
    "row",
    [
        "0,0.3,0.5,0.4,0.5",
        "0, 0.3, 0.5, 0.4, 0.5",
        "0 0,3 0,5 0,4 0,5",
        "0\t3e-1\t.5\t0.4\t0.5",
        "0.0 0.3 0.5 0.4 0.5",
        "0 0.1 0.25 0.5 0.3 0.2 0.75",
        "0 0.1,0.25 0.5,0.3 0.5,0.5 0.2,0.75",
        "0 0.3 0.5 0.4 0.5 0.2 0.3 2 0 0 0",
    ],
)
def test_yolo_rows_with_commas_polygons_or_key_points(tmp_path, row):
    write(tmp_path / "classes.txt", "cat\n")
    assert boxes_of(tmp_path, "a.txt", row) == [("cat", 10, 20, 50, 60)]


@pytest.mark.parametrize(
    ("row", "remedy"),
    [
        ("0 30 40 40 40", "divide x and width by the picture's width"),
        ("0 nan 0.5 0.4 0.5", "correct or delete the row"),
        ("0 0.3 0.5 0.4 0.5 0.97", "no confidence"),
        ("cat 0.3 0.5 0.4 0.5", "class number"),
        ("7 0.3 0.5 0.4 0.5", "class 7 is past the list of names"),
    ],
)
def test_a_refused_row_is_named_and_its_picture_is_no_background(tmp_path, row, remedy):
    write(make_set(tmp_path, files.yolo) / "a.txt", f"\n{row}\n")
    dataset = load_dataset(tmp_path)
    (note,) = dataset.notes.of(Kind.REFUSED_ROW)
    assert str(note).startswith(f"{tmp_path}/a.txt:2: ")
    assert remedy in note.detail
    assert list(contents(dataset)) == ["b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "nc: 2\nnames: ['no', 007]\n"),
        ("dataset.yml", "names:\n  1: 007\n  0: no\n"),
        ("obj.names", "no\n007\n"),
        ("_darknet.labels", "no\n007"),
        ("labels.txt", "0: no\n1: 007\n"),
    ],
)
def test_yolo_name_lists(tmp_path, name, text):
    write(tmp_path / name, text)
    assert [box[0] for box in boxes_of(tmp_path, "a.txt", "1 .5 .5 .2 .2\n0 .3 .3 .2 .2")] == ["007", "no"]


def test_label_studio_turns_about_the_corner_in_pixels(tmp_path):
    picture(tmp_path / "a.jpg", (1000, 500))
    turned = {"x": 20, "y": 20, "width": 30, "height": 20, "rotation": 90, "rectanglelabels": ["cat"]}
    upwards = {"x": 50, "y": 60, "width": 10, "height": -20, "rotation": 0, "rectanglelabels": ["cat"]}
    write(tmp_path / "export.json", as_json([files.label_studio_task("a.jpg", [turned, upwards], (1000, 500))]))
    assert contents(load_dataset(tmp_path)) == {"a.jpg": [("cat", 100, 100, 200, 400), ("cat", 500, 200, 600, 300)]}


def test_label_studio_tasks_that_were_skipped_or_only_predicted_are_unlabelled(tmp_path):
    tasks = json.loads(files.label_studio(TRUTH)["project-1.json"])
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2] |= {"annotations": [], "predictions": tasks[0]["annotations"]}
    write(make_set(tmp_path, files.label_studio) / "project-1.json", as_json(tasks))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a.jpg": TRUTH["a.jpg"]}
    assert len(dataset.notes.of(Kind.UNLABELLED)) == 2


def test_label_studio_yolo_export_finds_the_pictures_under_their_own_names(tmp_path):
    picture(tmp_path / "photos/IMG 7 (1).jpg")
    write(tmp_path / "labels/0a1b2c3d-IMG_7_1.txt", "0 0.3 0.5 0.4 0.5")
    write(tmp_path / "classes.txt", "cat")
    assert contents(load_dataset(tmp_path)) == {"IMG 7 (1).jpg": [("cat", 10, 20, 50, 60)]}


@pytest.mark.parametrize(
    "shapes",
    [
        [{"shape_type": "rectangle", "points": [[50, 60], [10, 20]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [{"points": [[10, 20], [50, 30], [20, 60]]}, {"shape_type": "point", "points": [[1, 1]]}],
        [{"group_id": 0, "points": [[10, 20], [15, 20], [12, 30]]}, {"group_id": 0, "points": [[40, 40], [50, 60]]}],
    ],
)
def test_labelme_shapes(tmp_path, shapes):
    text = files.labelme_json([{"label": "cat"} | shape for shape in shapes])
    assert boxes_of(tmp_path, "a.json", text) == [("cat", 10, 20, 50, 60)]


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="cat" xtl="15" ytl="20" xbr="45" ybr="60" rotation="90"/>',
        '<polygon label="cat" points="10,25;50,30;20,55"/><tag label="day"/>',
        '<ellipse label="cat" cx="30" cy="40" rx="15" ry="20" rotation="90"/>',
        '<mask label="cat" rle="0, 1200" left="10" top="25" width="40" height="30"/>',
    ],
)
def test_cvat_shapes(tmp_path, shape):
    text = f'<annotations><image name="a.jpg" width="100" height="80">{shape}</image></annotations>'
    assert boxes_of(tmp_path, "annotations.xml", text) == [("cat", 10, 25, 50, 55)]


def test_cvat_video_tracks_end_where_the_object_is_outside(tmp_path):
    for frame in range(2):
        picture(tmp_path / f"images/frame_00000{frame}.PNG")
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="10" ytl="20" xbr="50" ybr="60"/>' for n in range(2))
    write(tmp_path / "annotations.xml", f'<annotations><track label="cat">{boxes}</track></annotations>')
    assert contents(load_dataset(tmp_path)) == {"frame_000000.PNG": [("cat", 10, 20, 50, 60)]}


def test_coco_polygons_and_ids_of_mixed_types(tmp_path):
    document = files.coco_document({"a.jpg": [("cat", 0, 0, 1, 1)]})
    document["annotations"][0] |= {"bbox": [], "segmentation": [[10, 20, 50, 30, 20, 60]], "category_id": "1"}
    assert boxes_of(tmp_path, "labels.json", as_json(document)) == [("cat", 10, 20, 50, 60)]


def test_dlib_boxes_without_labels_and_ignored_ones(tmp_path):
    box = "<box top='20' left='{}' width='40' height='40' {}><part name='00' x='1' y='2'/></box>"
    image = f"<image file='a.jpg'>{box.format(10, '')}{box.format(50, 'ignore=' + repr('1'))}</image>"
    assert boxes_of(tmp_path, "faces.xml", f"<dataset><images>{image}</images></dataset>")[0] == (
        "object",
        10,
        20,
        50,
        60,
    )
    assert load_dataset(tmp_path).samples[0].difficult.tolist() == [False, True]


@pytest.mark.parametrize("numbers", ["2 1 1 9 9", "0.75 1 1 9", ""])
def test_an_opencv_row_with_a_wrong_count_is_refused(tmp_path, numbers):
    write(make_set(tmp_path, files.opencv) / "info.txt", f"a.jpg 1 10 20 40 40\nb.jpg {numbers}\n")
    dataset = load_dataset(tmp_path)
    assert list(contents(dataset)) == ["a.jpg", "c.jpg"]
    assert [(note.kind, note.line) for note in dataset.notes.events] == [(Kind.REFUSED_ROW, 2)]
