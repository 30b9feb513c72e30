"""Numerical models: arrays in, dataclasses out."""
