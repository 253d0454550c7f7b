"""Sums in which a point costs no more than it would at a cutoff, for any family."""
