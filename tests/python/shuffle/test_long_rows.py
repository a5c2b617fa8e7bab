"""Windows whose rows are far longer than the average are served in parts."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

SHORT, LONG, LONG_BYTES = 200_000, 4000, 100_000


@pytest.fixture(scope="module")
def sorted_by_length(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rows.parquet"
    chunks = [[b"s"] * SHORT, *[pa.array([bytes(LONG_BYTES)] * 100)] * (LONG // 100)]
    table = pa.table({"id": np.arange(SHORT + LONG), "x": pa.chunked_array(chunks)})
    pq.write_table(table, path, compression="zstd", use_dictionary=False, write_batch_size=8)
    return rf.Dataset(path)


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_order_and_the_values_stay(sorted_by_length, shuffle):
    loader = rf.Loader(
        sorted_by_length, 100, shuffle=shuffle, window="64MiB", spread=2, format="arrow"
    )
    expected = np.concatenate([loader.rows_at(n) for n in range(len(loader))])
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = np.hstack([(batch["id"], pc.binary_length(batch["x"])) for batch in loader])
    np.testing.assert_array_equal(found, [expected, np.where(expected < SHORT, 1, LONG_BYTES)])
    assert ["decoded several times" in str(one.message) for one in caught] == [True] * shuffle
