"""What a plain installation must do. Writes into the current folder."""

import socket
import subprocess
import sys
from importlib.util import find_spec

import tfnet as tn

assert tn.__file__.startswith(sys.prefix), "this is the checkout, not the installed package"
assert not any(map(find_spec, ["arviz", "decoupler", "distributed", "scanpy"])), "an extra is installed"

files, example = tn.datasets.example_files(), tn.datasets.example()
adata = tn.read(files["expression"], samples=files["samples"])
tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate")
tn.pp.add_prior(adata, files["prior"])
known = tn.datasets.example_arguments()
ranked = tn.HVDMFit(**known).fit(adata).predict(adata)
assert example.var.loc[ranked["target"][:20], "target"].mean() > 0.8
assert tn.PTMMFit().fit_transform(adata).shape == (21, 3)
tn.ClusterBaseline(known["targets"], tf="TF1", method="som").fit(adata)

tn.report(adata, "report.html")
tn.io.write_excel(adata, "results.xlsx")
tn.io.write_network(adata, "network.graphml", "hvdm")
for name in ("fits.h5ad", "fits.zarr"):
    tn.io.write(adata, name)
    assert list(tn.HVDMFit.from_adata(tn.read(name)).predict(adata)["target"]) == list(ranked["target"])

table = tn.compare([tn.Correlation(), tn.Decoupler()], tn.simulate(n_genes=300), n_jobs=2)
errors = table.groupby("method")["error"].first()
assert not errors["Correlation"] and "[decoupler]" in errors["Decoupler"], errors
with socket.create_server(("127.0.0.1", 0)) as own:
    dask = [sys.executable, "-m", "tfnet", "compare", "example", "--dask", f"127.0.0.1:{own.getsockname()[1]}"]
    assert "[dask]" in (message := subprocess.run(dask, capture_output=True, text=True).stderr), message
print("The main job runs, and missing extras are named.")
