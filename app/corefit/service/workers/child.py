"""A worker's own side: take an order, report progress, reply, and die with the parent."""

import importlib
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from corefit.formats.reader import load_readers
from corefit.service import logs
from corefit.service.settings import Settings
from corefit.service.workers.orders import Failure, Progress, explained

_REPORT_SECONDS = 0.1
_IDLE_SECONDS = 2.0


class _Line:
    """Keeps only the latest progress, so that reporting costs a job next to nothing."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()
        self._progress: Progress | None = None

    def report(self, fraction: float, stage: str, gap: float | None) -> None:
        self._progress = Progress(float(fraction), stage, None if gap is None else float(gap))

    def reply(self, reply: object) -> None:
        with self._sending:
            self._progress = None
            self._pipe.send((reply,))

    def watch_parent(self) -> None:
        """Runs on a thread. Kernels release the interpreter, so it runs during them too."""
        parent = multiprocessing.parent_process()
        sent = None
        try:
            while parent is not None and parent.is_alive():
                with self._sending:
                    if (latest := self._progress) is not None and latest is not sent:
                        self._pipe.send(sent := latest)
                parent.join(_REPORT_SECONDS)
        finally:
            os._exit(1)


def serve(pipe: Connection, settings: Settings, scratch: Path) -> None:
    # A terminal or a service manager signals the whole group, but draining is the parent's job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure(settings.log_level)
    line = _Line(pipe)
    threading.Thread(target=line.watch_parent, daemon=True).start()

    importlib.import_module("corefit.service.workers.template")
    from corefit.service.workers.work import Workshop  # the parent must not load the engine

    load_readers()  # only after the fork, since polars starts threads
    workshop = Workshop(settings, scratch, line.report)
    try:
        line.reply(None)
        while True:
            while not pipe.poll(_IDLE_SECONDS):
                workshop.tidy()
            order = pipe.recv()
            try:
                reply = workshop.perform(order)
            except Exception as error:
                if explained(error) is None:
                    logs.exception("work failed", order=type(order).__name__)
                reply = Failure.of(error)
            line.reply(reply)
            del order, reply
            workshop.tidy()
    except (EOFError, ConnectionError):
        os._exit(0)
