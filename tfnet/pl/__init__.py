"""Plots of stored fits and of comparisons.

Each returns its matplotlib axes, or an array of them if it has several panels, and shares these arguments:

``key``, ``group``
    Which stored fit and which of its groups, where there are several.
``conditions``
    The conditions to draw; by default, all.
``ax``
    Axes to draw in, one for each panel; by default, those of a new figure.
"""

from tfnet.pl.courses import activity, activity_vs_mrna, clusters, gene
from tfnet.pl.diagnostics import convergence, knockdown, posterior, robustness, traces
from tfnet.pl.estimates import edges, rates, screen
from tfnet.pl.heatmaps import activity_heatmap, target_heatmap
from tfnet.pl.studies import comparison, precision_recall

__all__ = [
    "activity",
    "activity_heatmap",
    "activity_vs_mrna",
    "clusters",
    "comparison",
    "convergence",
    "edges",
    "gene",
    "knockdown",
    "posterior",
    "precision_recall",
    "rates",
    "robustness",
    "screen",
    "target_heatmap",
    "traces",
]


def __dir__() -> list[str]:
    return __all__
