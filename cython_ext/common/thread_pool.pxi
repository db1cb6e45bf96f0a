# Worker threads that divide the tasks of a frame. They spin between its steps and sleep between frames.
#
# The caller takes tasks too, and waits only for those that a worker has begun. So a worker that wakes late, or is
# missing after a fork, costs time but never stops a frame.

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int32_t, uint32_t

from simd cimport *

import threading


cdef enum:
    MOST_THREADS = 64

ctypedef void (*Task)(void *job, int index, int thread) noexcept nogil


cdef class ThreadPool:
    """`size` threads, counting the caller as thread 0."""

    cdef int size
    cdef PyThread_type_lock wake_locks[MOST_THREADS]
    cdef int32_t asleep[MOST_THREADS]
    cdef int32_t in_frame, stopped
    # Tickets count up across steps and may wrap; a step's tasks are tickets first..limit.
    cdef int32_t first, ticket, limit, finished
    cdef Task task
    cdef void *job

    def __init__(self, int size):
        for thread in range(1, min(size, MOST_THREADS)):
            self.wake_locks[thread] = PyThread_allocate_lock()
            if self.wake_locks[thread] == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.wake_locks[thread], WAIT_LOCK)
            threading.Thread(target=self.serve, args=(thread,), name="edge-runtime worker", daemon=True).start()
        self.size = min(size, MOST_THREADS)

    def __dealloc__(self):
        for thread in range(MOST_THREADS):
            if self.wake_locks[thread] != NULL:
                PyThread_free_lock(self.wake_locks[thread])

    def serve(self, int thread):
        """Take tasks until the pool is stopped."""
        with nogil:
            while not counter_read(&self.stopped):
                if counter_read(&self.in_frame):
                    if not self.take_task(thread):
                        yield_core()
                    continue
                counter_add(&self.asleep[thread], 1)
                # A call that came just before the flag went up would be missed, so look once more.
                if counter_read(&self.in_frame) or counter_read(&self.stopped):
                    if counter_replace(&self.asleep[thread], 1, 0):
                        continue
                PyThread_acquire_lock(self.wake_locks[thread], WAIT_LOCK)

    cdef bint take_task(self, int thread) noexcept nogil:
        """Run one task if any is left, and say whether one was."""
        cdef int32_t ticket = counter_read(&self.ticket)
        if ticket == counter_read(&self.limit):
            return False
        if counter_replace(&self.ticket, ticket, <int32_t>(<uint32_t>ticket + 1)):
            self.task(self.job, <int32_t>(<uint32_t>ticket - <uint32_t>self.first), thread)
            counter_add(&self.finished, 1)
        return True

    cdef void run(self, Task task, void *job, int count) noexcept nogil:
        """Run task(job, 0..count), and return when all are done."""
        cdef int index
        if self.size == 1:
            for index in range(count):
                task(job, index, 0)
            return
        self.task, self.job, self.first = task, job, self.limit
        counter_add(&self.limit, count)
        while self.take_task(0):
            pass
        while counter_read(&self.finished) != self.limit:
            yield_core()

    cdef void wake(self, int32_t *reason) noexcept nogil:
        cdef int thread
        counter_replace(reason, 0, 1)
        for thread in range(1, self.size):
            if counter_replace(&self.asleep[thread], 1, 0):
                PyThread_release_lock(self.wake_locks[thread])

    cdef void begin_frame(self) noexcept nogil:
        self.wake(&self.in_frame)

    cdef void end_frame(self) noexcept nogil:
        counter_replace(&self.in_frame, 1, 0)

    cdef void stop(self) noexcept nogil:
        self.wake(&self.stopped)
