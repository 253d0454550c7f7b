"""A short run of the fuzzer. `python -m benchmarks.fuzz` runs it for longer."""

import pytest

from workbench.fuzzing.corpus import CORPUS
from workbench.fuzzing.runner import generate_input, read_input


# The garbage collector may finalize an earlier test's socket here, which is no parser's fault.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("parser", CORPUS)
def test_mutated_files_raise_only_corefit_errors(parser, seeds, tmp_path):
    outcomes = {read_input(generate_input(parser, seed), tmp_path / "input") for seed in seeds}

    assert outcomes == {True, False}  # the mutations neither break every file nor none
