"""Solvers that know no shape."""
