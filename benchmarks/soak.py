"""Send mixed jobs from many clients, and a station's parts, through one fault after another.

It fails if an accepted job is lost or wrong, if any answer is a 500, if the station is slow beside
a greedy name, if memory passes its budget or grows, or if the service needs over 10 s to recover.
Filling the disk needs the right to mount a tmpfs.

    python -m benchmarks.soak [--seconds 120] [--clients 32]
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import KEYS, Load, greedy_name
from workbench import faults
from workbench.service import Process, serving

_BUDGET_MIB, _MOST_GROWTH = 1536, 0.1
_RECOVERY_SECONDS, _STATION_SECONDS = 10.0, 0.5
_FAULT_SECONDS, _YEAR = 5.0, 365 * 86_400


class Soak:
    def __init__(self, server: Process, checks: dict[str, bool]) -> None:
        self.server, self.checks, self.load = server, checks, Load(server.url)
        self.memory: list[float] = []

    @contextmanager
    def running(self, clients: int) -> Iterator[None]:
        stop = threading.Event()
        with ThreadPoolExecutor(clients + 2) as threads:
            work = [threads.submit(self.load.mix, stop, seed) for seed in range(clients)]
            work += [threads.submit(self.load.station, stop), threads.submit(self._watch, stop)]
            try:
                yield
            finally:
                stop.set()
            for each in work:
                each.result()

    def through(self, name: str, fault: AbstractContextManager, seconds: float) -> float:
        """Return the station's 99th percentile meanwhile."""
        first = len(self.load.station_seconds)
        with fault:
            time.sleep(seconds)
        recovery = self.load.seconds_to_a_new_job()
        during = self.load.station_seconds[first:] or [np.inf]
        median, slow = np.percentile(during, [50, 99])
        print(
            f"{name:<34} station: median {median * 1000:.0f} ms, 99th percentile "
            f"{slow * 1000:.0f} ms of {len(during)}; a new job after {recovery:.1f} s"
        )
        self.checks[f"recovers from {name}"] = recovery <= _RECOVERY_SECONDS
        return float(slow)

    def audit(self, where: str) -> None:
        load = self.load
        outcomes, statuses = load.outcomes(), Counter(load.statuses)
        print(f"{where}: accepted jobs {dict(outcomes)}; answers {dict(statuses)}")
        print(f"{where}: at most {max(self.memory):.0f} of {_BUDGET_MIB} MiB")
        checks = {
            "no accepted job is lost": set(outcomes) <= {"succeeded", "deleted on purpose"},
            "no 500": 500 not in statuses,
            "equal requests gave equal results": all(len(own) == 1 for own in load.shapes.values()),
            "each batch counted once": load.counts_each_batch_once(),
            "memory within the budget": max(self.memory) <= _BUDGET_MIB,
            "no restart": self.server.popen.poll() is None,
        }
        self.checks |= {f"{name}, {where}": holds for name, holds in checks.items()}

    def _watch(self, stop: threading.Event) -> None:
        """Add up the private MiB of all the service's processes, counting shared pages once."""
        while not stop.wait(0.25):
            total = 0
            for process in self.server.family():
                with suppress(OSError, IndexError):
                    rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
                    total += int(rollup.split("Pss_Anon:")[1].split()[0])
            self.memory.append(total / 1024)


@contextmanager
def repeating(act: Callable[[], None], seconds: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(random.uniform(0.5, 1.5) * seconds):
            act()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def on_an_ordinary_disk(options: argparse.Namespace, checks: dict[str, bool]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        clock, killed = Path(folder, "clock"), []
        stand_ins = {"STAND_IN_CLOCK": str(clock)}
        settings = {"api_keys": KEYS, "max_memory": f"{_BUDGET_MIB}MiB", "max_queued_jobs": 500}

        def kill_one() -> None:
            with suppress(psutil.NoSuchProcess, IndexError):
                (victim := random.choice(server.workers())).kill()
                killed.append(victim)

        with serving(stand_ins=stand_ins, descriptors=1024, **settings) as server:
            soak = Soak(server, checks)
            with soak.running(options.clients):
                soak.through("killed workers", repeating(kill_one, 3), options.seconds)
                quarters = np.array_split(soak.memory, 4)  # in the first, caches are filling
                soak.through(
                    "1,100 silent clients", faults.silent_clients(server, 1100), _FAULT_SECONDS
                )
                soak.through(
                    "no descriptors at all", faults.without_descriptors(server), _FAULT_SECONDS
                )
                for name, step in (("ahead", _YEAR), ("behind", -_YEAR)):
                    soak.through(
                        f"a clock a year {name}", faults.stepped_clock(clock, step), _FAULT_SECONDS
                    )
            with soak.running(0):
                slow = soak.through("a greedy name", greedy_name(soak.load), 30)
            checks["the station's 99th percentile beside it"] = slow < _STATION_SECONDS
            soak.audit("ordinary disk")
    early, late = statistics.median(quarters[1]), statistics.median(quarters[3])
    print(f"{len(killed)} workers killed; second quarter {early:.0f} MiB, last {late:.0f} MiB")
    checks["no growth in memory"] = late <= early * (1 + _MOST_GROWTH)


def on_a_small_disk(checks: dict[str, bool]) -> None:
    settings = {"api_keys": KEYS, "max_memory": f"{_BUDGET_MIB}MiB"}
    with faults.small_disk(96) as disk, serving(data_dir=disk / "data", **settings) as server:
        soak = Soak(server, checks)

        @contextmanager
        def filled_by_jobs() -> Iterator[None]:
            while 507 not in soak.load.statuses[-100:]:
                time.sleep(0.1)
            yield
            soak.load.delete_finished_jobs()

        with soak.running(8):
            soak.through(
                "a disk filled from outside", faults.filled_by_another_program(disk), _FAULT_SECONDS
            )
            soak.through("a disk filled by jobs", filled_by_jobs(), _FAULT_SECONDS)
        soak.audit("small disk")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of killing workers")
    parser.add_argument("--clients", type=int, default=32)
    checks: dict[str, bool] = {}
    on_an_ordinary_disk(parser.parse_args(), checks)
    on_a_small_disk(checks)
    for name, holds in checks.items():
        print(f"{'ok' if holds else 'FAILED':<7}{name}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
