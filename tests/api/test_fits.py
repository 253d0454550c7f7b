import hashlib
import io
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from corefit.schemas.jobs import FitJob
from tests.serving import ASYNC, EXAMPLES, PATIENT, THREE_POINTS, form, npy, ok, problem, ring

CLUSTERS = (EXAMPLES / "clusters.csv").read_bytes()
K5 = {"problem": {"shape": "centers", "k": 5}}


def test_a_fit_comes_back_finished_with_its_defaults_filled_in(http):
    job = ok(http.post("/v1/fits", json=THREE_POINTS))

    assert FitJob.model_validate(job).model_dump().keys() == job.keys()
    assert sorted(job["result"]["shape"]["centers"]) == [[0.5, 0], [9, 9]]
    assert job["result"]["bounds"]["upper"] == pytest.approx(0.5)
    assert job["spec"] == {
        "problem": {"shape": "centers", "k": 2, "objective": "sum", "power": 2},
        "coreset": {"epsilon": 0.1, "method": "auto", "capped": True},
        "include": [],
        "seed": 0,
    }
    assert ok(http.get(job["links"]["self"])) == job


def test_null_means_absent(http):
    nulls = dict.fromkeys(["weights", "dataset", "seed", "coreset", "include", "max_gap"])
    request = THREE_POINTS | nulls | {"problem": {"shape": "centers", "k": 2, "objective": None}}

    plain = ok(http.post("/v1/fits", json=THREE_POINTS))

    assert ok(http.post("/v1/fits", json=request))["spec"] == plain["spec"]


def test_json_a_file_and_a_dataset_give_one_answer(http):
    points = np.loadtxt(io.BytesIO(CLUSTERS), delimiter=",", skiprows=1)
    dataset = ok(http.post("/v1/datasets?filename=a.csv", content=CLUSTERS), 201)

    jobs = [
        ok(http.post("/v1/fits", json=K5 | {"points": points.tolist()})),
        ok(http.post("/v1/fits", json=K5 | {"dataset": dataset["id"]})),
        ok(http.post("/v1/fits/upload", **form(CLUSTERS, K5))),
        ok(http.post("/v1/fits/upload", **form(npy(points), K5, "a.npy"))),
    ]

    assert (dataset["n"], dataset["d"], dataset["columns"]) == (len(points), 2, ["x", "y"])
    shapes = [job["result"]["shape"] for job in jobs]
    assert all(shape["centers"] == shapes[0]["centers"] for shape in shapes)
    assert [shape["columns"] for shape in shapes] == [None, ["x", "y"], ["x", "y"], None]
    for job in jobs:
        kept = http.get(job["links"]["input"]).content
        assert hashlib.sha256(kept).hexdigest() == job["input_sha256"]
    assert jobs[2]["input_sha256"] == hashlib.sha256(CLUSTERS).hexdigest()


def test_large_inputs_and_results_go_through_files(http):
    points = np.random.default_rng(0).normal(size=(90_000, 2))
    spec = {"problem": {"shape": "centers", "k": 1}, "include": ["distances"]}

    sent = ok(http.post("/v1/fits", json=spec | {"points": points.tolist()}, headers=PATIENT))
    uploaded = ok(http.post("/v1/fits/upload", **form(npy(points), spec), headers=PATIENT))

    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    for job in (sent, uploaded):
        np.testing.assert_allclose(job["result"]["distances"], distances, atol=1e-9)
        assert http.get(job["links"]["input"]).content == npy(points)


