"""The kernels behind the Lagrangian and covering bounds, against what they stand for."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from corefit.engine.core.source import Source
from corefit.engine.kernels.cells import add_to_leaves, find_leaves, grow_tree, project
from corefit.engine.kernels.center_pricing import BLOCK, block_boxes, split_boxes
from corefit.engine.kernels.hyperplane_pricing import SAVING, chord_sums
from corefit.engine.kernels.lanes import NARROW
from corefit.engine.kernels.multipliers import ascend_multipliers, pair_costs, pair_up, two_nearest
from corefit.engine.kernels.separated_clusters import RINGS, best_cluster_saving, cluster_moments
from corefit.engine.kernels.set_cover import covering_centers, search_cover
from corefit.engine.shapes.centers.bounds.cells import Frame, gather
from corefit.engine.shapes.centers.bounds.pricing import PricingProblem
from tests.naive import bounds as naive


def coarse_cells(rng, d, count):
    points, weights = rng.standard_t(4, size=(600, d)), rng.integers(4, size=600) + 0.0
    source, frame = Source(points, weights, chunk_rows=128), Frame(np.zeros(d), np.eye(d), 1.0)
    cells = gather(source, frame, source.whole()[::3], count, np.zeros((d, 1)), 100.0)
    return source, points, weights, cells, cells.containing(points.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "count"), [(1, 1), (3, 3), (20, 4)])
def test_projections_agree_with_their_twin(d, count, dtype):
    rng = np.random.default_rng(d)
    points = (1e4 + rng.normal(size=(1100, d))).astype(dtype)
    arguments = points, 1e4 + rng.normal(size=d), rng.normal(size=(count, d))

    np.testing.assert_allclose(project(*arguments), naive.project(*arguments), atol=1e-13)


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_splits_a_leaf_of_at_least_half_the_greatest_scatter(seed):
    rng = np.random.default_rng(seed)
    points, weights, steps = rng.normal(size=(8, 2)), rng.uniform(0.2, 3, 8), []

    for most in range(1, 6):
        *tree, anchors = grow_tree(points, weights, most)

        leaves = naive.find_leaves(*tree, points.T)
        members = (leaves == np.arange(most)[:, None]) * weights
        assert anchors == pytest.approx(members @ points / members.sum(axis=1, keepdims=True))
        scatters = members @ np.square(points - anchors[leaves]).sum(axis=1)
        # The cuts are greedy, so nothing limits the scatter from above.
        assert scatters.sum() >= naive.grow_tree(points, weights, most) * (1 - 1e-12)
        steps.append((leaves, scatters))
    for (before, scatters), (after, _) in pairwise(steps):
        (split,) = [leaf for leaf in set(before) if len(set(after[before == leaf])) > 1]
        assert scatters[split] >= scatters.max() / 2


@pytest.mark.parametrize("d", [1, 2, 3])
def test_points_fall_in_leaves_and_add_to_them_as_their_twins_say(d):
    rng = np.random.default_rng(d)
    sample = rng.integers(3, size=(300, d)) + 0.0
    *tree, anchors = grow_tree(sample, np.ones(300), 40)
    on_cuts = np.tile(tree[2][np.isfinite(tree[2])], (d, 1))
    columns = np.hstack([rng.integers(-1, 6, size=(d, 201)) / 2, on_cuts])
    weights, limits = rng.integers(3, size=columns.shape[1]) + 0.0, np.full(len(anchors), 0.25)
    sums = np.zeros((len(anchors), (d + 1) * (d + 2) // 2 + 1))

    leaves = find_leaves(*tree, columns)
    for piece in (slice(100), slice(100, None)):
        add_to_leaves(columns[:, piece], weights[piece], leaves[piece], anchors, limits, sums)

    assert sorted(anchors.tolist()) == np.unique(sample, axis=0).tolist()  # equal points stay one
    assert np.array_equal(leaves, naive.find_leaves(*tree, columns))
    assert sums == pytest.approx(naive.add_to_leaves(columns, weights, leaves, anchors, limits))


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_cells_bound_the_moments_of_their_points(d):
    _, points, weights, cells, labels = coarse_cells(np.random.default_rng(d), d, 20)
    assert len(cells) == 20
    for cell in range(20):
        own = (labels == cell) & (weights > 0)
        mean = np.average(points[own], axis=0, weights=weights[own])
        scatter = (points[own] - mean).T * weights[own] @ (points[own] - mean)
        assert cells.weights[cell] == weights[own].sum()
        assert cells.means[:, cell] == pytest.approx(mean)
        assert cells.scatters[cell] == pytest.approx(np.trace(scatter))
        assert cells.radii[cell] >= np.linalg.norm(points[own] - mean, axis=1).max() - 1e-14
        top = np.linalg.eigvalsh(scatter)[-1] / weights[own].sum()
        assert top - 1e-14 <= cells.spreads[cell] ** 2 <= 1.5 * top + 1e-9


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("power", [0.4, 1.0, 1.5, 2.0, 3.0, 7.0])
@pytest.mark.parametrize(("d", "count"), [(1, 5), (2, 12), (2, 150), (3, 70)])
def test_no_centre_saves_more_than_its_box_allows(d, count, power):
    rng = np.random.default_rng([d, count])
    source, points, weights, cells, labels = coarse_cells(rng, d, count)
    multipliers = rng.uniform(0.2, 1.5, len(cells)) ** power
    own = multipliers[labels] + (power == 2) * np.square(points - cells.means.T[labels]).sum(axis=1)

    def savings(centers):
        return naive.split_boxes(points, weights, own, centers, power)

    search = PricingProblem(cells, multipliers, power, 0.0)
    assert search.multiplier_sum == pytest.approx(weights @ own)
    lows, sizes = 2 * rng.normal(size=(60, d)), 10 ** rng.uniform(-4, 0.7, (60, 1))
    boxes = np.column_stack([lows, lows + sizes, np.full(60, np.inf)])
    for box in split_boxes(search._table, search._blocks, boxes, power, 0.0)[0]:
        inside = box[:d] + (box[d:-1] - box[:d]) * rng.uniform(-0.3, 1.3, (6, d)).clip(0, 1)
        assert savings(inside).max() <= box[-1] * (1 + 1e-10) + 1e-12
    best = savings(points).max()
    assert search.narrow(source, 0.3 * best, 1e8) is not None
    best = max(best, savings(np.vstack(search.found)[-200:, :-1]).max())
    assert best <= search.ceiling <= (search.reached + 0.3 * best) * 1.001


@pytest.mark.parametrize("power", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("d", [2, 3])
def test_no_plane_saves_more_than_its_box_allows(d, power):
    rng = np.random.default_rng(d)
    columns, weights, multipliers = rng.normal(size=(d, 700)), rng.random(700), rng.random(700) / 3
    used = np.array([1, d - 2, 1])
    middles = rng.uniform(-1, 1, (40, 3)) * used
    halves = 10 ** rng.uniform(-4, 0, (40, 3)) * used
    boxes = np.column_stack([rng.integers(d, size=40), middles, halves])
    for box, sums in zip(
        boxes, chord_sums(columns, weights, multipliers, boxes, power), strict=True
    ):
        axis = int(box[0])
        at_middle = naive.chord_sums(columns, weights, multipliers, axis, box[1:4], power)
        assert sums[SAVING] == pytest.approx(at_middle)
        curvature = sums[[[4, 5, 7], [5, 6, 8], [7, 8, 9]]]
        for step in rng.uniform(-1.3, 1.3, (8, 3)).clip(-1, 1) * box[4:]:
            saving = naive.chord_sums(columns, weights, multipliers, axis, box[1:4] + step, power)
            assert saving <= sums[0] + 2 * sums[1:4] @ step - step @ curvature @ step + 1e-9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "width"), [(3, 8), (16, 16), (21, 8), (21, 24)])
def test_cluster_moments_match_their_definition(d, width, dtype):
    rng = np.random.default_rng(d)
    points, weights = rng.normal(size=(200, d)).astype(dtype), rng.integers(3, size=200) + 0.0
    centers, labels = rng.normal(size=(3, d)), rng.integers(3, size=200).astype(np.int32)
    padding, limits = ((0, 0), (0, -d % width)), np.full(3, 2.5 * d)
    squares, centers = np.square(points - centers[labels]).sum(axis=1), np.pad(centers, padding)

    residual_sums, blocks, rings = cluster_moments(
        points, weights, labels, squares, centers, limits, width
    )

    true_sums, seconds, true_rings = naive.cluster_moments(
        np.pad(points, padding), weights, labels, squares, centers, limits, RINGS
    )
    assert residual_sums == pytest.approx(true_sums)
    assert np.array_equal(rings, true_rings)
    for start in range(0, d, width):
        own = slice(start, start + width)
        assert np.tril(blocks[:, own]) == pytest.approx(np.tril(seconds[:, own, own]))


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("seed", range(8))
def test_no_centre_saves_more_from_clusters_than_their_moments_allow(seed):
    rng = np.random.default_rng(seed)
    centers, offsets = rng.uniform(0, 3 * seed + 3, (4, 2)), rng.standard_t(6, (4, RINGS, 2))
    bonuses, radii = rng.uniform(0, 6, 4), np.linalg.norm(offsets, axis=2)
    angles = np.linspace(0, 2 * np.pi, 2000)
    along = offsets @ np.array([np.cos(angles), np.sin(angles)])
    moments = 1.001 * np.array([(along**order).mean(axis=1).max(axis=1) for order in (1, 2, 4)])
    rings, edges = np.dstack([np.ones_like(radii), radii]), np.linspace(0, 60, 500)
    bound = best_cluster_saving(bonuses, moments, rings, cdist(centers, centers), edges)
    points = (centers[:, None] + offsets).reshape(-1, 2)
    tried = points[rng.integers(len(points), size=5000)] + rng.normal(size=(5000, 2))
    best = naive.best_cluster_saving(centers, offsets, bonuses, tried)
    assert best <= bound <= 3 * best


@pytest.mark.parametrize(("count", "has_ties"), [(50, False), (50, True), (1, False)])
def test_two_nearest_matches_sorting(count, has_ties):
    values = np.random.default_rng(0).normal(size=(2, 3, 50))
    means, centers = values.round() if has_ties else values
    labels, least = two_nearest(means, centers[:, :count])
    true_labels, true_least = naive.two_nearest(means, centers[:, :count])
    assert (labels == true_labels).all()
    assert least == pytest.approx(true_least)


@pytest.mark.parametrize("power", [0.5, 1.0, 2.0, 3.0])
@pytest.mark.parametrize(("d", "m"), [(1, 1), (2, 64), (3, 150)])
def test_each_block_is_paired_with_the_candidates_in_its_reach_at_their_costs(d, m, power):
    rng = np.random.default_rng(d)
    # On a lattice, some candidates are exactly at the reach.
    means, candidates = np.sort(rng.integers(9, size=(d, m))) + 0.0, rng.integers(9, size=(d, 70))
    reaches, multipliers = rng.integers(3, size=m) + 0.0, 10 ** rng.uniform(-7, 1, m)

    blocks = block_boxes(means, reaches)
    starts, listed = pair_up(blocks, candidates + 0.0)
    costs = pair_costs(means, multipliers, candidates + 0.0, starts, listed, power)

    assert np.array_equal(blocks, naive.block_boxes(means, reaches, BLOCK))
    true_costs = naive.pair_costs(means, multipliers, candidates, power)
    for block, near in enumerate(naive.pair_up(blocks, candidates)):
        (start, stop), padding = starts[block : block + 2], -len(near) % NARROW
        assert listed[start:stop].tolist() == [*near, *[-1] * padding]
        true = true_costs[BLOCK * block : BLOCK * (block + 1), near]
        found = costs[BLOCK * start : BLOCK * stop].reshape(BLOCK, -1)[: len(true)]
        padded = np.pad(true, ((0, 0), (0, padding)), constant_values=1e6)
        np.testing.assert_allclose(found, padded, rtol=1e-7)


@pytest.mark.parametrize("power", [1.0, 2.0])
@pytest.mark.parametrize("k", [1, 3, 5])
def test_ascended_multipliers_prove_nearly_the_linear_programs_value(k, power):
    rng = np.random.default_rng(k)
    means, candidates = rng.normal(size=(2, 40)), rng.normal(size=(2, 12))
    weights, multipliers, openings = rng.uniform(0.2, 2, 40), np.ones(40), np.full(12, k / 12)
    weights[::10] = 0
    pairs, bands = pair_up(block_boxes(means, np.full(40, 99.0)), candidates), np.full(40, 0.02)
    true_costs = naive.pair_costs(means, np.ones(40), candidates, power)
    value = naive.ascend_multipliers(true_costs, weights, k)

    for _ in range(12):
        costs = pair_costs(means, multipliers, candidates, *pairs, power)
        unit = weights @ multipliers / k
        masses = weights * multipliers / unit
        factors, savings = ascend_multipliers(costs, *pairs, masses, bands, openings, k, 200, 1.4)
        multipliers = multipliers * factors

        true = naive.savings(true_costs.T, weights, multipliers)
        assert 0 < factors.min() <= factors.max() <= 1.4 * (1 + 1e-12)
        assert openings.min() >= 0
        assert openings.sum() == pytest.approx(k)
        # Rounding a hinge adds at most a quarter of its band. The sums are in float32.
        assert (savings - true / unit).min() >= -1e-5
        assert (savings - true / unit).max() <= masses @ bands / 4
    assert 0.99 * value <= weights @ multipliers - k * true.max() <= value * (1 + 1e-9)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_every_ball_covers_part_of_a_listed_set(d):
    rng = np.random.default_rng(d)
    points = np.vstack([rng.uniform(0, 4, (40, d)), rng.integers(5, size=(20, d))])
    centers, work_left = covering_centers(points, 1e-3, 20_000, 10**9)
    members = cdist(points, centers) <= 1.001 + 1e-9
    tried = np.vstack([rng.uniform(-1, 5, (4000, d)), rng.integers(10, size=(500, d)) / 2])
    assert work_left > 0
    assert (naive.covering_centers(points, tried) @ (1.0 - members) == 0).any(axis=1).all()
    assert covering_centers(points, 1e-3, 20_000, 100)[1] < 0
    chosen, covers = search_cover(members + 0.0, np.zeros(3**d + 2, np.int64), 2000, 0)
    assert covers
    assert members[:, chosen].any(axis=1).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_cover_is_found_with_the_fewest_sets_and_never_claimed_with_fewer(seed):
    members = np.random.default_rng(seed).random((30, 20)) < 0.2
    members[np.arange(30), np.arange(30) % 20] = True
    fewest = naive.search_cover(members + 0.0)

    chosen, covers = search_cover(members + 0.0, np.zeros(fewest, np.int64), 2000, seed)

    assert covers
    assert len(chosen) == fewest
    assert members[:, chosen].any(axis=1).all()
    assert not search_cover(members + 0.0, np.zeros(fewest - 1, np.int64), 2000, seed)[1]
