"""An inspection's picture: the deviations, the zone, the contact points and the spectrum."""

from collections.abc import Sequence

import numpy as np

from corefit.plots import svg
from corefit.plots.drawing import Chart, Drawing, envelope
from corefit.plots.panel import Box, Panel
from corefit.plots.polar import PolarChart
from corefit.plots.surfaces import colour_scale, perspective, surface_map
from corefit.plots.svg import Array
from corefit.plots.wording import REFERENCES, check_words, filter_words, number, unit_sign
from corefit.schemas.inspections import (
    InspectionResult,
    InspectionSpec,
    Interruption,
    Reference,
    Sector,
)

WIDTH, HEIGHT = 1120, 660
_LINE = 20  # pixels for each check
COLORS = {"pass": svg.GREEN, "indeterminate": svg.AMBER, "fail": svg.RED}


def inspection_picture(
    spec: InspectionSpec, result: InspectionResult, seen: Drawing | None, lists_checks: bool = True
) -> str:
    unit = unit_sign(result.form_units)
    title = f"{result.characteristic.capitalize()} {number(result.value)} {unit}"
    if seen is None:
        words = "This record kept no chart, and its input no longer gives the recorded value."
        parts = [svg.text(WIDTH / 2, HEIGHT / 2, words, "middle", font_size=16)]
    else:
        reference: Reference = getattr(result.references, result.reference)
        left_out: list[Sector | Interruption] = [*(spec.exclude or ()), *result.interruptions]
        sectors = [(own.from_degrees, own.to_degrees) for own in left_out]
        zone = reference.peak, reference.valley, spec.tolerance
        parts = charts(
            seen,
            Chart(
                *zone,
                result.units,
                result.form_units,
                sectors,
                result.harmonics,
                _highest_upr(spec),
            ),
        )
    parts += svg.heading(title, _subtitle(spec, result))
    if result.verdict:
        style = {"fill": COLORS[result.verdict], "font_size": 24, "font_weight": 700}
        words = f"Part: {result.verdict.upper()}"
        parts.append(svg.text(WIDTH - 30, 38, words, "end", **style))
    checks = result.checks if lists_checks else []
    for line, check in enumerate(checks):
        y, color = HEIGHT + 8 + _LINE * line, COLORS[check.verdict]
        parts.append(svg.text(24, y, check.verdict.upper(), fill=color, font_weight=700))
        parts.append(svg.text(150, y, svg.shortened(check_words(check, result), 160)))
    return svg.document(WIDTH, HEIGHT + _LINE * len(checks), title, parts)


def _highest_upr(spec: InspectionSpec) -> float:
    cutoff = (spec.filter.max_upr if spec.filter else None) or 0
    return max([cutoff, *(band.to_upr for band in spec.harmonic_limits or ())])


def charts(seen: Drawing, chart: Chart) -> list[str]:
    unit, levels = unit_sign(chart.form_units), _levels(chart)
    y_name, dropped = f"deviation [{unit}]", seen.dropped
    names = [_with_unit(name, unit_sign(chart.units)) for name in seen.place_names]
    if seen.places is None:
        assert seen.angles is not None
        box: Box = (680, 88, 410, 200 if len(chart.harmonics) > 2 else 490)
        degrees = _from_the_gap(np.degrees(seen.angles))
        others = None if dropped is None else _degrees_like(degrees, dropped)
        parts = _polar(chart.sectors, seen, seen.angles, levels, unit)
        parts += _unrolled(box, (degrees, others), seen, levels, ("angle [°]", y_name), True)
        parts += _spectrum(np.array(chart.harmonics), chart.highest_upr, unit)
    else:
        along = (
            seen.places[:, 0],
            dropped.places[:, 0] if dropped and dropped.places is not None else None,
        )
        is_line = seen.angles is None and seen.places.shape[1] == 1
        box = (90, 88, 1000, 490) if is_line else (790, 88, 300, 490)
        box = box if seen.angles is None else (610, 440, 420, 138)
        parts = [] if is_line else _surface(seen, chart, names, unit)
        parts += _unrolled(box, along, seen, levels, (names[0], y_name), is_line)
    entries = [
        ("line", svg.BLUE, "deviation") if seen.places is None else ("dot", svg.BLUE, "points"),
        ("line", svg.INK, "reference"),
        ("dashes", svg.RED, "zone"),
        ("ring", svg.RED, "contact points"),
        *([("dotted", svg.GREEN, "tolerance")] if len(levels) > 3 else []),
        *([("cross", svg.AMBER, "dropped, at the edge if beyond it")] if dropped else []),
    ]
    return parts + svg.legend(HEIGHT - 18, entries)


