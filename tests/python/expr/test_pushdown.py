"""Calls that are made before the shuffle change no value and no order."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

ROWS = 5000
QUERIES = [
    {"a": "m['a']"},
    {"a": "m['a'] * 2", "b": "if(row > 9, m['b'], -1)", "n": "len(m)", "has": "'a' in m"},
    {"h": "hash(s, 99)", "cross": "hash(lower(s), s, row, 99)", "is": "s like 'a%'"},
    {"h": "hash(s, 99)", "s": "s"},
    {"last": "x[-1]", "most": "max(x)", "own": "x[row % 3 + 1]"},
    {"id": "r.id", "n": "length(r.name)", "none": "r is null"},
    {"first": "index_of(split(s, 'b')[1], ['a', 'aa'])", "x": "if(len(x) > 0, pad(x), null)"},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    draw, folder = random.Random(0), tmp_path_factory.mktemp("pushdown")
    makers = {
        "m": lambda: [(key, draw.random()) for key in draw.sample("abc", 2)],
        "s": lambda: "".join(draw.choices("abÉ", k=draw.randrange(60))),
        "x": lambda: [draw.randrange(9) for _ in range(draw.randrange(9))],
        "r": lambda: {"id": draw.randrange(9), "name": "n" * draw.randrange(30)},
    }
    columns = {
        name: [None if draw.random() < 0.1 else make() for _ in range(ROWS)]
        for name, make in makers.items()
    }
    columns["m"] = pa.array(columns["m"], pa.map_(pa.string(), pa.float64()))
    table = pa.table({"row": range(ROWS), **columns})
    pq.write_table(table, folder / "0.parquet", row_group_size=3000)
    return folder


@pytest.mark.parametrize("where", [None, "row % 7 != 0"])
@pytest.mark.parametrize("columns", QUERIES)
def test_shuffled_batches_are_the_rows_that_the_order_names(folder, columns, where):
    ds = rf.Dataset(folder, {"row": "row", **columns}, where)
    loader = rf.Loader(ds, 1000, shuffle=True, format="arrow")
    orders = [loader.rows_at(n) for n in range(len(loader))]
    for batch, rows in zip(loader, orders, strict=True):
        assert batch.to_pydict() == ds.take(rows, "arrow").to_pydict()


def test_sources_of_a_mix_may_differ_in_what_they_push_down(folder):
    ds = rf.Dataset(folder, {"row": "row", "a": "m['a']", "n": "len(s)"})
    mix = rf.Mix({"files": ds, "few": ds.where("row < 50")}, weights={"files": 1, "few": 1})
    expected = pa.table(ds).to_pylist()
    for batch in rf.Loader(mix, 500, shuffle=True, format="python"):
        assert list(batch) == [expected[row["row"]] for row in batch]
