"""Run a page's examples in order, as a reader would, against servers on loopback."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from corefit.cli.app import app
from tests.serving import EXAMPLES, ROOT, eventually

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install or start something, or name other machines. Only corefit's flags are checked.
_SETS_UP = re.compile(r"^(make|pip|docker|dask) |corefit (serve|worker)", re.MULTILINE)
_DEFAULT_URL = r"(http://)?(localhost|127\.0\.0\.1):8000"


def blocks_of(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def run_page(page, folder, url, **addresses):
    """`addresses` replace the hosts that the page makes up."""
    shutil.copytree(EXAMPLES, folder / "examples")
    names = {}
    for language, written in blocks_of(page, "sh", "python"):
        code = re.sub(_DEFAULT_URL, url, written).replace("Client()", f"Client({url!r})")
        for made_up, real in addresses.items():
            code = code.replace(made_up, real)
        if language == "python":
            exec(code, names)
        else:
            for command in re.split(r"(?<!\\)\n(?=\S)", code.strip()):
                if not _SETS_UP.search(code) or command.startswith("curl"):
                    _run(command, folder)
                elif own := re.match(r"(?:\w+=\S+ )*corefit (.*)", command):
                    words = shlex.split(own[1], comments=True)
                    assert CliRunner().invoke(app, [*words, "--help"]).exit_code == 0, command


def _run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
    if "--watch" in command:
        _watch(command, folder, options)
        return
    strict = command.replace("curl ", "curl --silent --fail-with-body --noproxy '*' ", 1)
    done = subprocess.run(["bash", "-c", strict], capture_output=True, **options)
    assert done.returncode == 0, command + done.stdout + done.stderr
    if command.startswith("curl") and done.stdout.startswith("{"):
        assert json.loads(done.stdout).get("status") != "failed", command


def _watch(command, folder, options):
    """Drop an export into the folder, and wait for its pass."""
    example = "crankshaft.csv" if "--plan" in command else "bore.csv"
    (folder / "exports").mkdir(exist_ok=True)
    shutil.copy(EXAMPLES / example, folder / "exports" / "crank_1.csv")
    script = command.replace("corefit ", "exec corefit ", 1)
    with subprocess.Popen(["bash", "-c", script], **options) as watcher:
        try:
            results = eventually(lambda: list(folder.glob("*/crank_1*.json")))
            assert '"pass"' in results[0].read_text()
        finally:
            watcher.kill()
