"""Following boxes from frame to frame by their centres and velocities.

Objects on a belt look alike and move together, and frames go missing, so the nearest box is
often the neighbour's. Two things guard against that. A step is cheap if it lies between standing
still and the track's cruising speed, and dear if it goes backwards. And when most tracks miss
their predictions, one shift that explains them all is sought before they are matched.
"""

cimport cython
from libc.math cimport INFINITY, fabsf, logf, sqrtf
from libc.stdint cimport int64_t

import numpy as np

# Distances are in object sizes (the square root of the box's area).
cdef float GATE = 1.1
cdef float NEW_TRACK_GATE = 1.8  # its velocity is not known yet
cdef float CLOSE = 0.3
cdef float MAX_SHIFT = 5
cdef float MOVING = 0.12  # per frame: more than a box trembles
cdef float AGILITY = 0.6  # the weight of the newest step in a velocity
cdef float STEADINESS = 0.25  # the same, for a step that went as expected
cdef float OTHER_CLASS = 0.7
cdef float MISSED = 0.15
cdef int SHIFT_SEEDS = 3
cdef int MOST_VOTERS = 16
cdef int MIN_MISSES = 5


@cython.final
@cython.no_gc
cdef class Track:
    """One followed object. Its `id` is 0 until it is confirmed."""

    cdef readonly int64_t id, class_id
    cdef readonly int hits, misses
    cdef readonly float x, y, width, height, confidence  # as last seen; x, y is the centre
    cdef readonly float size
    cdef public object state  # belongs to the caller
    cdef float vx, vy, cruise_x, cruise_y  # pixels per second; cruise is the last real movement
    cdef float next_x, next_y  # where it is expected; a missing track is carried along
    cdef float unseen, grace  # seconds
    cdef int match, votes

    cdef void _see(self, const float* box, float confidence) noexcept:
        self.x, self.y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        self.next_x, self.next_y = self.x, self.y
        self.width, self.height = box[2] - box[0], box[3] - box[1]
        self.size = _size(box)
        self.confidence = confidence
        self.hits = min(self.hits + 1, 1000)
        self.misses = 0
        self.unseen = 0

    cdef void _follow(self, const float* box, float confidence, int64_t class_id) noexcept:
        cdef float dx = (box[0] + box[2]) / 2 - self.x, dy = (box[1] + box[3]) / 2 - self.y
        cdef float weight = 1 if self.hits == 1 else AGILITY
        if self.hits > 3 and self._miss(box, 0, 0) < MOVING:
            weight = STEADINESS
        if self.unseen > 0:
            self.vx += weight * (dx / self.unseen - self.vx)
            self.vy += weight * (dy / self.unseen - self.vy)
            if min(_length(dx, dy), _length(self.vx, self.vy) * self.unseen) > MOVING * self.size:
                weight = 0.3 if self.cruise_x or self.cruise_y else 1
                self.cruise_x += weight * (self.vx - self.cruise_x)
                self.cruise_y += weight * (self.vy - self.cruise_y)
        # A running majority vote, so that look-alike classes do not split a track.
        self.votes = min(self.votes + (1 if class_id == self.class_id else -1), 10)
        if self.votes < 0:
            self.class_id, self.votes = class_id, 0
        self._see(box, confidence)

    cdef void _coast(self, float shift_x, float shift_y, float elapsed) noexcept:
        """Go unseen for a frame, taking part in the jolt that the others made."""
        self.misses += 1
        self.next_x += shift_x
        self.next_y += shift_y
        if elapsed > 0:
            self.vx += AGILITY * shift_x / elapsed
            self.vy += AGILITY * shift_y / elapsed

    cdef float _miss(self, const float* box, float shift_x, float shift_y) noexcept:
        """How far a box lies from the shifted prediction."""
        return _length(
            (box[0] + box[2]) / 2 - (self.next_x + shift_x),
            (box[1] + box[3]) / 2 - (self.next_y + shift_y),
        ) / self.size

    cdef float _surprise(self, const float* box) noexcept:
        """How far a box lies off the path from standing still to cruising on."""
        cdef float dx = (box[0] + box[2]) / 2 - self.x, dy = (box[1] + box[3]) / 2 - self.y
        cdef float speed = _length(self.cruise_x, self.cruise_y), along, across
        if speed == 0:
            return _length(dx, dy) / self.size
        along = (dx * self.cruise_x + dy * self.cruise_y) / speed
        across = (dx * self.cruise_y - dy * self.cruise_x) / speed
        along = 2 * along if along < 0 else 0.15 * max(along - speed * self.unseen, 0)
        return _length(along, across) / self.size


