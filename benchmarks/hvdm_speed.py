"""HVDM's CPU time: beside a per-gene least-squares loop, and along each axis of its input."""

import tracemalloc
import warnings

import numpy as np
from anndata import concat
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import least_squares

import tfnet as tn
from benchmarks.common import barenco, hafner, p53_fit, print_table, timed
from tfnet.models.hvdm.published import differentiation_matrix
from tfnet.simulation import read_truth

LOOP_GENES = 1000


def per_gene_loop(adata, activity):
    """Seconds for rHVDM's screen as one would write it in Python, from a random sample of the genes."""
    matrix = block_diag(*[differentiation_matrix(np.arange(0.0, 13, 2))] * 3)

    def residuals(point, values, errors):
        basal, rate = np.exp(np.clip(point[::2], -30, 30))
        return (np.linalg.solve(matrix + rate * np.eye(21), basal + point[1] * activity) - values) / errors

    def screen():
        for gene in np.random.default_rng(0).choice(adata.n_vars, LOOP_GENES, replace=False):
            values, errors = adata.X[:, gene], adata.layers["se"][:, gene]
            start = [np.log(0.5 * max(values[::7].mean(), 1e-3)), 0, np.log(0.5)]
            least_squares(residuals, start, method="lm", args=(values, errors))

    return timed(screen)[1] * adata.n_vars / LOOP_GENES


def seconds(adata, repeats=3, **params):
    return timed(lambda: p53_fit(adata, **params).predict(adata), repeats)[1]


def real_data():
    molt4, ir = barenco(), hafner()
    published, published_time = timed(lambda: p53_fit(molt4, method="published"))
    loop, default = per_gene_loop(molt4, published.transform(molt4).to_numpy()[:, 0]), seconds(molt4)
    copies = [molt4.copy() for _ in range(10)]
    for number, copy in enumerate(copies[1:]):
        copy.var_names, copy.var["training"] = copy.var_names + f"_{number}", False
    tenfold = concat(copies, axis=1, merge="first")
    tn.pp.setup(tenfold, **molt4.tfnet.design.declared())
    tracemalloc.start()
    p53_fit(tenfold).predict(tenfold)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    one = seconds(ir)
    tn.pp.add_prior(ir, tn.datasets.dorothea())
    rows = [
        ("per-gene loop", loop, "default", default),
        ("per-gene loop", loop, "published", published_time),
        (f"ten times the genes (peak {peak:.0f} MB)", seconds(tenfold, 1), "default", default),
        ("Hafner", one, "Barenco", default),
        ("all DoRothEA TFs", timed(lambda: tn.HVDMFit().fit(ir).predict(ir))[1], "one TF", one),
    ]
    return [{"job": a, "seconds": s, "against": b, "its seconds": t, "ratio": s / t} for a, s, b, t in rows]


def simulated(name, anchored=True, dense=True, **options):
    adata = tn.simulate(random_state=7, **{"n_genes": 10_000, "n_targets": 100} | options)
    truth = read_truth(adata)
    adata.X = adata.X if dense else sparse.csr_matrix(adata.X)
    hvdm = tn.HVDMFit(truth.training, anchor=truth.anchor if anchored else None)
    if options.get("prior"):
        hvdm = tn.HVDMFit()
    fit = timed(lambda: hvdm.fit(adata).predict(adata))[1]
    new, tf = adata[1:].copy(), hvdm.regulators_.index[0]
    return {
        "input": name,
        "samples": adata.n_obs,
        "fit": fit,
        "transform": timed(lambda: hvdm.transform(new))[1],
        "predict_expression": timed(lambda: hvdm.predict_expression(adata, tf=tf))[1],
    }


def main():
    warnings.simplefilter("ignore", tn.TfnetWarning)
    print_table("Fit and predict on real data", real_data(), digits=2)
    cases = {
        "usual: 10,000 genes, 3 courses": {},
        "1,000 genes": {"n_genes": 1000},
        "100,000 genes": {"n_genes": 100_000},
        "70 times": {"times": np.linspace(0, 12, 70)},
        "30 replicates": {"replicates": 30},
        "10 conditions": {"conditions": {f"dose{i}": (i + 1) / 10 for i in range(10)}},
        "50 training genes": {"n_training": 50},
        "no anchor": {"anchored": False},
        "10% missing": {"missing": 0.1},
        "per-gene errors": {"errors": True},
        "sparse counts": {"scale": "counts", "dense": False},
        "3 TFs from a prior": {"n_tfs": 3, "prior": True},
        "30 TFs from a prior": {"n_tfs": 30, "prior": True},
    }
    print_table("Seconds on simulated data", [simulated(name, **options) for name, options in cases.items()], digits=2)


if __name__ == "__main__":
    main()
