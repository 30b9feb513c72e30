"""Yeast stress and cell-cycle courses, with a binding prior."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd
from anndata import AnnData

from tfnet import pp
from tfnet.datasets._cache import fetch
from tfnet.io.r import read_r

# Each course's array names; @ stands for the time.
_STRESS = {
    "heat_shock_1": r"Heat.Shock.@.*hs.1$",
    "heat_shock_2": r"Heat.Shock.@.*hs.2",
    "cold_37_to_25": r"X37C.to.25C.shock@",
    "h2o2": r"constant.0.32.mM.H2O2@",
    "menadione": r"X1.?mM.Menadione@",
    "dtt_1": r"X2.5mM.DTT@",
    "dtt_2": r"dtt@",
    "diamide": r"X1.5.mM.diamide@",
    "sorbitol": r"X1M.sorbitol@",
    "hypo_osmotic": r"Hypo.osmotic.shock@",
    "aa_starvation": r"aa.starv@",
    "nitrogen_depletion": r"Nitrogen.Depletion@",
    "diauxic_shift": r"(?i)diauxic.shift.timecourse@",
    "ypd_2": r"YPD@.*ypd.2",
    "ypd_1": r"YPD.stationary.phase@",
}
_CELL_CYCLE = {f"cellcycle_{method}": f"{method}@" for method in ("alpha", "cdc15", "cdc28", "elu")}
_TIME = r"\.*(?P<time>\d+(?:\.5)?)(?:\.(?P<unit>[hd])\b)?"
_MINUTES = {None: 1, "h": 60, "d": 1440}


def yeast_compendium() -> AnnData:
    """Yeast under stress (Gasch et al. 2000) and through the cell cycle (Spellman et al. 1998), set up with a prior.

    Returns
    -------
    191 arrays x 6,222 ORFs of log2 ratios, 5.6% missing. ``obs`` has ``course`` (the 19 conditions), ``time``
    (minutes), ``study`` and ``array`` (the authors' name for it). ``var`` has ``symbol``. The prior is the conserved
    binding of MacIsaac et al. 2006, unsigned, with TFs named by ORF.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.yeast_compendium()  # doctest: +SKIP
    """
    stress, cycle, binding, features = fetch(
        "gaschYHS.rda", "yeastCC.rda", "yeast_bindpval001_cons2.txt.gz", "SGD_features.tab"
    )
    studies = [("Gasch2000", read_r(stress).to_df(), _STRESS), ("Spellman1998", read_r(cycle).to_df(), _CELL_CYCLE)]
    samples = pd.concat(_samples(study, values.index, courses) for study, values, courses in studies)
    values = pd.concat([values for _, values, _ in studies], sort=True).loc[samples["array"]]
    orfs = _orfs(features)
    adata = AnnData(
        values.to_numpy().copy(),
        obs=samples.astype({"course": "category", "study": "category"}),
        var=orfs[["symbol"]].reindex(values.columns).fillna(""),
    )
    pp.setup(adata, time="time", time_unit="min", scale="log2_ratio", condition="course", gene_symbols="symbol")
    edges = _binding(binding, orfs)
    pp.add_prior(adata, edges[edges["target"].isin(adata.var_names)])
    return adata


def _samples(study: str, arrays: pd.Index, courses: dict[str, str]) -> pd.DataFrame:
    rows = []
    for course, pattern in courses.items():
        for array in arrays:
            if found := re.match(pattern.replace("@", _TIME), array):
                unit = "h" if course == "diauxic_shift" else found["unit"]  # one of its names lacks the unit
                rows.append((course, float(found["time"]) * _MINUTES[unit], study, array))
    samples = pd.DataFrame(rows, columns=["course", "time", "study", "array"])
    repeats = samples.groupby(["course", "time"]).cumcount() + 1
    samples.index = [
        f"{course}.t{time:g}" + (f".r{repeat}" if repeat > 1 else "")
        for course, time, repeat in zip(samples["course"], samples["time"], repeats, strict=True)
    ]
    return samples


def _orfs(features: Path) -> pd.DataFrame:
    table = pd.read_csv(features, sep="\t", header=None, usecols=[3, 4, 5], quoting=3, dtype=str, na_filter=False)
    table.columns = ["orf", "symbol", "aliases"]
    return table[table["orf"] != ""].drop_duplicates("orf").set_index("orf")


def _binding(grid: Path, orfs: pd.DataFrame) -> pd.DataFrame:
    """The grid's edges, with TFs as ORFs. Some go by a name that is now an alias."""
    bound = pd.read_csv(grid, sep="\t", index_col=0)
    aliases = orfs["aliases"].str.split("|").explode().drop_duplicates(keep=False)
    orf_of = {name: orf for names in (aliases, orfs["symbol"]) for orf, name in names.items()}
    genes, tfs = bound.to_numpy().nonzero()
    sources = bound.columns.map(lambda name: orf_of.get(name, name))
    return pd.DataFrame({"source": sources[tfs], "target": bound.index[genes]})
