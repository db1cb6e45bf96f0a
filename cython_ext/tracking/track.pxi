# One followed object: where it is, how it moves, and where it has stood still.
# Distances are in object sizes, the square root of a box's area.

cimport cython
from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int64_t

cdef float MOVING = 0.12  # per frame: more than a box trembles
# The weight of the newest step in a velocity. More follows a belt's jolts sooner, and follows a box's trembling too.
cdef float STEP_WEIGHT = 0.6
cdef float EXPECTED_STEP_WEIGHT = 0.25  # the same, for a step that went as predicted
cdef float STILL_RADIUS = 0.3  # larger takes more swaying for standing still, and more creeping too
# Standing still for this long is parking. Shorter protects more objects from being hidden, and delays more leaves.
cdef float PARKING_SECONDS = 1.5
cdef float LONGEST_PARKING_SECONDS = 6  # what it may take for an object that was creeping before
cdef float PARKING_RADIUS = 0.75  # a box shifts by up to this much while something slides over its object
cdef int PARKING_MOVES = 2  # and by so many moves; with more, the object itself is on its way
cdef float PIN_RADIUS = 0.07  # smaller holds a box steadier in a still picture, and compares pictures more often
cdef float COURSE_MEMORY = 0.75  # more sees past the swerve of a box that an edge cuts off, and follows turns later
cdef float MOST_VOTES = 10  # more keeps a class steadier, and corrects a wrong one later


