"""Best-first branch and bound, for a proved lower bound on a minimum (Land and Doig 1960).

Boxes cover all the parameters, and each has a bound that holds inside it. So the least of those
bounds holds everywhere, at every moment. To bound a maximum, bound its negative.
"""

from collections.abc import Callable

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix
from corefit.engine.core.fit import Stop

# Takes boxes and their bounds, and returns pieces that cover them, with theirs.
Split = Callable[[Matrix, Floats], tuple[Matrix, Floats]]


class Frontier:
    """The open boxes, one to a row in any layout. A bound of NaN never closes its box."""

    def __init__(self, boxes: Matrix, bounds: Floats, most_boxes: float = np.inf) -> None:
        self.boxes, self.bounds, self._most_boxes = boxes, bounds, most_boxes
        self._least_closed = np.inf

    @property
    def bound(self) -> float:
        return float(self.bounds.min(initial=self._least_closed))

    @property
    def stop(self) -> Stop | None:
        """Say why no more branching is possible, if so."""
        if len(self.bounds) > self._most_boxes:
            return Stop.OUT_OF_WORK
        return None if len(self.bounds) else Stop.CONVERGED

    def branch(self, split: Split, most: int, below: float = np.inf) -> None:
        """Split the weakest of the boxes whose bounds are `below` a level, and `most` at most."""
        chosen = np.flatnonzero(~(self.bounds >= below))
        if len(chosen) > most:
            chosen = chosen[np.argpartition(self.bounds[chosen], most)[:most]]
        boxes, bounds = split(self.boxes[chosen], self.bounds[chosen])
        self.boxes = np.vstack([np.delete(self.boxes, chosen, axis=0), boxes])
        self.bounds = np.append(np.delete(self.bounds, chosen), bounds)

    def prune(self, enough: float, is_final: Flags | bool = False) -> None:
        """Close the boxes whose bound is `enough`, and any that are too small to split."""
        is_closed = (self.bounds >= enough) | is_final
        self._least_closed = float(self.bounds.min(where=is_closed, initial=self._least_closed))
        self.boxes, self.bounds = self.boxes[~is_closed], self.bounds[~is_closed]


def sides_of(boxes: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """View the middles, half widths and effects of boxes in the layout that `bisected` takes."""
    count = boxes.shape[1] // 3
    return boxes[:, 1 : 1 + count], boxes[:, 1 + count : -count], boxes[:, -count:]


def bisected(boxes: Matrix, times: int) -> Matrix:
    """Halve each box across the side that has the most effect on its bound, several times over.

    A row holds the number of the box's chart, and then each side's middle, each side's half width
    and each side's effect. Piece i comes from box i modulo their count.
    """
    for _ in range(times):
        cuts = np.arange(len(boxes)), sides_of(boxes)[2].argmax(axis=1)
        boxes = np.vstack([boxes, boxes])
        for sign, pieces in zip((-1, 1), np.split(boxes, 2), strict=True):
            middles, halves, effects = sides_of(pieces)
            halves[cuts] /= 2
            effects[cuts] /= 2
            middles[cuts] += sign * halves[cuts]
    return boxes
