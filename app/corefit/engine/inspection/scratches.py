"""Tell a scratch from dust. Each scan line meets it as one speck, but the specks line up."""

import numpy as np

from corefit.engine.arrays import Flags, Matrix
from corefit.engine.rounding import TINY

_LEAST_SPECKS, _MOST_SPECKS = 3, 1000  # with more, a scan is cluttered and they hide any line
_MOST_PAIRS, _FINALISTS, _SURFACE_POINTS = 5000, 20, 20_000
_CHANCE = 0.003  # that a part's dust is taken for a scratch


def lined_up(specks: Matrix, surface: Matrix, width: float) -> Flags:
    """Mark the specks of which more lie along one line than chance would put there.

    Both are places on the unrolled surface. A strip that holds a share q of the surface's points
    holds each other speck with probability q, so its count is binomial.
    """
    from scipy.special import bdtrc

    n, marks = len(specks), np.zeros(len(specks), np.bool_)
    if not _LEAST_SPECKS <= n <= _MOST_SPECKS:
        return marks
    rng = np.random.default_rng(0)
    surface = surface[rng.permutation(len(surface))[:_SURFACE_POINTS]]
    pairs = np.transpose(np.triu_indices(n, 1))
    firsts, seconds = pairs[rng.permutation(len(pairs))[:_MOST_PAIRS]].T
    slanted = (specks[seconds] - specks[firsts]) @ np.array([[0, 1], [-1, 0]])
    slanted /= np.maximum(np.linalg.norm(slanted, axis=1, keepdims=True), TINY)
    # Tools leave their marks along or around a part. One speck fixes such a line, two any other.
    families = [(specks, np.tile(across, (n, 1)), 1) for across in np.eye(2)]
    for starts, normals, fixed in [*families, (specks[firsts], slanted, 2)]:
        offsets = np.einsum("ij,ij->i", starts, normals)
        is_on = np.abs(normals @ specks.T - offsets[:, None]) <= width / 2
        counts, lines = is_on.sum(axis=1), n if fixed == 1 else len(pairs)
        for line in np.argsort(-counts)[:_FINALISTS]:
            share = np.mean(np.abs(surface @ normals[line] - offsets[line]) <= width / 2)
            chance = lines * bdtrc(counts[line] - fixed - 1, n - fixed, share)
            if counts[line] >= _LEAST_SPECKS and chance < _CHANCE:
                marks |= is_on[line]
    return marks
