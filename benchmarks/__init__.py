"""Remakes the accuracy and speed figures in the docs: ``python -m benchmarks [topic ...]``."""
