"""Writing that lasts, and that fails cleanly on a full disk."""

import math
import os
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, DTypeLike, NDArray

_MOST_ZEROS_IN_MEMORY = 64 << 20  # bytes


def sync_file(file: IO[bytes]) -> None:
    file.flush()
    _sync(file.fileno())


def sync(*paths: Path) -> None:
    """Put files, or the entries of folders, on disk."""
    for path in paths:
        if os.name == "posix" or path.is_file():  # Windows cannot open a folder, and journals it
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
            try:
                _sync(descriptor)
            finally:
                os.close(descriptor)


def write_array(file: IO[bytes], array: ArrayLike) -> None:
    """As `np.save`, whose own error on a full disk does not say so."""
    array = np.ascontiguousarray(array)
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
    file.write(array.reshape(-1).data)


def mapped(path: Path) -> NDArray[Any]:
    """Map a .npy file read-only, as a plain array, which is quicker to slice than a memmap."""
    return np.asarray(npy.open_memmap(path, "r"))


def large_zeros(shape: tuple[int, ...], dtype: DTypeLike, scratch: Path | None) -> NDArray[Any]:
    """Return zeros, backed by a nameless file when they are many."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= _MOST_ZEROS_IN_MEMORY:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=scratch) as file:
        values = np.memmap(file, dtype, "w+", shape=shape)
        if sys.platform == "linux":  # a mapped page that finds no room would kill the process
            os.posix_fallocate(file.fileno(), 0, values.nbytes)
    return np.asarray(values)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's own cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError:  # a network share does not take it
            os.fsync(descriptor)
    else:
        os.fsync(descriptor)