cdef inline float _length(float x, float y) noexcept:
    return sqrtf(x * x + y * y)


cdef inline float _size(const float* box) noexcept:
    return sqrtf(max((box[2] - box[0]) * (box[3] - box[1]), 1))


cdef class Tracker:
    """Gives ids to boxes. A track is confirmed by `confirm` sightings, and ends when it has been
    missing for `linger` seconds and several frames."""

    cdef readonly list tracks
    cdef readonly list ended  # confirmed tracks that the last update removed
    cdef readonly bint settled  # every track is confirmed and in view, so `rest` may stand in for `update`
    cdef readonly int64_t confirmed
    cdef int confirm
    cdef float linger
    cdef const float[:, ::1] boxes
    cdef const int64_t[::1] classes
    cdef float shift_x, shift_y

    def __init__(self, int confirm, float linger):
        self.confirm, self.linger = confirm, linger
        self.tracks, self.ended = [], []

    def resume(self, float scale_x, float scale_y, float grace):
        """Carry the tracks over an outage or a new frame size; allow `grace` seconds to reappear."""
        cdef Track track
        for track in self.tracks:
            track.x, track.width = track.x * scale_x, track.width * scale_x
            track.y, track.height = track.y * scale_y, track.height * scale_y
            track.size = sqrtf(max(track.width * track.height, 1))
            track.next_x, track.next_y = track.x, track.y
            track.vx = track.vy = 0
            track.grace = grace
        self.settled = False

    def rest(self):
        """Take the same boxes again, once `settled`."""
        cdef Track track
        for track in self.tracks:
            track.vx *= 1 - AGILITY
            track.vy *= 1 - AGILITY
            track.grace = 0

    def update(
        self,
        const float[:, ::1] boxes not None,
        const float[::1] confidence not None,
        const int64_t[::1] classes not None,
        float elapsed,
    ):
        """Take the (n, 4) boxes seen `elapsed` seconds after the last; return (n,) ids, or -1."""
        cdef int count = boxes.shape[0], index
        cdef Track track
        if boxes.shape[1] != 4 or confidence.shape[0] != count or classes.shape[0] != count:
            raise ValueError("boxes, confidence and classes do not fit together")
        self.boxes, self.classes = boxes, classes
        for track in self.tracks:
            track.unseen += elapsed
            track.next_x += track.vx * elapsed
            track.next_y += track.vy * elapsed
            track.grace = max(track.grace - elapsed, 0)
            track.match = -1
        cdef list owners = [None] * count
        self._find_common_shift()
        self._match(owners)

        self.settled = True
        for track in self.tracks:
            if track.match < 0:
                track._coast(self.shift_x, self.shift_y, elapsed)
            else:
                index = track.match
                track._follow(&boxes[index, 0], confidence[index], classes[index])
        self._end_lost_tracks()
        result = np.empty(count, np.int64)
        cdef int64_t[::1] ids = result
        for index in range(count):
            track = owners[index]
            if track is None:
                track = self._start_track(index, confidence[index])
            if track.id == 0 and track.hits >= self.confirm:
                self.confirmed += 1
                track.id = self.confirmed
            ids[index] = track.id or -1
            if track.id == 0:
                self.settled = False
        return result

    cdef float _support(self, list voters, float shift_x, float shift_y) noexcept:
        """Score a shift: near 1 if all tracks then find a box by a plausible step."""
        cdef Track track
        cdef int index, nearest, agreed = 0
        cdef float miss, least, surprise = 0, fit = 0
        for track in voters:
            least, nearest = CLOSE, -1
            for index in range(self.boxes.shape[0]):
                miss = track._miss(&self.boxes[index, 0], shift_x, shift_y)
                if miss < least:
                    least, nearest = miss, index
            if nearest >= 0:
                agreed += 1
                fit += 1 - 0.9 * least / CLOSE
                surprise += track._surprise(&self.boxes[nearest, 0])
                surprise += 0.1 * _length(shift_x, shift_y) / track.size
        if agreed < 2 or 2 * agreed < len(voters):
            return -INFINITY
        # Surprise saturates: a pattern of gaps that fits outweighs it, but it settles even spacing.
        return fit / len(voters) - surprise / (surprise + agreed)

    cdef void _find_common_shift(self) noexcept:
        cdef Track track
        cdef int index, seed
        cdef float dx, dy, score, best
        cdef const float* box
        self.shift_x = self.shift_y = 0
        if len(self.tracks) < 2:
            return
        cdef list seen = [track for track in self.tracks if not track.misses]
        if len(seen) > MOST_VOTERS:
            seen = seen[:: len(seen) // MOST_VOTERS + 1]
        best = max(self._support(seen, 0, 0), 0)
        if best > 0.75:
            return
        for seed in range(min(SHIFT_SEEDS, len(seen))):
            track = seen[(2 * seed + 1) * len(seen) // (2 * min(SHIFT_SEEDS, len(seen)))]
            for index in range(self.boxes.shape[0]):
                box = &self.boxes[index, 0]
                if track._miss(box, 0, 0) > MAX_SHIFT:
                    continue
                dx = (box[0] + box[2]) / 2 - track.next_x
                dy = (box[1] + box[3]) / 2 - track.next_y
                score = self._support(seen, dx, dy)
                if score > best:
                    best, self.shift_x, self.shift_y = score, dx, dy

    cdef void _match(self, list owners):
        """Pair tracks with boxes, cheapest first."""
        cdef Track track
        cdef int index, number
        cdef float cost, gate, miss, moved, unlike
        cdef const float* box
        cdef bint shifted = self.shift_x or self.shift_y
        cdef list pairs = []
        for number, track in enumerate(self.tracks):
            gate = NEW_TRACK_GATE if track.hits == 1 else GATE
            for index in range(self.boxes.shape[0]):
                box = &self.boxes[index, 0]
                miss = track._miss(box, self.shift_x, self.shift_y)
                if miss > MAX_SHIFT:
                    continue
                cost = miss if shifted else (miss + track._surprise(box)) / 2
                moved = track._miss(box, track.x - track.next_x, track.y - track.next_y)
                if track.misses:  # it may have stayed where it was last seen
                    cost = min(cost, moved + MISSED) + MISSED
                unlike = 0.5 * fabsf(logf(_size(box) / track.size))
                unlike += OTHER_CLASS * (self.classes[index] != track.class_id)
                if min(cost, miss, moved) + unlike < gate:
                    # A stray second box must not take an object from its confirmed track.
                    pairs.append((cost + unlike + MISSED * (track.id == 0), number, index))
        pairs.sort()
        for _, number, index in pairs:
            track = self.tracks[number]
            if track.match < 0 and owners[index] is None:
                track.match, owners[index] = index, track

    cdef void _end_lost_tracks(self):
        cdef Track track
        cdef list kept = []
        self.ended = []
        for track in self.tracks:
            if track.misses:
                self.settled = False
            if track.id == 0:
                if track.misses < 3:
                    kept.append(track)
            elif track.misses < MIN_MISSES or track.unseen <= self.linger or track.grace > 0:
                kept.append(track)
            else:
                self.ended.append(track)
        self.tracks = kept

    cdef Track _start_track(self, int index, float confidence):
        """Begin a track at the velocity of its nearest neighbour, as on a belt or a road."""
        cdef Track other, track = Track.__new__(Track)
        cdef float distance, least = INFINITY
        track._see(&self.boxes[index, 0], confidence)
        track.class_id = self.classes[index]
        for other in self.tracks:
            distance = _length(other.x - track.x, other.y - track.y)
            if other.hits > 1 and not other.misses and distance < least:
                least = distance
                track.vx, track.vy = other.vx, other.vy
                track.cruise_x, track.cruise_y = other.cruise_x, other.cruise_y
        self.tracks.append(track)
        return track
