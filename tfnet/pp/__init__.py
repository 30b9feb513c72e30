"""Preparing an AnnData for a fit."""

from tfnet.pp.declare import setup

__all__ = ["setup"]
