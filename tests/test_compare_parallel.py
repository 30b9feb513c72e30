import os

import joblib
import pandas as pd
import pytest

import tfnet as tn
from tfnet.comparison import parallel


def mortal(marker):
    """A correlation whose process dies in its first fit or, without a marker, in every one."""
    driver = os.getpid()

    class Mortal(tn.Correlation):
        def fit(self, adata):
            if os.getpid() != driver and (marker is None or not marker.exists()):
                if marker is not None:
                    marker.touch()
                os._exit(1)
            return super().fit(adata)

    return Mortal()


def study(extra, **options):
    task = tn.Task(tn.simulate("ptmm", n_genes=210, n_tfs=10, n_courses=3), folds=2)
    methods = {"size": tn.RegulonSize(), "extra": extra, "kmeans": tn.ClusterBaseline(n_clusters=4)}
    return tn.compare(methods, task, **options).drop(columns=["seconds", "memory_mb"])


def refits(**options):
    """A fit of several TFs, and refits on subsets of one's training genes."""
    adata = tn.simulate(n_genes=200, n_targets=15, n_tfs=2, prior=True)
    edges = tn.HVDMFit(**options).fit(adata).predict(adata)
    return edges, tn.tl.robustness(adata, tf="TF1", sizes=[3], n_subsets=2, **options).summary


def assert_same_refits(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.fixture(scope="module")
def serial():
    return study(tn.Correlation())


@pytest.fixture(scope="module")
def serial_refits():
    return refits()


def test_joblib_gives_the_serial_table_though_a_worker_is_lost(serial, serial_refits, tmp_path):
    pd.testing.assert_frame_equal(study(mortal(tmp_path / "died"), n_jobs=2), serial, check_exact=True)
    assert (tmp_path / "died").exists()
    assert_same_refits(refits(n_jobs=2), serial_refits)


def test_dask_gives_the_serial_table_though_a_worker_is_lost_and_gives_up_on_a_killer(serial, serial_refits, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"allowed_failures": 0}) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        pd.testing.assert_frame_equal(study(mortal(tmp_path / "died")), serial, check_exact=True)
        assert (tmp_path / "died").exists()
        client.wait_for_workers(2)  # with one, joblib would run everything here
        assert_same_refits(refits(), serial_refits)
        assert len({step.key for step in cluster.scheduler.transition_log if step.key.startswith("batch_of")}) >= 3
        assert "KilledWorker" in tn.compare(mortal(None), tn.simulate(n_genes=200))["error"].item()


def test_only_the_run_that_takes_the_pool_down_is_given_up(serial, monkeypatch):
    def fragile_pool(runs, n_jobs):
        for number, run in runs.items():
            if isinstance(run.method, tn.Correlation) and run.split.fold == "2":
                raise MemoryError("killed")
            yield number, run()

    monkeypatch.setattr(parallel, "_on_joblib", fragile_pool)
    table = study(tn.Correlation()).set_index("method")
    assert table.loc["extra", "error"] == "In fold 2: MemoryError: killed"
    pd.testing.assert_series_equal(table["value"].drop("extra"), serial.set_index("method")["value"].drop("extra"))
