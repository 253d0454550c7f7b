"""Generated parts, and a short way to inspect them."""

import numpy as np

from corefit.formats.table import Table, profile_table
from corefit.schemas.inspections import InspectionSpec
from corefit.tasks.context import Context
from corefit.tasks.inspect import run_inspection


def turn(n, degrees=360.0):
    """Even angles in radians: around a turn, or from end to end of an arc."""
    return np.radians(np.linspace(0, degrees, n, endpoint=degrees < 360))


def ring(angles, deviations=0.0, radius=10.0, center=(35.0, -12.5)):
    radii = np.broadcast_to(radius + deviations, np.shape(angles))
    return center + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def tube(deviation, heights, n=60, degrees=360.0):
    """A cylinder of radius 10 about z, with `deviation(angles, heights)`."""
    angles, z = (each.ravel() for each in np.meshgrid(turn(n, degrees), heights))
    return np.column_stack([ring(angles, deviation(angles, z), center=(0, 0)), z])


def ball(n, lowest=-1.0):
    """Even directions over the cap above a height."""
    z = np.linspace(lowest, 1, n)
    angles = np.arange(n) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([ring(angles, np.sqrt(1 - z**2), 0.0, (0, 0)), z])


def placed(points, seed=0):
    """Turn and move points in space."""
    rng = np.random.default_rng(seed)
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    return points @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + rng.uniform(-200, 200, 3)


def probed(points, noise=1e-5):
    """Add a fine probe's noise, since a shape with no error at all is taken for a drawing."""
    return points + np.random.default_rng(1).normal(0, noise, np.shape(points))


def inspect(points, **spec):
    table = points if isinstance(points, Table) else Table.from_array(points)
    return run_inspection(InspectionSpec(**spec), table, Context()).result


def inspect_trace(deviations, angles=None, **spec):
    degrees = None if angles is None else np.degrees(angles)
    return inspect(profile_table(deviations, degrees), polar=True, **spec)


def reasons(result):
    return {reason.code for check in result.checks for reason in check.reasons}
