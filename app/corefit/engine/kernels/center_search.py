"""Local search for k centres on a sample: Lloyd's steps for any power, and centre swaps.

Seeding is greedy k-means++ (Arthur and Vassilvitskii 2007), several centres at a time. A swap adds
a few centres where the cost is high, lets them settle, and removes as many of the least useful, in
the manner of Fritzke's breathing k-means.
"""

import numpy as np

from corefit.engine.arrays import Flags, Floats, Labels, Matrix, Out, Rows
from corefit.engine.kernels.compiler import helper, kernel, subroutine
from corefit.engine.kernels.nearest import (
    HELD,
    IRLS_WEIGHT,
    UTILITY,
    assign,
    raised_square,
    square_between,
)
from corefit.engine.kernels.tally import COST, COUNT, WEIGHT

_SETTLING_STEPS = 3  # after adding centres, before any is removed
_MOST_STEPS = 300  # as many as Lloyd's method is usually given
_TRIALS_PER_CENTER = 3  # greedy k-means++'s candidates
_MOST_TRIALS = 512  # they are compared in pairs
_LEAST_SAVING = 0.02  # of the best candidate's
_SPLIT = 0.3  # of the way from a centre to a point
_FEW_POINTS_PER_CENTER = 30  # with more, Hartigan's moves gain nothing over Lloyd's
_MOST_TRANSFERS = 100_000  # to try in one sweep


