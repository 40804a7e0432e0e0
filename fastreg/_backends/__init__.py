"""Two implementations of one protocol: the native kernels and the NumPy reference."""
