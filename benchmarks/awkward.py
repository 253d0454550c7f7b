"""Search awkward inputs for poor fits and false claims, and print each fault and the totals.

python -m benchmarks.awkward [PATH ...] [--first 0] [--count 300] [--fits-only]
"""

import argparse
import multiprocessing
import sys
import traceback
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.awkward.checks import MOST_EXCESS, Findings, check
from workbench.awkward.inputs import MOST_POINTS
from workbench.awkward.paths import PATHS, draw_path_case


def check_seed(path, max_points, with_coreset, seed):
    with threadpool_limits(1):
        case = draw_path_case(path, seed, max_points)
        try:
            return check(case, with_coreset)
        except Exception:
            return Findings(str(case), faults={"crash": traceback.format_exc(-3)})


def summarize_findings(findings):
    """Return the cells of one path's row, by heading."""

    def collect(name):
        return np.array([value for each in findings if (value := getattr(each, name)) is not None])

    excesses = collect("excess")
    shares = collect("found_share")
    faults = [name for each in findings for name in each.faults]
    false_count = sum(name.startswith("false") for name in faults)
    return {
        f"fits over {MOST_EXCESS:.0%} above a rival": (
            f"{np.sum(excesses > MOST_EXCESS)} of {len(excesses):,}, "
            f"at most {excesses.max(initial=0):+.1%}"
        ),
        "measured errors exceeded": (
            f"{np.sum(shares > 1)} of {len(shares):,}, at most {shares.max(initial=0):.2f} of it"
        ),
        "false proved claims": f"{false_count} of {collect('proved_claims').sum():,}",
        "crashes and refusals": f"{sum(name in ('crash', 'refused') for name in faults)}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=f"any of {', '.join(PATHS)}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300, help="seeds for each path")
    parser.add_argument("--most-points", type=int, default=MOST_POINTS)
    parser.add_argument("--processes", type=int, help="by default one for each core")
    parser.add_argument("--fits-only", action="store_true", help="build and attack no coresets")
    options = parser.parse_args()
    if unknown := set(options.paths) - set(PATHS):
        parser.error(f"unknown PATH {', '.join(unknown)}")
    seeds = range(options.first, options.first + options.count)
    results = {path: [] for path in options.paths or PATHS}
    with multiprocessing.Pool(options.processes) as pool:
        for path, findings in results.items():
            job = partial(check_seed, path, options.most_points, not options.fits_only)
            for each in pool.imap_unordered(job, seeds):
                findings.append(each)
                for name, detail in each.faults.items():
                    print(f"{path}, {name}: {detail}; {each.case}", flush=True)
            cells = [f"{name}: {cell}" for name, cell in summarize_findings(findings).items()]
            print("|", " | ".join([path, *cells]), "|", flush=True)
    return any(each.faults for findings in results.values() for each in findings)


if __name__ == "__main__":
    sys.exit(main())
