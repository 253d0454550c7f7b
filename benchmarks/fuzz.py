"""Fuzz the file parsers, and print each distinct failure and the totals. Needs Linux.

python -m benchmarks.fuzz [PARSER ...] [--cpu-seconds 600] [--first-seed 0]

A failure is an exception that is not corefit's own, a Python warning, or an input that exceeds
the CPU or memory limit. If the process aborts, its last input stays in --output-directory.
"""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from workbench.fuzzing.corpus import CORPUS
from workbench.fuzzing.runner import format_failure, generate_input, read_input

MAX_INPUT_CPU_SECONDS = 5
MAX_RESIDENT_BYTES = 1 << 30
MAX_DATA_SEGMENT_BYTES = 6 << 30  # an allocation beyond it fails, which protects the machine


def raise_timeout(*_):
    raise TimeoutError(f"the input took over {MAX_INPUT_CPU_SECONDS} s of CPU time")


def read_with_limits(fuzz_input, path):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak resident size
    signal.setitimer(signal.ITIMER_PROF, MAX_INPUT_CPU_SECONDS)
    try:
        is_accepted = read_input(fuzz_input, path)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    status = Path("/proc/self/status").read_text()
    peak_bytes = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    if peak_bytes > MAX_RESIDENT_BYTES:
        raise MemoryError(f"the peak resident size was {peak_bytes:,} bytes")
    return is_accepted


def fuzz_parser(parser, first_seed, cpu_seconds, output_directory):
    """Run consecutive seeds for `cpu_seconds`. Returns the number of failures."""
    failures = Counter()
    accepted_count = 0
    seed = first_seed
    start = time.process_time()
    while time.process_time() - start < cpu_seconds:
        fuzz_input = generate_input(parser, seed)
        try:
            accepted_count += read_with_limits(fuzz_input, output_directory / f"last-{os.getpid()}")
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a Rust panic is no Exception
            failure = format_failure(error)
            failures[failure] += 1
            if failures[failure] == 1:
                path = output_directory / f"{parser}-{seed}-{fuzz_input.filename}"
                path.write_bytes(fuzz_input.content)
                print(f"{parser}, seed {seed}: {failure}: {str(error)[:100]!r}", flush=True)
        seed += 1
    print(
        f"{parser}: {seed - first_seed} inputs from seed {first_seed} in "
        f"{time.process_time() - start:.0f} CPU seconds, {accepted_count} accepted, "
        f"{failures.total()} failures",
        flush=True,
    )
    return failures.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", help=f"of {', '.join(CORPUS)}; by default all")
    parser.add_argument("--cpu-seconds", type=float, default=600, help="for each parser")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--output-directory", type=Path, help="for the inputs that fail")
    options = parser.parse_args()
    if unknown := set(options.parsers) - set(CORPUS):
        parser.error(f"unknown parsers: {', '.join(sorted(unknown))}")
    output_directory = options.output_directory or Path(tempfile.mkdtemp(prefix="corefit-fuzz-"))
    output_directory.mkdir(parents=True, exist_ok=True)
    print(f"failing inputs are saved in {output_directory}", flush=True)
    warnings.simplefilter("error")
    signal.signal(signal.SIGPROF, raise_timeout)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_SEGMENT_BYTES, MAX_DATA_SEGMENT_BYTES))
    failure_counts = [
        fuzz_parser(name, options.first_seed, options.cpu_seconds, output_directory)
        for name in options.parsers or CORPUS
    ]
    return any(failure_counts)


if __name__ == "__main__":
    sys.exit(main())
