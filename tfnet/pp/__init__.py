"""Preparing an AnnData for a fit."""

from tfnet.pp.cells import cell_activity, pseudobulk
from tfnet.pp.declare import setup
from tfnet.pp.prior import add_prior

__all__ = ["add_prior", "cell_activity", "pseudobulk", "setup"]
