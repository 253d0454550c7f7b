"""From a problem to the engine's family. Families load on first use, to keep start-up short."""

from corefit.engine.core.family import Family
from corefit.engine.core.fit import MAX, Objective
from corefit.schemas.shapes import Problem

EARTH_RADIUS = 6371.0088  # km, the mean radius of WGS 84


def family_for(problem: Problem, d: int) -> Family:
    """Raises InvalidInput where the shape does not exist in `d` dimensions."""
    family = _uncut(problem, d)
    if problem.cutoff is None:
        return family
    from corefit.engine.shapes.cutoff.family import Cut

    return Cut(family, problem.cutoff)


def _uncut(problem: Problem, d: int) -> Family:
    objective = MAX if problem.power is None else Objective(float(problem.power))
    match problem.shape:
        case "centers" if problem.metric == "cosine":
            from corefit.engine.shapes.centers.spherical import Spherical

            return Spherical(d, objective, problem.k)
        case "centers" if problem.metric == "great_circle":
            from corefit.engine.shapes.centers.great_circle import GreatCircles
            from corefit.engine.shapes.centers.spherical import Spherical

            return GreatCircles(Spherical(d, objective, problem.k, EARTH_RADIUS))
        case "centers":
            from corefit.engine.shapes.centers import Centers

            return Centers(d, objective, problem.k)
        case "flats":
            from corefit.engine.shapes.flats import Flats

            return Flats(d, objective, problem.j, problem.k, problem.through_origin)
        case "circle":
            from corefit.engine.shapes.round.circle import circles

            return circles(d, objective)
        case "sphere":
            from corefit.engine.shapes.round.sphere import Sphere

            return Sphere(d, objective)
        case "cylinder":
            from corefit.engine.shapes.round.cylinder import Cylinder

            return Cylinder(d, objective)
        case "cone":
            from corefit.engine.shapes.cone.family import Cone

            return Cone(d, objective)
