"""Circles, spheres and cylinders: the points at one distance from a centre or an axis."""
