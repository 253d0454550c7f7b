"""How to measure a feature."""

from dataclasses import dataclass, field

from corefit.engine.inspection.geometry import Geometry
from corefit.engine.inspection.interruptions import Interruptions
from corefit.engine.inspection.layouts.base import Cutoffs, Gaps
from corefit.engine.inspection.outliers import OutlierRule


@dataclass(frozen=True)
class Plan:
    """`references` are fitted besides those that the geometry always has."""

    geometry: Geometry
    gaps: Gaps = field(default_factory=Gaps)
    cutoffs: Cutoffs | None = None
    outliers: OutlierRule | None = None
    interruptions: Interruptions | None = None
    references: tuple[str, ...] = ()
    is_sized: bool = False
    needs_every_point: bool = True  # for more than the references, as a filter or a size does
    threads: int = 1
