"""Centres and one subspace for sparse points, in time and memory that follow their entries."""
