"""How pictures and reports write an inspection's terms and numbers."""

import numpy as np

from corefit.schemas.inspections import Check, Filter, InspectionResult
from corefit.schemas.parts import CheckRow, PlanUsed, unit_of

REFERENCES = {
    "min_zone": "Minimum zone",
    "least_squares": "Least squares",
    "min_circumscribed": "Minimum circumscribed",
    "max_inscribed": "Maximum inscribed",
}
_SIZES = ("diameter", "envelope")


def unit_sign(unit: str) -> str:
    return unit.replace("u", "µ")


def number(value: float, digits: int = 4) -> str:
    """Write significant digits without an exponent, down to far below any gauge's resolution."""
    return np.format_float_positional(round(value, 12) + 0.0, digits, fractional=False, trim="-")


def check_title(check: Check) -> str:
    kind, *band = check.name.split("_")
    return f"{kind.capitalize()} {'–'.join(band)} UPR" if band else kind.capitalize()


def check_unit(check: Check, result: InspectionResult) -> str:
    return unit_sign(unit_of(check.name, result.units, result.form_units))


def check_value(check: Check | CheckRow) -> str:
    if check.value is None:
        return "–"
    if check.smallest is not None and check.largest is not None:
        return f"{number(check.smallest, 7)} to {number(check.largest, 7)}"
    return number(check.value, 8 if check.name in (*_SIZES, "angle") else 5)


def check_cause(check: Check | CheckRow) -> str:
    return check.explanation or "; ".join(reason.detail for reason in check.reasons)


def limit_words(check: Check | CheckRow) -> str:
    ends = {"min": check.min, "max": check.max}
    return ", ".join(f"{end} {number(limit, 10)}" for end, limit in ends.items() if limit)


def plan_words(plan: PlanUsed) -> str:
    return f"{plan.name}, revision {plan.revision}" if plan.revision else plan.name


def check_words(check: Check, result: InspectionResult) -> str:
    limits = limit_words(check)
    words = f"{check_title(check)} {check_value(check)} {check_unit(check, result)} ({limits})"
    return f"{words}: {cause}" if (cause := check_cause(check)) else words


def filter_words(cutoffs: Filter | None) -> str:
    if cutoffs is None:
        return "no filter"
    if cutoffs.cutoff:
        return f"Gaussian low-pass, cut-off {cutoffs.cutoff:g}"
    if cutoffs.min_upr and cutoffs.max_upr:
        return f"Gaussian band-pass {cutoffs.min_upr:g}–{cutoffs.max_upr:g} UPR"
    kind = "low" if cutoffs.max_upr else "high"
    return f"Gaussian {kind}-pass {cutoffs.max_upr or cutoffs.min_upr:g} UPR"
