"""Judge a value against its limits, so that a bad part never passes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal

Verdict = Literal["pass", "indeterminate", "fail"]

_BY_SEVERITY: tuple[Verdict, ...] = ("pass", "indeterminate", "fail")
_GUARD_SIGMAS = 1.65  # leaves a one-sided risk of 5% at the edge of the band
_RISK = 0.05  # ISO 14253-1's default: a conformance probability of 95%


@dataclass(frozen=True)
class Remark:
    """A warning, or a reason why a part cannot pass."""

    code: str
    detail: str


@dataclass(frozen=True)
class Limits:
    """Specification limits, and the standard uncertainty of a value that is held to them."""

    least: float = -math.inf
    most: float = math.inf
    uncertainty: float = 0.0

    @cached_property
    def guard_band(self) -> float:
        """How far inside the limits a value must lie, to conform with a probability of 95%.

        The far limit takes its share of the risk too. Limits under 3.92 uncertainties apart
        leave no such value, and their bands overlap.
        """
        if not self.uncertainty:
            return 0.0
        apart, tail = (self.most - self.least) / self.uncertainty, NormalDist(0, 1).cdf
        low, high = _GUARD_SIGMAS, -NormalDist().inv_cdf(_RISK / 2)
        if tail(-low) + tail(low - apart) <= _RISK:
            return low * self.uncertainty
        if apart > 2 * high:
            for _ in range(40):
                middle = (low + high) / 2
                if tail(-middle) + tail(middle - apart) > _RISK:
                    low = middle
                else:
                    high = middle
        return high * self.uncertainty

    def accept(self, lower: float, upper: float) -> bool:
        return self.least + self.guard_band <= lower and upper <= self.most - self.guard_band

    def reject(self, lower: float, upper: float) -> bool:
        """Whether every value from `lower` to `upper` is beyond a limit, with 95% probability."""
        band = _GUARD_SIGMAS * self.uncertainty
        return upper < self.least - band or lower > self.most + band


def judge(
    limits: Limits, lower: float, upper: float, doubts: Sequence[Remark]
) -> tuple[Verdict, list[Remark]]:
    """Judge a value known to lie between two bounds. A doubt stops a pass, but not a failure."""
    if limits.reject(lower, upper):
        return "fail", []
    reasons = list(doubts)
    if not limits.accept(lower, upper):
        reasons.append(_too_close(limits, lower, upper))
    return ("indeterminate" if reasons else "pass"), reasons


def worst(verdicts: Iterable[Verdict]) -> Verdict | None:
    return max(verdicts, key=_BY_SEVERITY.index, default=None)


def _too_close(limits: Limits, lower: float, upper: float) -> Remark:
    if limits.accept(lower, lower) or limits.reject(upper, upper):
        detail = f"the value is only proved to lie between {lower:.6g} and {upper:.6g}"
        return Remark(
            "bounds_too_wide", f"{detail}; measure more of it, or judge by `least_squares`"
        )
    if 2 * limits.guard_band > limits.most - limits.least:
        detail = "the limits are too close together for any value to pass with this uncertainty"
    else:
        detail = f"{upper:.8g} is within the guard band, {limits.guard_band:.3g} from a limit"
    return Remark("in_guard_band", f"{detail}; measure with a smaller uncertainty")
