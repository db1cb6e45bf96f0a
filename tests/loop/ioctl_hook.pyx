# Preloaded into a test's process, this hands V4L2's ioctl calls to the function that the test stores in `handler`.

from libc.errno cimport errno

cdef extern from "<sys/syscall.h>" nogil:
    enum: SYS_ioctl

cdef extern from "<unistd.h>" nogil:
    long syscall(long number, ...)

ctypedef int (*Handler)(unsigned int request, void *argument) noexcept nogil
cdef public Handler handler


cdef public int ioctl(int descriptor, unsigned long request, void *argument) noexcept nogil:
    global errno
    if handler == NULL or (request >> 8) & 0xFF != ord("V"):
        return syscall(SYS_ioctl, descriptor, request, argument)
    cdef int error = handler(request, argument)
    errno = error
    return -1 if error else 0
