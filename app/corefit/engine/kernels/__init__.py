"""The only place for Numba. Kernels release the GIL, start no threads and trust their input."""
