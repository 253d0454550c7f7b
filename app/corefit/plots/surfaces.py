"""A surface's deviations as maps. The scale runs from dark to light, so it prints in grey too."""

import numpy as np

from corefit.plots import svg
from corefit.plots.drawing import Chart, Drawing
from corefit.plots.panel import Box, Panel
from corefit.plots.svg import Array
from corefit.plots.wording import number

_SHADES = (
    *("#2d0b4e", "#3b2f80", "#33568c", "#28788e", "#1f988b"),
    *("#3bb677", "#7ccb4f", "#bcd834", "#f0dc2a"),
)
_BULGE = 0.22  # of a drawn cylinder's radius, for the whole zone
_PITCH, _EYE = np.radians(24), 7.0  # looking down, from so many radii away


def surface_map(
    box: Box, places: Array, seen: Drawing, chart: Chart, names: tuple[str, str], is_true: bool
) -> tuple[Panel, list[str]]:
    """Colour each place by its deviation. If the map `is_true`, both axes have one scale."""
    panel = Panel.around(box, places, same_scale=is_true)
    size = float(np.clip(0.9 * np.sqrt(box[2] * box[3] / len(places)), 7, 20))
    marks = _shaded(panel.pixels(places), seen.values, chart, size)
    marks.append(
        svg.rings(panel.pixels(places[seen.contacts]), size / 2 + 3, svg.RED, stroke_width=2)
    )
    return panel, panel.framed(*names, marks)


def colour_scale(left: float, top: float, height: float, chart: Chart, unit: str) -> list[str]:
    step, parts = height / len(_SHADES), [svg.text(left, top - 12, unit)]
    for at, shade in enumerate(reversed(_SHADES)):
        parts.append(svg.tag("rect", x=left, y=top + at * step, width=14, height=step, fill=shade))
    for share in (0.0, 1 / 3, 2 / 3, 1.0):
        level = chart.peak - share * (chart.peak + chart.valley)
        parts.append(svg.text(left + 18, top + share * height + 4, number(level, 2), font_size=11))
    return parts


def perspective(box: Box, seen: Drawing, chart: Chart) -> list[str]:
    """Draw a cylinder upright with its deviations magnified, and its far side fainter."""
    assert seen.angles is not None
    assert seen.places is not None
    heights = seen.places[:, 0]
    heights = 2.2 * ((heights - heights.min()) / (np.ptp(heights) or 1.0) - 0.5)
    radii = 1 + _BULGE * seen.values / ((chart.peak + chart.valley) or 1.0)
    turn, zero = np.linspace(0, 2 * np.pi, 73), np.zeros(2)
    panel = Panel.around(box, np.array([[-1.4, -1.75], [1.4, 1.6]]), same_scale=True)

    def pixels(angles: Array, radii: Array | float, heights: Array | float) -> Array:
        across, away = radii * np.sin(angles), -radii * np.cos(angles)  # 0° faces the viewer
        up = heights * np.cos(_PITCH) + away * np.sin(_PITCH)
        depth = away * np.cos(_PITCH) - heights * np.sin(_PITCH)
        return panel.pixels(np.column_stack([across, up]) * (_EYE / (_EYE + depth))[:, None])

    parts = [svg.line(pixels(turn, 1.0, end), svg.MUTED) for end in (-1.1, 1.1)]
    ends = np.array([-1.1, 1.1])
    parts += [svg.line(pixels(zero + side, 1.0, ends), svg.GRID) for side in (1.43, -1.43)]
    parts.append(svg.line(pixels(zero, 0.0, 1.25 * ends), svg.MUTED, stroke_dasharray="10 3 2 3"))
    drawn, is_near = pixels(seen.angles, radii, heights), np.cos(seen.angles) > 0
    size = float(np.clip(200 / np.sqrt(len(drawn)), 4, 9))
    far = _shaded(drawn[~is_near], seen.values[~is_near], chart, 0.7 * size)
    parts.append(svg.tag("g", "".join(far), opacity=0.45))
    parts += _shaded(drawn[is_near], seen.values[is_near], chart, size)
    for degrees in (0, 90, 270):
        x, y = pixels(np.radians([degrees]), 1.3, -1.2)[0]
        parts.append(svg.text(x, y + 10, f"{degrees}°", "middle", fill=svg.MUTED, font_size=11))
    return [*parts, svg.text(box[0], box[1] - 8, "deviations magnified")]


def _shaded(pixels: Array, values: Array, chart: Chart, size: float) -> list[str]:
    """The middle shades go first, so that no peak or valley is covered."""
    shares = (values + chart.valley) / ((chart.peak + chart.valley) or 1.0)
    shades = np.clip((shares * len(_SHADES)).astype(int), 0, len(_SHADES) - 1)
    order = sorted(range(len(_SHADES)), key=lambda at: abs(at - len(_SHADES) // 2))
    return [svg.dots(pixels[shades == at], _SHADES[at], size) for at in order]
