"""Human data: two p53 experiments, a list of p53's targets, and regulons."""

from __future__ import annotations

import gzip
import re
from pathlib import Path

import pandas as pd
from anndata import AnnData

from tfnet import pp
from tfnet.datasets._cache import fetch
from tfnet.errors import TfnetError
from tfnet.io.r import read_r, read_r_objects, to_anndata

_NOT_MCF7 = "GSM2671258"
_MINOR_LOCUS = re.compile(r"(LOC|MIR|SNOR[AD]|SCARNA|LINC)\d")
_FAMILIES_READ_AS_DATES = {"Sep": "SEPTIN", "Mar": "MARCHF", "Dec": "DELEC"}


def barenco2006(*, low_dose: bool = False) -> AnnData:
    """MOLT4 cells after 5 Gy of gamma rays: the p53 experiment of the HVDM paper, already set up.

    Parameters
    ----------
    low_dose
        Add the one course at 0.5 Gy (9 arrays), as a second condition.

    Returns
    -------
    21 arrays x 22,283 probe sets of linear MAS5 values, with their standard errors in ``layers["se"]``.
    ``obs`` has ``time`` (hours), ``replicate`` and ``condition`` (``"5Gy"``, ``"0.5Gy"``). ``var`` has ``symbol``,
    and the flags ``training`` and ``screened`` for the paper's 5 and 753 probe sets.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.barenco2006()  # doctest: +SKIP
    """
    main, platform, *both_doses = fetch("HVDMexample.rda", "pro.RData", *(["HVDMexample2.rda"] if low_dose else []))
    objects = read_r_objects(main)
    arrays = read_r(both_doses[0]) if low_dose else to_anndata(objects["fiveGyMAS5"])
    samples = pd.DataFrame(
        {
            "time": arrays.obs["time"].astype(float),
            "replicate": arrays.obs["replicate"].astype(float).astype(int),
            "condition": pd.Categorical(arrays.obs["experiment"].map({"5Gy": "5Gy", "hGy": "0.5Gy"})),
        }
    ).sort_values(["condition", "replicate", "time"], ascending=[False, True, True])
    rows, probes = arrays.obs_names.get_indexer(samples.index), arrays.var_names
    annotation = read_r_objects(platform)["pro"].set_index("ID")["GeneSymbol"].reindex(probes).fillna("")
    genes = pd.DataFrame(
        {
            "symbol": annotation.map(_main_symbol),
            "training": probes.isin(objects["p53traingenes"]),
            "screened": probes.isin(objects["genestoscreen"]),
        }
    )
    adata = AnnData(arrays.X[rows], obs=samples, var=genes, layers={"se": arrays.layers["se.exprs"][rows]})
    _set_up(adata, scale="linear", se="se")
    return adata


def _main_symbol(annotation: str) -> str:
    """One symbol from GEO's ``A /// B``, where small RNAs and read-through loci stand beside their host gene."""
    if " /// " in annotation:
        return min(annotation.split(" /// "), key=lambda name: (bool(_MINOR_LOCUS.match(name)), "-" in name))
    # The table passed through a spreadsheet, which turned SEPT6 into 6-Sep.
    number, _, month = annotation.partition("-")
    if month in _FAMILIES_READ_AS_DATES:
        # 1-Mar and 2-Mar may each be a MARCH or a MARC gene.
        unusual = {"1-Mar": "", "2-Mar": "", "15-Sep": "SELENOF"}
        return unusual.get(annotation, _FAMILIES_READ_AS_DATES[month] + number)
    return annotation


