"""Threads that the service cannot do without."""

import os
import threading
import time
from collections.abc import Callable

from corefit.service import logs

_PAUSE_SECONDS = 1.0
_BROKEN = 70  # EX_SOFTWARE


def supervised(name: str, work: Callable[[], None]) -> threading.Thread:
    """Make a thread that starts `work` again whenever it raises, until it returns.

    If even that fails, the process ends, so that a service manager notices.
    """

    def run() -> None:
        try:
            while True:
                try:
                    return work()
                except Exception:
                    logs.exception("a thread failed, and starts again", thread=name)
                    time.sleep(_PAUSE_SECONDS)
        except BaseException:
            os._exit(_BROKEN)

    return threading.Thread(target=run, name=f"corefit {name}", daemon=True)
