"""Simulated data and measurements for tests and benchmarks; not part of the distribution."""
