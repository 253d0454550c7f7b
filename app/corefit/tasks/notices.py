"""What a caller should know about a fit that is still valid."""

from collections.abc import Iterator

import numpy as np

from corefit.engine.pipeline import Answer
from corefit.formats.table import Probe
from corefit.schemas.base import Notice
from corefit.schemas.fits import FitSpec
from corefit.schemas.shapes import Problem


def find_fit_warnings(spec: FitSpec, answer: Answer) -> Iterator[Notice]:
    """Report a bound that was dropped, and what `spec` asked for and `answer` did not reach."""
    if answer.disproved:
        yield disproved_bound(f'"{answer.disproved}"')
    epsilon, coreset = spec.coreset.epsilon, answer.coreset
    if epsilon is not None and coreset is not None and coreset.error.value > epsilon:
        yield Notice(
            code="epsilon_not_reached",
            detail=f"the coreset's error is {coreset.error.value:.3g} with "
            f"{len(coreset.sample)} points, above the epsilon of {epsilon:g}"
            + ("; give `epsilon` or `size` for a larger coreset" if spec.coreset.capped else ""),
        )
    if spec.max_gap is not None and answer.gap > spec.max_gap:
        yield Notice(
            code="gap_not_reached",
            detail=f"the gap is {answer.gap:.3g}, above the max_gap of {spec.max_gap:g}",
        )
    counts = answer.fit.part_counts
    if spec.problem.cutoff is not None and not counts.any():
        yield Notice(code="unused_parts", detail="no point is within the cutoff of the shape")
    elif not counts.all():
        yield Notice(
            code="unused_parts",
            detail=f"only {np.count_nonzero(counts)} of the {len(counts)} {spec.problem.shape} "
            "are distinct and nearest to any point",
        )


def probe_centres(probe: Probe | None, problem: Problem) -> Iterator[Notice]:
    if probe and not probe.is_compensated and problem.shape != "centers":
        ball = f"a probe of radius {probe.radius:g}" if probe.radius else "a probe"
        yield Notice(
            code="probe_centres",
            detail=f"the points are the centres of {ball}, and the shape is fitted to them as "
            "they are; an inspection compensates for the probe",
        )


def disproved_bound(name: str) -> Notice:
    return Notice(
        code="bound_disproved",
        detail=f"the lower bound from {name} exceeded the cost of a real shape, so it was "
        "replaced by 0; this is a fault in corefit, and the cost and the shape still hold",
    )
