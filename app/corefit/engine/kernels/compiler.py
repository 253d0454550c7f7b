"""Compile kernels for exactly the types in their annotations, so no request can add one."""

import importlib
import threading
from collections.abc import Callable
from functools import update_wrapper
from itertools import product
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core import event

from corefit.engine.arrays import WRITABLE
from corefit.engine.interruption import checkpoint
from corefit.engine.kernels.cache import ENGINE, fingerprint, kernel_files
from corefit.engine.kernels.first_run import LISTENER
from corefit.engine.kernels.linking import Inner

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# These let sums vectorize and fuse. Unlike fastmath=True they keep infinities meaningful.
_FASTMATH = {"reassoc", "contract", "nsz"}
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_compiling = threading.Lock()


class Kernel(Generic[_P, _R]):
    """A function called from Python, compiled or read from the cache on its first call."""

    def __init__(self, function: Callable[_P, _R], fastmath: set[str] | bool) -> None:
        self._function = function
        self._fastmath = fastmath
        self._compiled: Callable[..., _R] | None = None
        self._read_arrays: list[int] = []
        update_wrapper(self, function)
        function.__qualname__ += f"_{fingerprint()}"  # names its files in Numba's cache

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        checkpoint()
        compiled = self._compiled or self.load()
        packed = list(args)
        for at in self._read_arrays:  # a strided view would otherwise match no signature
            packed[at] = np.ascontiguousarray(packed[at])
        return compiled(*packed, **kwargs)

    def __reduce__(self) -> str:
        return self._function.__name__  # travels to a cluster by name

    def load(self) -> Callable[..., _R]:
        """Compile every signature. Other argument types then raise a TypeError."""
        with _compiling:
            if self._compiled is None:
                hints = get_type_hints(self._function, include_extras=True)
                hints.pop("return", None)
                choices = [_numba_types(hint) for hint in hints.values()]
                self._read_arrays = [
                    at
                    for at, (kind, *_) in enumerate(choices)
                    if isinstance(kind, numba.types.Array) and not kind.mutable
                ]
                options = {"nogil": True, "cache": True, "error_model": "numpy"}
                compiled = numba.njit(list(product(*choices)), fastmath=self._fastmath, **options)
                with event.install_listener("numba:compile", LISTENER):
                    self._compiled = compiled(self._function)
            return self._compiled


def kernel(function: Callable[_P, _R]) -> Kernel[_P, _R]:
    """Declare a kernel whose sums may be reordered. Annotate it from `engine.arrays`."""
    return Kernel(function, _FASTMATH)


def ordered_kernel(function: Callable[_P, _R]) -> Kernel[_P, _R]:
    """Declare a kernel whose arithmetic must run exactly as written."""
    return Kernel(function, False)


def helper(function: _Function) -> _Function:
    """Declare a function that only kernels call. It takes its caller's fastmath flags."""
    return cast(_Function, Inner(function, error_model="numpy", forceinline=True))


def subroutine(function: _Function) -> _Function:
    """Declare a large function that only kernels call. Unlike a helper it is not inlined."""
    return cast(_Function, Inner(function, error_model="numpy", fastmath=_FASTMATH))


def module_names() -> list[str]:
    """List the kernel modules, so that several processes can share a cold compile."""
    paths = (path.relative_to(ENGINE).with_suffix("") for path in kernel_files())
    return [".".join(["corefit.engine", *path.parts]) for path in paths]


def load_module(name: str) -> None:
    """Compile one module's kernels, or read them from the cache."""
    for member in vars(importlib.import_module(name)).values():
        if isinstance(member, Kernel):
            member.load()


def _numba_types(hint: Any) -> list[Any]:
    if hint in _SCALARS:
        return [_SCALARS[hint]]
    layout, *marks = hint.__metadata__
    readonly = WRITABLE not in marks
    return [
        numba.types.Array(numba.from_dtype(np.dtype(dtype)), layout.ndim, "C", readonly=readonly)
        for dtype in layout.dtypes
    ]
