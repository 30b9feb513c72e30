"""Public experiments and priors, downloaded once into a cache, and a small simulated example."""

from tfnet.datasets._cache import DataUnavailableError, cache_folder, registry
from tfnet.datasets._example import example, example_arguments, example_files
from tfnet.datasets._human import barenco2006, dorothea, hafner2017, p53_targets
from tfnet.datasets._yeast import yeast_compendium

__all__ = [
    "DataUnavailableError",
    "barenco2006",
    "cache_folder",
    "dorothea",
    "example",
    "example_arguments",
    "example_files",
    "hafner2017",
    "p53_targets",
    "registry",
    "yeast_compendium",
]
