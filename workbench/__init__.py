"""Inputs, servers and adversaries that the tests and the benchmarks both use."""
