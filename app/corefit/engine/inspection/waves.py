"""The Gaussian filter and the harmonics of a profile, at even or uneven angles."""

import math

import numpy as np

from corefit.engine.arrays import Flags, Floats
from corefit.engine.inspection.arcs import TURN, Ring

POINTS_PER_UNDULATION, LEAST_POINTS_PER_UNDULATION = 7, 6.5
WAVES_PER_STRETCH = 2  # with only one, a high-pass loses up to 40% of the wave at its cut-off

_SAME_PLACE = 0.01  # of a wave: points closer than this count as less than two
_CELLS_PER_UNDULATION = 64
_EVEN_PHASE = 0.01  # radians of the fastest wave, by which points may stray from an even grid
_MOST_HARMONICS = 500
_LEAST_ARC_FOR_HARMONICS = math.radians(300)


def filtered(ring: Ring, values: Floats, max_upr: float | None, min_upr: float | None) -> Floats:
    """Return each point's filtered value. A low-pass keeps 2^−(k / cut-off)² of harmonic k.

    A high-pass keeps the rest. Neither reaches across an opening, or across a gap wider
    than both a quarter of the wave at its own cut-off and three usual spacings.
    """
    ordered, result = ring.gather(values), values
    if max_upr:
        result = ring.scatter(_low_pass(ring, ordered, max_upr, _breaks(ring, max_upr)))
    if min_upr:  # two Gaussians in a row are one Gaussian
        both = 1 / math.hypot(1 / min_upr, 1 / max_upr if max_upr else 0)
        result = result - ring.scatter(_low_pass(ring, ordered, both, _breaks(ring, min_upr)))
    return result


def is_too_sparse(ring: Ring, cutoff: float) -> bool:
    """Whether waves at the cut-off could hide between the points, overall or on a long stretch."""
    gaps, wave = ring.gaps[~ring.openings], TURN / cutoff
    count = np.minimum(gaps / (_SAME_PLACE * wave), 1).sum()
    if not len(gaps) or gaps.sum() > count * wave / LEAST_POINTS_PER_UNDULATION:
        return True
    return bool(ring.widest > wave / 2 and gaps[gaps > wave / 2].sum() > gaps.sum() / 10)


def is_too_broken(ring: Ring, min_upr: float) -> bool:
    """Whether some stretch is so short that its mean line follows waves that should pass."""
    ends = np.flatnonzero(_breaks(ring, min_upr))
    lasts = ring.angles[ends]
    lengths = np.diff(lasts, append=lasts[:1] + TURN) - ring.gaps[ends]
    return bool((lengths < WAVES_PER_STRETCH * TURN / min_upr).any())


