"""Vocabularies that columns share, and their limits, against counts made in Python."""

import datetime
import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


def dataset(**columns):
    return rf.Dataset.from_arrow(pa.table(columns))


@pytest.mark.parametrize(
    ("min_count", "max_size"), [(None, None), (5, None), (None, 1), (None, 40), (3, 70), (9, 999)]
)
def test_columns_share_the_most_frequent_values(min_count, max_size):
    random = np.random.default_rng(0)
    item = pa.array(random.zipf(1.3, 900) % 300, pa.int16(), mask=random.random(900) < 0.1)
    history = [(random.zipf(1.3, n % 4) % 400).tolist() for n in range(900)]
    limits = {"min_count": min_count, "max_size": max_size}
    options = "".join(f", {name}={value}" for name, value in limits.items() if value)
    columns = {
        "item": "encode(item, vocabulary='ids')",
        "history": f"encode(history, vocabulary='ids'{options})",
        "again": """encode("item", vocabulary='ids')""",  # Its rows count once.
    }
    ds = dataset(item=item, history=history)
    prep = rf.Preprocessor.from_json(rf.Preprocessor(columns).fit(ds, threads=3).to_json())

    counts = Counter(item.drop_null().to_pylist() + [value for row in history for value in row])
    ranked = sorted((-count, value) for value, count in counts.items() if count >= (min_count or 1))
    kept = sorted(value for _, value in ranked[:max_size])
    assert prep.vocabulary("ids") == prep.vocabulary("history") == kept
    ids = Counter({value: position + 1 for position, value in enumerate(kept)})
    result = pa.table(prep.transform(ds)).to_pydict()
    assert result["item"] == result["again"] == [ids[value] for value in item.to_pylist()]
    assert result["history"] == [[ids[value] for value in row] for row in history]


def test_a_vocabulary_waits_for_the_forms_within_its_columns():
    columns = {
        "a": "one_hot(a, vocabulary='v')",
        "b": "encode(impute(b, 'most_frequent'), vocabulary='v')",
    }
    result = rf.Preprocessor(columns).fit_transform(dataset(a=["z", "x"], b=["y", None]))
    assert pa.table(result).to_pydict() == {"a": [[0, 0, 1], [1, 0, 0]], "b": [2, 2]}


@pytest.mark.parametrize(
    "values",
    [
        ["", "it's", '日本 "語"'],
        [b"", b"\0\xff"],
        [-math.inf, 0.1, 1e22],
        [False, True],
        [-1, 2**62],
    ],
)
def test_values_come_back_as_they_were(values):
    assert rf.Preprocessor({"y": "encode(x)"}).fit(dataset(x=values)).vocabulary("y") == values


def test_names_and_dates():
    prep = rf.Preprocessor({"y": "encode(x, vocabulary='days')"})
    with pytest.raises(ValueError, match="not fitted"):
        prep.vocabulary("days")
    assert prep.fit(dataset(x=[datetime.date(2024, 1, 31)])).vocabulary("days") == ["2024-01-31"]
    with pytest.raises(KeyError, match='no vocabulary "day".*Did you mean "days"'):
        prep.vocabulary("day")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("encode(s, vocabulary='v')", 'int64 values in column "a" and string in column "b"'),
        ("encode(cast(n as uint64), vocabulary='v')", "Cast one to the other's type"),
        ("encode(n, vocabulary='v', min_count=3)", "both min_count=2 and min_count=3"),
        ("encode(encode(n, vocabulary='v'), vocabulary='v')", "from a result that needs it"),
        ("encode(n, vocabulary=s)", "vocabulary to be a name"),
        ("encode(n, max_size=0)", "max_size to be a constant integer from 1"),
        ("sum(one_hot(s) * [1]) + encode(n, vocabulary='v')", "a column of its own"),
    ],
)
def test_uses_that_disagree_are_refused(second, message):
    prep = rf.Preprocessor({"a": "encode(n, vocabulary='v', min_count=2)", "b": second})
    with pytest.raises(ValueError, match=message):
        prep.fit(dataset(n=[1], s=["a"]))
