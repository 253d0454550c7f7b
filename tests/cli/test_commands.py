import json

import numpy as np
import pytest
from typer.testing import CliRunner

from corefit.cli.app import app
from tests.serving import EXAMPLES

BORE = EXAMPLES / "bore.csv"


@pytest.fixture(params=["in process", "against a service"])
def run(request, server):
    place = [] if request.param == "in process" else ["--url", server.url]
    return lambda *arguments: CliRunner().invoke(app, [*map(str, arguments), *place])


def test_fit_prints_a_summary_or_json_and_writes_its_files(run, tmp_path):
    plot, coreset, rows = (tmp_path / name for name in ("a.svg", "b.npz", "c.csv"))
    command = ["fit", EXAMPLES / "clusters.csv", "-k", 5, "--size", 100]

    summary = run(*command, "--plot", plot, "--coreset", coreset, "--rows", rows).stdout
    result = json.loads(run(*command, "--json").stdout)

    assert f"{result['bounds']['upper']:.9g}" in summary
    assert "center 4" in summary
    assert b"<svg" in plot.read_bytes()
    assert np.load(coreset)["weights"].tolist() == result["coreset"]["weights"]
    assert len(rows.read_text().splitlines()) == result["input"]["n"] + 1


@pytest.mark.quick_cases(1)
def test_flags_override_the_spec(run):
    spec = json.dumps(
        {"problem": {"shape": "flats", "j": 1, "k": 2}, "coreset": {"method": "none"}}
    )

    done = run("fit", EXAMPLES / "lines.csv", "--spec", spec, "-k", 3, "--columns", "1,0")

    assert "flat 2" in done.stdout
    assert "columns y, x" in done.stdout


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 0, "no limit"),
        (["--tolerance", 0.01, "--min-diameter", 20, "--part", "serial=A-1"], 0, "PASS"),
        (["--tolerance", 0.002], 1, "FAIL"),
        (["--tolerance", 0.01, "--max-diameter", 20], 1, "FAIL"),
        (["--tolerance", 0.005, "--uncertainty", 0.002], 3, "INDETERMINATE"),
        (["--tolerance", 0.01, "--min-upr", 2], 2, "leave out"),
        (["--tolerance", "nan"], 2, "finite"),
        (["--tolerance", 0.01, "--exclude", "10"], 2, "FROM:TO"),
        (["--spec", "{oops"], 2, "--spec"),
        (["--report", "/no/such/folder/report.html"], 2, "No such file"),
    ],
)
def test_inspect_exits_with_the_verdict(run, options, status, words):
    done = run("inspect", BORE, *options)

    assert done.exit_code == status, done.output
    assert words in done.output


@pytest.mark.quick_cases(1)
def test_inspect_has_flags_for_sizes_keyways_and_harmonics(run):
    flags = ["--min-diameter", 19.98, "--max-diameter", 20.005, "--envelope", "--side", "inner"]
    flags += ["--harmonic-limit", "2:15:0.01", "--expect-points", 9, "--zero-direction", "0,1"]
    summary = run("inspect", BORE, *flags)
    assert summary.exit_code == 1
    for words in (
        "fail: two-point sizes",
        "above 20.005",
        "pass: envelope",
        "pass: harmonics_2_15",
    ):
        assert words in summary.stdout
    assert run("inspect", BORE, "--tolerance", 1, "--interruptions", "1:0.2").exit_code == 3
