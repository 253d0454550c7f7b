"""SVG written directly, which is small, quick and needs no fonts or scripts."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

INK, MUTED, GRID = "#1f2937", "#6b7280", "#e5e7eb"
BLUE, RED, GREEN, AMBER = "#2563eb", "#dc2626", "#15803d", "#b45309"
PALETTE = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#b07aa1", "#edc948", "#9c755f"),
    *("#ff9da7", "#86bcb6", "#8cd17d", "#a0cbe8", "#d37295", "#b6992d", "#499894", "#79706e"),
)
DASHED, DOTTED = "9 5", "1.5 3.5"

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_FAR = 1e5  # pixels; renderers drop shapes that reach much farther


def document(width: int, height: int, title: str, parts: Iterable[str]) -> str:
    body = "\n".join(parts)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-size="12" fill="{INK}" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">\n'
        f'<title>{_escaped(title)}</title><rect width="100%" height="100%" fill="#fff"/>\n'
        f"{body}\n</svg>\n"
    )


def tag(name: str, content: str = "", /, **attributes: object) -> str:
    """`content` is markup. Attribute names take a hyphen for each underscore."""
    pairs = "".join(
        f' {key.replace("_", "-")}="{_escaped(_rounded(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{pairs}>{content}</{name}>" if content else f"<{name}{pairs}/>"


def text(x: float, y: float, words: str, anchor: str = "start", **attributes: object) -> str:
    return tag("text", _escaped(words), x=x, y=y, text_anchor=anchor, **attributes)


def heading(title: str, subtitle: str) -> list[str]:
    return [
        text(24, 30, title, font_size=18, font_weight=600),
        text(24, 50, subtitle, fill=MUTED),
    ]


def line(pixels: Array | Sequence[Sequence[float]], color: str, **attributes: object) -> str:
    path = "M" + "L".join(_pairs(np.asarray(pixels)))
    return tag("path", d=path, fill="none", stroke=color, stroke_linejoin="round", **attributes)


def dots(pixels: Array, color: str, size: float, opacity: float = 1.0) -> str:
    """Many dots as one path, each a stroke of no length with round ends."""
    path = "".join(f"M{pair}h.01" for pair in _pairs(pixels))
    style = {"stroke_width": size, "stroke_linecap": "round", "stroke_opacity": opacity}
    return tag("path", d=path, stroke=color, **style) if path else ""


def rings(pixels: Array, radii: Array | float, color: str, **attributes: object) -> str:
    circles = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"/>'
        for (x, y), radius in zip(pixels, np.broadcast_to(radii, len(pixels)), strict=True)
    )
    return tag("g", circles, **{"fill": "none", "stroke": color, **attributes})


def crosses(pixels: Array, color: str, size: int = 5) -> str:
    arms = f"m-{size}-{size}l{2 * size} {2 * size}m0-{2 * size}l-{2 * size} {2 * size}"
    path = "".join(f"M{pair}{arms}" for pair in _pairs(pixels))
    halo = tag("path", d=path, stroke="#fff", stroke_width=5, stroke_linecap="round")
    return halo + tag("path", d=path, stroke=color, stroke_width=2, stroke_linecap="round")


def legend(y: float, entries: Iterable[tuple[str, str, str]]) -> list[str]:
    """Lay out (mark, colour, words) in a row. A mark is dot, ring, cross or a kind of line."""
    parts, x = [], 32.0
    for mark, color, words in entries:
        at, stretch = np.array([[x, y - 4]]), [[x - 13, y - 4], [x + 10, y - 4]]
        marks = {
            "dot": dots(at, color, 7),
            "ring": rings(at, 4.5, color, stroke_width=1.5),
            "cross": crosses(at, color, 4),
            "line": line(stretch, color, stroke_width=2),
            "dashes": line(stretch, color, stroke_width=1.5, stroke_dasharray=DASHED),
            "dotted": line(stretch, color, stroke_width=2, stroke_dasharray=DOTTED),
        }
        parts += [marks[mark], text(x + 15, y, words)]
        x += 46 + 7.6 * len(words)
    return parts


def shortened(words: str, most: int = 40) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def _pairs(pixels: Array) -> list[str]:
    return [f"{x:.1f} {y:.1f}" for x, y in np.clip(np.nan_to_num(pixels), -_FAR, _FAR).tolist()]


def _rounded(value: object) -> object:
    return round(float(value), 2) if isinstance(value, float) else value


def _escaped(words: object) -> str:
    return escape(_NOT_XML.sub(" ", str(words)))