@kernel
def search_centers(
    points: Matrix,
    weights: Floats,
    start: Matrix,
    k: int,
    power: float,
    patience: int,
    tolerance: float,
    seed: int,
    stop: Out[Flags],
) -> tuple[Matrix, float]:
    """Grow `start` to k centres, and swap until `patience` swaps in a row have failed.

    Gains below `tolerance` of the cost count as none. With no patience this is Lloyd's method.
    With fewer than k distinct points, some centres repeat. Once another thread sets `stop`,
    it soon returns something meaningless.
    """
    labels, squares = np.zeros(len(points), np.int32), np.zeros(len(points))
    state = np.full(1, seed)
    best = start.copy()
    while len(best) < k:
        assign(points, weights, best, 0.0, False, labels, squares, stop)
        if stop[0]:
            return best, np.inf
        count = min(1 + len(best) // 3, k - len(best))
        trials = _TRIALS_PER_CENTER * count + 4
        best = _add(points, weights, best, labels, squares, power, count, trials, 0, state, stop)
    steps = 2 * _SETTLING_STEPS if patience else _MOST_STEPS
    cost, _ = _descend(
        points, weights, best, power, steps, tolerance, np.inf, labels, squares, stop
    )
    best_labels, best_squares = labels.copy(), squares.copy()
    count, failures = 1 + k // 4, 0
    for _ in range(12 + 4 * patience + k):
        if failures >= patience or cost == 0 or stop[0]:
            break
        greedy = int(count / 2 + _uniform(state))
        # Once swaps fail, look harder for a small group that has no centre.
        trials = _TRIALS_PER_CENTER * greedy + (min(2 * k, _MOST_TRIALS) if failures else 4)
        trial = _add(
            points,
            weights,
            best,
            best_labels,
            best_squares,
            power,
            greedy,
            trials,
            count - greedy,
            state,
            stop,
        )
        _, totals = _descend(
            points, weights, trial, power, _SETTLING_STEPS, tolerance, np.inf, labels, squares, stop
        )
        trial = _remove(trial, totals, k, 1.0 if failures > 3 else 0.0, state)
        new, _ = _descend(points, weights, trial, power, 30, tolerance, cost, labels, squares, stop)
        if new < cost * (1 - max(4 * tolerance, 1e-9)):
            failures = 0
        else:
            failures += 1
            count = count // 2 if count > 3 else 1 + int(min(3, k) * _uniform(state))
        if new < cost:
            best, cost = trial, new
            labels, best_labels, squares, best_squares = best_labels, labels, best_squares, squares
    if patience:
        cost, _ = _descend(
            points, weights, best, power, _MOST_STEPS, tolerance, np.inf, labels, squares, stop
        )
    return best, cost


@kernel
def lloyd_step(totals: Matrix, residual_sums: Matrix, d: int, power: float) -> tuple[Matrix, float]:
    """Return the centres' moves, from `assign`'s sums, and the gain that they promise."""
    return _moves(totals, residual_sums, d, power)


@subroutine
def _moves(totals: Matrix, residual_sums: Matrix, d: int, power: float) -> tuple[Matrix, float]:
    """Move to the reweighted mean: the mean for power 2, Weiszfeld's step for power 1."""
    moves, gain = np.zeros((len(totals), d)), 0.0
    for center in range(len(totals)):
        irls_weight, held = totals[center, IRLS_WEIGHT], totals[center, HELD]
        residual_sum = 0.0
        for axis in range(d):
            residual_sum += residual_sums[center, axis] ** 2
        residual_sum = np.sqrt(residual_sum)
        if not (residual_sum > 0 and 0 < irls_weight < np.inf):
            continue
        # Above power 2 the curvature is up to power − 1 times the weight.
        share = min(1.0, 2 / power)
        if power == 1:  # points under the centre hold it back (Vardi and Zhang 2000)
            share = max(0.0, 1 - held / residual_sum)
        elif (
            power < 1
            and held * (residual_sum / irls_weight) ** power
            > power * residual_sum * residual_sum / irls_weight
        ):
            share = 0.0
        for axis in range(d):
            moves[center, axis] = share * residual_sums[center, axis] / irls_weight
        gain += power / 2 * share * residual_sum * (residual_sum / irls_weight)
    return moves, gain


@subroutine
def _descend(
    points: Matrix,
    weights: Floats,
    centers: Matrix,
    power: float,
    steps: int,
    tolerance: float,
    to_beat: float,
    labels: Labels,
    squares: Floats,
    stop: Flags,
) -> tuple[float, Matrix]:
    """Move the centres in place. Return their cost and totals, which match `labels`."""
    k, d = centers.shape
    is_sparse = len(points) <= _FEW_POINTS_PER_CENTER * k and len(points) * k <= _MOST_TRANSFERS
    can_transfer = power == 2 and tolerance == 0 and is_sparse
    previous, taken = np.inf, np.zeros((k, d))
    step = 0
    while True:
        totals, residual_sums = assign(points, weights, centers, power, True, labels, squares, stop)
        cost = 0.0
        for center in range(k):
            cost += totals[center, COST]
        step += 1
        if cost > previous * (1 + 1e-12) and step < steps + 4:  # overshot: go half way back
            for center in range(k):
                for axis in range(d):
                    taken[center, axis] /= 2
                    centers[center, axis] -= taken[center, axis]
            continue
        moves, gain = _moves(totals, residual_sums, d, power)
        if step >= steps or stop[0]:
            return cost, totals
        is_hopeless = step > 2 and cost - to_beat > 6 * (previous - cost) + 6 * gain
        previous = cost
        if is_hopeless or gain <= max(tolerance, 1e-14) * cost:
            if not (can_transfer and cost < 1.03 * to_beat):
                return cost, totals
            if not _transfer(points, weights, centers, moves, totals, labels):
                return cost, totals
            taken.fill(0.0)
            continue
        for center in range(k):
            agreement = 0.0
            for axis in range(d):
                agreement += moves[center, axis] * taken[center, axis]
            # Up to power 2, any stretch below 2 still lowers the cost, and it halves the steps.
            stretch = 1.8 if agreement > 0 and power <= 2 else 1.0
            for axis in range(d):
                taken[center, axis] = stretch * moves[center, axis]
                centers[center, axis] += taken[center, axis]


@subroutine
def _transfer(
    points: Matrix, weights: Floats, centers: Matrix, moves: Matrix, totals: Matrix, labels: Labels
) -> bool:
    """Hartigan's sweep for power 2: move single points where that pays once the means follow.

    Returns False, with the centres unchanged, if no point moved.
    """
    k, d = centers.shape
    means, masses, moved = np.empty((k, d)), np.empty(k), False
    for center in range(k):
        masses[center] = totals[center, WEIGHT]
        for axis in range(d):
            means[center, axis] = centers[center, axis] + moves[center, axis]
    for i in range(len(points)):
        weight, old = weights[i], int(labels[i])
        if totals[old, COUNT] < 2 or masses[old] - weight < 1e-6 * masses[old]:
            continue
        new = old
        least = (1 - 1e-9) * square_between(points, i, means, old) / (1 - weight / masses[old])
        for center in range(k):
            rise = square_between(points, i, means, center) / (1 + weight / masses[center])
            if rise < least and center != old and masses[center] > 0:
                new, least = center, rise
        if new != old:
            moved = True
            masses[old] -= weight
            masses[new] += weight
            for axis in range(d):
                means[old, axis] -= (points[i, axis] - means[old, axis]) * weight / masses[old]
                means[new, axis] += (points[i, axis] - means[new, axis]) * weight / masses[new]
    if moved:
        _copy_rows(means, centers)
    return moved


@subroutine
def _drawn_by_cost(costs: Floats, count: int, state: Rows) -> Rows:
    """Draw rows in proportion to their cost, one from each of `count` equal shares of it."""
    rows, share = np.empty(count, np.int64), costs.sum() / count
    row, reached = 0, costs[0]
    for draw in range(count):
        target = (draw + _uniform(state)) * share
        while reached <= target and row + 1 < len(costs):
            row += 1
            reached += costs[row]
        rows[draw] = row
    return rows


@subroutine
def _greedy_rows(
    points: Matrix,
    weights: Floats,
    labels: Labels,
    squares: Floats,
    costs: Floats,
    rows: Rows,
    power: float,
    count: int,
    stop: Flags,
) -> Rows:
    """Pick up to `count` of the rows, those at which a new centre would save the most.

    One pass finds what each saves beside all the others. It is then credited with the savings of
    its near neighbours in the same cluster, and loses its claim as one of those is picked.
    """
    trials = len(rows)
    candidates = np.empty((trials, points.shape[1]))
    for trial in range(trials):
        for axis in range(points.shape[1]):
            candidates[trial, axis] = points[rows[trial], axis]
    nearest, new_squares = np.zeros(len(points), np.int32), np.zeros(len(points))
    assign(points, weights, candidates, 0.0, False, nearest, new_squares, stop)
    savings, scores = np.zeros(trials), np.zeros(trials)
    for i in range(len(points)):
        if new_squares[i] < squares[i]:
            savings[nearest[i]] += costs[i] - weights[i] * raised_square(new_squares[i], power)
    for trial in range(trials):
        for other in range(trials):
            if labels[rows[trial]] == labels[rows[other]]:
                left = _share_left(points, rows[other], rows[trial], squares)
                scores[trial] += savings[other] * (1 - left)
    picked, enough = np.empty(count, np.int64), _LEAST_SAVING * scores.max()
    for pick in range(count):
        best = scores.argmax()
        if scores[best] < enough:  # the next round's draws will be better informed
            return picked[:pick]
        picked[pick] = rows[best]
        for trial in range(trials):
            scores[trial] *= _share_left(points, rows[trial], rows[best], squares)
    return picked


@helper
def _share_left(points: Matrix, row: int, new: int, squares: Floats) -> float:
    """Return the share of a row's squared distance that a centre at another row would leave."""
    square = square_between(points, row, points, new)
    return square / squares[row] if square < squares[row] else 1.0


@subroutine
def _add(
    points: Matrix,
    weights: Floats,
    centers: Matrix,
    labels: Labels,
    squares: Floats,
    power: float,
    greedy: int,
    trials: int,
    splits: int,
    state: Rows,
    stop: Flags,
) -> Matrix:
    """Add up to `greedy` centres at the best of `trials` points drawn by cost, and `splits` more.

    Those lie a short way from an old centre toward such a point. In high dimension a centre on a
    point attracts no other, while one near the old centre splits its cluster.
    """
    k, d = centers.shape
    costs = np.empty(len(points))
    for i in range(len(points)):
        costs[i] = weights[i] * raised_square(squares[i], power)
    rows = _drawn_by_cost(costs, trials if greedy else 0, state)
    if greedy:
        rows = _greedy_rows(points, weights, labels, squares, costs, rows, power, greedy, stop)
    grown = np.empty((k + len(rows) + splits, d))
    _copy_rows(centers, grown)
    for new, row in enumerate(rows):
        for axis in range(d):
            grown[k + new, axis] = points[row, axis]
    for new, row in enumerate(_drawn_by_cost(costs, splits, state)):
        for axis in range(d):
            old = centers[labels[row], axis]
            grown[k + len(rows) + new, axis] = old + _SPLIT * (points[row, axis] - old)
    return grown


@subroutine
def _remove(centers: Matrix, totals: Matrix, k: int, noise: float, state: Rows) -> Matrix:
    """Keep the k most useful centres. A removed one's neighbour inherits its use, so it stays."""
    count, d = centers.shape
    utility, is_gone = np.empty(count), np.zeros(count, np.bool_)
    for center in range(count):
        utility[center] = totals[center, UTILITY] * (1 + noise * _uniform(state))
    for _ in range(count - k):
        weakest, neighbour, nearest = -1, 0, np.inf
        for center in range(count):
            if not is_gone[center] and (weakest < 0 or utility[center] < utility[weakest]):
                weakest = center
        is_gone[weakest] = True
        for center in range(count):
            square = square_between(centers, weakest, centers, center)
            if square < nearest and not is_gone[center]:
                neighbour, nearest = center, square
        if totals[weakest, WEIGHT] > 0:
            utility[neighbour] = np.inf
    kept, row = np.empty((k, d)), 0
    for center in range(count):
        if not is_gone[center]:
            for axis in range(d):
                kept[row, axis] = centers[center, axis]
            row += 1
    return kept


@helper
def _copy_rows(source: Matrix, target: Matrix) -> None:
    for row in range(len(source)):
        for axis in range(source.shape[1]):
            target[row, axis] = source[row, axis]


@helper
def _uniform(state: Rows) -> float:
    """A linear congruential generator's top 53 bits, with Knuth's MMIX constants."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11) & ((1 << 53) - 1)) * 2.0**-53