@cython.final
@cython.no_gc
cdef class Track:
    """Tentative, with an `id` of 0, until it is confirmed."""

    cdef readonly int64_t id, class_id
    cdef readonly int hits, misses  # sightings in all, and frames in a row without one
    cdef readonly int strong_hits, strong_run  # recent sightings over the threshold, and those in a row
    cdef readonly float x, y, width, height, size  # as last seen; x, y is the centre
    cdef readonly float step  # pixels per frame, between the last two sightings
    cdef readonly list path  # (x, y, width, height) of the sightings while tentative, the first and the last among them
    cdef readonly double seen_at, still_since
    cdef readonly float parked_x, parked_y, parked_for  # where it last parked, and for how many seconds
    cdef readonly bint has_moved
    cdef readonly object keyframe  # a picture from when it was in view, for `appearance`
    cdef readonly bint is_pinned  # it has stayed at `pin`, where `keyframe` shows it
    cdef float pin[4]
    cdef bint is_held  # at the pin, since its last box lay elsewhere and the picture had not changed
    cdef public object state  # belongs to the caller
    cdef float vx, vy, cruise_x, cruise_y  # pixels per second; cruise is the last real movement
    cdef float next_x, next_y  # where it is expected; a missing track is carried along
    cdef float still_x, still_y  # where it has been since `still_since`
    cdef float course_x, course_y  # a fading sum of its moves from one such place to the next
    cdef float parking_takes, votes
    cdef double excused_at, asked_at, grace_until
    cdef int match, since_strong, moves_since_parked
    cdef bint leapt  # its first step was a guess, which the next must bear out

    @property
    def box(self):
        """(x, y, width, height), as in `path`."""
        return self.x, self.y, self.width, self.height

    @property
    def heading(self):
        """The direction in which it has gone lately, of any length; (0, 0) if it has never moved."""
        return self.course_x, self.course_y

    cpdef bint is_parked(self) noexcept:
        """Return whether it was last seen at or near a place where it stood still."""
        cdef float away = _length(self.x - self.parked_x, self.y - self.parked_y)
        return self.parked_for > 0 and self.moves_since_parked <= PARKING_MOVES and away < PARKING_RADIUS * self.size

    def keep(self, keyframe):
        """Take a picture in which the track is in view, or None to forget the last."""
        if keyframe is None:
            self.keyframe, self.is_pinned, self.is_held = None, False, False
        elif not self.is_held:
            self.keyframe = keyframe
            if not self.is_pinned and self.step < MOVING * self.size:
                self.is_pinned = True
                self.pin[0], self.pin[2] = self.x - self.width / 2, self.x + self.width / 2
                self.pin[1], self.pin[3] = self.y - self.height / 2, self.y + self.height / 2

    cdef inline bint _leaves_pin(self, const float *box) noexcept:
        """Whether a box would move the centre or the foot."""
        cdef float across = (box[0] + box[2] - self.pin[0] - self.pin[2]) / 2
        cdef float down = max(fabsf(box[1] + box[3] - self.pin[1] - self.pin[3]) / 2, fabsf(box[3] - self.pin[3]))
        return self.is_pinned and _length(across, down) > PIN_RADIUS * self.size

    cdef void _start(self, const float *box, int64_t class_id, bint strong, double now):
        self.class_id, self.path, self.parking_takes = class_id, [], PARKING_SECONDS
        self.still_x, self.still_y, self.still_since = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, now
        self._see(box, strong, now)

    cdef void _see(self, const float *box, bint strong, double now):
        self.x, self.y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        self.next_x, self.next_y = self.x, self.y
        self.width, self.height = box[2] - box[0], box[3] - box[1]
        self.size = _size(box)
        self.hits = min(self.hits + 1, 1000)
        self.misses = 0
        if strong:
            self.strong_hits, self.strong_run = min(self.strong_hits + 1, 1000), min(self.strong_run + 1, 1000)
            self.since_strong = 0
        else:
            self._weaken()
        if _length(self.x - self.still_x, self.y - self.still_y) > STILL_RADIUS * self.size:
            self.parking_takes = min(max(2 * (now - self.still_since), PARKING_SECONDS), LONGEST_PARKING_SECONDS)
            self.course_x = COURSE_MEMORY * self.course_x + self.x - self.still_x
            self.course_y = COURSE_MEMORY * self.course_y + self.y - self.still_y
            self.has_moved, self.moves_since_parked = True, min(self.moves_since_parked + 1, 1000)
            self.still_x, self.still_y, self.still_since = self.x, self.y, now
        self._stay(now)

    cdef inline void _stay(self, double now) noexcept:
        self.seen_at = self.excused_at = now
        if now - self.still_since >= self.parking_takes:
            self.parked_x, self.parked_y, self.parked_for = self.still_x, self.still_y, now - self.still_since
            self.moves_since_parked = 0

    cdef inline void _weaken(self) noexcept:
        self.strong_run, self.since_strong = 0, min(self.since_strong + 1, 1000)

    cdef void _follow(self, const float *box, float confidence, int64_t class_id, bint strong, double now):
        cdef float dx = (box[0] + box[2]) / 2 - self.x, dy = (box[1] + box[3]) / 2 - self.y
        cdef float weight = 1 if self.hits == 1 else STEP_WEIGHT, unseen = now - self.seen_at
        if self.hits > 3 and self._miss(box, 0, 0) < MOVING:
            weight = EXPECTED_STEP_WEIGHT
        self.leapt = self.hits == 1 and not (self.cruise_x or self.cruise_y) and _length(dx, dy) > self.size
        self.step = _length(dx, dy) / (self.misses + 1)
        if unseen > 0:
            self.vx += weight * (dx / unseen - self.vx)
            self.vy += weight * (dy / unseen - self.vy)
            if min(_length(dx, dy), _length(self.vx, self.vy) * unseen) > MOVING * self.size:
                weight = 0.3 if self.cruise_x or self.cruise_y else 1
                self.cruise_x += weight * (self.vx - self.cruise_x)
                self.cruise_y += weight * (self.vy - self.cruise_y)
        # A running majority vote, so that look-alike classes do not split a track.
        self.votes = min(self.votes + (confidence if class_id == self.class_id else -confidence), MOST_VOTES)
        if self.votes < 0:
            self.class_id, self.votes = class_id, -self.votes
        self._see(box, strong, now)

    cdef void _coast(self, float shift_x, float shift_y, float elapsed) noexcept:
        """Go unseen for a frame, taking part in the jolt that the others made."""
        self.misses = min(self.misses + 1, 1000)
        self._weaken()
        self.next_x += shift_x
        self.next_y += shift_y
        if elapsed > 0:
            self.vx += STEP_WEIGHT * shift_x / elapsed
            self.vy += STEP_WEIGHT * shift_y / elapsed

    cdef void _scale(self, float across, float down):
        """Move to a frame of another size, and stop."""
        self.x, self.width, self.still_x = self.x * across, self.width * across, self.still_x * across
        self.y, self.height, self.still_y = self.y * down, self.height * down, self.still_y * down
        self.course_x, self.parked_x = self.course_x * across, self.parked_x * across
        self.course_y, self.parked_y = self.course_y * down, self.parked_y * down
        self.size = sqrtf(max(self.width * self.height, 1))
        self.next_x, self.next_y, self.vx, self.vy = self.x, self.y, 0, 0
        self.is_pinned = self.is_held = False

    cdef inline float _nesting(self, Track other) noexcept:
        """The fraction of the smaller box that lies in the larger."""
        cdef float across = min((self.width + other.width) / 2 - fabsf(self.x - other.x), self.width, other.width)
        cdef float down = min((self.height + other.height) / 2 - fabsf(self.y - other.y), self.height, other.height)
        return max(across, 0) * max(down, 0) / min(self.size, other.size) ** 2

    cdef inline float _distance(self, const float *box, float x, float y) noexcept:
        return _length((box[0] + box[2]) / 2 - x, (box[1] + box[3]) / 2 - y) / self.size

    cdef inline float _miss(self, const float *box, float shift_x, float shift_y) noexcept:
        """How far a box lies from the shifted prediction."""
        return self._distance(box, self.next_x + shift_x, self.next_y + shift_y)

    cdef float _surprise(self, const float *box, double now) noexcept:
        """How far a box lies off the path from standing still to cruising on."""
        cdef float dx = (box[0] + box[2]) / 2 - self.x, dy = (box[1] + box[3]) / 2 - self.y
        cdef float speed = _length(self.cruise_x, self.cruise_y), along, across
        if speed == 0:
            return _length(dx, dy) / self.size
        along = (dx * self.cruise_x + dy * self.cruise_y) / speed
        across = (dx * self.cruise_y - dy * self.cruise_x) / speed
        along = 2 * along if along < 0 else 0.15 * max(along - speed * <float>(now - self.seen_at), 0)
        return _length(along, across) / self.size


cdef inline float _length(float x, float y) noexcept:
    return sqrtf(x * x + y * y)


cdef inline float _size(const float *box) noexcept:
    return sqrtf(_area(box))


cdef inline float _shared(const float *a, const float *b) noexcept:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


cdef inline float _area(const float *box) noexcept:
    return max((box[2] - box[0]) * (box[3] - box[1]), 1)
