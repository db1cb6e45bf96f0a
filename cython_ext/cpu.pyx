"""Asks the CPU what it can run, before any vector code is loaded."""

from simd cimport cpu_vector_back_end


def vector_back_end():
    """Return "avx2", "neon" or ""."""
    return cpu_vector_back_end().decode()
