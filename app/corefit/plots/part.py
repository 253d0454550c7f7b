"""A part's pictures: every check against its limits, and a chart for each."""

import msgspec
import numpy as np

from corefit.plots import svg
from corefit.plots.drawing import CheckChart, Drawing
from corefit.plots.inspection import COLORS, HEIGHT, WIDTH, charts
from corefit.plots.panel import Panel
from corefit.plots.wording import check_value, limit_words, plan_words, unit_sign
from corefit.schemas.judged import title_of
from corefit.schemas.parts import PartCheck, PartResult

_TOP, _LINE = 84, 22  # pixels
_BAR_LEFT, _BAR_WIDTH, _MOST_SHARE = 760, 220, 1.5  # a bar's full width is the whole tolerance


def overview(result: PartResult) -> str:
    """Draw how much of its tolerance each check uses."""
    title = plan_words(result.plan)
    part = ", ".join(f"{name} {value}" for name, value in result.part.items())
    style = {"fill": COLORS[result.verdict], "font_size": 24, "font_weight": 700}
    parts = svg.heading(svg.shortened(title, 80), svg.shortened(part, 120))
    parts.append(svg.text(WIDTH - 30, 38, f"Part: {result.verdict.upper()}", "end", **style))
    bottom, limit = _TOP + _LINE * len(result.checks), _BAR_LEFT + _BAR_WIDTH
    for line, check in enumerate(result.checks):
        y, color = _TOP + _LINE * (line + 0.6), COLORS[check.verdict]
        parts += [
            svg.text(24, y, check.verdict.upper(), fill=color, font_weight=700),
            svg.text(140, y, svg.shortened(title_of(check), 44)),
            svg.text(590, y, f"{check_value(check)} {unit_sign(check.unit)}", "end"),
            svg.text(604, y, limit_words(check), fill=svg.MUTED),
        ]
        if shares := _shares(check):
            start, end = _BAR_LEFT + _BAR_WIDTH * np.clip(shares, -0.05, _MOST_SHARE)
            size = {"width": max(end - start, 2.0), "height": 12}
            parts.append(svg.tag("rect", x=start, y=y - 10, fill=color, **size))
    parts += [svg.line([[x, _TOP - 4], [x, bottom]], svg.INK) for x in (_BAR_LEFT, limit)]
    parts.append(svg.text(_BAR_LEFT + _BAR_WIDTH / 2, _TOP - 8, "tolerance", "middle"))
    return svg.document(WIDTH, bottom + 16, title, parts)


def _shares(check: PartCheck) -> list[float] | None:
    """Return where a check's values lie, with its limits at 0 and 1."""
    if check.value is None or check.max is None or check.max == check.min:
        return None
    if check.min is None:
        return [0.0, check.value / check.max]
    sizes = check.smallest or check.value, check.largest or check.value
    return [(size - check.min) / (check.max - check.min) for size in sizes]


def check_pictures(result: PartResult, drawing: bytes) -> list[str | None]:
    """Return a picture for each check that was measured."""
    stored = msgspec.msgpack.decode(drawing, type=list[CheckChart | None])
    return [
        _picture(check, own) if own else None
        for check, own in zip(result.checks, stored, strict=True)
    ]


def _picture(check: PartCheck, stored: CheckChart) -> str:
    seen = Drawing.decoded(stored.drawing)
    parts = _target(check, seen) if stored.is_target else charts(seen, stored.chart)
    title = f"{title_of(check)}: {check_value(check)} {unit_sign(check.unit)}"
    where = f"section {check.section}, which is the worst" if check.section else ""
    parts += svg.heading(title, " · ".join(filter(None, [limit_words(check), where])))
    style = {"fill": COLORS[check.verdict], "font_size": 24, "font_weight": 700}
    parts.append(svg.text(WIDTH - 30, 38, check.verdict.upper(), "end", **style))
    return svg.document(WIDTH, HEIGHT, title, parts)


def _target(check: PartCheck, seen: Drawing) -> list[str]:
    """Draw the sections' centres in the tolerance zone, as seen along it."""
    assert seen.places is not None
    radius, turn = (check.max or 0.0) / 2, np.linspace(0, 2 * np.pi, 121)
    zone = radius * np.column_stack([np.cos(turn), np.sin(turn)])
    panel = Panel.around((315, 88, 490, 490), np.vstack([zone, seen.places]), same_scale=True)
    edges = [zone]
    if check.zone == "planes":
        edges = [radius * np.array([[side, -1], [side, 1]]) for side in (-1, 1)]
    pixels = panel.pixels(seen.places)
    marks = [svg.line(panel.pixels(own), svg.GREEN, stroke_dasharray=svg.DASHED) for own in edges]
    marks += [
        svg.crosses(panel.pixels(np.zeros((1, 2))), svg.INK),
        svg.line(pixels, svg.BLUE),
        svg.dots(pixels, svg.BLUE, 7),
        svg.rings(pixels[seen.contacts], 7, svg.RED, stroke_width=2),
    ]
    name = f"offset [{unit_sign(check.unit)}]"
    entries = [
        ("dot", svg.BLUE, "centres"),
        ("cross", svg.INK, "the zone's middle"),
        ("ring", svg.RED, "the farthest"),
        ("dashes", svg.GREEN, "tolerance"),
    ]
    return panel.framed(name, name, marks) + svg.legend(HEIGHT - 18, entries)
