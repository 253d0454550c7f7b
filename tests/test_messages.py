"""The usual slips get a message that says what to do."""

import pytest

import corefit
from corefit.errors import InvalidInput
from corefit.schemas.base import checking
from corefit.schemas.fits import FitSpec
from corefit.schemas.inspections import InspectionSpec


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (FitSpec, {}, 'problem: give what to fit, such as {"shape": "centers"'),
        (FitSpec, {"problem": {"k": 2}}, "problem: `shape` is required"),
        (FitSpec, {"problem": {"shape": "centers"}}, "problem.k: Field required"),
        (FitSpec, {"problem": {"shape": "circle"}, "epsilon": 0.1}, "inside `coreset`"),
        (InspectionSpec, {"uncertainty": 0.001}, 'uncertainty: give an object such as {"value"'),
        (InspectionSpec, {"filter": 50}, 'filter: give an object such as {"max_upr": 50}'),
        (InspectionSpec, {"serial": "A-1"}, 'in `part`, an object such as {"serial": "A-1042"}'),
    ],
)
def test_a_malformed_spec(model, fields, message):
    with pytest.raises(InvalidInput) as raised, checking():
        model.model_validate(fields)

    assert message in raised.value.detail


def test_a_trace_with_units_but_without_polar():
    with pytest.raises(InvalidInput, match="`polar`"):
        corefit.inspect("examples/trace.csv", tolerance=5)


def test_a_report_names_its_file_and_a_plot_leaves_out_a_whole_coreset(tmp_path):
    corefit.inspect("examples/bore.csv", save={"report.html": tmp_path / "report"})
    corefit.fit([[0, 0], [1, 0], [9, 9]], k=2, save={"plot.svg": tmp_path / "plot"})

    assert "bore.csv" in (tmp_path / "report").read_text()
    assert "the coreset is the whole input" in (tmp_path / "plot").read_text()
