"""A methods paragraph that can go into a paper."""

from __future__ import annotations

import json
import platform
from importlib.metadata import version
from typing import Any

from anndata import AnnData

from tfnet.experiment import store
from tfnet.pl.view import View
from tfnet.reporting.findings import as_published, names
from tfnet.reporting.overview import SCALES

_LIBRARIES = ("tfnet", "anndata", "numpy", "pandas", "scipy", "scikit-learn")
_MAX_PARAMETER_LENGTH = 2000
_REFERENCES = {
    "Anders and Huber 2010": "Anders S, Huber W (2010). Differential expression analysis for sequence count data. "
    "Genome Biology 11, R106.",
    "Barenco et al. 2006": "Barenco M, Tomescu D, Brewer D, Callard R, Stark J, Hubank M (2006). Ranked prediction of "
    "p53 targets using hidden variable dynamic modeling. Genome Biology 7, R25.",
    "Shi et al. 2009": "Shi Y, Klutstein M, Simon I, Mitchell T, Bar-Joseph Z (2009). A combined "
    "expression-interaction model for inferring the temporal activity of transcription factors. Journal of "
    "Computational Biology 16, 1035.",
}


def _data(view: View) -> str:
    design = view.fit.design
    sentences = [f"Expression was analysed as {SCALES[design['scale']]}."]
    if design["scale"] == "counts":
        source = "the given" if "size_factors" in design else "median-of-ratios (Anders and Huber 2010)"
        sentences.append(f"Samples were scaled by {source} size factors.")
    if "control" in design:
        sentences.append(f"The untreated condition was {design['control']}.")
    if "group" in design:
        sentences.append(f"Each level of {design['group']} was fitted apart.")
    return " ".join(sentences)


def _hvdm(view: View) -> str:
    params = view.fit.params
    text = (
        "Activity was inferred by hidden variable dynamic modelling (Barenco et al. 2006), "
        f"{'as published' if as_published(view) else 'in the Bayesian form that tfnet gives it'}: each transcript "
        "follows dx/dt = B + S f(t) - D x, where f is the activity. "
    )
    if params.get("targets") is None:
        text += "Training genes were chosen from the prior network. "
    else:
        genes = [view.gene_labels.get(gene, gene) for gene in view.result.tables["training"].index]
        text += f"The training genes were {names(genes, 40)}. "
    known = [
        f"{view.gene_labels.get(gene, gene)} (degradation rate {rate} per {view.unit})"
        for gene, rate in dict(params.get("anchor") or {}).items()
    ]
    known += [
        f"{view.gene_labels.get(gene, gene)} (half-life {time} {view.unit})"
        for gene, time in dict(params.get("half_life") or {}).items()
    ]
    text += f"The time scale was anchored on {names(known, 40)}. " if known else "No degradation rate was fixed. "
    ranking = "class and sensitivity z score" if as_published(view) else "the evidence that they are targets"
    return f"{text}Genes were then fitted to the activity, and ranked by {ranking}."


def _method(view: View) -> str:
    if view.fit.estimator == "HVDMFit":
        return _hvdm(view)
    if view.fit.estimator == "PTMMFit":
        form = "as published" if as_published(view) else "in the Bayesian form that tfnet gives it"
        return (
            "Activities and the network were inferred from expression and a prior network with the "
            f"post-transcriptional modification model (Shi et al. 2009), {form}."
        )
    if view.fit.estimator == "ClusterBaseline":
        how = "a self-organising map" if view.fit.params["method"] == "som" else "k-means"
        return (
            f"Responding genes were clustered by {how}, as in Barenco et al. 2006, and scored by the share of known "
            "targets in their cluster."
        )
    return f"Targets were ranked with {view.fit.estimator}."


def _call(view: View) -> str:
    def shown(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
        return text if len(text) <= _MAX_PARAMETER_LENGTH else f"{text[:_MAX_PARAMETER_LENGTH]}..."

    return f"{view.fit.estimator}({', '.join(f'{name}={shown(value)}' for name, value in view.fit.params.items())})"


def describe(fits: list[View], adata: AnnData) -> dict[str, Any]:
    """From one view of each fit."""
    made_with = dict.fromkeys(store.fitted_with(adata, view.key) for view in fits)
    paragraph = " ".join(
        [_data(fits[0]), *dict.fromkeys(map(_method, fits)), f"Fits were made with tfnet {names(made_with)}."]
    )
    declared = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in fits[0].fit.design.items()
    )
    return {
        "paragraph": paragraph,
        "calls": [f"setup({declared})", *map(_call, fits)],
        "versions": ", ".join([f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in _LIBRARIES)]),
        "references": [full for short, full in _REFERENCES.items() if short in paragraph],
    }
