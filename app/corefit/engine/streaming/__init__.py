"""Summaries that grow batch by batch, and fits on them."""
