"""One HTML file that shows an experiment and its fits."""

from tfnet.reporting.page import report

__all__ = ["report"]