def harmonics(ring: Ring, values: Floats, highest: int) -> Floats:
    """Return the amplitudes from 0 undulations up, or none where too much of a turn is missing.

    They run to 500 or to `highest`, as far as the points go. An opening counts as 0,
    and the amplitudes are scaled up for it, so they are then estimates.
    """
    if (seen := _arc(ring)) < _LEAST_ARC_FOR_HARMONICS:
        return np.empty(0)
    count = min((len(ring.angles) - 1) // 2, max(_MOST_HARMONICS, highest)) + 1
    samples, loss = ring.gather(values), np.ones(1)
    if not _is_even(ring, count):
        cells = 1 << (8 * count).bit_length()
        samples = _closed_cell_means(ring, samples, cells)
        middles = ring.angles[0] + (np.arange(cells) + 0.5) * (TURN / cells)
        samples[ring.openings[np.searchsorted(ring.angles, middles) - 1]] = 0
        loss = np.sinc(np.arange(count) / cells) * (seen / TURN)
    amplitudes: Floats = np.abs(np.fft.rfft(samples)[:count]) * (2 / len(samples)) / loss
    amplitudes[0] /= 2
    return amplitudes


def resolved_upr(ring: Ring) -> int:
    """Even points give a wave from just over two points. Resampled ones lose 3% of it at five."""
    if _arc(ring) < _LEAST_ARC_FOR_HARMONICS:
        return 0
    if _is_even(ring, highest := (len(ring.angles) - 1) // 2):
        return highest
    gaps = ring.gaps[~ring.openings]
    return int(TURN / (5 * (gaps @ gaps) / gaps.sum()))  # by the gap that a random angle is in


def _arc(ring: Ring) -> float:
    return TURN - float(ring.gaps[ring.openings].sum())


def _is_even(ring: Ring, upr: int) -> bool:
    return ring.unevenness <= min(0.1 * ring.spacing, 10 * _EVEN_PHASE / upr)


def _breaks(ring: Ring, cutoff: float) -> Flags:
    return ring.breaks(max(TURN / cutoff / 4, 3 * ring.spacing)) | ring.openings


def _low_pass(ring: Ring, values: Floats, cutoff: float, breaks: Flags) -> Floats:
    cutoff = min(cutoff, 4 * TURN / ring.spacing)  # a finer one would change nothing more
    if not breaks.any():
        return _closed_low_pass(ring, values, cutoff)
    start = int(breaks.argmax()) + 1
    angles = np.concatenate([ring.angles[start:], ring.angles[:start] + TURN])
    ends = np.flatnonzero(np.roll(breaks, -start))[:-1] + 1
    stretches = zip(np.split(angles, ends), np.split(np.roll(values, -start), ends), strict=True)
    return np.roll(np.concatenate([_open_low_pass(*each, cutoff) for each in stretches]), start)


def _closed_low_pass(ring: Ring, values: Floats, cutoff: float) -> Floats:
    is_even = ring.unevenness * cutoff <= _EVEN_PHASE
    cells = 1 << int(_CELLS_PER_UNDULATION * max(cutoff, 16)).bit_length()
    samples = values if is_even else _closed_cell_means(ring, values, cells)
    spectrum = np.fft.rfft(samples)
    passing = min(len(spectrum), int(8 * cutoff) + 1)  # beyond it, less than 2^−64 passes
    gains = np.exp2(-np.square(np.arange(passing) / cutoff))
    smooth = np.fft.irfft(spectrum[:passing] * gains, len(samples))
    if is_even:
        return smooth
    middles = ring.angles[0] + (np.arange(-1, cells + 1) + 0.5) * (TURN / cells)
    return np.asarray(np.interp(ring.angles, middles, np.pad(smooth, 1, "wrap")))


def _open_low_pass(angles: Floats, values: Floats, cutoff: float) -> Floats:
    """Fit a line under the Gaussian weights at each place.

    Away from the ends that is the plain filter. At an end, a plain mean would flatten slopes.
    """
    if len(angles) < 3:
        return values
    length = angles[-1] - angles[0]
    cells = max(8, math.ceil(length / TURN * cutoff * _CELLS_PER_UNDULATION))
    edges = np.linspace(angles[0], angles[-1], cells + 1)
    means = _cell_means(angles, values, edges)
    width = math.sqrt(2 * math.log(2)) / cutoff / (length / cells)  # one deviation, in cells
    reach = min(cells, math.ceil(5.5 * width))
    offsets = np.arange(-reach, reach) + 0.5
    weights = np.exp(-0.5 * np.square(offsets / width))

    def moment(samples: Floats, order: int) -> Floats:
        """Sum over the cells around each edge."""
        return np.correlate(np.pad(samples, reach), weights * offsets**order, "valid")

    mass, lever, inertia = (moment(np.ones(cells), order) for order in range(3))
    smooth = (inertia * moment(means, 0) - lever * moment(means, 1)) / (mass * inertia - lever**2)
    return np.interp(angles, edges, smooth)


def _closed_cell_means(ring: Ring, values: Floats, cells: int) -> Floats:
    angles = np.concatenate([ring.angles[-1:] - TURN, ring.angles, ring.angles[:2] + TURN])
    edges = ring.angles[0] + np.arange(cells + 1) * (TURN / cells)
    return _cell_means(angles, np.concatenate([values[-1:], values, values[:2]]), edges)


def _cell_means(angles: Floats, values: Floats, edges: Floats) -> Floats:
    """Resample by averaging a cubic through the points over each cell, so no burr falls between.

    Its slopes join each point's two neighbours, so close points cannot make it swing.
    """
    places, heights = (np.concatenate([each[:1], each, each[-1:]]) for each in (angles, values))
    slopes = (heights[2:] - heights[:-2]) / (places[2:] - places[:-2])
    gaps, rise = np.diff(angles), np.diff(values)
    start, end = slopes[:-1] * gaps, slopes[1:] * gaps
    # The integral over a share t of a gap is t · (a + t · (b + t · (c + t · e))).
    terms = gaps * [
        values[:-1],
        start / 2,
        rise - (2 * start + end) / 3,
        (start + end) / 4 - rise / 2,
    ]
    totals = np.concatenate([[0], np.cumsum(terms.sum(axis=0))])
    at = np.clip(np.searchsorted(angles, edges) - 1, 0, len(gaps) - 1)
    t = (edges - angles[at]) / gaps[at]
    a, b, c, e = terms.take(at, axis=1)
    means: Floats = np.diff(totals[at] + t * (a + t * (b + t * (c + t * e)))) / np.diff(edges)
    return means
