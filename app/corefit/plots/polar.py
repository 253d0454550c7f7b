"""The polar chart: magnified deviations around a reference circle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corefit.plots import svg
from corefit.plots.panel import round_step
from corefit.plots.svg import Array

_CENTER = np.array([300.0, 340.0])
_RIM, _HUB = 235.0, 75.0  # pixels
_DIVISIONS = 6


@dataclass(frozen=True)
class PolarChart:
    """The deviation `low` is at the hub, and each ring of the grid adds `step`."""

    low: float
    step: float

    @classmethod
    def spanning(cls, low: float, high: float) -> "PolarChart":
        step = round_step(max(high - low, 1e-15) / (_DIVISIONS - 0.5))
        return cls((low + high - _DIVISIONS * step) / 2, step)

    def pixels(self, angles: Array, deviations: Array) -> Array:
        return _at(angles, self._radius(deviations))

    def inside(self, deviations: Array) -> Array:
        return np.clip(deviations, self.low, self.low + _DIVISIONS * self.step)

    def circle(self, deviation: float, color: str, dashes: str | None = None) -> str:
        radius = self._radius(np.array([deviation]))
        return svg.rings(_CENTER[None], radius, color, stroke_width=1.2, stroke_dasharray=dashes)

    def grid(self, excluded: Sequence[tuple[float, float]], unit: str) -> list[str]:
        parts = [_wedge(*sector) for sector in excluded]
        parts.append(svg.rings(np.tile(_CENTER, (7, 1)), np.linspace(_HUB, _RIM, 7), svg.GRID))
        for degrees in range(0, 360, 30):
            hub, rim, (x, y) = _at(np.radians([degrees] * 3), np.array([_HUB, _RIM, _RIM + 18]))
            parts.append(svg.line([hub, rim], svg.GRID))
            parts.append(svg.text(x, y + 4, f"{degrees}°", "middle", fill=svg.MUTED, font_size=11))
        (x, y), half = _CENTER, (_RIM - _HUB) / _DIVISIONS / 2
        bar = [[x - half, y - 12], [x - half, y - 7], [x + half, y - 7], [x + half, y - 12]]
        scale = svg.text(x, y + 12, f"{self.step:g} {unit}", "middle")
        return [*parts, svg.line(bar, svg.INK), scale]

    def _radius(self, deviations: Array) -> Array:
        radii: Array = _HUB + (deviations - self.low) / self.step * (_RIM - _HUB) / _DIVISIONS
        return radii


def _wedge(from_degrees: float, to_degrees: float) -> str:
    span = (to_degrees - from_degrees) % 360
    angles = np.radians(from_degrees + np.linspace(0, span, 2 + int(span / 3)))
    corners = _at(np.concatenate([angles, angles[::-1]]), np.repeat([_RIM, _HUB], len(angles)))
    return svg.tag("polygon", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in corners), fill="#eee")


def _at(angles: Array, radii: Array) -> Array:
    pixels: Array = _CENTER + (radii * np.array([np.cos(angles), -np.sin(angles)])).T
    return pixels