def _surface(seen: Drawing, chart: Chart, names: list[str], unit: str) -> list[str]:
    """Map a face or a ball. A cylinder is unrolled, and shown in perspective beside that."""
    assert seen.places is not None
    dropped, places = seen.dropped, seen.places
    others = dropped.places if dropped else None
    if seen.angles is None:
        is_flat = not names[1].endswith("[°]")
        panel, parts = surface_map(
            (90, 88, 530, 490), places, seen, chart, (names[0], names[1]), is_flat
        )
        parts += colour_scale(632, 88, 490, chart, unit)
    else:
        degrees = _from_the_gap(np.degrees(seen.angles))
        places = np.column_stack([degrees, places])
        if dropped and others is not None:
            others = np.column_stack([_degrees_like(degrees, dropped), others])
        panel, parts = surface_map(
            (610, 88, 420, 280), places, seen, chart, ("angle [°]", names[0]), False
        )
        parts += colour_scale(1040, 88, 280, chart, unit) + perspective(
            (40, 88, 470, 510), seen, chart
        )
    return parts + _dropped(panel, others)


def _degrees_like(degrees: Array, dropped: Drawing) -> Array:
    assert dropped.angles is not None
    start = -180 if degrees.min() < 0 else 0
    return np.asarray((np.degrees(dropped.angles) - start) % 360 + start)


def _dropped(panel: Panel, places: Array | None) -> list[str]:
    if places is None:
        return []
    inside = np.clip(places, panel.middle - panel.reach, panel.middle + panel.reach)
    return [svg.crosses(panel.pixels(inside), svg.AMBER)]


def _with_unit(name: str, unit: str) -> str:
    """A column's heading may have its own."""
    return name if name.endswith(("]", ")")) else f"{name} [{unit}]"


_Level = tuple[float, str, str | None]  # a deviation, its colour and its dashes


def _levels(chart: Chart) -> list[_Level]:
    """A far wider tolerance is left out, since it would flatten the profile."""
    levels: list[_Level] = [(0.0, svg.INK, None)]
    levels += [(level, svg.RED, svg.DASHED) for level in (chart.peak, -chart.valley)]
    if (tolerance := chart.tolerance) and tolerance <= 2.5 * (chart.peak + chart.valley):
        middle = (chart.peak - chart.valley) / 2
        levels += [(middle + side * tolerance / 2, svg.GREEN, svg.DOTTED) for side in (1, -1)]
    return levels


def _polar(
    sectors: Sequence[tuple[float, float]],
    seen: Drawing,
    angles: Array,
    levels: list[_Level],
    unit: str,
) -> list[str]:
    heights = [level for level, _, _ in levels]
    chart = PolarChart.spanning(min(heights), max(heights))
    parts = chart.grid(sectors, unit)
    parts += [chart.circle(*level) for level in levels]
    degrees = _from_the_gap(np.degrees(angles))
    rows = envelope(degrees, seen.values)
    if seen.places is None and np.ptp(degrees) > 360 - _longest_step(degrees[rows]):
        rows = np.append(rows, rows[0])  # close the turn
    pixels = chart.pixels(angles[rows], seen.values[rows])
    parts += _trace(pixels, degrees[rows], seen.places is None)
    if (dropped := seen.dropped) and dropped.angles is not None:
        parts.append(
            svg.crosses(chart.pixels(dropped.angles, chart.inside(dropped.values)), svg.AMBER)
        )
    return [*parts, _contacts(chart.pixels(angles[seen.contacts], seen.values[seen.contacts]))]