def hafner2017() -> AnnData:
    """MCF7 cells after 10 Gy of gamma rays, by RNA-seq: alone, with Nutlin, and with p53 knocked down. Already set up.

    Returns
    -------
    67 libraries x 39,376 genes (Entrez ids) of counts. ``obs`` has ``time`` (hours), ``replicate``, ``condition``
    (``"IR"``, ``"IR_Nutlin"``, ``"IR_p53sh"``) and GEO's ``title``. ``var["symbol"]`` is empty where Ensembl has none.
    Seven stray libraries outside the courses are left out, as is GSM2671258, which does not look like MCF7.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.hafner2017()  # doctest: +SKIP
    """
    table, series, ensembl = fetch(
        "GSE100099_raw_counts_GRch38.p13_NCBI.tsv.gz", "GSE100099_series_matrix.txt.gz", "grch38.rda"
    )
    counts = pd.read_csv(table, sep="\t", index_col=0)
    samples = _hafner_samples(series)
    known = _ensembl_genes(ensembl).dropna(subset="entrez").drop_duplicates("entrez")
    symbols = known.set_index(known["entrez"].astype(int))["symbol"].reindex(counts.index).fillna("")
    genes = pd.DataFrame({"symbol": symbols.to_numpy()}, index=counts.index.astype(str).rename(None))
    adata = AnnData(counts[samples.index].to_numpy(float).T.copy(), obs=samples, var=genes)
    _set_up(adata, scale="counts")
    return adata


def _hafner_samples(series: Path) -> pd.DataFrame:
    with gzip.open(series, "rt", encoding="utf-8") as lines:
        fields = {line.partition("\t")[0]: re.findall('"(.*?)"', line) for line in lines}
    titles = pd.Series(fields["!Sample_title"], index=fields["!Sample_geo_accession"]).drop(_NOT_MCF7)
    # The courses are replicates 1 and 2, at whole hours.
    parts = titles.str.extract(r"^RNA-Seq, t=(?P<time>\d+) h,.* rep(?P<replicate>[12])(?P<suffix>.*)").dropna()
    titles = titles[parts.index]
    condition = pd.Series("IR", index=parts.index)
    condition[titles.str.contains("Nutlin") | (parts["suffix"] == "_2")] = "IR_Nutlin"
    condition[parts["suffix"] == "_p53sh"] = "IR_p53sh"
    return pd.DataFrame(
        {
            "time": parts["time"].astype(float),
            "replicate": parts["replicate"].astype(int),
            "condition": condition.astype("category"),
            "title": titles,
        }
    )


def _ensembl_genes(path: Path) -> pd.DataFrame:
    genes = read_r_objects(path)["grch38"]
    return genes[genes["symbol"].fillna("") != ""]


def _set_up(adata: AnnData, *, scale: str, se: str | None = None) -> None:
    pp.setup(
        adata,
        time="time",
        time_unit="h",
        scale=scale,
        replicate="replicate",
        condition="condition",
        se=se,
        gene_symbols="symbol",
    )


def p53_targets() -> list[str]:
    """The symbols of the 343 direct, activated targets of p53 in Fischer 2017, updated through their Ensembl ids.

    Examples
    --------
    >>> import tfnet as tn
    >>> tn.datasets.p53_targets()[:3]  # doctest: +SKIP
    ['CDKN1A', 'RRM2B', 'MDM2']
    """
    workbook, ensembl = fetch("onc2016502x4.xlsx", "grch38.rda")
    targets = pd.read_excel(workbook, engine="calamine")
    current = _ensembl_genes(ensembl).drop_duplicates("ensgene").set_index("ensgene")["symbol"]
    return targets["ensembl ID"].map(current).fillna(targets["Gene Symbol"]).tolist()


def dorothea(levels: str = "ABC") -> pd.DataFrame:
    """Signed human regulons from DoRothEA, for `tn.pp.add_prior` or decoupler.

    Parameters
    ----------
    levels
        The grades of evidence to keep, from A (curated) to E (predicted).

    Returns
    -------
    One row an edge: ``source`` and ``target`` (symbols), ``weight`` (1 or -1) and ``confidence`` (the grade).

    Examples
    --------
    >>> import tfnet as tn
    >>> net = tn.datasets.dorothea("AB")  # doctest: +SKIP
    """
    grades = {str(level).upper() for level in levels}
    if not grades or not grades <= set("ABCDE"):
        raise TfnetError(f"levels must be letters from A to E, such as 'ABC', not {levels!r}.")
    edges = read_r_objects(*fetch("dorothea_hs.rda"))["dorothea_hs"].rename(columns={"tf": "source", "mor": "weight"})
    kept = edges.loc[edges["confidence"].isin(grades), ["source", "target", "weight", "confidence"]]
    return kept.reset_index(drop=True)
