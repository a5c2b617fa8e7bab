"""Random schemas, values and options, written by pyarrow, DuckDB and polars, are read back equal.

ROWFEED_SEEDS sets how many cases each writer gets.
"""

import os
import random
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

SEEDS = range(int(os.environ.get("ROWFEED_SEEDS", "40")))
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
COMMON = [
    *INTEGERS,
    *[pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.string(), pa.binary()],
    *[pa.date32(), pa.time64("us"), pa.timestamp("us"), pa.timestamp("ms", "UTC")],
    *[pa.timestamp("ns"), pa.decimal128(7, 2), pa.decimal128(16, 0), pa.decimal128(35, 9)],
]
ONLY_PYARROW = [
    *[pa.null(), pa.float16(), pa.binary(5), pa.large_string(), pa.time32("ms")],
    *[pa.duration("ms"), pa.decimal256(60, 3)],
]
ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def random_type(rng: random.Random, leaves: list[Any], depth: int) -> Any:
    def field(name: str) -> Any:
        type_ = random_type(rng, leaves, depth - 1)
        return pa.field(name, type_, nullable=type_ == pa.null() or rng.random() < 0.7)

    kind = rng.choice(["leaf"] * 3 + ["list"] * 2 + ["struct", "map", "fixed"]) if depth else "leaf"
    if kind == "list":
        return rng.choice([pa.list_, pa.large_list])(field("element"))
    if kind == "fixed":
        return pa.list_(field("element"), rng.randint(1, 3))
    if kind == "struct":
        return pa.struct([field(f"f{i}") for i in range(rng.randint(1, 3))])
    if kind == "map":
        return pa.map_(pa.string(), field("value"))
    return rng.choice(leaves)


def random_scalar(rng: random.Random, type_: Any) -> Any:
    if pa.types.is_integer(type_):
        limits = np.iinfo(type_.to_pandas_dtype())
        return rng.randint(int(limits.min), int(limits.max)) >> rng.choice([0, 3, 40])
    if pa.types.is_decimal(type_):
        most = 10 ** rng.randint(1, type_.precision) - 1
        return Decimal(f"{rng.randint(-most, most)}e-{type_.scale}")
    if pa.types.is_floating(type_):
        return type_.to_pandas_dtype()(rng.gauss(0, 100))
    if pa.types.is_temporal(type_):
        return rng.randint(0, 80_000)
    if pa.types.is_fixed_size_binary(type_):
        return rng.randbytes(type_.byte_width)
    text = rng.choice(["", "é", "a/long/shared/prefix/" * 3]) + "xyz" * rng.randint(0, 5)
    choices = {
        pa.null(): None,
        pa.bool_(): rng.random() < 0.3,
        pa.binary(): text.encode() + b"\xff",
    }
    return choices.get(type_, text)


def maker(rng: random.Random, field: Any) -> Callable[[], Any]:
    """Makes a field's values, with a habit of its own for nulls, lengths and repeats."""
    type_ = field.type
    if pa.types.is_struct(type_):
        fields = {child.name: maker(rng, child) for child in type_}
        make: Callable[[], Any] = lambda: {name: one() for name, one in fields.items()}  # noqa: E731
    elif pa.types.is_map(type_):
        item = maker(rng, type_.item_field)
        make = lambda: [(f"k{i}", item()) for i in range(rng.randint(0, 3))]  # noqa: E731
    elif pa.types.is_nested(type_):
        item = maker(rng, type_.value_field)
        sizes = rng.choice([[0, 1, 2], [1, 4], [0, 0, 0, 0, 11]])
        sizes = [type_.list_size] if pa.types.is_fixed_size_list(type_) else sizes
        make = lambda: [item() for _ in range(rng.choice(sizes))]  # noqa: E731
    else:
        pool = [random_scalar(rng, type_) for _ in range(rng.choice([1, 3, 300]))]
        make = lambda: rng.choice(pool)  # noqa: E731
    nulls = rng.choice([0, 0, 0.002, 0.3, 0.95]) if field.nullable else 0
    return lambda: None if rng.random() < nulls else make()


def random_table(rng: random.Random, leaves: list[Any]) -> Any:
    rows = rng.choice([1, 9, 300, 300, 1500, 5000])
    fields = []
    for i in range(4):
        type_ = random_type(rng, leaves, depth=rng.randint(0, 3 if rows < 5000 else 1))
        fields.append(pa.field(f"c{i}", type_, nullable=type_ == pa.null() or rng.random() < 0.8))
    makers = [maker(rng, field) for field in fields]
    table = pa.table([[make() for _ in range(rows)] for make in makers], pa.schema(fields))
    return table.append_column("id", [np.arange(rows)])


