"""Results as a few lines for a person."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from corefit.client.types import EvaluationResult, FitResult, InspectionResult, PartResult

_MOST_PARTS = 12
Line = tuple[str, str]
_Result = FitResult | InspectionResult | PartResult | EvaluationResult


def fit_lines(result: FitResult) -> list[Line]:
    bounds, coreset = result.bounds, result.coreset
    lines = [
        _input(result),
        *_shape(result),
        *_more(result),
        ("cost", f"{bounds.upper:.9g}"),
        ("lower bound", f"{bounds.lower:.9g} ({bounds.kind}; the gap is {bounds.gap:.2%})"),
    ]
    if coreset is not None:
        error = f"{coreset.error.value:.3g} ({coreset.error.kind})"
        lines.append(("coreset", f"{len(coreset.weights):,} points, error at most {error}"))
    lines.append(("time", f"{result.timings.total:.3f} s"))
    return _with_notes(lines, result)


def evaluation_lines(result: EvaluationResult) -> list[Line]:
    lines = [_input(result), *_more(result), ("cost", f"{result.cost:.9g}")]
    if result.sizes is not None and len(result.sizes) > 1:
        lines.append(("sizes", _numbers(result.sizes, 10)))
    return _with_notes(lines, result)


def inspection_lines(result: InspectionResult) -> list[Line]:
    value = f"{result.value:.6g} {result.form_units} ({result.reference.replace('_', ' ')})"
    lines = [("verdict", verdict_of(result)), (result.characteristic, value)]
    fitted = result.references.get("least_squares")
    if fitted and fitted.diameter is not None:
        lines.append(("diameter", f"{fitted.diameter:.9g} {result.units} (least squares)"))
    if fitted and fitted.get("angle_degrees") is not None:
        lines.append(("angle", f"{fitted.angle_degrees:.9g} degrees (least squares)"))
    for check in result.checks:
        lines += _check_lines(check, "check")
    for each in result.get("interruptions", ()):
        lines.append(("interruption", f"{each.from_degrees:.1f}° to {each.to_degrees:.1f}°"))
    lines += [("waived", doubt.detail) for doubt in result.get("waived", ())]
    if len(result.outliers):
        kept = f"with them the value is {result.value_with_outliers:.6g}"
        lines.append(("outliers", f"{len(result.outliers):,} dropped; {kept}"))
    return _with_notes([*lines, _input(result)], result)


def part_lines(result: PartResult) -> list[Line]:
    revision = f", revision {result.plan.revision}" if result.plan.revision else ""
    lines = [("verdict", verdict_of(result)), ("plan", result.plan.name + revision)]
    lines += [(name, value) for name, value in result.part.items()]
    for check in result.checks:
        lines += _check_lines(check, check.verdict.upper())
    lines += [("waived", doubt.detail) for doubt in result.waived]
    said = {f"{check.feature}: {own.detail}" for check in result.checks for own in check.reasons}
    return [line for line in _with_notes(lines, result) if line[1] not in said]


def _check_lines(check: Any, label: str) -> list[Line]:
    limits = [f"{end} {check[end]:.9g}" for end in ("min", "max") if check[end] is not None]
    if check.guard_band:
        limits.append(f"guard band {check.guard_band:.3g}")
    measured = f"{check.name} {'not measured' if check.value is None else f'{check.value:.9g}'}"
    if check.get("smallest") is not None:
        measured = f"two-point sizes {check.smallest:.9g} to {check.largest:.9g}"
    subject = check.get("feature") or f"{check.verdict}:"
    lines = [(label, f"{subject} {measured} against {', '.join(limits)}")]
    lines += [("because", reason.detail) for reason in check.reasons]
    if check.verdict == "fail" and check.get("explanation"):
        lines.append(("because", check.explanation))
    return lines


def verdict_of(result: InspectionResult | PartResult) -> str:
    return str(result.verdict).upper() if result.verdict else "none, since no limit was given"


def printable(text: str) -> str:
    """Keep a file's or a column's name from steering the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _input(result: FitResult | InspectionResult | EvaluationResult) -> Line:
    input = result.input
    text = f"{input.n:,} points in {input.d}-D"
    if dropped := input.get("dropped_rows"):
        text += f"; {dropped:,} rows dropped"
    for label, names in (("columns", input.columns), ("ignored", input.ignored_columns)):
        if names:
            more = ", ..." if len(names) > _MOST_PARTS else ""
            text += f"; {label} {', '.join(names[:_MOST_PARTS])}{more}"
    return "input", text


def _shape(result: FitResult) -> Iterator[Line]:
    shape, sizes = result.shape, result.sizes
    if shape.type not in ("centers", "flats"):
        yield "shape", shape.type
        for name, value in shape.items():
            if name not in ("type", "columns") and value is not None:
                yield name, _numbers(value, 10)
        return
    parts = shape[shape.type]
    for index, part in enumerate(parts[:_MOST_PARTS]):
        if shape.type == "centers":
            text = _numbers(part, 6)
        else:
            text = f"through {_numbers(part.point, 6)} along {_numbers(part.basis, 4)}"
        count = "" if sizes is None else f"  ({sizes[index]:,} points)"
        yield f"{shape.type[:-1]} {index}", text + count
    if len(parts) > _MOST_PARTS:
        yield "", f"and {len(parts) - _MOST_PARTS} more; --json prints them all"


def _more(result: FitResult | EvaluationResult) -> Iterator[Line]:
    if (metric := (result.get("problem") or {}).get("metric")) in ("cosine", "great_circle"):
        yield "metric", f"{metric}, in km" if metric == "great_circle" else metric
    if (outliers := result.get("outliers")) is not None:
        yield "outliers", f"{outliers:,} points beyond the cutoff"
    if (variances := result.get("variances")) is not None:
        yield "variances", _numbers(variances, 6)
    for step in result.get("sweep") or ():
        score = "" if step.silhouette is None else f"; silhouette {step.silhouette:.3f}"
        yield f"k = {step.k}", f"cost {step.upper:.6g}; lower bound {step.lower:.6g}{score}"


def _numbers(values: object, digits: int) -> str:
    text = np.array2string(
        np.asarray(values),
        separator=", ",
        threshold=12,
        formatter={"float_kind": lambda value: f"{value:.{digits}g}"},
    )
    return " ".join(text.split())


def _with_notes(lines: Iterable[Line], result: _Result) -> list[Line]:
    lines = list(lines)
    said = {text for _, text in lines}
    lines += [("warning", own.detail) for own in result.warnings if own.detail not in said]
    if "job_id" in result:
        lines.append(("job", result.job_id))
    return lines


def lines_of(result: Any) -> list[Line]:
    """Return none for a record that is no result."""
    if "plan" in result and "warnings" in result:
        return part_lines(result)
    if "input" not in result or "warnings" not in result:
        return []
    return (
        fit_lines
        if "bounds" in result
        else inspection_lines
        if "checks" in result
        else evaluation_lines
    )(result)


def summary(result: _Result) -> str:
    lines = lines_of(result)
    return "\n".join(printable(f"{label:<12} {text}") for label, text in lines)
