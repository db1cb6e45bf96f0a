"""When one track has entered or left one zone, or crossed one line. Places are in pixels."""

import math
from collections.abc import Sequence

from .shapes import Line, Point, Zone

Box = tuple[float, float, float, float]  # centre x, centre y, width, height

# How far past a border an object must get, in its own sizes. Wider margins ignore more swaying, and report later.
# A line has one on each side; a zone has one outside only, so that a thin zone counts too.
_LINE_MARGIN = 0.15
_ZONE_MARGIN = 0.25
# Only an object that has long stood outside must also get some way in, since its box still trembles.
_RESTING_MARGIN, _RESTING_SECONDS = 0.15, 10.0
# An object came or went by the picture's edge if its box was this close, in its sizes, beyond a step and a half.
# A box that fills the picture is close to every edge, so its centre must be in the outer third too.
_EDGE_GAP = 0.25
_EDGE_ANGLE = 0.5  # the sine of the flattest course that still leads to an edge, and not along it

ENTERED, LEFT = "enter", "leave"


class LineTrigger:
    """Follows one track's side of a line."""

    def __init__(self, line: Line, width: int, height: int) -> None:
        (x0, y0), (x1, y1) = line.points
        self._start, self._run, self._rise = (x0 * width, y0 * height), (x1 - x0) * width, (y1 - y0) * height
        self._length = math.hypot(self._run, self._rise)
        self._last: Point | None = None  # on its present side: along the line (0 to 1), and pixels forward of it

    def move(self, place: Point, size: float) -> str | None:
        """Take the next place, and return "forward" or "backward" if that completes a crossing."""
        x, y = place[0] - self._start[0], place[1] - self._start[1]
        along, forward = (
            (x * self._run + y * self._rise) / self._length**2,
            (x * self._rise - y * self._run) / self._length,
        )
        was_along, was_forward = self._last or (along, forward)
        has_changed_side = (forward > 0) != (was_forward > 0)
        if has_changed_side and abs(forward) < _LINE_MARGIN * size:
            return None
        self._last = along, forward
        if has_changed_side and 0 <= was_along + (along - was_along) * was_forward / (was_forward - forward) <= 1:
            return "forward" if forward > 0 else "backward"
        return None


class ZoneTrigger:
    """Follows whether one track is in a zone.

    It enters by staying for `confirm` frames. A shorter visit counts when it is over, if it went deep or right through.

    Attributes:
        is_undecided: The same place again may change something.
    """

    def __init__(self, zone: Zone, width: int, height: int, confirm: int, is_inside: bool = False) -> None:
        self._polygon, self._confirm = zone.polygon(width, height), confirm
        self.is_inside, self.is_undecided, self._was_outside = is_inside, False, False
        self._run = 0  # frames in a row that contradict `is_inside`
        self._last: Point | None = None
        self._clear: Point | None = None  # the last place well outside, or the first of all
        self._has_touched = self._went_deep = False  # since then

    def move(self, place: Point, size: float, still_for: float) -> Sequence[str]:
        """Take the next place, and return what that completes: ENTERED, LEFT, both or neither."""
        depth, margin = self._polygon.depth(*place), _ZONE_MARGIN * size
        last, self._last, self._clear = self._last or place, place, self._clear or place
        self._was_outside |= depth < 0
        least = _RESTING_MARGIN * size if self._was_outside and still_for > _RESTING_SECONDS else 0
        self._run = self._run + 1 if (depth < -margin if self.is_inside else depth >= least) else 0
        self.is_undecided = 0 < self._run < self._confirm
        if self._run >= self._confirm:
            self.is_inside, self._run = not self.is_inside, 0
            self._clear, self._has_touched, self._went_deep = place, False, False
            return (ENTERED,) if self.is_inside else (LEFT,)
        if self.is_inside:
            return ()
        self._went_deep |= self._run > 1 and depth > margin
        self._has_touched |= depth >= 0 or (math.dist(last, place) > -depth and self._polygon.meets(*last, *place))
        if depth >= -margin:
            return ()
        has_passed = self._went_deep or (self._has_touched and self._polygon.meets(*self._clear, *place))
        self._clear, self._has_touched, self._went_deep = place, False, False
        return (ENTERED, LEFT) if has_passed else ()

    def end(self) -> Sequence[str]:
        """Return what the end of the track completes."""
        return (LEFT,) if self.is_inside else (ENTERED, LEFT) if self._went_deep else ()

    def lies_between(self, start: Point, end: Point) -> bool:
        """Return whether a straight path goes into the zone and out again."""
        return self._polygon.depth(*end) < 0 and self._polygon.meets(*start, *end)


def beyond_edge(box: Box, place: Point, course: Point, step: float, width: int, height: int) -> Point | None:
    """Return where `place` gets to outside the picture on this course, if the box is about to leave by an edge.

    No detector sees an object that is mostly outside, so its first and last steps have to be supposed.
    """
    size, length = math.sqrt(box[2] * box[3]), math.hypot(*course)
    for axis, side in enumerate((width, height)):
        if length and abs(towards := course[axis] / length) >= _EDGE_ANGLE:
            edge = side if towards > 0 else 0
            if abs(edge - box[axis]) <= min(box[axis + 2] / 2 + _EDGE_GAP * size, side / 3) + 1.5 * step:
                distance = (abs(edge - place[axis]) + 2 * _ZONE_MARGIN * size) / abs(towards)
                return place[0] + distance * course[0] / length, place[1] + distance * course[1] / length
    return None
