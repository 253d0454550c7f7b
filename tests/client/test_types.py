"""What an editor and mypy see of the Python door."""

import re
from pathlib import Path

import pytest
from mypy import api

import corefit
from corefit.client import types
from workbench import python_types

PROGRAM = """
import numpy as np
import corefit

points = np.zeros((9, 3))
result = corefit.fit(points, k=3, epsilon=0.05, include=["labels"])
centers: np.ndarray = result.shape.centers
first: np.ndarray = result.labels[:3] + result.coreset.weights[:3]
gap: float = result.bounds.gap + result["bounds"]["gap"]
cost: float = corefit.evaluate(points, problem=result.problem, shape=result.shape).cost
part = corefit.inspect(points, diameter={"min": 1.0}, save={"plot.svg": "a.svg"})
with corefit.Client() as client:
    job: str = client.fit(dataset=client.upload(points), problem={"shape": "cone"}).job_id

corefit.fit(points, k=3, epsilom=0.05)  # wrong
corefit.fit(points, shape="torus")  # wrong
corefit.inspect(points, diameter={"least": 1.0})  # wrong
client.inspect(points, tolerance="0.1")  # wrong
result.bounds.gaps  # wrong
result.coreset.weight  # wrong
name: str = part.checks[0].value  # wrong
"""


def test_the_types_are_those_of_the_schemas():
    assert Path(types.__file__).read_text("utf-8") == python_types.source(), "run `make generated`"


@pytest.mark.slow
def test_mypy_finds_the_mistakes_in_a_program_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(Path(corefit.__file__).parents[1]))

    report = api.run(["--strict", "--follow-imports=silent", str(tmp_path / "program.py")])[0]

    wrong = {at for at, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", report))) == wrong, report


def test_a_result_is_its_declared_class_and_still_a_dict():
    result = corefit.fit([[0, 0], [1, 0], [9, 9]], k=2)

    assert isinstance(result, corefit.FitResult)
    assert isinstance(result, corefit.Record)
    assert result["shape"]["centers"] is result.shape.centers
    assert set(result) == set(types.FitResult.__annotations__) - {"job_id"}
