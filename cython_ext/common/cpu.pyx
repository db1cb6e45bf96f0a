"""Asks the CPU what it can run, before any vector code is loaded."""

from simd cimport cpu_vector_back_ends


def vector_back_ends():
    """Return those that it can run, fastest first. Each can run all that follow it."""
    return cpu_vector_back_ends().decode().split()
