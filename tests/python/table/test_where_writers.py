"""Every writer's statistics leave a filter's answer alone, at the edges of every type."""

import datetime as dt
import random
from decimal import Decimal

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

ROWS = 6000
CENTS = [Decimal(text) for text in ["-999.99", "-1.28", "-0.01", "0", "1.27", "1.28", "2.56"]]
MOMENTS = [(1900, 0), (1969, 5), (1970, 0), (2024, 1), (2024, 2)]
LAST = "\U0010ffff" * 100  # A bound that is cut short cannot be rounded up.
VALUES = {
    "i8": pa.array([-128, -1, 0, 1, 127], pa.int8()),
    "i64": pa.array([-(2**63) + 1, -1, 0, 2**53, 2**53 + 1, 2**63 - 1]),
    "u8": pa.array([0, 1, 127, 128, 255], pa.uint8()),
    "u32": pa.array([0, 2**31 - 1, 2**31, 2**32 - 1], pa.uint32()),
    "u64": pa.array([0, 5, 2**63 - 1, 2**63, 2**64 - 1], pa.uint64()),
    "f32": pa.array([np.nan, -1.5, -0.0, 0.0, 0.25, 3.0], pa.float32()),
    "f64": pa.array([-np.inf, -1.5, -0.0, 0.0, 0.1, 1e300, np.inf, np.nan]),
    "d9": pa.array(CENTS, pa.decimal128(9, 2)),
    "d30": pa.array([Decimal(-(10**22)), *CENTS, Decimal(10**22)], pa.decimal128(30, 2)),
    "text": pa.array(["", "A", "a" * 63 + "é", "a" * 300, "a" * 300 + "b", "é", LAST, LAST + "a"]),
    "bytes": pa.array([b"", b"\0", b"\x7f" * 300, b"\x80", b"\xff" * 300, b"\xff" * 300 + b"\1"]),
    "moment": pa.array([dt.datetime(year, 1, 1, 0, 0, 0, us, dt.UTC) for year, us in MOMENTS]),
    "day": pa.array([dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(2024, 2, 29)]),
    "time": pa.array([dt.time(0), dt.time(12, 0, 0, 1), dt.time(23, 59, 59)]),
    "flag": pa.array([False, True]),
}
OPERATORS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}


def with_rowfeed(table, path):
    with rf.Writer(path) as writer:
        writer.write(table)


WRITERS = {
    "pyarrow": lambda table, path: pq.write_table(table, path, row_group_size=200),
    "pyarrow pages": lambda table, path: pq.write_table(
        table,
        path,
        row_group_size=3000,
        max_rows_per_page=70,
        write_page_index=True,
        store_decimal_as_integer=True,
    ),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, row_group_size=250),
    "polars pages": lambda table, path: pl.from_arrow(table).write_parquet(
        path, row_group_size=3000, data_page_size=300
    ),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(
        str(path), row_group_size=2048
    ),
    "rowfeed": with_rowfeed,
}


@pytest.fixture(scope="module")
def table():
    """Each column climbs through its values, with stretches of disorder and of nulls."""
    rng = np.random.default_rng(0)
    columns = {"id": np.arange(ROWS)}
    for name, values in VALUES.items():
        noise = rng.choice([0, 0, 0, 0.6], ROWS // 100).repeat(100) * rng.standard_normal(ROWS)
        picks = np.clip(np.arange(ROWS) * len(values) / ROWS + noise, 0, len(values) - 1)
        nulls = rng.choice([0, 0, 0, 0.3, 1], ROWS // 300).repeat(300) > rng.random(ROWS)
        columns[name] = values.take(pa.array(picks.astype(int), mask=nulls))
    return pa.table(columns)


@pytest.mark.parametrize("writer", WRITERS)
def test_comparisons_agree_with_pyarrow(table, tmp_path, writer):
    path = tmp_path / "rows.parquet"
    WRITERS[writer](table, path)
    ds, rng = rf.Dataset(path), random.Random(writer)
    for name, values in VALUES.items():
        for value in values:
            for operator in rng.sample(sorted(OPERATORS), 2):
                expected = table["id"].filter(OPERATORS[operator](table[name], value))
                found = ds.where([(name, operator, value)]).column("id")
                assert np.array_equal(found, expected), (name, operator, value)


def test_one_folder_from_every_writer(table, tmp_path):
    rows = table.slice(0, 3000).append_column("items", [[[1, None], None, []] * 1000])
    for index, write in enumerate(WRITERS.values()):
        write(rows.select(np.roll(rows.column_names, index)), tmp_path / f"{index}.parquet")
    names = [name for name in rows.column_names if name not in ("f32", "f64")]  # NaN != NaN
    found = pa.table(rf.Dataset(tmp_path, names, where="u64 > 0"))
    expected = rows.filter(pc.greater(rows["u64"], pa.scalar(0, pa.uint64()))).select(names)
    assert found.equals(pa.concat_tables([expected] * len(WRITERS)).cast(found.schema))


@pytest.mark.parametrize("categories", [[2, 1, 3], [2.5, 1.5, 3.5], ["m", "a", "z"]])
def test_fastparquets_bounds_of_a_categorical_lose_no_row(tmp_path, categories):
    """It takes them in the order of the categories, not of the values."""
    middle, least, most = categories
    column = pd.Categorical([middle, least, most, least], categories)
    fastparquet.write(str(tmp_path / "a.parquet"), pd.DataFrame({"c": column}), stats=True)
    for where, kept in (f"c = {least!r}", [least] * 2), (f"c >= {middle!r}", [middle, most]):
        assert list(rf.Dataset(tmp_path / "a.parquet", where=where).column("c")) == kept
