"""A feature does not pass when `where` misses some of its rows."""

import numpy as np
import pytest

import corefit
from tests.parts import probed, ring, turn

POINT_COUNT = 36
PLAN = {
    "name": "housing",
    "features": {"bore": {"where": {"Feature": "BORE2"}}},
    "checks": [{"feature": "bore", "characteristic": "roundness", "tolerance": 0.01}],
}


def inspect_bore(relabelled_rows=(), label="", last_point=(0, 0), plan=PLAN):
    """The export has two bores, and then a single point that the plan does not use."""
    bores = [probed(ring(turn(POINT_COUNT), center=(x, 0))) for x in (-60, 0)]
    x, y = np.vstack([*bores, last_point]).T
    labels = ["BORE1"] * POINT_COUNT + ["BORE2"] * POINT_COUNT + ["POINT1"]
    for row in relabelled_rows:
        labels[POINT_COUNT + row] = label
    return corefit.inspect_part({"Feature": labels, "X": x, "Y": y}, plan)


@pytest.mark.parametrize("label", ["bore2", "BORE 2", "B0RE2", "", "BORE1"])
@pytest.mark.parametrize("rows", [[0], [35], [0, 1], [17], [16, 17, 18]], ids=str)
def test_mislabelled_rows_prevent_a_pass(rows, label):
    (check,) = inspect_bore(rows, label).checks

    assert check.verdict == "indeterminate"
    assert "dropped_rows" in [reason.code for reason in check.reasons]


def test_other_features_beside_it_do_not_prevent_a_pass():
    assert inspect_bore().verdict == "pass"


def test_adjacent_point_of_another_planned_feature_does_not_prevent_a_pass():
    plan = PLAN | {"features": PLAN["features"] | {"point": {"where": {"Feature": "POINT1"}}}}

    assert inspect_bore(last_point=(10, -1), plan=plan).verdict == "pass"
