"""A fit is used on new points: by name, through every door, and after its job has gone."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import corefit
from corefit import InvalidInput
from corefit.cli.app import app
from tests.serving import ok

RNG = np.random.default_rng(0)
TRAIN = pd.DataFrame(RNG.normal([0, 50, 100], size=(60, 3)), columns=["age", "spend", "score"])
NEW = TRAIN[["score", "age", "spend"]].assign(name="someone", visits=RNG.random(60))


def test_a_result_outlives_its_job(client, http, tmp_path):
    result = client.fit(TRAIN, k=3, include=["labels"])
    job = ok(http.get(f"/v1/jobs/{result.job_id}"))
    by_id = client.evaluate(NEW, fit=result.job_id, include=["labels"])
    (tmp_path / "model.json").write_text(result.to_json())
    client.delete_job(result.job_id)

    assert result.problem == {
        "shape": "centers",
        "k": 3,
        "objective": "sum",
        "power": 2,
        "metric": "euclidean",
    }
    assert np.array_equal(by_id.labels, result.labels)
    for door in (corefit, client):
        for fit in (result, job, result.to_json(), tmp_path / "model.json"):
            assert np.array_equal(
                door.evaluate(NEW, fit=fit, include=["labels"]).labels, result.labels
            )
    body = {"points": TRAIN.to_numpy().tolist(), "fit": job["result"]}
    cost = ok(http.post("/v1/evaluations", json=body))["result"]["cost"]
    assert cost == pytest.approx(result.bounds.upper)


def test_a_shape_alone_is_matched_by_its_columns():
    result = corefit.fit(TRAIN, k=3)
    target = {"problem": result.problem, "shape": result.shape}
    renamed = TRAIN.set_axis(["a", "b", "c"], axis=1)

    costs = [
        corefit.evaluate(NEW, **target).cost,
        corefit.evaluate(NEW, ignore_columns=["visits"], **target).cost,
        corefit.evaluate(NEW, columns=["score", "age", "spend"], **target).cost,
        corefit.evaluate(renamed, columns=["a", "b", "c"], **target).cost,
    ]

    assert costs == pytest.approx([result.bounds.upper] * 4)
    with pytest.raises(InvalidInput, match=r'"age".*`columns`'):
        corefit.evaluate(renamed, **target)


def test_numbered_columns_are_matched_by_their_numbers():
    numbered = pd.DataFrame(TRAIN.to_numpy())
    result = corefit.fit(numbered, k=2)

    assert corefit.evaluate(numbered[[2, 0, 1]], fit=result).cost == pytest.approx(
        result.bounds.upper
    )


def test_what_was_done_to_the_input_is_done_again():
    points = np.column_stack([TRAIN, RNG.random(60)])
    points[5, 0] = np.nan
    for choice in ({"columns": [2, 0], "weight_column": 3}, {"columns": [3, 2, 1, 0]}):
        result = corefit.fit(points, k=2, missing="drop", **choice)

        again = corefit.evaluate(points, fit=result, include=["labels"])

        assert (again.cost, again.labels[5]) == (pytest.approx(result.bounds.upper), -1)


def test_a_stream_is_matched_by_name_too(client):
    result, stream = client.fit(TRAIN, k=3), client.create_stream(k=3)
    client.add_points(stream, NEW, ignore_columns=["visits"])

    assert client.evaluate(stream=stream, fit=result).cost == pytest.approx(result.bounds.upper)


def test_points_in_another_unit_are_refused(client):
    millimetres, inches = (TRAIN.add_suffix(f" [{unit}]") for unit in ("mm", "in"))
    stream = client.create_stream(k=3)
    client.add_points(stream, millimetres)

    with pytest.raises(InvalidInput, match="the fit is in mm, but these points are in in"):
        corefit.evaluate(inches, fit=corefit.fit(millimetres, k=2))
    with pytest.raises(InvalidInput, match="the stream is in mm"):
        client.add_points(stream, inches)


def test_the_command_line_saves_a_fit_and_labels_new_points(server, tmp_path):
    train, new, model, rows = (str(tmp_path / name) for name in ("a.csv", "b.csv", "m", "r.csv"))
    TRAIN.to_csv(train, index=False)
    NEW.assign(age=[None, *NEW.age[1:]]).to_csv(new, index=False)
    saved = CliRunner().invoke(app, ["fit", train, "-k", "3", "--json", "--include", "labels"])
    (tmp_path / "m").write_text(saved.stdout)

    for place in ([], ["--url", server.url]):
        command = ["evaluate", new, "--fit", model, "--missing", "drop", "--rows", rows, *place]

        assert "1 rows dropped" in CliRunner().invoke(app, command).stdout
        assert pd.read_csv(rows).labels.tolist() == [-1, *json.loads(saved.stdout)["labels"][1:]]
