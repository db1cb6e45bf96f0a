"""Which column of a table of boxes holds what."""

from __future__ import annotations

import re
from collections.abc import Sequence

from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES

Columns = dict[str, int]

# Headings without case, spaces, punctuation or units; the earlier spelling wins where a table has two.
_HEADINGS = {
    "picture": "filename imagename imagepath imagefile imagefilename filepath imgname imgpath image img file path "
    "picture photo imageid imgid fname frame name id",
    "label": "classname labelname categoryname label class category classlabel objectname object tag species "
    "annotationtag type name classid categoryid labelid cls labels classes",
    "x0": "xmin x1 left xtl minx x0 topleftx upperleftcornerx",
    "y0": "ymin y1 top ytl miny y0 toplefty upperleftcornery",
    "x1": "xmax x2 right xbr maxx bottomrightx lowerrightcornerx",
    "y1": "ymax y2 bottom ybr maxy bottomrighty lowerrightcornery",
    "x": "bboxx boxx x",
    "y": "bboxy boxy y",
    "centre_x": "xcenter centerx xcentre centrex cx xc",
    "centre_y": "ycenter centery ycentre centrey cy yc",
    "box_width": "bboxwidth boxwidth bboxw boxw w",
    "box_height": "bboxheight boxheight bboxh boxh h",
    "picture_width": "imagewidth imgwidth imgw imagew",
    "picture_height": "imageheight imgheight imgh imageh",
    "width": "width",
    "height": "height",
    "bbox": "bbox",
    "split": "split set subset",
    "difficult": "difficult ignore",
    "crowd": "iscrowd crowd isgroupof",
    "truncated": "truncated istruncated",
    "score": "score confidence conf",
}
_NOISE = re.compile(r"[(\[](px|pixels?)[)\]]|[\W_]")
_CLASS_WORDS = re.compile(r"class|label|categ|type|kind|species|name")
_OTHER_WORDS = re.compile(
    r"annotator|author|user|labell?er|source|comment|note|remark|description|date|time|url|path|file|folder|camera|"
    r"image|quality|occlu|pose|verified|status|text|unnamed|^id$"
)

# Tables without headings, by the kinds of their cells: picture, number or text.
_CORNERS = ("x0", "y0", "x1", "y1")
_BARE_LAYOUTS = {
    "pnnnn[tn]": ("picture", *_CORNERS, "label"),  # keras-retinanet
    "pnnnntnn": ("picture", *_CORNERS, "label", "picture_width", "picture_height"),  # SKU-110K
    "pnntnnnn": ("picture", "picture_width", "picture_height", "label", *_CORNERS),  # TensorFlow
    "tp[tn]nn..nn(..)?": ("split", "picture", "label", "x0", "y0", "-", "--", "x1", "y1"),  # Google AutoML
    "[tn]nnnnpnn": (
        "label",
        "x",
        "y",
        "box_width",
        "box_height",
        "picture",
        "picture_width",
        "picture_height",
    ),  # makesense
}


def from_headings(row: Sequence[str]) -> Columns | None:
    """Return the columns if this row is the heading of a table of boxes."""
    if len(row) < 2:
        return None
    positions = {_NOISE.sub("", cell.lower()): index for index, cell in reversed(list(enumerate(row)))}
    if "x0" in positions and "x2" not in positions:  # x0, y0, x1, y1: here x1 is the far corner
        positions |= {f"{axis}2": positions.pop(f"{axis}1") for axis in "xy" if f"{axis}1" in positions}
    columns: Columns = {}
    for role, headings in _HEADINGS.items():
        for heading in headings.split():
            heading = next((h for h in (heading, "bbox" + heading, "box" + heading) if h in positions), "")
            if heading:
                columns[role] = positions.pop(heading)
                break
    has_corners = all(role in columns for role in _CORNERS)
    for side in ("width", "height"):
        if side in columns:  # the picture's if the box has other columns, else the box's
            is_pictures = has_corners or "bbox" in columns or f"box_{side}" in columns
            columns.setdefault(f"picture_{side}" if is_pictures else f"box_{side}", columns[side])
    has_size = "box_width" in columns and "box_height" in columns
    has_place = any(
        f"{x}" in columns and f"{y}" in columns for x, y in (("x", "y"), ("x0", "y0"), ("centre_x", "centre_y"))
    )
    return columns if "picture" in columns and (has_corners or (has_size and has_place) or "bbox" in columns) else None


def choose_class_field(fields: Sequence[str], what: str) -> str | None:
    """Return the one field that may hold the class, if any. Where several may, the user must say."""
    possible = [field for field in fields if field and not _OTHER_WORDS.search(field.lower())]
    exact = [field for field in possible if field.lower() in ("class", "label")]
    likely = exact or [field for field in possible if names_a_class(field)] or possible
    if len(likely) > 1 and not exact:
        raise EdgeError(f'the class may be the {what} {" or ".join(map(repr, likely[:5]))}; rename that one to "class"')
    return likely[0] if likely else None


def names_a_class(heading: str) -> bool:
    """Whether a heading has a word such as `label` or `type` in it."""
    return _CLASS_WORDS.search(heading.lower()) is not None


def from_values(row: Sequence[str]) -> Columns | None:
    """Return the columns if this row is a box in one of the well-known layouts that have no headings."""
    kinds = "".join(map(cell_kind, row))
    for pattern, roles in _BARE_LAYOUTS.items():
        if re.fullmatch(pattern, kinds) or (not row[-1] and re.fullmatch(pattern, kinds[:-1])):
            return {role: index for index, role in enumerate(roles)}
    return None


def cell_kind(cell: str) -> str:
    """Return "p" for a picture's name, "n" for a number and "t" for other text."""
    if "." + cell.rpartition(".")[2].lower() in IMAGE_SUFFIXES:
        return "p"
    return "n" if re.fullmatch(r"-?[\d.,]+([eE][-+]?\d+)?", cell) else "t"
