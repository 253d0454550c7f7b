"""Bytes to tables of numbers, and back."""
