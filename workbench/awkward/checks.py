"""Run one case with the default options, and hold the answer against its rivals."""

import time
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

import corefit
from workbench.awkward.adversary import worst_error
from workbench.awkward.inputs import Case
from workbench.awkward.interfaces import fit_case
from workbench.awkward.shapes import Model, exact_cost, total
from workbench.awkward.sparse import SparseCentersReference, SparseFlatReference
from workbench.awkward.textbook import rivals

warnings.simplefilter("ignore", corefit.CorefitWarning)  # these inputs are meant to be odd

MOST_EXCESS = 0.02
ROUNDING = 1e-9
_SWEEP_CHECKS = 3  # values of k at which a sweep is compared with a fit
# A coreset that cannot be merged or streamed is refused, which is a true answer.
_FAIR_REFUSALS = ("not_streamable", "incompatible_coresets")


@dataclass
class Findings:
    """`faults` maps the name of each check that failed to what was found."""

    case: str
    seconds: float = 0.0
    excess: float | None = None  # of a fit's cost over its best rival's
    is_tie: bool = False  # the excess is only a fill value's rounding
    k_center_gap: float | None = None
    found_share: float | None = None  # of a measured error
    proved_claims: int = 0
    faults: dict[str, str] = field(default_factory=dict)

    def proved(self, name, low, high):
        self.proved_claims += 1
        if not low <= high + ROUNDING * abs(high):
            self.faults[f"false {name}"] = f"{low:.12g} > {high:.12g}"


@dataclass
class DenseReference:
    """Costs, rivals and coreset errors for a case, computed without corefit."""

    case: Case

    def compute_cost(self, shape):
        case = self.case
        return exact_cost(case.points, case.weights, shape, case.power, case.metric)

    def find_rivals(self, rng):
        return rivals(self.case, rng)

    def find_worst_error(self, coreset, shapes, rng):
        case = self.case
        kept = {"points": case.convert_points(coreset.points), "weights": coreset.weights}
        return worst_error(case.points, case.weights, kept, shapes, case.power, rng, case.metric)


def make_reference(case):
    if not sparse.issparse(case.points):
        return DenseReference(case)
    return (SparseCentersReference if case.family == "centers" else SparseFlatReference)(case)


def check(case, with_coreset=True):
    """Without a coreset only the fit and its bounds are checked, which is several times quicker."""
    findings, rng = Findings(str(case)), np.random.default_rng(case.seed)
    has_input = case.door not in ("merge", "stream")
    start = time.perf_counter()
    try:
        result = fit_case(case, **({"method": "none"} if has_input and not with_coreset else {}))
    except corefit.InvalidInput as error:
        if has_input or error.code not in _FAIR_REFUSALS:
            findings.faults["refused"] = error.detail
        return findings
    findings.seconds = time.perf_counter() - start
    if case.options.get("standardize"):
        case = case.standardize(result.input.standardization)
    bounds, coreset = result.bounds, result.coreset
    reference = make_reference(case)
    others = reference.find_rivals(rng)
    fitted = case.convert_shape(result.shape)
    cost = reference.compute_cost(fitted)
    costs = {name: reference.compute_cost(shape) for name, shape in others.items()}
    best = min(costs, key=costs.get)
    stored = max(costs[best], _cost_as_stored(case, others[best], rng))
    # Ten points can lie on three planes, and then only rounding tells two answers apart.
    is_perfect = bounds.gap == 0 and bounds.lower < bounds.upper / 2
    if is_perfect and cost > 1e-3 * costs["planted"] > 1e-18 and (case.power or 1) >= 1:
        findings.faults["false gap"] = f"0, from {bounds.lower:.6g} to {bounds.upper:.6g}"
    if any(warning.code == "bound_disproved" for warning in result.warnings):
        findings.faults["false lower bound"] = "corefit disproved it"
    # The reference for sparse flats works in float64, and cannot check a cost of mere rounding.
    is_resolved = not (is_perfect and isinstance(reference, SparseFlatReference) and cost < 1e-18)
    if bounds.kind == "proved" and is_resolved:
        findings.proved("upper bound", cost, bounds.upper)
        findings.proved("lower bound", bounds.lower, min(cost, costs[best]))
    if has_input:
        if is_resolved:
            findings.proved("cost", bounds.upper, cost)
        findings.excess = 0.0 if is_perfect or not cost else cost / (stored + 1e-300) - 1
        if findings.excess > MOST_EXCESS and is_fill_rounding(case, cost):
            findings.excess, findings.is_tie = 0.0, True
        if findings.excess > MOST_EXCESS:
            findings.faults["poor fit"] = f"{findings.excess:.1%} above {best}"
        if case.family == "centers" and case.power is None and case.metric.name == "euclidean":
            findings.k_center_gap = bounds.gap
            if bounds.gap > 0.5 + ROUNDING:
                findings.faults["k-center gap"] = f"{bounds.gap:.3f}"
    if (
        with_coreset
        and coreset.error.scope == "every_shape"
        and len(coreset.weights) < len(case.weights)
    ):
        shapes, stated = [fitted, *others.values()], coreset.error.value
        found = reference.find_worst_error(coreset, shapes, rng)
        if coreset.error.kind == "proved":
            findings.proved("error", found, stated + ROUNDING)
        else:
            findings.found_share = found / (stated + ROUNDING)
            if findings.found_share > 1:
                findings.faults["error exceeded"] = f"{found:.3g} > {stated:.3g}"
    if case.options.get("sweep"):
        _check_sweep(case, result.sweep, findings, rng)
    return findings


def _check_sweep(case, steps, findings, rng):
    """Compare some steps with separate fits. `findings.excess` becomes the worst of them."""
    excesses = {}
    for index in rng.permutation(len(steps) - 1)[:_SWEEP_CHECKS]:
        step = steps[index]
        problem = case.problem | {"k": step.k}
        cost = fit_case(replace(case, options={}), problem=problem, method="none").bounds.upper
        findings.proved("sweep bound", step.lower, cost)
        excesses[step.k] = step.upper / cost - 1 if cost else float(step.upper > 0)
    k = max(excesses, key=excesses.get)
    findings.excess = max(findings.excess, excesses[k])
    if excesses[k] > MOST_EXCESS:
        findings.faults["poor sweep"] = f"{excesses[k]:.1%} above a fit at k = {k}"


def is_fill_rounding(case, cost):
    """Whether a surface misses its points by no more than float64 can place it beside a fill value.

    It cannot pass exactly through a cell of 1e20, or a point of that weight, and the others too.
    """
    if case.family == "centers" or sparse.issparse(case.points):
        return False
    if max(case.points.max(), case.weights.max()) < 1e20:
        return False
    distance = 1e-15 * np.abs(case.points).max()
    return cost <= total(np.full(len(case.points), distance), case.weights, case.power)


def _cost_as_stored(case, shape, rng):
    """Cost a surface with its numbers off by some ulps, since landing on the last bit is luck."""
    if case.family == "centers" or sparse.issparse(case.points):
        return 0.0
    model = Model(shape)
    packed = model.packed(shape)
    sizes = np.abs(packed)
    sizes[:, model.d : None if model.kind == "flats" else -1] = 1  # of the unit vectors
    shaken = packed + 1e-15 * sizes * rng.choice([-1, 1], packed.shape)
    return exact_cost(case.points, case.weights, model.fields(shaken), case.power, case.metric)
