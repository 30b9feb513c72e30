"""PTMMFit on yeast, beside known biology and the findings of Shi et al. (2009)."""

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

import tfnet as tn
from benchmarks.common import print_table
from benchmarks.ptmm import dna_damage

MODIFIED = ["GCN4", "MSN4", "SWI5", "FKH2", "RAP1", "MET32", "MBP1"]
# The paper's Table 1, which lists Yap5 twice, once up and once down.
MMS = {
    "up": ["PDR1", "UGA3", "DAL81", "MCM1", "GCN4", "MSN4", "RTG3"],
    "flat": ["INO4", "RIM101", "SWI4", "CIN5", "SOK2", "FKH2", "IXR1", "HSF1"],
    "down": ["NDD1", "ACE2", "ADR1", "SKO1", "ASH1", "SWI5"],
}
METHODS = {"default": tn.PTMMFit(), "as published": tn.PTMMFit.as_published()}


def course(adata: AnnData, values: pd.Series, name: str) -> pd.Series:
    rows = adata.obs["course"] == name
    return values[rows].groupby(adata.obs.loc[rows, "time"]).mean()


def best_period(curve: pd.Series) -> tuple[float, float]:
    """The period (minutes) of the sinusoid that fits best, and the share of variance that it explains."""
    shares = {}
    for period in range(30, 200):
        phase = 2 * np.pi * curve.index.to_numpy() / period
        design = np.column_stack([np.ones(len(curve)), np.sin(phase), np.cos(phase)])
        shares[period] = 1 - np.linalg.lstsq(design, curve.to_numpy())[1][0] / (len(curve) * curve.var(ddof=0))
    return max(shares.items(), key=lambda item: item[1])


def compendium(adata: AnnData, orf: pd.Series) -> None:
    calls = {}
    for name, method in METHODS.items():
        activity, regulators = method.fit_transform(adata), method.regulators_
        courses = [("HSF1", "heat_shock_1"), ("GCN4", "aa_starvation"), ("GCN4", "heat_shock_1")]
        for tf, condition in courses:
            curves = {"activity": activity[orf[tf]], "mRNA": adata.to_df()[orf[tf]]}
            table = pd.DataFrame({kind: course(adata, values, condition) for kind, values in curves.items()})
            print_table(f"{tf} in {condition}, {name}", table.T.rename_axis("minutes"), 2)
        cycles = [f"cellcycle_{kind}" for kind in ("alpha", "cdc15", "cdc28")]
        rows = [(cycle, *best_period(course(adata, activity[orf["MBP1"]], cycle))) for cycle in cycles]
        print_table(f"MBP1's oscillation, {name}", pd.DataFrame(rows, columns=["course", "period", "explained"]), 2)
        calls[name] = regulators.loc[orf[MODIFIED], ["modified", "modified_probability"]].set_axis(MODIFIED)
        msn4 = method.departures_.query("source == @orf.MSN4").set_index("condition")
        print_table(f"MSN4's activity against its mRNA, {name}", msn4[["discord", "parted"]], 2)
        print(f"{name}: {regulators['modified'].sum()} of {len(regulators)} TFs are modified.\n")
    print_table("The paper's seven modified TFs", pd.concat(calls, names=["method", "TF"]), 2)


def mms(adata: AnnData, orf: pd.Series, edges: pd.DataFrame) -> None:
    """Like the paper, fit the MMS course together with the others."""
    joined = anndata.concat([adata, dna_damage()], join="outer")
    tn.pp.setup(joined, time="time", time_unit="min", scale="log2_ratio", condition="course")
    tn.pp.add_prior(joined, edges)
    table = pd.DataFrame([(tf, call) for call, tfs in MMS.items() for tf in tfs], columns=["TF", "paper"])
    table = table[orf[table["TF"]].isin(edges["source"]).to_numpy()]
    for name, method in METHODS.items():
        activity = method.fit_transform(joined)
        mean = activity[joined.obs["course"] == "mms_wt"].mean() / np.sqrt((activity**2).mean())
        table[name] = mean[orf[table["TF"]]].to_numpy()
    print_table("Mean activity in MMS, over the TF's root mean square in all courses", table, 2)


if __name__ == "__main__":
    data = tn.datasets.yeast_compendium()
    orfs = pd.Series(data.var_names, index=data.var["symbol"].to_numpy(dtype=str))
    compendium(data, orfs)
    mms(data, orfs, data.tfnet.prior[["source", "target"]])
