# The one native call: composes the kernels for a frame, on buffers that are kept from frame to frame.
# Needs Buffer, Engine, Image, ThreadPool and select.pxi.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from boost.channels cimport channel_memory
from boost.objects cimport (
    MOST_PROPOSALS, Objects, best_first_logit, evidence_terms, fuse_evidence, group_hits, is_crowd, merge_objects,
    verify_object,
)
from boost.pyramid cimport Search, Tile, hit_box, level_step, plan_tiles, search_tile
from boost.scan cimport Hit, Hits, Span, hit_of
from boost.verifier cimport Verifier, verifier_memory
from boxes.geometry cimport BOX_UNIT, Box, FloatBox
from boxes.selection cimport Selection, select_candidates, selection_memory
from boxes.suppress cimport suppressor_memory
from common.memory cimport address_of, round_up
from image.colour cimport Conversion, band_count, convert_band, finish_octaves
from image.octaves cimport UNIT
from simd cimport *

import numpy as np


cpdef enum Step:
    # What `Workspace.run` does, in order. It can stop after any of them.
    SCAN
    PROPOSE
    VERIFY
    SUPPRESS

ctypedef struct Job:
    Search search
    const Conversion *frame
    const Verifier *network
    Tile *tiles
    int tile_count
    uint8_t *thread_memory
    Py_ssize_t thread_bytes
    Hits hits
    Objects proposals
    Objects objects
    int proposal_limit
    int verified  # proposals, before the batch in hand
    Selection selection
    int32_t recheck_above
    const float *fusion
    FloatBox *boxes
    float *logits
    uint8_t *sorting
    int selected
    Step until
    bint timed


cdef void convert_task(void *job, int band, int thread) noexcept nogil:
    convert_band((<Job *>job).frame, band)


cdef inline uint8_t *memory_of(const Job *job, int thread) noexcept nogil:
    return job.thread_memory + thread * job.thread_bytes


cdef void search_task(void *address, int tile, int thread) noexcept nogil:
    cdef Job *job = <Job *>address
    search_tile(&job.search, job.frame.image, &job.tiles[tile], memory_of(job, thread), &job.hits, job.timed)


cdef void first_pass_task(void *address, int row, int thread) noexcept nogil:
    cdef Job *job = <Job *>address
    verify_object(job.network, job.frame.image, &job.proposals, job.verified + row, True, memory_of(job, thread))


cdef void second_pass_task(void *address, int row, int thread) noexcept nogil:
    cdef Job *job = <Job *>address
    if best_first_logit(&job.objects, row) >= job.recheck_above:
        verify_object(job.network, job.frame.image, &job.objects, row, False, memory_of(job, thread))


