"""Following boxes from frame to frame by their centres and velocities.

As in ByteTrack, a track is confirmed by strong boxes, those over the threshold, and goes on with weak ones too.

Objects on a belt look alike and move together, and frames go missing, so the nearest box is often the neighbour's. Two
things guard against that. A step costs little if it lies between standing still and the track's cruising speed, and
much if it goes backwards. And when most tracks miss their predictions, one shift that explains them all is sought
before they are matched.

A detector's scores waver where the picture does not. So before a track starts, moves off or ends, the picture
is asked.
"""

from libc.math cimport INFINITY, fabsf, logf
from libc.stdint cimport int64_t

import numpy as np

include "tracking/patches.pxi"
include "tracking/polygon.pxi"
include "tracking/track.pxi"

# Gates bound the cost of a match, in object sizes. Wider ones lose fewer tracks, and swap more.
cdef float GATE = 1.1
cdef float NEW_TRACK_GATE = 1.8  # its velocity is not known yet
cdef float NARROW_GATE = 0.6  # for a weak box, or a track that is overdue
cdef float GATE_PER_STEP = 0.35  # a fast object's place is less certain
cdef float MAX_SHIFT = 5  # the longest first step, or jolt of a belt
cdef float CLOSE = 0.3  # within this, a box bears a shift out
# Costs that are added to a distance. They settle who gets a box that two tracks want.
cdef float OTHER_CLASS = 0.3
cdef float MISSED = 0.15
cdef float TENTATIVE = 0.15
cdef float WEAK = 0.5
cdef float DOUBT = 0.5  # times (1 - confidence)
# A shift is sought from a few tracks and scored on some more: more of either is surer, and slower in a crowd.
cdef int SHIFT_SEEDS = 3
cdef int MOST_VOTERS = 16

# A detector may give one object several boxes. Lower limits merge more of them, and more objects that truly overlap.
cdef float TWIN_OVERLAP = 0.7  # IoU, for boxes of different classes
cdef float NESTED = 0.6  # the fraction of the smaller box that lies in the larger, for boxes of one class
cdef float FAINTER = 0.8  # of the other's confidence
cdef int NESTED_RUN = 4  # times `confirm`: strong boxes in a row that confirm a track within or around another

cdef enum:  # the roles of a box
    OWN
    SHADOW  # nested with a much stronger box: it may carry a track that is in view through an occlusion, no more
    TWIN  # a stronger box under another class

cdef int TENTATIVE_MISSES = 3  # frames without a box that end a tentative track
cdef int MIN_MISSES = 5  # and at least these for a confirmed one, so that a slow camera gives it a chance too
cdef int STRONG_HITS_LAPSE = 10  # frames without a strong box, after which a tentative track starts counting anew
# Strong boxes in a row that confirm a track where the picture has not changed. Fewer let noise start one.
cdef int UNCHANGED_RUN = 60
cdef float PARKED_LINGER = 5  # times `linger`: longer bridges more occlusions, and reports a removal later
cdef float ASK_EVERY = 0.5  # seconds between questions about one missing track


