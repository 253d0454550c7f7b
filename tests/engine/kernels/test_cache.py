"""Compiled kernels never outlive their sources."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import corefit

SCRIPT = """
import numpy as np
from corefit.engine.kernels import cache
from corefit.engine.kernels.sampling import shares
one = np.ones(1)
print(cache.is_cold(), shares(np.zeros(1, np.int32), 3 * one, one, 2.0, one, 0 * one)[0])
"""


@pytest.mark.slow
def test_an_edit_to_a_helper_in_another_file_takes_effect(tmp_path):
    package = tmp_path / "corefit"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(corefit.__file__).parent, package, ignore=ignored)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path)}

    def run():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run() == ["True", "9.0"]
    assert run() == ["False", "9.0"]
    helper = package / "engine" / "kernels" / "tally.py"
    helper.write_text(helper.read_text().replace("return distance * distance", "return distance"))
    assert run() == ["True", "3.0"]


@pytest.mark.slow
def test_the_command_line_says_when_it_compiles_and_only_then(tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n0,0\n1,1\n2,2.1\n")
    command = [sys.executable, "-m", "corefit", "fit", tmp_path / "line.csv", "-j", "1"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )

    assert (first.stderr.count("compiling"), second.stderr) == (1, "")
