"""Many threads share one large column, and change no batch."""

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf

ROWS = 120_000


@pytest.mark.parametrize("where", [None, "x[1] % 3 > 0"])
@pytest.mark.parametrize("row_group_size", [ROWS, 7001])
@pytest.mark.parametrize(
    "order",
    [
        {},
        {"shuffle": True},
        {"shuffle": True, "window": 50_000, "spread": 1},
        {"shuffle": True, "window": 70_000, "spread": 3},
        {"shuffle": True, "window": 90_000, "spread": 2, "shards": 2},
    ],
    ids=str,
)
def test_batches_do_not_depend_on_threads(write, order, row_group_size, where):
    lengths = 1 + np.arange(ROWS) * 7919 % 30
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    table = pa.table({"x": pa.ListArray.from_arrays(offsets, np.repeat(np.arange(ROWS), lengths))})
    options = {"use_dictionary": False, "data_page_size": 1 << 15, "row_group_size": row_group_size}
    ds = rf.Dataset(write(table, **options), where=where)

    def epoch(threads, skipped=0):
        loader = rf.Loader(ds, 1000, format="arrow", threads=threads, **order)
        loader.skip(skipped)
        return pa.Table.from_batches(loader)

    alone = epoch(1)
    rows = np.array([row[0] for row in alone["x"].to_pylist()])
    assert sorted(rows) == [row for row in range(ROWS) if not where or row % 3]
    assert alone == table.take(rows)
    assert epoch(5) == epoch(32) == alone
    assert epoch(32, skipped=33) == alone.slice(33_000)
