"""The first run compiles what it needs. Say so, and let a second core compile ahead of it."""

import atexit
import logging
import multiprocessing
import subprocess
import sys
from contextlib import suppress
from typing import Any

from numba.core import event

from corefit.engine.kernels.cache import is_cold
from corefit.machine import usable_cores

# Most fits come to these after their own search, in about this order.
_COMMON = ("sampling", "extent", "strata", "calibration", "farthest", "neighbours")
_AHEAD = f"""
from corefit.engine.kernels import compiler, first_run
first_run.LISTENER.has_heard = True
for name in {_COMMON}:
    compiler.load_module("corefit.engine.kernels." + name)
"""


class _Listener(event.Listener):  # type: ignore[misc]
    """Hears of every compile, but not of a kernel that is read from the cache."""

    has_heard = False

    def on_start(self, _: Any) -> None:
        if self.has_heard:
            return
        self.has_heard = True
        logging.getLogger("corefit.compile").info(
            "compiling for this machine, which takes some seconds and happens only once"
        )
        if usable_cores() > 1 and multiprocessing.parent_process() is None and is_cold():
            with suppress(OSError):
                quiet = subprocess.DEVNULL
                ahead = subprocess.Popen(
                    [sys.executable, "-P", "-c", _AHEAD], stdin=quiet, stdout=quiet, stderr=quiet
                )
                atexit.register(_end, ahead)

    def on_end(self, _: Any) -> None:
        pass


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()  # Numba puts each file of its cache in place whole
    process.wait()


LISTENER = _Listener()
