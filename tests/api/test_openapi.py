"""The OpenAPI file, through the tools that people point at it."""

import importlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import EXAMPLES, PATIENT, ROOT, ok, ring
from workbench.service import HANG_TIMEOUT_SECONDS

OPENAPI = ROOT / "openapi" / "openapi.json"
TOOLS = Path(sys.executable).parent
CHROMIUM = shutil.which("chromium")


def run(*arguments, cwd):
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    return done.stdout + done.stderr


def test_the_committed_file_is_current(http):
    assert json.loads(OPENAPI.read_text()) == ok(http.get("/openapi.json")), "run `make generated`"


def test_every_json_example_succeeds(http):
    sent = 0
    for path, methods in ok(http.get("/openapi.json"))["paths"].items():
        content = methods.get("post", {}).get("requestBody", {}).get("content", {})
        for example in content.get("application/json", {}).get("examples", {}).values():
            response = http.post(path.format(id="example"), json=example["value"])
            assert response.status_code in (200, 201), response.text
            assert response.json().get("status", "succeeded") == "succeeded"
            sent += 1
    assert sent >= 5


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_try_it_out_succeeds_for_every_operation_offline(server, http, tmp_path):
    from playwright.sync_api import sync_playwright

    count = sum(map(len, ok(http.get("/openapi.json"))["paths"].values()))
    statuses, requested = {}, []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 640, "height": 480}, extra_http_headers=PATIENT)
        page.set_default_timeout(1000 * HANG_TIMEOUT_SECONDS)
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{server.url}/docs")
        page.locator(".auth-wrapper .authorize").click()
        page.locator(".modal-ux input").fill("a-key")
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux .btn-done").click()
        assert page.locator(".opblock").count() == count
        for block in page.locator(".opblock").all():
            name = block.get_attribute("id")
            block.locator(".opblock-summary-control").dispatch_event("click")
            block.locator(".try-out__btn").dispatch_event("click")
            block.locator(".execute").wait_for()
            if (chooser := block.locator("input[type=file]")).count():
                example = "bore.csv" if "inspection" in name or "part" in name else "clusters.csv"
                chooser.set_input_files(EXAMPLES / example)
            with page.expect_response(lambda response: "/static/" not in response.url) as answer:
                block.locator(".execute").dispatch_event("click")
            statuses[name] = answer.value.status
            if "/v1/" in answer.value.url:
                assert answer.value.request.headers["authorization"] == "Bearer a-key"
            block.locator(".opblock-summary-control").dispatch_event("click")

    assert {
        name: status for name, status in statuses.items() if status not in (200, 201, 204)
    } == {}
    assert all(url.startswith((server.url, "blob:", "data:")) for url in requested)


@pytest.mark.slow
def test_a_generated_client_submits_polls_and_reads_every_kind_of_job(
    server, tmp_path, monkeypatch
):
    generate = ["generate", "--path", OPENAPI, "--meta", "none", "--output-path", "generated"]
    run("openapi-python-client", *generate, "--fail-on-warning", cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    package, models, types = (
        importlib.import_module(f"generated{name}") for name in ("", ".models", ".types")
    )
    client = package.Client(server.url, raise_on_unexpected_status=True)

    def call(operation, *arguments, **options):
        module = importlib.import_module(f"generated.api.{operation}")
        return module.sync(*arguments, client=client, **options)

    def finished(operation, body):
        job = call(operation, body=body, prefer="respond-async")
        return call("jobs.get_job", job.id, prefer=PATIENT["Prefer"])

    points, circle = ring().tolist(), models.CircleProblem(shape="circle")
    file = types.File(io.BytesIO((EXAMPLES / "bore.csv").read_bytes()), "bore.csv")
    fit = finished("fits.create_fit", models.FitRequest(points=points, problem=circle))
    merged = finished("fits.create_fit", models.FitRequest(coresets=[fit.result.coreset]))
    form = models.UploadFitBody(file=file, spec=models.FitUpload(problem=circle))
    uploaded = finished("fits.upload_fit", form)
    request = models.InspectionRequest(points=points, tolerance=0.01)
    inspection = finished("inspections.create_inspection", request)
    request = models.EvaluationRequest(points=points, fit=fit.id)
    evaluation = finished("evaluations.create_evaluation", request)
    failed = finished("fits.create_fit", models.FitRequest(points=[[0, 0]], problem=circle))

    assert isinstance(fit.result.shape, models.CircleShape)
    assert merged.result.shape.radius == pytest.approx(10, abs=1e-3)
    assert uploaded.result.shape.radius == pytest.approx(10.002, abs=1e-3)
    assert inspection.result.references.min_zone.value == pytest.approx(0.004)
    assert evaluation.result.cost == pytest.approx(fit.result.bounds.upper)
    assert failed.error.status == 422
    file.payload.seek(0)
    dataset = call("datasets.create_dataset", body=file, filename="bore.csv")
    assert (dataset.d, call("datasets.list_datasets").items[0].id) == (2, dataset.id)
    stream = call("streams.create_stream", body=models.StreamSpec(problem=circle))
    assert call("streams.add_points", stream.id, body=models.Batch(points=points)).n == 360
    kinds = {type(job) for job in call("jobs.list_jobs", limit=6).items}
    assert kinds == {models.FitJob, models.InspectionJob, models.EvaluationJob}


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_response_outside_the_schema(launch, tmp_path):
    server = launch(workers=1, max_job_seconds=5).wait_until_ready()
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"

    run(
        *("schemathesis", "run", f"{server.url}/openapi.json", "--seed", "1", "--no-color"),
        *("--checks", f"{checks},response_schema_conformance", "--phases", "examples,fuzzing"),
        *("--max-examples", os.environ.get("TEST_API_EXAMPLES", "10")),
        *("--suppress-health-check", "all", "--request-timeout", str(HANG_TIMEOUT_SECONDS)),
        cwd=tmp_path,
    )

    assert [event for event in server.events() if event["level"] == "error"] == []


def test_no_optional_field_of_a_request_has_a_default_for_typescript_to_require():
    models = json.loads(OPENAPI.read_text())["components"]["schemas"]

    for name in ("FitRequest", "InspectionRequest", "CentersProblem"):
        with_default = {
            own for own, field in models[name]["properties"].items() if "default" in field
        }
        assert with_default <= set(models[name].get("required", ())), name
    assert "By default" in models["CentersProblem"]["properties"]["objective"]["description"]
