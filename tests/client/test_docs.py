"""The examples in the docs run, and the recipes print what they say that they print."""

import json
import re

import pytest

from tests.docs_examples import PAGES, blocks_of, run_page
from tests.serving import ROOT, ok, ring

pytestmark = pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n.*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
# The page on shards needs a bucket and a cluster, and runs in tests/shards.
OTHERS = [
    page
    for page in PAGES
    if page.stem not in ("recipes", "shards") and blocks_of(page, "sh", "python")
]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_prints_what_its_comments_say(name, capsys):
    exec(RECIPES[name], {})

    said = re.findall(r"^print\(.*  # (.*)$", RECIPES[name], re.MULTILINE)
    assert said
    assert capsys.readouterr().out.splitlines() == said


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHERS, ids=lambda page: page.name)
def test_a_pages_examples_succeed(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    run_page(page, tmp_path, server.url)


def test_the_options_shown_as_json_are_accepted(http):
    shown = [json.loads(code) for _, code in blocks_of(ROOT / "docs" / "inspections.md", "json")]
    points = [[x, y, z] for z in range(5) for x, y in ring().tolist()]
    requests = [options for options in shown if "verdict" not in options]

    for options in requests:
        seen = points if "characteristic" in options else ring().tolist()
        ok(http.post("/v1/inspections", json={"points": seen, **options}))
    assert len(requests) >= 5
    for _, plan in blocks_of(ROOT / "docs" / "parts.md", "json"):
        assert http.post("/v1/plans", json=json.loads(plan) | {"name": "shown"}).is_success


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings
                ]
                assert anchor in anchors, (page.name, name, anchor)
