"""Coresets and their errors, written over the family protocol."""