@cython.final
@cython.no_gc_clear
cdef class Workspace:
    """The memory and threads for one frame at a time. After `run`, it holds that frame's results."""

    cdef readonly Image image
    cdef readonly bint is_full  # whether the last frame was a crowd of more than MOST_PROPOSALS
    cdef Engine engine
    cdef ThreadPool pool
    cdef Job job
    cdef Buffer first_levels, regions, spans, tiles, thread_memory, keys, sorting, boxes, logits
    cdef Buffer proposal_boxes, proposal_evidence, object_boxes, object_evidence
    cdef double clock[6]  # when the run began, and when conversion, search, grouping, verifying and selecting ended

    def __init__(self, Engine engine not None, int threads):
        self.image, self.engine, self.pool = Image(), engine, ThreadPool(max(threads, 1))
        self.first_levels, self.regions, self.spans, self.tiles, self.thread_memory = [Buffer() for _ in range(5)]
        self.keys, self.sorting, self.boxes, self.logits = [Buffer() for _ in range(4)]
        self.proposal_boxes, self.proposal_evidence, self.object_boxes, self.object_evidence = [
            Buffer() for _ in range(4)
        ]
        self.job.frame, self.job.network = &self.image.frame, &engine.network
        self.job.search.first_levels = <int *>self.first_levels.reserve(engine.cascade_count * sizeof(int))
        self.job.proposals.classes = self.job.objects.classes = engine.network.classes
        self.reserve_hits(4096)

    def __dealloc__(self):
        if self.pool is not None:
            self.pool.stop()

    cdef int reserve_hits(self, int32_t count) except -1:
        """Any hit may become an object. Pages that no frame reaches are never touched."""
        if not 0 < count < 1 << 26:
            raise MemoryError("too many windows passed the cascades")
        cdef Job *job = &self.job
        job.hits.capacity = 0  # until all the memory is there
        job.hits.keys = <uint64_t *>self.keys.reserve(2 * <Py_ssize_t>count * sizeof(uint64_t))
        cdef Py_ssize_t limit = min(count, <int>MOST_PROPOSALS), scores = limit * job.network.classes
        job.proposals.boxes = <Box *>self.proposal_boxes.reserve(limit * sizeof(Box))
        job.objects.boxes = <Box *>self.object_boxes.reserve(limit * sizeof(Box))
        job.proposals.evidence = <int32_t *>self.proposal_evidence.reserve(3 * scores * sizeof(int32_t))
        job.objects.evidence = <int32_t *>self.object_evidence.reserve(3 * scores * sizeof(int32_t))
        job.boxes = <FloatBox *>self.boxes.reserve(limit * sizeof(FloatBox))
        job.logits = <float *>self.logits.reserve(scores * sizeof(float))
        job.sorting = self.sorting.reserve(max(selection_memory(limit, job.network.classes), suppressor_memory(count)))
        job.hits.capacity = count
        return 0

    cdef int plan_search(self, int effort, double min_size, regions) except -1:
        cdef Job *job = &self.job
        self.engine.start_search(&job.search, self.image.width, self.image.height, effort, min_size)
        job.search.regions, job.search.region_count = NULL, 0
        if regions is not None:
            regions = to_box_units(regions)
            job.search.regions, job.search.region_count = <Box *>self.regions.reserve(regions.nbytes), len(regions)
            memcpy(self.regions.start, address_of(regions), regions.nbytes)
        cdef Span *spans = <Span *>self.spans.reserve((job.search.region_count + 1) * sizeof(Span))
        cdef int index, capacity = -1
        job.tile_count = max(job.tile_count, 64)
        while capacity < job.tile_count:
            capacity = job.tile_count
            job.tiles = <Tile *>self.tiles.reserve(capacity * sizeof(Tile))
            job.tile_count = plan_tiles(&job.search, self.pool.size, spans, job.tiles, capacity)
        cdef Py_ssize_t size = verifier_memory(job.network)
        for index in range(job.tile_count):
            size = max(size, channel_memory(job.tiles[index].columns, job.tiles[index].rows))
        job.thread_bytes = round_up(size, 64)
        job.thread_memory = self.thread_memory.reserve(job.thread_bytes * self.pool.size)
        return 0

    cdef int plan_objects(self, int effort, double min_size) except -1:
        cdef Job *job = &self.job
        settings = self.engine.model.efforts[effort]
        job.recheck_above, job.fusion = settings.recheck_above, <const float *>address_of(settings.fusion)
        job.proposal_limit = self.engine.proposal_limit(self.image.width, self.image.height, effort, min_size)
        return 0

    cdef inline void note_time(self, int index) noexcept nogil:
        if self.job.timed:
            self.clock[index] = clock_seconds()

    cdef void verify_proposals(self) noexcept nogil:
        """Verify the best proposals, and more for as long as the frame proves a crowd. Forget the rest."""
        cdef Job *job = &self.job
        cdef int stop = min(job.proposal_limit, job.proposals.count)
        job.verified = 0
        while job.verified < stop:
            self.pool.run(first_pass_task, job, stop - job.verified)
            job.verified = stop
            if stop < job.proposals.count and is_crowd(&job.proposals, stop):
                stop = min(2 * stop, job.proposals.count)
        job.proposals.count, self.is_full = stop, stop == MOST_PROPOSALS

    cdef bint process(self) noexcept nogil:
        """Return False if the hits did not fit."""
        cdef Job *job = &self.job
        job.hits.count = job.proposals.count = job.objects.count = job.selected = 0
        self.pool.run(convert_task, job, band_count(job.frame.image))
        finish_octaves(job.frame.image)
        self.note_time(1)
        self.pool.run(search_task, job, job.tile_count)
        self.note_time(2)
        if not 0 <= job.hits.count <= job.hits.capacity:
            return False
        if job.until >= PROPOSE:
            group_hits(&job.search, &job.hits, &job.proposals, job.sorting)
        if job.until == PROPOSE:
            job.proposals.count = min(job.proposals.count, job.proposal_limit)
        self.note_time(3)
        if job.until >= VERIFY:
            self.verify_proposals()
            merge_objects(&job.search, &job.proposals, &job.objects, job.sorting)
            self.pool.run(second_pass_task, job, job.objects.count)
            fuse_evidence(&job.objects, job.fusion, job.boxes, job.logits)
        self.note_time(4)
        if job.until >= SUPPRESS:
            job.selected = select_candidates(
                job.boxes, job.logits, job.objects.count, job.objects.classes, &job.selection, job.sorting
            )
        self.note_time(5)
        return True

    def run(
        self, frame, int effort, double min_size=0, regions=None, Step until=VERIFY,
        float threshold=0, float overlap=1, duplicate_limits=None, bint timed=False,
    ):
        """Take a frame that is not empty up to a step. At SUPPRESS, return its xyxy, confidence and class_id."""
        cdef Job *job = &self.job
        cdef bint done = False
        job.until, job.timed = until, timed
        self.note_time(0)
        self.pool.begin_frame()  # first, so that the workers wake while this thread plans
        try:
            self.image.attach(frame)
            self.plan_search(effort, min_size, regions)
            self.plan_objects(effort, min_size)
            job.selection = Selection(
                threshold, overlap, limits_of(duplicate_limits, job.network.classes), job.search.width, job.search.height
            )
            while not done:
                with nogil:
                    done = self.process()
                if not done:
                    self.reserve_hits(job.hits.count + job.hits.count // 2)
        finally:
            self.pool.end_frame()
        if until == SUPPRESS:
            return gather_selection(job.boxes, job.objects.count, <uint64_t *>job.sorting, job.selected)

    def hits(self):
        """Return each passing window's xyxy (unclipped), margin and cascade. After PROPOSE they are best first."""
        cdef int index, count = self.job.hits.count
        cdef Hit hit
        table = np.empty((count, 6), np.int32)
        cdef int32_t[:, ::1] rows = table
        for index in range(count):
            hit = hit_of(self.job.hits.keys[index])
            (<Box *>&rows[index, 0])[0] = hit_box(&self.job.search, hit)
            rows[index, 4], rows[index, 5] = hit.margin, hit.cascade
        return table[:, :4].astype(np.float32) / BOX_UNIT, table[:, 4], table[:, 5]

    def proposals(self):
        """Return the proposals' (n, 4) boxes: as grouped after PROPOSE, moved once after VERIFY."""
        return self.proposal_boxes.copy(np.int32, (self.job.proposals.count, 4)).astype(np.float32) / BOX_UNIT

    def candidates(self):
        """Return (n, 4) boxes and (n, classes) calibrated logits."""
        count = self.job.objects.count
        return self.boxes.copy(np.float32, (count, 4)), self.logits.copy(np.float32, (count, self.job.objects.classes))

    def evidence(self):
        """Return the (n, classes, 3) terms behind the candidates' logits."""
        result = np.empty((self.job.objects.count, self.job.objects.classes, 3), np.float32)
        cdef float[:, :, ::1] terms = result
        cdef int row, class_id
        for row in range(terms.shape[0]):
            for class_id in range(terms.shape[1]):
                evidence_terms(&self.job.objects, row, class_id, &terms[row, class_id, 0])
        return result

    def measurements(self):
        """Return a timed run's five spans in seconds, its counts of hits, proposals and candidates, and its tiles.

        A tile is (step in pixels, windows, trees run, seconds on channels, seconds on the scan).
        """
        cdef Job *job = &self.job
        return (
            [self.clock[index + 1] - self.clock[index] for index in range(5)],
            (job.hits.count, job.proposals.count, job.objects.count),
            [
                (<double>level_step(tile.level) / UNIT, tile.windows, tile.trees, tile.channel_seconds, tile.scan_seconds)
                for tile in job.tiles[: job.tile_count]
            ],
        )
