"""Joins, against dicts."""

import datetime
import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf


def dataset(**columns):
    return rf.Dataset.from_arrow(pa.table(columns))


def rows_of(ds):
    return pa.table(ds).to_pylist()


def make_items(keys):
    draw = random.Random(0)
    return [
        {
            "sku": key,
            "price": draw.choice([None, draw.random()]),
            "tags": draw.choice([None, [], ["a", str(n)]]),
            "maker": draw.choice([None, {"id": n}]),
        }
        for n, key in enumerate(keys)
    ]


@pytest.mark.parametrize("held", ["files", "arrow", "cache", "filtered"])
@pytest.mark.parametrize("spell", [int, lambda n: "k" * (n % 20) + str(n)], ids=["int", "string"])
def test_rows_get_the_columns_of_their_key(tmp_path, held, spell):
    draw = random.Random(1)
    items = make_items([None, None, *map(spell, draw.sample(range(-500, 2500), 2000))])
    table = pa.Table.from_pylist(items)
    pq.write_table(table, tmp_path / "items.parquet", row_group_size=300)
    other = rf.Dataset(tmp_path / "items.parquet")
    if held == "arrow":
        other = pa.concat_tables([table[:7], table[7:7], table[7:]])
    elif held == "cache":
        other = other.cache(tmp_path / "cache").select(table.column_names)
    elif held == "filtered":
        other, items = other.where("price > 0.5"), [i for i in items if (i["price"] or 0) > 0.5]
    known = {item.pop("sku"): item for item in items}
    known.pop(None, None)

    def key():
        return None if draw.random() < 0.1 else spell(draw.randrange(-500, 2500))

    events = [
        {"sku": key(), "seen": draw.choice([None, [key() for _ in range(n % 4)]])}
        for n in range(1000)
    ]
    pq.write_table(pa.Table.from_pylist(events), tmp_path / "events.parquet")
    ds = rf.Dataset(tmp_path / "events.parquet").join(other, "sku")
    ds = ds.join(other, "seen", key="sku", into="past")
    nothing = dict.fromkeys(["price", "tags", "maker"])
    expected = [
        event
        | known.get(event["sku"], nothing)
        | {"past": event["seen"] and [known.get(sku) for sku in event["seen"]]}
        for event in events
    ]
    assert rows_of(ds) == rows_of(pickle.loads(pickle.dumps(ds))) == expected
    assert pa.table(ds.select({"p": "past.price"}))["p"].to_pylist() == [
        row["past"] and [item and item["price"] for item in row["past"]] for row in expected
    ]
    assert rows_of(ds.where("price > 0.7")) == [r for r in expected if (r["price"] or 0) > 0.7]
    shuffled = [row for batch in rf.Loader(ds, 64, shuffle=True, format="python") for row in batch]
    assert sorted(map(repr, shuffled)) == sorted(map(repr, expected))


@pytest.mark.parametrize(
    ("on", "key", "expected"),
    [
        (pa.array([2, -1, 3], pa.int8()), pa.array([2**64 - 1, 2], pa.uint64()), [1, None, None]),
        (pa.array([2**32 + 1, 1]), pa.array([5, 1], pa.int32()), [None, 1]),
        (pa.array([b"", b"a"]), pa.array(["a", ""]), [1, 0]),
        (pa.array(["b", "c"]).dictionary_encode(), pa.array(["a", "b"]), [1, None]),
        (
            [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 2, 1)],
            [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
            [1, None],
        ),
        (pa.nulls(1), ["a", "b"], [None]),
    ],
)
def test_keys_match_by_value_whatever_their_width(on, key, expected):
    joined = dataset(k=on).join(dataset(k=key, v=[0, 1]), "k")
    assert pa.table(joined)["v"].to_pylist() == expected


def test_expressions_matrices_and_empty_tables():
    vectors = pa.FixedSizeListArray.from_arrays(np.arange(4.0), 2)
    items = dataset(sku=["a", "b"], vector=vectors)
    ds = dataset(s=["B", "c"])
    joined = ds.join(items, "lower(s)", key="sku")
    np.testing.assert_array_equal(joined[:].vector, [[2, 3], [np.nan, np.nan]])
    assert rows_of(ds.join(items.where("false"), "s", "sku", "i"))[0] == {"s": "B", "i": None}


def test_a_cache_of_joined_rows_follows_the_other_dataset(tmp_path):
    pq.write_table(pa.table({"k": [777]}), tmp_path / "events.parquet")
    for value in (1, 2):
        other = dataset(k=range(10_000), v=[value * (k == 777) for k in range(10_000)])
        ds = rf.Dataset(tmp_path / "events.parquet").join(other, "k").cache(tmp_path / "cache")
        assert ds[0]["v"] == value


def private_bytes():
    with open("/proc/self/status") as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))


def test_a_cached_table_is_not_copied(tmp_path):
    wide = dataset(k=np.arange(50_000)).select({"k": "k", "v": "pad([k], 200)"})
    other = wide.cache(tmp_path)
    before = private_bytes()
    joined = dataset(k=[49_999]).join(other, "k")
    assert joined[0]["v"][0] == 49_999
    assert private_bytes() - before < 50_000 * 200 * 8 / 4


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        ({"k": ["x", "b", "x"], "v": [1, 2, 3]}, {}, "\"k\" .* not unique: rows 0 and 2 .* 'x'"),
        ({"k": [1], "v": [1]}, {}, r'cannot match k \(string\) with the key "k" \(int64\)'),
        ({"k": [0.5], "v": [1]}, {}, "must be an integer"),
        ({"k": ["a"], "n": [1]}, {}, 'already has a column "n". Rename'),
        ({"k": ["a"], "v": [1]}, {"into": "n"}, "Give into another name"),
        ({"k": ["a"]}, {}, "no column but its key"),
        ({"sku": ["a"], "v": [1]}, {"key": "skus"}, 'Did you mean "sku"'),
        ({"k": ["a"], "v": [1]}, {"on": "missing", "key": "k"}, 'no column "missing"'),
        ({"k": ["a"], "v": [1]}, {"on": ["k", "n"]}, "key of several columns"),
    ],
)
def test_mistakes_are_named(other, arguments, message):
    with pytest.raises(rf.Error, match=message):
        dataset(k=["a"], n=[1]).join(dataset(**other), **{"on": "k"} | arguments)


def test_draws_are_refused_in_the_other_dataset():
    with pytest.raises(ValueError, match="draws random numbers"):
        dataset(k=[1]).join(dataset(k=[1]).select({"k": "k", "v": "random()"}), "k")
