import os
from pathlib import Path

import pytest
from hypothesis import settings

import tfnet as tn

settings.register_profile("tfnet", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("tfnet")


def unavailable(reason):
    """Skip for want of public data or a program; where CI promises them, fail."""
    if os.environ.get("TFNET_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def public_data():
    """`public_data("barenco2006")`: a fresh copy of that data set, loaded once."""
    loaded = {}

    def load(name, **options):
        key = (name, *sorted(options.items()))
        if key not in loaded:
            try:
                loaded[key] = getattr(tn.datasets, name)(**options)
            except tn.datasets.DataUnavailableError as error:
                loaded[key] = error
        if isinstance(loaded[key], Exception):
            unavailable(str(loaded[key]))
        return loaded[key].copy()

    return load


@pytest.fixture(scope="session")
def beside_data():
    """`beside_data("reference/x.tsv")`: a file in the folders that lie beside `TFNET_DATA`."""

    def find(relative):
        path = Path(os.environ.get("TFNET_DATA", "")).absolute().parent / relative
        if "TFNET_DATA" not in os.environ or not path.exists():
            unavailable(f"needs {relative} in the folder above TFNET_DATA")
        return path

    return find


@pytest.fixture
def save(tmp_path):
    """`save(text or bytes, name)`: the path of a new file with exactly that content."""

    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
