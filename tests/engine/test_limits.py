"""Work ends when it is told to, and absurd requests get a quick, clear answer."""

import _thread
import signal
import sys
import threading
import time

import numpy as np
import pytest

import corefit
from corefit.engine import pipeline, progress
from corefit.engine.interruption import checkpoint
from corefit.engine.shapes.centers import Centers
from tests.serving import eventually
from workbench.inputs import centers, fit
from workbench.service import HANG_TIMEOUT_SECONDS
from workbench.summaries import Stream

CLOUD = np.random.default_rng(0).normal(size=(3000, 3))


def busy_threads():
    names = [frame.f_code.co_filename for frame in sys._current_frames().values()]
    return [name for name in names if name.startswith(corefit.__path__[0])]


@pytest.mark.slow
def test_ctrl_c_ends_a_long_fit_and_its_threads():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    points = np.random.default_rng(0).normal(size=(200_000, 64)).astype(np.float32)
    stages = []

    def interrupt_soon(fraction, stage, gap):
        if not stages:
            threading.Timer(0.5, _thread.interrupt_main).start()
        stages.append(stage)

    with pytest.raises(KeyboardInterrupt):
        corefit.fit(points, k=4000, progress=interrupt_soon)

    assert set(stages) == {"fit"}
    eventually(lambda: not busy_threads())


def test_the_time_limit_does_not_wait_for_a_long_step(monkeypatch, manual_clock):
    ended = threading.Event()

    def endless(self, source, first, rng):
        manual_clock.elapsed_seconds += 1
        try:
            while True:
                time.sleep(0.01)
                checkpoint()
        finally:
            ended.set()
        yield

    monkeypatch.setattr(Centers, "improve", endless)

    result = fit(CLOUD, centers(8), max_gap=0, time_limit=0.5, include=["labels"])

    assert result.coreset.error.value <= 0.1
    assert len(result.labels) == len(CLOUD)
    assert [warning.code for warning in result.warnings] == ["gap_not_reached"]
    assert ended.wait(HANG_TIMEOUT_SECONDS)


def test_the_coreset_is_built_within_the_time_limit(monkeypatch, manual_clock):
    stages = []

    def improve_slowly(self, source, first, rng):
        while True:
            manual_clock.elapsed_seconds += 0.25
            yield first

    monkeypatch.setattr(Centers, "improve", improve_slowly)

    corefit.fit(CLOUD, k=8, time_limit=2, progress=lambda _, stage, gap: stages.append(stage))

    assert stages[stages.index("coreset") + 1 :][-1:] == ["improve"]
    assert manual_clock.elapsed_seconds == 2


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("epsilon", [1e-300, 5e-324])
@pytest.mark.parametrize("objective", [{}, {"objective": "max"}], ids=str)
@pytest.mark.parametrize("problem", [centers(1), centers(3), {"shape": "circle"}], ids=str)
def test_a_vanishing_epsilon_gets_the_whole_input_or_a_warning(problem, objective, epsilon):
    result = fit(CLOUD[:, :2], problem | objective, coreset={"epsilon": epsilon})

    warned = "epsilon_not_reached" in [warning.code for warning in result.warnings]
    assert warned == (result.coreset.error.value > 0)
    assert result.coreset.error.value < 1e-9


@pytest.mark.parametrize("k", [1, 3])
def test_a_vanishing_epsilon_cannot_be_streamed_under_max(k):
    with pytest.raises(corefit.InvalidInput, match="epsilon"):
        Stream(centers(k, objective="max"), epsilon=1e-300)


def test_a_stream_of_sums_keeps_everything_for_a_vanishing_epsilon():
    assert Stream(centers(3), epsilon=1e-300).send(np.tile(CLOUD, (3, 1)), 3).state.held == 9000


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("problem", [centers(10_000), {"shape": "flats", "j": 1, "k": 10_000}])
def test_a_huge_answer_of_repeats_is_refused(problem):
    with pytest.raises(corefit.InvalidInput, match="give a k of at most 3"):
        fit(np.random.default_rng(0).normal(size=(3, 20_000)), problem)


def test_one_long_stage_reports_more_than_once_a_second(monkeypatch):
    solve = pipeline.solve
    seen = []

    def solve_after_four_reports(*arguments):
        eventually(lambda: len({fraction for fraction, stage in seen if stage == "fit"}) >= 4)
        return solve(*arguments)

    assert progress._INTERVAL < 1
    monkeypatch.setattr(progress, "_INTERVAL", 0.01)
    monkeypatch.setattr(pipeline, "solve", solve_after_four_reports)

    corefit.fit(CLOUD, k=8, progress=lambda fraction, stage, _: seen.append((fraction, stage)))

    assert [fraction for fraction, _ in seen] == sorted(fraction for fraction, _ in seen)
