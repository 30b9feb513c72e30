"""A fit's results and diagnostics, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfnet.models.diagnostics import MAX_RHAT, MIN_ESS
from tfnet.pl.curves import average
from tfnet.pl.view import View

GOOD, NOTE, WARNING = "good", "note", "warning"
_FDR = 0.05
_METHOD_NAMES = {"HVDMFit": "HVDM", "PTMMFit": "PTMM", "ClusterBaseline": "Clustering"}


@dataclass(frozen=True)
class Check:
    level: str
    text: str


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(items: Iterable[object], limit: int = 6) -> str:
    found = [str(item) for item in items]
    if len(found) > limit:
        found = [*found[: limit - 1], f"{len(found) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def as_published(view: View) -> bool:
    return view.fit.params.get("method") in ("published", "greedy")


def heading(view: View) -> str:
    method = _METHOD_NAMES.get(view.fit.estimator, view.fit.estimator) + " as published" * as_published(view)
    labels = list(view.tf_labels.values())
    subject = labels[0] if len(labels) == 1 else count(len(labels), "TF")
    key = "" if view.key in ("hvdm", "ptmm", "cluster") else f" ({view.key})"
    return f"{subject}{f' in {view.group}' if view.group else ''}: {method}{key}"


def _peak(view: View, tf: str) -> str:
    curves = view.course_curves([tf])
    means = [average([curve for curve in curves if curve.condition == name]) for name in view.conditions]
    changes = [curve.mean[:, 0] - (curve.mean[0, 0] if view.kinetic else 0) for curve in means]
    best = int(np.argmax([abs(change).max() for change in changes]))
    curve, at = means[best], int(np.argmax(abs(changes[best])))
    if not changes[best][at]:
        return f"The activity of {view.tf_labels[tf]} does not change."
    extreme = "highest" if changes[best][at] > 0 else "lowest"
    where = f" in {curve.condition}" if len(means) > 1 else ""
    time, last = curve.time[at], at == len(curve.time) - 1
    when = f"at the last time sampled, {time:g}" if last else f"at about {float(f'{time:.2g}'):g}"
    return f"The activity of {view.tf_labels[tf]} is {extreme}{where} {when} {view.unit}."


def _calls(view: View) -> Iterator[str]:
    edges, one_tf = view.edges, len(view.result.sources) == 1
    if "training" in edges:
        edges = edges[~edges["training"].astype(bool)]
    elif one_tf:
        edges = edges[~edges["target"].isin(view.training(view.result.sources[0]).index)]
    noun = "gene" if one_tf else "TF-gene pair"
    besides = ", besides the training genes" if len(edges) < len(view.edges) else ""
    if "fdr" in edges:
        edges = edges[edges["fdr"] <= _FDR]
        yield f"Called as targets at a false discovery rate of {_FDR:.0%}: {count(len(edges), noun)}{besides}."
    elif "target_class" in edges:
        edges = edges[edges["target_class"] == 1]
        yield f"In class 1, which respond and fit the model: {count(len(edges), noun)}{besides}."
    elif "probability" in edges:
        edges = edges[(edges["probability"] > 0.5) & edges.get("tested", True)]
        new = f", {(~edges['in_prior']).sum():,} of them new to the prior" if "in_prior" in edges else ""
        yield f"More likely than not to be real: {count(len(edges), noun)}{besides}{new}."
    else:
        yield f"The method ranks {count(len(edges), noun)}{besides}, and gives no cut-off."
    if one_tf and len(edges):
        yield f"The list is led by {names(view.gene_labels[edges['target'][:50]].unique()[:5])}."


def summary(view: View) -> list[str]:
    if len(view.result.sources) == 1:
        return [_peak(view, view.result.sources[0]), *_calls(view)]
    lines = [f"The clearest activity is that of {names(view.tf_labels[tf] for tf in view.ranked_tfs[:5])}."]
    regulators = view.result.tables.get("regulators", pd.DataFrame())
    if "modified" in regulators and view.fit.params.get("variant", "ptmm") == "ptmm":
        modified = [view.tf_labels[tf] for tf in view.ranked_tfs if regulators.loc[tf, "modified"]]
        lines.append(
            f"Activity departs from the TF's own mRNA, a sign of control after transcription, for {names(modified)}."
            if modified
            else "No TF's activity clearly departs from its own mRNA."
        )
    return [*lines, *_calls(view)]


def _convergence(view: View) -> Iterator[Check]:
    info = view.result.info
    if "converged" not in info:
        return
    if "r_hat" in info and "ess" in info:
        figures = (
            f"R-hat {info['r_hat']:.3f}, which should be under {MAX_RHAT}; "
            f"{info['ess']:,.0f} effective draws, which should be over {MIN_ESS}"
        )
        if info["converged"]:
            yield Check(GOOD, f"The sampler's independent runs agree ({figures}).")
        else:
            which = " for some TFs" * (len(view.result.sources) > 1)
            advice = "An anchor, or training genes that respond more clearly, will help."
            yield Check(WARNING, f"The sampler's runs disagree{which}, so intervals are rough ({figures}). {advice}")
        return
    rounds = f" in {count(info['n_iter'], 'round')}" if "n_iter" in info else ""
    if info["converged"]:
        yield Check(GOOD, f"The fit settled{rounds}.")
    else:
        yield Check(WARNING, f"The fit did not settle{rounds}, so weak results may still move. Raise max_iter.")


def _training(view: View) -> Iterator[Check]:
    table, info = view.result.tables.get("training", pd.DataFrame()), view.result.info
    if "outlier" in table and len(view.result.sources) == 1:
        outliers = table[table["outlier"]]
        faults = "; ".join(f"{view.gene_labels.get(gene, gene)} {why}" for gene, why in outliers["reason"].items())
        if faults:
            action = "Fit again without them." if as_published(view) else "They were left out."
            yield Check(WARNING, f"Some training genes disagree with the others: {faults}. {action}")
        elif len(table) > 1:
            yield Check(GOOD, f"One activity curve explains all {len(table)} training genes.")
        if len(table) - len(outliers) < 3:
            yield Check(WARNING, "Fewer than three training genes remain, so a wrong one would go unnoticed.")
    if info.get("anchored"):
        yield Check(GOOD, "A measured degradation rate sets the time scale.")
    elif "anchored" in info:
        text = (
            "Without a measured degradation rate, early activity with slow decay looks like late activity with fast "
            "decay. Read the timing and the rates as approximate; anchor= settles them."
        )
        yield Check(NOTE, text)
    if info.get("basal_identified") is False:
        yield Check(NOTE, "Log ratios hold no absolute levels, so basal transcription is not estimated.")


def _network(view: View) -> Iterator[Check]:
    info, tables = view.result.info, view.result.tables
    regulators = tables.get("regulators", pd.DataFrame())
    if info.get("calibration") == "empty":
        yield Check(WARNING, "The prior's targets are no more alike here than random genes, so no edge is supported.")
    if len(skipped := tables.get("skipped", ())):
        reason = tables["skipped"].iloc[:, 0].mode()[0]
        yield Check(NOTE, f"Not fitted: {count(len(skipped), 'TF')} of the prior. The usual reason: {reason}.")
    for column in regulators.columns.intersection(["alike", "confounded_with"]):
        if twins := [view.tf_labels[tf] for tf in view.ranked_tfs if regulators.loc[tf, column]]:
            yield Check(
                NOTE, f"These data cannot tell some TFs from another, so their targets may mix: {names(twins)}."
            )
    if "testable" in regulators and (untested := int((~regulators["testable"]).sum())):
        text = f"{count(untested, 'TF')} could not be compared with their own mRNA, for want of mRNA or of activity."
        yield Check(NOTE, text)


def checks(view: View) -> list[Check]:
    found = [*_convergence(view), *_training(view), *_network(view)]
    if strays := view.result.info.get("stray_values"):
        text = f"Left out of the fit as far from the same gene's other samples: {count(strays, 'single value')}."
        found.append(Check(NOTE, text))
    if not view.exact:
        text = "The data here are a part of those that were fitted, or have changed since. The fit is the original one."
        found.append(Check(NOTE, text))
    found.sort(key=lambda check: (WARNING, NOTE, GOOD).index(check.level))
    return found or [Check(NOTE, "This method has no diagnostics of its own.")]


def activity_note(view: View) -> str:
    band = " The band is the 95% interval." if view.result.activity_low is not None else ""
    if len(view.courses) > len(view.conditions):
        band = " The thick line is the mean of the replicates, which show as thin lines where they differ."
        band += " The band is the mean of their 95% intervals." * (view.result.activity_low is not None)
    if view.kinetic:
        return f"Activity is the transcription that the TF drives in its reference training gene.{band}"
    return f"Activity is read from the expression of the TF's targets.{band}"


def left_out(views: list[View], stale: dict[str, str]) -> list[Check]:
    skipped = {(view.key, group): reason for view in views for group, reason in view.fit.skipped.items()}
    return [
        *(Check(WARNING, f"The fit {key} is not shown: {reason} since it was made.") for key, reason in stale.items()),
        *(Check(WARNING, f"The fit {key} has no result for {group}. {why}") for (key, group), why in skipped.items()),
    ]
