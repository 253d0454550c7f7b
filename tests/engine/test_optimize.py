"""The shared solvers, on a surface that none of them knows: a level line in the plane."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from corefit.engine.core.fit import Bound, Solution, Stop
from corefit.engine.core.source import Sample
from corefit.engine.optimize.branch_and_bound import Frontier
from corefit.engine.optimize.chebyshev import chebyshev_fit
from corefit.engine.optimize.constraint_generation import generate_constraints, last
from corefit.engine.optimize.levenberg_marquardt import Options, levenberg_marquardt
from corefit.engine.optimize.pose import Pose

POINTS = np.random.default_rng(0).normal(size=(101, 2))
SAMPLE = Sample(POINTS, np.ones(101), np.arange(101))
X, Y = POINTS.T


@dataclass(frozen=True, kw_only=True)
class Graph(Pose):
    """y = height + slope · x, with deviations along y."""

    parameters = ("height", "slope")
    values: np.ndarray

    def expansion(self, points):
        x, y = points.T
        return np.array([-np.ones_like(x), -x, y - self.values @ [np.ones_like(x), x]])

    def stepped(self, step):
        return replace(self, values=self.values + step)

    def scaled(self, factor):
        return replace(self, values=self.values * (factor, 1))


FREE = Graph(values=np.array([30.0, 0.0]), anchor=np.zeros(2), size=3.0)
LEVEL = replace(FREE, held=("slope",))


@pytest.mark.parametrize(
    ("pose", "power", "expected"),
    [
        (FREE, 2, np.polyfit(X, Y, 1)[::-1]),
        (LEVEL, 2, [Y.mean(), 0]),
        (LEVEL, 1, [np.median(Y), 0]),
    ],
)
def test_levenberg_marquardt_moves_only_the_free_parameters(pose, power, expected):
    found = levenberg_marquardt(SAMPLE, pose, power, Options(1e-14, 100, 0.3, 1e-9))

    assert found.pose.values == pytest.approx(expected, abs=1e-6)
    assert found.stop is Stop.CONVERGED


def test_the_local_solvers_say_when_more_steps_would_help():
    assert (
        levenberg_marquardt(SAMPLE, FREE, 4, Options(1e-14, 2, 0.3, 0.1)).stop is Stop.OUT_OF_WORK
    )
    assert chebyshev_fit(POINTS, LEVEL, steps=2).stop is Stop.OUT_OF_WORK


def test_the_chebyshev_fit_of_a_level_is_the_midrange():
    found = chebyshev_fit(POINTS, LEVEL)

    assert (found.peak, found.stop) == (pytest.approx(np.ptp(Y) / 2), Stop.CONVERGED)
    assert set(found.contacts) == {Y.argmin(), Y.argmax()}


def midrange(rounds):
    def solve(witnesses, _):
        low, high = witnesses.points[:, 1].min(), witnesses.points[:, 1].max()
        return (low + high) / 2, Bound((high - low) / 2, "witness")

    def scan(level):
        distances = np.abs(Y - level)
        return Solution(cost=distances.max()), SAMPLE[distances.argmax(keepdims=True)]

    return last(generate_constraints(SAMPLE[:1], solve, scan, 1e-12, rounds))


def test_constraint_generation_closes_the_gap_or_says_that_it_has_not():
    done, early = midrange(5), midrange(1)

    assert [done.cost, done.lower.value] == pytest.approx([np.ptp(Y) / 2] * 2)
    assert (done.stop, early.stop) == (Stop.CONVERGED, Stop.OUT_OF_WORK)
    assert early.lower.value < done.cost < early.cost


def test_branch_and_bound_holds_at_every_step():
    def halved(boxes, _):
        middles = boxes.mean(axis=1)
        pieces = np.vstack([np.c_[boxes[:, 0], middles], np.c_[middles, boxes[:, 1]]])
        return pieces, np.sin(pieces.mean(axis=1)) - np.ptp(pieces, axis=1) / 2

    frontier = Frontier(np.array([[0.0, 20.0]]), np.array([-np.inf]))
    while not frontier.stop:
        frontier.branch(halved, 8)
        frontier.prune(-1.001)
        assert frontier.bound <= -1

    assert (frontier.stop, frontier.bound) == (Stop.CONVERGED, pytest.approx(-1, abs=1e-3))
