"""Compiled kernels, one folder per back end. Import them through `edge_runtime.native`."""
