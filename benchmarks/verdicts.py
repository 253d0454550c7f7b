"""Inspect simulated parts with the default options, and count the wrong verdicts.

python -m benchmarks.verdicts --count 2000
"""

import argparse
from multiprocessing import get_context

from corefit.machine import usable_cores
from workbench.trials import trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    with get_context("spawn").Pool(usable_cores()) as pool:
        trials = pool.map(trial, range(options.first, options.first + options.count), 10)
    for each in trials:
        is_held = each.is_good_and_usual and each.verdict != "pass"
        if each.is_wrong_pass or is_held or (each.verdict == "fail" and not each.is_bad):
            made = each.part
            print(
                f"seed {each.seed}: {each.verdict}, {made.spec['characteristic']}, "
                f"{made.error}, {len(made.points)} points by {made.pattern}"
                f"{', cut short' * made.is_cut_short}; error {made.excess:.2f} tolerances, "
                f"{made.shown:.2f} at the points. {' '.join(each.reasons)}"
            )
    bad = [each for each in trials if each.is_bad]
    groups = {
        "past twice a tolerance, within the points' reach": [
            each for each in bad if not each.part.is_out_of_reach
        ],
        "past twice a tolerance, between or beyond the points": [
            each for each in bad if each.part.is_out_of_reach
        ],
        "within half, measured whole": [each for each in trials if each.is_good_and_usual],
        "within half, cut short": [
            each for each in trials if not each.is_bad and each.part.is_cut_short
        ],
    }
    for name, members in groups.items():
        verdicts = [each.verdict for each in members]
        counts = {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))}
        print(f"{name}: {len(members)} parts, {counts}")
    cut = [each.verdict_with_expect for each in trials if each.part.is_cut_short]
    print(f"cut short, with `expect`: {cut.count('pass')} of {len(cut)} pass")
    seconds = sorted(each.seconds for each in trials)
    middle, tail = seconds[len(seconds) // 2], seconds[len(seconds) * 99 // 100]
    print(f"seconds for a part: median {middle:.3f}, 99th percentile {tail:.2f}")


if __name__ == "__main__":
    main()
