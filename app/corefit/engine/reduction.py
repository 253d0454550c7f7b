"""Build a coreset of an input: around its fit, or for a stream around a rough one.

Extreme rows, such as fill values, are summarized apart from the others. Beside them rounding
would hide the ordinary points from every proof and audit, and a union of coresets has only the
worst of its parts' errors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corefit.engine.arrays import Floats
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Fit, Shape
from corefit.engine.core.magnitudes import Ordinary
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.scaling import Scaling
from corefit.engine.core.source import Sample, Source
from corefit.engine.coresets.coreset import Coreset, Target, Total, worst
from corefit.engine.coresets.sums import Sums

_ROUGH_POINTS_PER_PART = 40  # in the sample for a rough fit


def summarize(
    original: Source,
    scaling: Scaling,
    fit: Fit,
    target: Target | None,
    wants_sensitivities: bool,
    rng: np.random.Generator,
) -> tuple[Coreset | None, Floats | None]:
    """Return what is asked for of a coreset and each row's sensitivity. `fit` is a scaled one."""
    around, coreset = _Around(original, scaling, fit, target or Target(), rng), None
    if target is not None:
        shape = scaling.family.rescaled(fit.shape, 2.0**-scaling.lengths)
        coreset = _in_two_parts(original, scaling.given, target, rng, shape) or around.coreset()
    if not wants_sensitivities:
        return coreset, None
    found = around.sums.sensitivities
    if coreset is not None and coreset.sensitivity is not None:
        coreset = replace(coreset, sensitivity=found.total)  # that of the very values returned
    return coreset, np.minimum(found.bounds.values, 1, out=found.bounds.values)


def reduce(original: Source, family: Family, target: Target, rng: np.random.Generator) -> Coreset:
    """Build a coreset for any points at all, with no bounds."""
    return _in_two_parts(original, family, target, rng) or _roughly(original, family, target, rng)


@dataclass
class _Around:
    """The construction that suits the objective, around one fit of the scaled input."""

    original: Source
    scaling: Scaling
    fit: Fit
    target: Target
    rng: np.random.Generator

    @cached_property
    def sums(self) -> Sums:
        source = self.scaling.source(self.original)
        return self.scaling.family.coresets.sums(source, self.fit, self.target, self.rng)

    def coreset(self) -> Coreset:
        original, scaling = self.original, self.scaling
        if scaling.family.objective.is_max:
            source = scaling.source(original)
            coreset = scaling.family.coresets.maxima().coreset(
                source, self.fit, self.target, self.rng
            )
        else:
            coreset = self.sums.coreset()
        return replace(coreset, sample=scaling.restore_sample(original, coreset.sample))


def _roughly(
    original: Source,
    family: Family,
    target: Target,
    rng: np.random.Generator,
    known_shape: Shape | None = None,
) -> Coreset:
    """Build around a rough fit, or around `known_shape` if that costs far less.

    An audit starts from this shape, and would miss the errors of much cheaper ones.
    """
    scaling = Scaling.of(original, family)
    source, family = scaling.source(original), scaling.family
    sample = spread_sample(source, max(2048, _ROUGH_POINTS_PER_PART * family.parts), rng)
    fit = family.measure(source, family.rough(sample, rng))
    # A surface that passes through a fill value has too few digits to be costed without it.
    if known_shape is not None and family.is_points and not family.objective.is_max:
        known_fit = family.measure(source, family.rescaled(known_shape, 2.0**scaling.lengths))
        fit = known_fit if known_fit.cost < fit.cost / 2 else fit
    fit = scaling.checked(source, fit)
    return _Around(original, scaling, fit, target, rng).coreset()


def _in_two_parts(
    original: Source,
    family: Family,
    target: Target,
    rng: np.random.Generator,
    known_shape: Shape | None = None,
) -> Coreset | None:
    """Return None unless there are both ordinary and extreme rows, and a union would serve."""
    is_max = family.objective.is_max
    ordinary = family.coresets.maxima().ordinary(original) if is_max else Ordinary.of(original)
    if ordinary is None or target.size == 1:
        return None
    parts, left = [], target.size
    for weights, share in ((ordinary.extreme_weights, 2), (ordinary.ordinary_weights, 1)):
        own = replace(target, size=left and left // share)
        parts.append(_roughly(original.reweighted(weights), family, own, rng, known_shape))
        left = left and left - len(parts[-1].sample)
    if not all(part.error.is_for_every_shape for part in parts):
        return None
    # A point's sensitivity within its part bounds its sensitivity in the whole.
    totals = [part.sensitivity for part in parts if part.sensitivity]
    total = Total(sum(own.value for own in totals), all(own.is_proved for own in totals))
    sample = Sample.join([part.sample for part in parts]).in_order()
    return Coreset(sample, worst([part.error for part in parts]), total if totals else None)