cdef class Tracker:
    """Gives ids to boxes.

    A track is confirmed by `confirm` strong boxes, and ends when it has been missing for `linger` seconds and several
    frames. `appearance` answers `was_there`, `is_still_there` and `explains_absence` for a track. With
    `merges_classes`, a box that repeats a stronger one under another class gets no track.
    """

    cdef readonly list tracks
    cdef readonly list ended  # tracks that the last update removed, tentative ones included
    cdef readonly list unsure  # rows of the last boxes whose tentative tracks further strong boxes would confirm
    cdef readonly bint settled  # the same boxes again would change nothing, so `rest` may stand in for `update`
    cdef readonly int64_t confirmed
    cdef int confirm
    cdef bint merges_classes
    cdef float linger, width, height
    cdef double now
    cdef object appearance
    cdef const float[:, ::1] boxes
    cdef const float[::1] confidence
    cdef const int64_t[::1] classes
    cdef bytearray roles
    cdef int strong
    cdef float shift_x, shift_y

    def __init__(self, int confirm, float linger, bint merges_classes, appearance):
        self.confirm, self.linger, self.merges_classes, self.appearance = confirm, linger, merges_classes, appearance
        self.tracks, self.ended, self.unsure = [], [], []
        self.width = self.height = 1

    def resume(self, float width, float height, float grace):
        """Carry the tracks over an outage or to a new frame size; allow them `grace` seconds to reappear."""
        cdef Track track
        self.tracks = [track for track in self.tracks if track.id]
        for track in self.tracks:
            track._scale(width / self.width, height / self.height)
            track.grace_until = self.now + grace
        self.width, self.height, self.settled, self.unsure = width, height, False, []

    def rest(self, double now):
        """Take the same boxes again, once `settled`."""
        cdef Track track
        self.now = now
        for track in self.tracks:
            track.vx *= 1 - STEP_WEIGHT
            track.vy *= 1 - STEP_WEIGHT
            track._stay(now)

    def update(
        self,
        const float[:, ::1] boxes not None,
        const float[::1] confidence not None,
        const int64_t[::1] classes not None,
        int strong,
        double now,
    ):
        """Take the (n, 4) boxes seen at `now` seconds, the `strong` ones first; return (n,) ids, or -1."""
        cdef int count = boxes.shape[0], index
        cdef float elapsed = now - self.now
        cdef Track track
        if boxes.shape[1] != 4 or confidence.shape[0] != count or classes.shape[0] != count or not 0 <= strong <= count:
            raise ValueError("boxes, confidence and classes do not fit together")
        self.boxes, self.confidence, self.classes, self.strong, self.now = boxes, confidence, classes, strong, now
        self.roles = bytearray(count)
        for index in range(count):
            self.roles[index] = self._role(index)
        for track in self.tracks:
            track.next_x += track.vx * elapsed
            track.next_y += track.vy * elapsed
            track.match = -1
        cdef list owners = [None] * count
        self._find_common_shift()
        self._match(owners)

        for track in self.tracks:
            index = track.match
            if index < 0:
                track._coast(self.shift_x, self.shift_y, elapsed)
            else:
                self._follow(track, index)
        self.settled, self.unsure = True, []
        self._end_lost_tracks()
        result = np.empty(count, np.int64)
        cdef int64_t[::1] ids = result
        for index in range(count):
            if owners[index] is None and self.roles[index] != OWN:
                ids[index] = -1
                continue
            track = owners[index]
            if track is None:
                track = self._start_track(index, confidence[index])
            if not track.id:
                self._try_to_confirm(track)
            if not track.id and track.strong_run:
                self.unsure.append(index)
            ids[index] = track.id or -1
        return result

    cdef void _follow(self, Track track, int index):
        """A detector may draw a still object's box now here, now there. Its track moves only if the picture does."""
        cdef const float *box = &self.boxes[index, 0]
        track.is_held = False
        if track._leaves_pin(box):
            track.is_held = track.is_pinned = self.appearance.is_still_there(track)
        if track.is_held:
            box = track.pin
        track._follow(box, self.confidence[index], self.classes[index], self._is_strong(index), self.now)

    cdef unsigned char _role(self, int index) noexcept:
        cdef int other
        cdef float shared
        cdef const float *box = &self.boxes[index, 0]
        cdef const float *better
        for other in range(index):
            better = &self.boxes[other, 0]
            shared = _shared(box, better)
            if self.classes[other] != self.classes[index]:
                if self.merges_classes and shared > TWIN_OVERLAP * (_area(box) + _area(better) - shared):
                    return TWIN
            elif shared > NESTED * min(_area(box), _area(better)):
                if self.confidence[index] < FAINTER * self.confidence[other]:
                    return SHADOW
        return OWN

    cdef inline bint _is_strong(self, int index) noexcept:
        return index < self.strong and self.roles[index] == OWN

    cdef float _support(self, list voters, float shift_x, float shift_y, bint are_new) noexcept:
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
                surprise += track._surprise(&self.boxes[nearest, 0], self.now)
                surprise += 0.1 * _length(shift_x, shift_y) / track.size
        if agreed < 2 - are_new or 2 * agreed < len(voters):
            return -INFINITY
        if are_new and self._were_in_view(shift_x, shift_y) > agreed:
            return -INFINITY
        # Surprise saturates: a pattern of gaps that fits outweighs it, but it settles even spacing.
        return fit / len(voters) - surprise / (surprise + agreed)

    cdef int _were_in_view(self, float shift_x, float shift_y) noexcept:
        """Count the strong boxes that would have lain within the last frame, had all moved by this shift."""
        cdef int index, count = 0
        cdef const float *box
        for index in range(self.strong):
            box = &self.boxes[index, 0]
            count += self.roles[index] == OWN and shift_x <= box[0] and box[2] <= self.width + shift_x and (
                shift_y <= box[1] and box[3] <= self.height + shift_y
            )
        return count

    cdef void _find_common_shift(self):
        cdef Track track
        cdef int index, seed
        cdef float dx, dy, score, best
        cdef const float *box
        self.shift_x = self.shift_y = 0
        cdef list seen = [track for track in self.tracks if not track.misses and (track.id or track.strong_hits)]
        # The head of an evenly spaced row tells its direction: objects come in at an edge, not in mid-picture.
        cdef bint are_new = 0 < len(seen) < min(self.strong, MOST_VOTERS)
        for track in seen:
            are_new &= track.hits == 1 and not (track.cruise_x or track.cruise_y)
        if len(seen) < 2 - are_new:
            return
        if len(seen) > MOST_VOTERS:
            seen = seen[:: len(seen) // MOST_VOTERS + 1]
        best = max(self._support(seen, 0, 0, False), 0)
        track = seen[0]
        if best > 0.75 or (len(seen) == 1 and self._nearest_miss(track) < MOVING):
            return
        for seed in range(min(SHIFT_SEEDS, len(seen))):
            track = seen[(2 * seed + 1) * len(seen) // (2 * min(SHIFT_SEEDS, len(seen)))]
            for index in range(self.strong):
                box = &self.boxes[index, 0]
                if track._miss(box, 0, 0) > MAX_SHIFT:
                    continue
                dx = (box[0] + box[2]) / 2 - track.next_x
                dy = (box[1] + box[3]) / 2 - track.next_y
                score = self._support(seen, dx, dy, are_new)
                if score > best:
                    best, self.shift_x, self.shift_y = score, dx, dy

    cdef float _nearest_miss(self, Track track) noexcept:
        cdef int index
        cdef float least = INFINITY
        for index in range(self.boxes.shape[0]):
            least = min(least, track._miss(&self.boxes[index, 0], 0, 0))
        return least

    cdef void _match(self, list owners):
        """Pair tracks with boxes, cheapest first."""
        cdef Track track
        cdef int index, number
        cdef float cost
        cdef list pairs = []
        for number, track in enumerate(self.tracks):
            for index in range(self.boxes.shape[0]):
                cost = self._cost(track, index)
                if cost < INFINITY:
                    pairs.append((cost, number, index))
        pairs.sort()
        for _, number, index in pairs:
            track = self.tracks[number]
            if track.match < 0 and owners[index] is None and not self._would_stray(track, index):
                track.match, owners[index] = index, track

    cdef bint _would_stray(self, Track track, int index) except -1:
        """A parked object whose own box has lapsed must not jump to a neighbour's."""
        if not track.is_parked() or track._distance(&self.boxes[index, 0], track.x, track.y) < 2 * STILL_RADIUS:
            return False
        return self.appearance.is_still_there(track)

    cdef float _cost(self, Track track, int index) noexcept:
        """Return what speaks against a match: infinite beyond the track's gate."""
        cdef const float *box = &self.boxes[index, 0]
        cdef float miss = track._miss(box, self.shift_x, self.shift_y), moved = track._distance(box, track.x, track.y)
        if min(miss, moved) > MAX_SHIFT or self.roles[index] == TWIN or (self.roles[index] == SHADOW and track.misses):
            return INFINITY
        cdef bint is_strong = self._is_strong(index), is_other = self.classes[index] != track.class_id
        cdef float resized = fabsf(logf(_size(box) / track.size))
        cdef float unlike = (0.5 + 0.5 * is_other) * resized + OTHER_CLASS * is_other
        cdef float cost = miss if self.shift_x or self.shift_y else (miss + track._surprise(box, self.now)) / 2
        cdef float slack = GATE_PER_STEP * track.step / track.size, least = min(cost, miss, moved)
        cdef float gate = NARROW_GATE if not is_strong else NEW_TRACK_GATE if track.hits == 1 else GATE
        if track.misses:  # it may have stayed where it was last seen, or parked, though hardly at speed
            if track.is_parked():
                moved = min(moved, track._distance(box, track.parked_x, track.parked_y))
            else:
                moved += max(track.step / track.size - NARROW_GATE, 0)
            least = min(cost, miss, moved)
            cost = min(cost, moved + MISSED) + MISSED
            if self._is_overdue(track):
                gate, slack, least = NARROW_GATE, 0, moved
        if track.leapt and not track.id:
            gate, least = CLOSE, miss
        if least + unlike >= gate + slack:
            # An object seen once may be a fast one. It gets a like box that no other track wants.
            if not (track.hits == 1 and track.strong_run and is_strong and unlike < CLOSE and moved < MAX_SHIFT):
                return INFINITY
            return 2 * MAX_SHIFT + moved
        cost += DOUBT * (1 - self.confidence[index])
        if not is_strong:
            return cost + unlike + WEAK
        # A stray second box must not take an object from its confirmed track.
        return cost + unlike + (0 if track.id else TENTATIVE if track.strong_hits else WEAK)

    cdef inline bint _is_overdue(self, Track track) noexcept:
        return track.misses >= MIN_MISSES and self.now - track.seen_at > self.linger and self.now >= track.grace_until

    cdef void _end_lost_tracks(self):
        cdef Track track
        cdef list kept = []
        self.ended = []
        for track in self.tracks:
            if track.misses and self._is_lost(track):
                self.ended.append(track)
            else:
                self.settled &= not track.misses
                kept.append(track)
        self.tracks = kept

    cdef bint _is_lost(self, Track track) except -1:
        if not track.id:
            return track.leapt or track.misses >= TENTATIVE_MISSES
        if not self._is_overdue(track):
            return False
        cdef float allowed = self.linger * (PARKED_LINGER if track.is_parked() else 1)
        if self.now - track.asked_at >= ASK_EVERY or self.now - track.excused_at > allowed:
            track.asked_at = self.now
            if self.appearance.explains_absence(track):
                track.excused_at = self.now
        return self.now - track.excused_at > allowed

    cdef Track _start_track(self, int index, float confidence):
        """Begin a track at the velocity of its nearest neighbour, as on a belt or a road."""
        cdef Track other, track = Track.__new__(Track)
        cdef float distance, least = INFINITY
        track._start(&self.boxes[index, 0], self.classes[index], index < self.strong, self.now)
        track.votes = confidence
        for other in self.tracks:
            distance = _length(other.x - track.x, other.y - track.y)
            if other.hits > 1 and not other.misses and (other.id or other.strong_hits) and distance < least:
                least = distance
                track.vx, track.vy = other.vx, other.vy
                track.cruise_x, track.cruise_y = other.cruise_x, other.cruise_y
        self.tracks.append(track)
        return track

    cdef void _try_to_confirm(self, Track track):
        track.path.append(track.box)
        if len(track.path) > 2 * self.confirm + 64:
            del track.path[self.confirm + 32]
        if track.since_strong >= STRONG_HITS_LAPSE:
            track.strong_hits = 0
        if track.strong_run and track.strong_hits >= self.confirm and not self._may_repeat(track):
            if track.strong_run >= UNCHANGED_RUN or not self.appearance.was_there(track):
                self.confirmed += 1
                track.id = self.confirmed
                return
        self.settled &= not track.strong_hits

    cdef bint _may_repeat(self, Track track) noexcept:
        """Whether a tentative track may be a second one on a confirmed track's object."""
        cdef Track other
        if track.strong_run < NESTED_RUN * self.confirm:
            for other in self.tracks:
                if other.id and other.class_id == track.class_id and other.misses < TENTATIVE_MISSES:
                    if track._nesting(other) > NESTED:
                        return True
        return False
