"""An experiment and its fits, as one HTML page or as a PDF of figures."""

from tfnet.reporting.figures import write_figures
from tfnet.reporting.page import report

__all__ = ["report", "write_figures"]
