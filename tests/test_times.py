import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfnet import TfnetError
from tfnet.experiment.times import SECONDS, parse_times

HOURS = {
    "0h": 0, "30 min": 0.5, "1.5 hr": 1.5, "T2": 2, "day 3": 72, " 4 Hours ": 4, "t=2 h": 2, "1,5 h": 1.5,
    "-30min": -0.5, "T-1": -1, "1h30min": 1.5, "1 h 30 min": 1.5, "D1": 24, "24hpi": 24, "90'": 1.5, "t00min": 0,
    "1 week": 168, "1800 s": 0.5, "2": 2, "1e1": 10, ".5h": 0.5, "\N{MINUS SIGN}2 h": -2, "2\N{NO-BREAK SPACE}h": 2,
    7: 7, datetime.timedelta(minutes=15): 0.25,
}  # fmt: skip


def test_spellings_mix_in_one_column():
    assert parse_times(pd.Series(list(HOURS)), "h").tolist() == list(HOURS.values())


def test_one_moment_in_two_units_is_one_time():
    assert len(set(parse_times(pd.Series(["0.1 h", "6 min", "360 s", 0.1]), "h"))) == 1


@pytest.mark.parametrize("dtype", ["category", "string", "Int64", "float32"])
def test_column_types(dtype):
    assert parse_times(pd.Series([0, 2]).astype(dtype), "d").tolist() == [0, 2]


@pytest.mark.parametrize(
    ("value", "cause"),
    [(None, "missing"), (np.nan, "missing"), (pd.NA, "missing"), (" ", "missing"), (np.inf, "infinite"),
     ("1e999", "infinite"), ("early", "'early'"), ("2-4h", "'2-4h'"), ("1h 2h", "'1h 2h'"), ("1:30", "'1:30'"),
     ("1,440 min", "thousands"), ("3 months", "'3 months'"), (True, "'True'"), ("S1", "'S1'"),
     (pd.Timestamp("2020-01-01"), "2020")],
)  # fmt: skip
def test_bad_time_names_sample_and_cause(value, cause):
    with pytest.raises(TfnetError, match=f"sample 'b' .*{cause}"):
        parse_times(pd.Series([1, value], index=["a", "b"], dtype=object), "h")


@given(st.integers(-10_000, 10_000), st.sampled_from(list(SECONDS)), st.sampled_from(list(SECONDS)))
def test_conversion_agrees_with_pandas(number, written, wanted):
    expected = pd.Timedelta(number, written.replace("d", "D")) / pd.Timedelta(1, wanted.replace("d", "D"))
    assert parse_times(pd.Series([f"{number} {written}"]), wanted)[0] == pytest.approx(expected, rel=1e-10)


@settings(max_examples=300)
@given(st.text("0123456789.,-+eEhdminTt =_'٣²", max_size=10) | st.text(max_size=6))
def test_any_text_is_a_finite_time_or_an_error(text):
    try:
        assert np.isfinite(parse_times(pd.Series([text]), "min")).all()
    except TfnetError as error:
        assert "sample '0'" in str(error)
