"""Fit a coreset whose input is gone, and carry its error into the bounds."""

from dataclasses import dataclass, replace

import numpy as np

from corefit.engine import pipeline
from corefit.engine.core.certificate import is_perfect, reconciled
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.source import Extent, Sample, Source
from corefit.engine.coresets.coreset import Coreset, Error, Target
from corefit.engine.pipeline import Answer, Request
from corefit.engine.progress import Report
from corefit.errors import InvalidInput


@dataclass(frozen=True)
class Summary:
    """A coreset for every shape, with the box around its input where that is known."""

    sample: Sample
    error: Error
    extent: Extent | None = None


def composed(first: Error, second: Error, is_max: bool) -> Error:
    """The error of a coreset of a coreset. A subset's largest distance can only shrink."""
    product = first.value * second.value
    return Error(
        first.value + second.value + (-product if is_max else product),
        first.is_proved and second.is_proved,
        second.is_for_every_shape,
    )


def spare_error(epsilon: float, spent: Error) -> float:
    """The error that one more reduction may add without passing `epsilon`."""
    return (epsilon - spent.value) / (1 + spent.value) * (1 - 1e-9)


def fit_summary(
    summary: Summary, family: Family, request: Request, threads: int, report: Report
) -> Answer:
    """Fit the summary. The answer's cost is an upper bound, and its rows are the summary's."""
    sample, error, is_max = summary.sample, summary.error, family.objective.is_max
    source = Source(sample.points, sample.weights, threads=threads)
    target = _remaining(request.target, error)
    # The summary's error is part of the gap, and no amount of searching removes it.
    keeps = (1 - min(error.value, 1)) / (1 if is_max else 1 + error.value)
    max_gap = request.max_gap and max(
        1 - (1 - request.max_gap) / max(keeps, 1e-9), 0.01 * (1 - keeps)
    )
    answer = pipeline.run(source, family, replace(request, target=target, max_gap=max_gap), report)
    fit, coreset = answer.fit, answer.coreset
    if request.target is not None:
        if coreset is None:
            coreset = Coreset(sample, error)
        else:
            kept = coreset.sample.within(sample)
            total = coreset.sensitivity  # that of the summary's points only
            total = total and replace(total, is_proved=total.is_proved and error.value == 0)
            coreset = Coreset(kept, composed(error, coreset.error, is_max), total)
    witness = None if fit.lower.witness is None else sample.rows[fit.lower.witness]
    lower = fit.lower.value / (1 if is_max else 1 + error.value)
    upper = min(_upper(source, family, fit, error), _cap(summary, family, fit.shape))
    if not np.isfinite(upper):
        raise InvalidInput(
            f"a coreset with an error of {error.value:.3g} says nothing about the cost; "
            "use a larger one",
            "incompatible_coresets",
        )
    fit = replace(fit, cost=upper, lower=replace(fit.lower, value=lower, witness=witness))
    return with_fit(replace(answer, coreset=coreset), source, family, fit)


def with_fit(answer: Answer, source: Source, family: Family, fit: Fit) -> Answer:
    """Put in a fit whose bounds are for the whole input, once they are checked."""
    checked = reconciled(source, family, fit)
    disproved = answer.disproved or checked.disproved
    return replace(answer, fit=checked.fit, gap=checked.gap, disproved=disproved)


def _upper(source: Source, family: Family, fit: Fit, error: Error) -> float:
    """Bound the input's cost from the summary's."""
    if error.value >= 1:
        return np.inf
    upper, objective = fit.cost / (1 - error.value), family.objective
    is_rounded = error.value and family.distance_error(source.extent, fit.shape)
    if is_rounded and is_perfect(source, family, fit):
        # An error says nothing of costs that are all rounding, so add as much as that can be.
        nudged = source.whole().points[0] + np.diag(4 * column_resolution(source))
        distance = np.linalg.norm(family.residuals(nudged, fit.shape)[1], axis=1).sum()
        upper += distance**objective.power * (1 if objective.is_max else source.extent.weight)
    return float(upper)


def _remaining(target: Target | None, spent: Error) -> Target | None:
    """What is left of the target. With next to nothing left, the summary is returned as it is."""
    if target is None or target.epsilon is None:
        return target
    left = spare_error(target.epsilon, spent)
    return replace(target, epsilon=left) if left > target.epsilon / 10 else None


def _cap(summary: Summary, family: Family, shape: np.ndarray) -> float:
    """No point is farther from the shape than any other by more than the box's diagonal."""
    extent, objective = summary.extent, family.objective
    if extent is None:
        return np.inf
    across = family.lengths(np.array([extent.diagonal]))[0]
    farthest = family.nearest(summary.sample.points, shape)[1].min() + across
    with np.errstate(over="ignore"):
        return float(farthest if objective.is_max else extent.weight * farthest**objective.power)