def test_the_downloads_hold_the_coreset_and_the_rows(http):
    job = ok(http.post("/v1/fits/upload", **form(CLUSTERS, K5 | {"include": ["labels"]})))
    result, links = job["result"], job["links"]
    points = np.loadtxt(io.BytesIO(CLUSTERS), delimiter=",", skiprows=1)

    def table(link):
        return np.genfromtxt(io.BytesIO(http.get(links[link]).content), delimiter=",", names=True)

    def arrays(link):
        return np.load(io.BytesIO(http.get(links[link]).content))

    labels = cdist(points, result["shape"]["centers"]).argmin(axis=1).tolist()
    assert table("rows_csv")["labels"].tolist() == arrays("rows_npz")["labels"].tolist() == labels
    assert table("coreset_csv")["weight"].tolist() == result["coreset"]["weights"]
    assert arrays("coreset_npz")["points"].tolist() == points[result["coreset"]["indices"]].tolist()
    plot = http.get(links["plot"])
    assert plot.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in plot.headers["content-security-policy"]
    assert "inspections" in problem(http.get(f"{links['self']}/report.html"), 404)["detail"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"points": [[0, 0], [1], [2, 2]]}, "row 1 has 1 values"),
        ({"points": [[0, 0], [1, "x"]]}, "row 1, column 1"),
        ({"points": [[0, 0], [None, 1]]}, "row 1, column 0"),
        ({"points": [[0, 0], [True, 1]]}, "row 1, column 0"),
        ({"points": [[0, 0], [1, 1], [2, float("nan")]]}, "row 2, column 1: NaN"),
        ({"points": [[0, 0], [-float("inf"), 1]]}, "row 1, column 0: -Infinity"),
        ({"points": [[0, 0], [1, 10**400]]}, "row 1, column 1"),
        ({"points": [[1], [], [2]]}, "row 1 has 0 values"),
        ({"points": [[1, 2], [[3], 4]]}, "row 1, column 0"),
        ({"points": [[1], 2]}, "rows of numbers"),
        ({"points": [1, 2, 3]}, "rows of numbers"),
        ({"points": "abc"}, "rows of numbers"),
        ({"points": []}, "no points"),
        ({"points": [[], []]}, "no points"),
        ({"points": None}, "exactly one source"),
        ({"dataset": "abc"}, "not points and dataset"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [1, float("nan"), 1]}, "weights: row 1: NaN"),
        ({"weights": [1, 1]}, "2 weights for 3 points"),
        ({"weights": [0, 0, 0]}, "every weight is 0"),
        ({"colour": "red"}, "colour: unknown field"),
        ({"problem": None}, "problem"),
        ({"problem": {"shape": "centers", "k": 0}}, "k"),
        ({"problem": {"shape": "centers", "k": 10**30}}, "COREFIT_MAX_K"),
        ({"problem": {"shape": "circle", "k": 2}}, "k: unknown field"),
        ({"problem": {"shape": "circle", "objective": "max", "power": 2}}, "does not apply"),
        ({"problem": {"shape": "circle"}, "points": [[0, 0], [1, 1], [2, 2]]}, "line"),
        ({"coreset": {"epsilon": 0.1, "size": 10}}, "not both"),
        ({"coreset": {"size": 10**9}}, "COREFIT_MAX_CORESET_SIZE"),
        ({"time_limit": 1e9}, "COREFIT_MAX_JOB_SECONDS"),
        ({"columns": json.loads("[" * 40 + "]" * 40)}, "nested"),
    ],
)
def test_bad_input_gets_a_422_that_names_the_cause(http, change, words):
    response = http.post("/v1/fits", content=json.dumps(THREE_POINTS | change))

    assert words in problem(response, 422)["detail"]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b'{"a": "\xff"}', b'{"\\ud800": 1}', b'{"points":' + b"[" * 100_000]
)
def test_a_body_that_is_no_json_object_gets_a_422(http, body):
    assert problem(http.post("/v1/fits", content=body), 422)["detail"]


def test_a_fault_deep_in_a_large_body_is_placed_exactly(http):
    rows = [[0.123456789, 0.987654321]] * 100_000
    rows[77_777] = [1]

    response = http.post("/v1/fits", json=THREE_POINTS | {"points": rows})

    assert "row 77777 has 1 values" in problem(response, 422)["detail"]


def test_a_fault_found_after_the_wait_is_the_jobs_error(http):
    request = {"points": [[0, 0], [1, 1], [2, 2]], "problem": {"shape": "circle"}}
    accepted = http.post("/v1/fits", json=request, headers=ASYNC)

    job = ok(http.get(accepted.headers["location"], headers=PATIENT))

    assert (accepted.status_code, accepted.headers["retry-after"]) == (202, "1")
    assert (job["status"], job["result"], job["error"]["status"]) == ("failed", None, 422)
    assert job["error"]["detail"] == problem(http.post("/v1/fits", json=request), 422)["detail"]


def test_a_malformed_form_is_refused(http):
    post = http.post
    assert problem(post("/v1/fits/upload", json=K5), 415)
    assert problem(post("/v1/fits", **form(CLUSTERS, K5)), 415)
    assert problem(post("/v1/datasets", **form(CLUSTERS, K5)), 415)
    no_file = post("/v1/fits/upload", files={"spec": (None, json.dumps(K5))})
    assert "no part named file" in problem(no_file, 422)["detail"]
    extra = post("/v1/fits/upload", files={"file": CLUSTERS}, data={"k": "5"})
    assert '"k"' in problem(extra, 422)["detail"]
    whole = http.build_request("POST", "/v1/fits/upload", **form(CLUSTERS, K5))
    kind = {"content-type": whole.headers["content-type"]}
    cut = post("/v1/fits/upload", content=whole.read()[:-2000], headers=kind)
    assert "closing boundary" in problem(cut, 422)["detail"]


