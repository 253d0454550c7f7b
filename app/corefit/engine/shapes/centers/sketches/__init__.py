"""Streams of centres under max."""
