"""Tests and checks on fitted experiments."""

from tfnet.tl.conditions import contrast
from tfnet.tl.responses import knockdown_score, upregulated
from tfnet.tl.subsets import Robustness, robustness

__all__ = ["Robustness", "contrast", "knockdown_score", "robustness", "upregulated"]
