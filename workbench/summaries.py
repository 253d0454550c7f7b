"""Short ways to stream points and to merge coresets, in process."""

import numpy as np

from corefit.formats.table import Table
from corefit.schemas.base import ColumnOptions
from corefit.schemas.fits import FitSpec
from corefit.schemas.streams import StreamSpec
from corefit.tasks.context import Context
from corefit.tasks.merge import run_merge
from corefit.tasks.streams import add_batch, create_stream, run_stream_fit


class Stream:
    def __init__(self, problem, **coreset):
        self.spec = StreamSpec(problem=problem, coreset=coreset)
        self.state, self.most_held = create_stream(self.spec), 0

    def send(self, points, batches=1, weights=None, names=None):
        for rows in np.array_split(np.arange(len(points)), batches):
            own = None if weights is None else np.asarray(weights)[rows]
            table = Table.from_array(np.asarray(points)[rows], own, names)
            added = add_batch(self.spec, self.state.data, table, Context(), ColumnOptions())
            self.state = added.after(self.state.data)
            self.most_held = max(self.most_held, self.state.held)
        return self

    def fit(self, **changes):
        spec = FitSpec(**self.spec.model_dump() | changes)
        return run_stream_fit(spec, self.spec, self.state.data, Context()).result


def merge(coresets, problem):
    return run_merge(FitSpec(problem=problem), coresets, Context()).result