def test_a_file_name_is_only_a_label(http, server):
    job = ok(http.post("/v1/fits/upload", **form(CLUSTERS, K5, "../../étape; <b>.csv")))

    disposition = http.get(job["links"]["input"]).headers["content-disposition"]
    assert job["filename"] == "étape; <b>.csv"
    assert disposition == "attachment; filename*=UTF-8''%C3%A9tape%3B%20%3Cb%3E.csv"
    assert not list(server.data_dir.parent.rglob("*tape*"))


def test_file_options_settle_an_ambiguous_file(http):
    text = b"1,500\n2,500\n3,500\n"

    one = ok(
        http.post("/v1/datasets", params={"decimal": ",", "delimiter": ";"}, content=text), 201
    )
    two = ok(http.post("/v1/datasets", params={"delimiter": ","}, content=text), 201)

    assert (one["d"], two["d"]) == (1, 2)
    assert "unknown" in problem(http.post("/v1/datasets?decimals=,", content=text), 422)["detail"]


def test_a_dataset_with_a_bad_coordinate_is_refused_at_once(http):
    rows = b"1.5,2.5,7\n3.5,0.5,8\n2.5,1.5,1.2.3\n"

    refused = http.post("/v1/datasets", content=b"x,y,z\n" + rows)

    assert '"1.2.3" is not a number' in problem(refused, 422)["detail"]
    assert ok(http.post("/v1/datasets", content=b"x,y,remark\n" + rows), 201)


def test_an_evaluation_matches_the_fits_columns_by_name(http):
    spec = {"problem": {"shape": "centers", "k": 1}, "weight_column": "w"}
    fit = ok(http.post("/v1/fits/upload", **form(b"a,b,w\n0,10,1\n2,30,3\n", spec)))
    other = ok(http.post("/v1/datasets", content=b"w,extra,b,a\n3,7,30,2\n1,5,10,0\n"), 201)

    def cost(**source):
        job = ok(http.post("/v1/evaluations", json={"fit": fit["id"], **source}))
        return job["result"]["cost"]

    upper = fit["result"]["bounds"]["upper"]
    assert cost(dataset=other["id"]) == pytest.approx(upper)
    assert cost(points=[[0, 10], [2, 30]], weights=[1, 3]) == pytest.approx(upper)
    assert cost(coresets=[fit["result"]["coreset"]]) == pytest.approx(upper)
    for content in (npy([[0.0, 10]]), b"b,a\n10,0\n"):
        job = ok(http.post("/v1/evaluations/upload", **form(content, {"fit": fit["id"]})))
        assert job["result"]["cost"] == pytest.approx(1.5**2 + 15**2)
    lacking = http.post("/v1/evaluations/upload", **form(b"a,c\n0,10\n", {"fit": fit["id"]}))
    assert '"b"' in problem(lacking, 422)["detail"]


def test_an_evaluation_takes_a_given_shape(http):
    request = {
        "points": ring(12, lobe=0).tolist(),
        "problem": {"shape": "circle", "objective": "max"},
        "shape": {"type": "circle", "center": [0, 0], "radius": 9},
    }

    job = ok(http.post("/v1/evaluations", json=request))

    assert job["result"]["cost"] == pytest.approx(1)
    assert problem(http.post("/v1/evaluations", json=request | {"fit": job["id"]}), 422)
    assert problem(http.post("/v1/evaluations", json={"points": [[1]], "fit": job["id"]}), 422)


def test_null_is_a_missing_value(http):
    request = THREE_POINTS | {"points": [[0, 0], [1, None], [9, 9]], "include": ["distances"]}

    refused = problem(http.post("/v1/fits", json=request), 422)
    result = ok(http.post("/v1/fits", json=request | {"missing": "drop"}))["result"]

    assert refused["detail"].startswith("row 1, column 1")
    assert result["distances"] == [0, None, 0]


def test_a_file_name_from_dotnet_keeps_its_ending(http):
    name = "=?utf-8?B?R2Vow6R1c2Uub2Jq?="
    spec = {"problem": {"shape": "centers", "k": 1}}

    job = ok(http.post("/v1/fits/upload", **form("v 1 2 3\nv 3 4 5\nf 1 2 1\n", spec, name)))

    assert (job["filename"], job["result"]["shape"]["centers"]) == ("Gehäuse.obj", [[2, 3, 4]])