def _unrolled(
    box: Box,
    along: tuple[Array, Array | None],
    seen: Drawing,
    levels: list[_Level],
    names: tuple[str, str],
    is_joined: bool,
) -> list[str]:
    """`along` has the places of the points, and of any that were dropped."""
    places, others = along
    ends = [np.array([[places.min(), level], [places.max(), level]]) for level, _, _ in levels]
    panel = Panel.around(box, np.vstack(ends))
    rows = envelope(places, seen.values) if is_joined else np.arange(len(places))
    marks = _trace(
        panel.pixels(np.column_stack([places[rows], seen.values[rows]])), places[rows], is_joined
    )
    for pair, (_, color, dashes) in zip(ends, levels, strict=True):
        marks.append(svg.line(panel.pixels(pair), color, stroke_dasharray=dashes, stroke_width=1.4))
    touching = np.column_stack([places[seen.contacts], seen.values[seen.contacts]])
    parts = panel.framed(*names, [*marks, _contacts(panel.pixels(touching))])
    if seen.dropped and others is not None:
        parts += _dropped(panel, np.column_stack([others, seen.dropped.values]))
    return parts


def _spectrum(amplitudes: Array, highest_upr: float, unit: str) -> list[str]:
    """From ovality up to the filter's cut-off, or to the last harmonic that stands out."""
    if len(amplitudes) < 3:
        return []
    tallest = amplitudes[2:].max()
    noise = np.median(amplitudes[2 : max(int(highest_upr), 15) if highest_upr else None])
    least = min(tallest / 10, max(tallest / 100, 8 * noise))
    last = max(15, int(highest_upr), int(1.15 * np.flatnonzero(amplitudes >= least).max()) + 2)
    tops = np.column_stack([np.arange(len(amplitudes)), amplitudes])[2 : last + 1]
    panel = Panel.around((680, 378, 410, 200), np.array([[1, 0], [last, 1.12 * tallest]]))
    pixels, feet = panel.pixels(tops), panel.pixels(tops * (1, 0))
    width = float(np.clip(250 / last, 1, 12))
    marks = [svg.line(bar, svg.BLUE, stroke_width=width) for bar in zip(feet, pixels, strict=True)]
    for at in np.argsort(-tops[:, 1])[:5]:
        if tops[at, 1] > least:
            marks.append(svg.text(pixels[at, 0], pixels[at, 1] - 5, str(at + 2), "middle"))
    return panel.framed("undulations per revolution", f"amplitude [{unit}]", marks)


def _trace(pixels: Array, places: Array, is_joined: bool) -> list[str]:
    """Join neighbours, but not across a gap."""
    spots = svg.dots(pixels, svg.BLUE, 5 if len(pixels) < 100 else 3, 0.8)
    if not is_joined:
        return [spots]
    stretches = np.split(pixels, np.flatnonzero(np.diff(places) > _longest_step(places)) + 1)
    lone = np.reshape([stretch for stretch in stretches if len(stretch) == 1], (-1, 2))
    lines = [svg.line(stretch, svg.BLUE, stroke_width=1.1) for stretch in stretches]
    return [*lines, spots if len(pixels) < 100 else svg.dots(lone, svg.BLUE, 3)]


def _longest_step(places: Array) -> float:
    return max(4 * float(np.median(np.diff(places))), float(np.ptp(places)) / 120)


def _contacts(pixels: Array, radius: float = 5) -> str:
    return svg.rings(pixels, radius, svg.RED, stroke_width=2)


def _from_the_gap(degrees: Array) -> Array:
    """Count from 0° to 360°, unless that would cut an arc in two."""
    turned = degrees % 360
    signed = np.where(turned > 180, turned - 360, turned)
    return signed if np.ptp(signed) < np.ptp(turned) - 45 else turned


def _subtitle(spec: InspectionSpec, result: InspectionResult) -> str:
    facts = [REFERENCES[result.reference].lower(), f"{result.input.n:,} points"]
    if spec.tolerance:
        facts.append(f"tolerance {spec.tolerance:g} {unit_sign(result.form_units)}")
    if spec.characteristic != "sphericity":
        facts.append(filter_words(spec.filter))
    if result.outliers:
        facts.append(f"{len(result.outliers):,} outliers dropped")
    part = ", ".join(f"{name} {value}" for name, value in spec.part.items())
    return svg.shortened(" · ".join([*facts, part] if part else facts), 125)
