"""Simulated experiments that carry their own truth."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.truth import Truth, read_truth
from tfnet.simulation.kinetic import Kinetic, simulate_kinetic
from tfnet.simulation.measurement import Measurement
from tfnet.simulation.network import HardNetwork, Network, simulate_network

__all__ = ["KINDS", "HardNetwork", "Kinetic", "Measurement", "Network", "Truth", "read_truth", "simulate"]

KINDS: dict[str, type[Kinetic] | type[Network]] = {"kinetic": Kinetic, "ptmm": Network, "ptmm_hard": HardNetwork}


def simulate(kind: str = "kinetic", *, random_state: int | None = 0, **options: Any) -> AnnData:
    """Simulate an experiment, already set up, with its truth stored in it.

    Parameters
    ----------
    kind
        ``"kinetic"``: transcripts that a hidden activity drives through production and decay (Barenco et al. 2006).
        ``"ptmm"``: the network of Shi et al. (2009). ``"ptmm_hard"``: that with a faulty prior, and modified TFs
        whose mRNA follows a random walk of its own.
    random_state
        The same seed and options give the same data.
    **options
        The attributes of `Kinetic` or `Network`, and of `Measurement`.

    Returns
    -------
    Samples x genes, with ``time``, ``replicate`` and ``condition`` in ``obs``. `read_truth` gives the truth.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, n_targets=30, scale="counts", activity="oscillation")
    >>> adata.shape
    (21, 300)
    >>> tn.simulation.read_truth(adata).edges.shape
    (30, 3)
    """
    if not isinstance(kind, str) or kind not in KINDS:
        raise TfnetError(f"There is no simulation called {kind!r}. Use one of {examples(KINDS)}.")
    known = sorted(option.name for option in fields(KINDS[kind]))
    if unknown := sorted(set(options) - set(known)):
        raise TfnetError(f"The {kind} simulation has no option {examples(unknown)}. It takes {', '.join(known)}.")
    try:
        rng = np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise TfnetError(f"random_state is {random_state!r}. Give a whole number of 0 or more.") from error
    design = KINDS[kind](**options)
    return simulate_kinetic(design, rng) if isinstance(design, Kinetic) else simulate_network(design, rng)
