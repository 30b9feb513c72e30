"""Write `<format version>.h5ad.xz`, a simulated experiment fitted by every estimator, and what those fits said.

Run it once for each new format. Keep the older files: every later release must open them whole.
"""

import json
import lzma
import tempfile
from pathlib import Path

import tfnet as tn
from tfnet.experiment.design import FORMAT_VERSION

FOLDER = Path(__file__).parent


def estimators(truth):
    known = {"targets": truth.training, "tf": "TF1"}
    return {
        "hvdm": tn.HVDMFit(**known, anchor=truth.anchor),
        "hvdm_published": tn.HVDMFit.as_published(**known, anchor=truth.anchor),
        "hvdm_many": tn.HVDMFit(),
        "ptmm": tn.PTMMFit(),
        "ptmm_published": tn.PTMMFit.as_published(),
        "cluster": tn.ClusterBaseline(**known, n_clusters=3),
        "fold_change": tn.FoldChange(**known),
        "correlation": tn.Correlation(),
        "regulon_size": tn.RegulonSize(),
        "decoupler": tn.Decoupler(),
    }


def digest(estimator, adata):
    """A fit's answers in brief, as JSON holds them."""
    edges = estimator.predict(adata)
    return {
        "estimator": type(estimator).__name__,
        "edges": len(edges),
        "best": (edges["source"] + " " + edges["target"])[:5].tolist(),
        "sums": edges.select_dtypes("number").sum().to_dict(),
        "activity": estimator.transform(adata).abs().sum().to_dict(),
        "tables": {name: list(table.shape) for name, table in estimator.fit_.tables().items()},
    }


if __name__ == "__main__":
    adata = tn.simulate(n_genes=120, n_targets=15, n_tfs=2, replicates=2, prior_missing=0.2)
    unfitted = estimators(tn.simulation.read_truth(adata))
    said = {}
    for key, estimator in unfitted.items():
        said[key] = digest(estimator.set_params(key_added=key).fit(adata), adata)
        posterior = adata.uns[key]["result_0"]["posterior"]
        posterior |= {name: draws[:, :4].copy() for name, draws in posterior.items()}  # or they would take megabytes
    with tempfile.TemporaryDirectory() as scratch:
        tn.io.write(adata, plain := Path(scratch, "fits.h5ad"))
        (FOLDER / f"{FORMAT_VERSION}.h5ad.xz").write_bytes(lzma.compress(plain.read_bytes()))
    (FOLDER / f"{FORMAT_VERSION}.json").write_text(json.dumps(said, indent=1) + "\n")
