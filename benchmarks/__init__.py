"""Benchmarks, the figures in the docs, and the synthetic logs that they and the tests use."""
