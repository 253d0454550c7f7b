"""A rectangle of a picture, with axes that map data to pixels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from corefit.plots import svg
from corefit.plots.svg import Array

Box = tuple[float, float, float, float]  # left, top, width, height

_MARGIN = 0.05


@dataclass(frozen=True)
class Panel:
    """`middle` is at the centre of the `box`, and `reach` is how far its edges are, in data."""

    box: Box
    middle: Array
    reach: Array

    @classmethod
    def around(cls, box: Box, points: Array, same_scale: bool = False) -> Self:
        low, high = points.min(axis=0), points.max(axis=0)
        middle, reach = low / 2 + high / 2, (high / 2 - low / 2) * (1 + 2 * _MARGIN)
        reach = np.maximum(reach, np.abs(middle) * 1e-14)
        if same_scale:
            sides = np.array(box[2:]) / max(box[2:])
            reach = (reach / sides).max() * sides
        return cls(box, middle, np.where(reach > 1e-300, reach, 1.0))

    def pixels(self, points: Array) -> Array:
        left, top, width, height = self.box
        half = np.array([width, height]) / 2
        pixels: Array = (points - self.middle) / self.reach * half * (1, -1) + half + (left, top)
        return pixels

    def framed(self, x_name: str, y_name: str | None, marks: Iterable[str]) -> list[str]:
        """Draw the grid, the marks cut to the box, and the axes. Without a name, y has none."""
        left, top, width, height = self.box
        bottom, parts = top + height, []
        for value, label in ticks(self.middle[0], self.reach[0], width / 110):
            x = self.pixels(np.array([value, self.middle[1]]))[0]
            parts.append(svg.line([[x, top], [x, bottom]], svg.GRID))
            parts.append(svg.text(x, bottom + 16, label, "middle", fill=svg.MUTED, font_size=11))
        parts.append(svg.text(left + width / 2, bottom + 34, svg.shortened(x_name, 60), "middle"))
        if y_name is not None:
            for value, label in ticks(self.middle[1], self.reach[1], height / 70):
                y = self.pixels(np.array([self.middle[0], value]))[1]
                parts.append(svg.line([[left, y], [left + width, y]], svg.GRID))
                parts.append(svg.text(left - 6, y + 4, label, "end", fill=svg.MUTED, font_size=11))
            parts.append(svg.text(left, top - 8, svg.shortened(y_name, 60)))
        place = {"x": left, "y": top, "width": width, "height": height}
        view = f"{left} {top} {width} {height}"
        parts.append(svg.tag("svg", "\n".join(marks), viewBox=view, **place))
        return [*parts, svg.tag("rect", "", fill="none", stroke=svg.MUTED, **place)]


def round_step(least: float) -> float:
    """Return the first of 1, 2, 5, 10, 20, … and their tenths that is at least `least`."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)


def ticks(middle: float, reach: float, count: float) -> list[tuple[float, str]]:
    """Round values within reach, each with just the digits that tell it from the next."""
    step = round_step(reach / max(count, 2) * 1.4)
    first, last = math.ceil(middle / step - reach / step), math.floor(middle / step + reach / step)
    size = max(abs(first), abs(last), 1)
    digits = max(len(str(size)) + 1, 6)
    return [(count * step, f"{count * step:.{digits}g}") for count in range(first, last + 1)]
