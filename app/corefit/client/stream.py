"""A stream in this process, with the same state as the service keeps."""

from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from corefit.client.arguments import Points, Progress, Save, fit_fields, given
from corefit.client.local import context_for, delivered, opened, run
from corefit.client.record import Record
from corefit.client.types import BatchOptions, FitOptions, FitResult, ProblemOptions, StreamOptions
from corefit.schemas.base import checking
from corefit.schemas.fits import FitSpec
from corefit.schemas.requests import BatchFileOptions
from corefit.schemas.streams import StreamSpec
from corefit.tasks.streams import add_batch, create_stream, run_stream_fit


class Stream:
    """Keeps a small summary of all its batches, and pickles. For one thread at a time."""

    def __init__(
        self,
        problem: ProblemOptions | Record | None = None,
        *,
        threads: int | None = None,
        **options: Unpack[StreamOptions],
    ) -> None:
        with checking():
            self._spec = StreamSpec.model_validate(fit_fields({**options, "problem": problem}))
        self._state, self._threads = create_stream(self._spec), threads

    @property
    def n(self) -> int:
        """Points seen."""
        return self._state.n

    @property
    def held(self) -> int:
        """Points kept."""
        return self._state.held

    def add(
        self, points: Points, weights: ArrayLike | None = None, **options: Unpack[BatchOptions]
    ) -> Self:
        """Take an array, a data frame or a file. A batch that is refused changes nothing."""
        with checking():
            chosen = BatchFileOptions.model_validate(given(options))
        state, context = self._state.data, context_for(None, self._threads)
        with opened(points, weights, chosen, context) as table:
            self._state = run(add_batch, self._spec, state, table, context, chosen).after(state)
        return self

    def fit(
        self,
        problem: ProblemOptions | Record | None = None,
        *,
        progress: Progress | None = None,
        save: Save | None = None,
        **options: Unpack[FitOptions],
    ) -> FitResult:
        """Fit all the points so far. The stream's problem, coreset and seed are the defaults."""
        own = {} if problem else dict(self._spec.problem)
        fields: dict[str, Any] = dict(self._spec) | fit_fields(
            {**options, "problem": problem or own}
        )
        with checking():
            spec = FitSpec.model_validate(fields)
        outcome = run(
            run_stream_fit, spec, self._spec, self._state.data, context_for(progress, self._threads)
        )
        return delivered(FitResult, outcome, spec, None, None, save)