def write_with_pyarrow(rng: random.Random, path: Path) -> Any:
    table = random_table(rng, COMMON + ONLY_PYARROW)
    options: dict[str, Any] = {
        "compression": rng.choice(["none", "snappy", "zstd", "gzip", "brotli", "lz4"]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 500, 1 << 20]),
        "write_batch_size": rng.choice([7, 100, 1024]),
        "dictionary_pagesize_limit": rng.choice([100, 1 << 20]),
        "row_group_size": rng.choice([200, 1 << 20]),
        "write_page_index": rng.random() < 0.4,
        "write_page_checksum": rng.random() < 0.3,
        "store_decimal_as_integer": rng.random() < 0.5,
        "use_compliant_nested_type": rng.random() < 0.7,
    }
    pq.write_table(table, path, **options)
    if rng.random() < 0.5:
        leaves = pq.ParquetFile(path).schema
        encodings = {
            leaf.path: rng.choice(["PLAIN", *ENCODINGS[leaf.physical_type]]) for leaf in leaves
        }
        pq.write_table(table, path, use_dictionary=False, column_encoding=encodings, **options)
    return table


def write_with_duckdb(rng: random.Random, path: Path) -> Any:
    codec = rng.choice(["uncompressed", "snappy", "zstd", "gzip", "brotli", "lz4_raw"])
    options = (
        f"compression {codec}, parquet_version {rng.choice(['v1', 'v2'])}, "
        f"row_group_size {rng.choice([2048, 100_000])}, "
        f"dictionary_size_limit {rng.choice([2, 999])}"
    )
    table = random_table(rng, COMMON)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("source", table)
        connection.execute(f"copy source to '{path}' ({options})")
    return table


def write_with_polars(rng: random.Random, path: Path) -> Any:
    options: dict[str, Any] = {
        "compression": rng.choice(["uncompressed", "snappy", "zstd", "gzip", "brotli", "lz4"]),
        "data_page_size": rng.choice([300, 1 << 20]),
        "row_group_size": rng.choice([200, 1 << 20]),
    }
    pl.DataFrame(random_table(rng, COMMON)).write_parquet(path, **options)
    return pl.read_parquet(path).to_arrow()


def assert_same(batches: list[Any], expected: Any) -> None:
    table = pa.Table.from_batches(batches)
    table.validate(full=True)
    if not table.equals(expected):
        assert table.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("writer", [write_with_pyarrow, write_with_duckdb, write_with_polars])
def test_reads_back_whole_and_in_ranges(
    writer: Callable[[random.Random, Path], Any], seed: int, tmp_path: Path
) -> None:
    rng = random.Random(f"{writer.__name__} {seed}")
    path = tmp_path / "random.parquet"
    expected = writer(rng, path)
    rows = expected.num_rows
    assert_same(pa.table(rf.Dataset(path)).to_batches(), expected)

    ranks = min(rows // 4, rng.choice([2, 3, 7])) or 1
    size = -(-rows // (ranks * rng.choice([1, 2]))) if rows < 100 else rng.randint(20, 200)
    shares = [
        rf.Loader(rf.Dataset(path), size, rank=rank, world_size=ranks, format="arrow")
        for rank in range(ranks)
    ]
    assert_same([batch for share in shares for batch in share], expected)

    dataset = rf.Dataset(path)
    for _ in range(3):
        indices = rng.choices(range(rows), k=5)
        picked = pa.concat_tables(expected.slice(row, 1) for row in indices)
        assert_same([dataset.take(indices, format="arrow")], picked)

    first = rng.randrange(rows)
    kept = rf.Dataset(path, where=f"id between {first} and {first + 99}")
    assert_same(pa.table(kept).to_batches(), expected.slice(first, 100))

    shuffled = rf.Loader(dataset, size, shuffle=True, window=rows // 3 + 1, format="arrow")
    mixed = pa.Table.from_batches(shuffled)
    assert_same(mixed.take(np.argsort(mixed["id"].to_numpy())).to_batches(), expected)


def test_duckdbs_null_arrays(tmp_path: Path) -> None:
    """Each has the levels of all the items it lacks, which pyarrow cannot read."""
    path = tmp_path / "embeddings.parquet"
    embedding = "case when i % 3 = 0 then range(i, i + 700)::float[700] end"
    duckdb.execute(f"copy (select {embedding} x from range(50) t(i)) to '{path}'")
    expected = [list(range(i, i + 700)) if i % 3 == 0 else None for i in range(50)]
    assert pa.table(rf.Dataset(path))["x"].to_pylist() == expected
    assert rf.Dataset(path).take([48, 47], format="arrow")["x"].to_pylist() == expected[48:46:-1]
