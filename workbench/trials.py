"""Inspect a simulated part with the default options."""

import time
import warnings
from dataclasses import dataclass

import corefit
from workbench.simulated_parts import Part, part


@dataclass(frozen=True)
class Trial:
    seed: int
    part: Part
    verdict: str
    reasons: list[str]
    verdict_with_expect: str
    seconds: float

    @property
    def is_bad(self) -> bool:
        return self.part.excess >= 2

    @property
    def is_wrong_pass(self) -> bool:
        return self.is_bad and self.verdict == "pass" and not self.part.is_out_of_reach

    @property
    def is_good_and_usual(self) -> bool:
        return not self.is_bad and not self.part.is_cut_short


def verdict_on(made: Part, **more) -> tuple[str, list[str]]:
    try:
        with warnings.catch_warnings(action="ignore", category=corefit.CorefitWarning):
            result = corefit.inspect(made.points, **made.spec, **more)
    except corefit.InvalidInput as error:
        return "refused", [error.detail]
    return result.verdict, [check.explanation for check in result.checks if check.verdict != "pass"]


def trial(seed: int) -> Trial:
    made, start = part(seed), time.perf_counter()
    verdict, reasons = verdict_on(made)
    seconds, with_expect = time.perf_counter() - start, verdict
    if made.is_cut_short and verdict == "pass":
        with_expect = verdict_on(made, expect=made.expect)[0]
    return Trial(seed, made, verdict, reasons, with_expect, seconds)
