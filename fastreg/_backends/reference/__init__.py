"""The NumPy backend, which the tests hold the native kernels to."""
