"""What `Writer` puts in a file, judged by other readers."""

import datetime
import decimal
import os
import random
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

LEAVES = [
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64(), pa.float16(), pa.null()),
    *(pa.string(), pa.large_string(), pa.binary(), pa.binary(5), pa.date32()),
    *(pa.time32("ms"), pa.time64("us"), pa.timestamp("ms"), pa.timestamp("us", "Europe/Paris")),
    *(pa.timestamp("ns"), pa.duration("us"), pa.decimal128(7, 2), pa.decimal128(38, 9)),
]


def part(folder: Path) -> Path:
    return folder / "part-00000.parquet"


def written(folder: Path, *batches: Any, **options: Any) -> pa.Table:
    with rf.Writer(folder, **options) as writer:
        for batch in batches:
            writer.write(batch)
    return pq.read_table(part(folder), page_checksum_verification=True)


def random_type(draw: random.Random, depth: int) -> pa.DataType:
    shape = draw.randrange(9) if depth else 9
    if shape < 2:
        return draw.choice([pa.list_, pa.large_list])(random_type(draw, depth - 1))
    if shape == 2:
        return pa.list_(random_type(draw, depth - 1), draw.randint(1, 3))
    if shape == 3:
        return pa.struct([random_field(draw, name, depth - 1) for name in "xy"])
    if shape == 4:
        return pa.map_(pa.string(), random_type(draw, depth - 1))
    return draw.choice(LEAVES)


def random_field(draw: random.Random, name: str, depth: int) -> pa.Field:
    kind = random_type(draw, depth)
    return pa.field(name, kind, nullable=kind == pa.null() or draw.random() < 0.8)


def random_leaf(draw: random.Random, kind: pa.DataType) -> Any:
    if pa.types.is_integer(kind):
        least = -(1 << kind.bit_width - 1) if pa.types.is_signed_integer(kind) else 0
        return least + draw.getrandbits(kind.bit_width)
    if pa.types.is_floating(kind):
        return draw.choice([draw.randint(-999, 999) / 8] * 5 + [-0.0, float("inf")])
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        return decimal.Decimal(f"{draw.randint(-most, most)}e-{kind.scale}")
    if pa.types.is_temporal(kind):
        return draw.randrange(50_000) * (1000 if kind.bit_width == 64 else 1)
    if kind in (pa.string(), pa.large_string()):
        return "".join(draw.choices("ab é\x7f\U0010ffff", k=draw.choice([0, 3, 70])))
    if kind == pa.bool_():
        return draw.random() < 0.5
    return None if kind == pa.null() else draw.randbytes(5 if kind == pa.binary(5) else 9)


def random_value(draw: random.Random, field: pa.Field, nulls: float, variety: int) -> Any:
    kind = field.type
    if field.nullable and draw.random() < nulls:
        return None
    if pa.types.is_struct(kind):
        return {child.name: random_value(draw, child, nulls, variety) for child in kind}
    if pa.types.is_map(kind):
        keys = "pqr"[: draw.randrange(4)]
        return [(key, random_value(draw, kind.item_field, nulls, variety)) for key in keys]
    if pa.types.is_nested(kind):
        count = getattr(kind, "list_size", draw.randrange(4))
        return [random_value(draw, kind.value_field, nulls, variety) for _ in range(count)]
    return random_leaf(random.Random(draw.randrange(variety)) if variety else draw, kind)


def random_table(draw: random.Random) -> pa.Table:
    schema = pa.schema([random_field(draw, f"c{i}", 3) for i in range(5)])
    rows = draw.choice([1, 9, 70, 300])
    columns = []
    for field in schema:
        nulls, variety = draw.choice([0, 0.05, 0.3, 1]), draw.choice([0, 0, 1, 9])
        values = [random_value(draw, field, nulls, variety) for _ in range(rows)]
        columns.append(pa.array(values, field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def by_duckdb(path: Path) -> pa.Table:
    with duckdb.connect() as connection:
        return pa.table(connection.read_parquet(str(path)))


def pyarrow_reads(path: Path, column: str) -> bool:
    """It refuses even its own files for some fixed-size lists inside a null struct."""
    try:
        pq.read_table(path, columns=[column])
    except pa.ArrowInvalid:
        return False
    return True


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROWFEED_SEEDS", "40"))))
def test_other_readers_get_the_same_rows(tmp_path: Path, seed: int) -> None:
    draw = random.Random(seed)
    table = random_table(draw)
    batches = table.to_batches(draw.choice([7, 1000]))
    compression = draw.choice(["zstd", "snappy", "none"])
    with rf.Writer(tmp_path, compression=compression) as writer:
        for batch in batches:
            writer.write(batch)
    assert pa.table(rf.Dataset(tmp_path)).equals(table)

    reference = tmp_path / "reference.parquet"
    pq.write_table(table, reference)
    names = [name for name in table.column_names if pyarrow_reads(reference, name)]
    read = pq.read_table(part(tmp_path), columns=names, page_checksum_verification=True)
    assert read.equals(table.select(names))
    # These two change some types, so they are compared on pyarrow's file of the same rows.
    assert by_duckdb(part(tmp_path)).equals(by_duckdb(reference))
    assert pl.read_parquet(part(tmp_path)).equals(pl.read_parquet(reference))


def test_rarer_types(tmp_path: Path) -> None:
    table = pa.table(
        {
            "wide": pa.array([decimal.Decimal(1 - 10**76), None], pa.decimal256(76, 0)),
            "uuid": pa.array([bytes(range(16)), None], pa.uuid()),
            "json": pa.array(['{"a": 1}', None], pa.json_()),
            "nanos": pa.array([1, None], pa.time64("ns")),
            "span": pa.array([-1, None], pa.duration("s")),
            "long": pa.array([b"x" * 100, None], pa.binary(100)),
        }
    )
    assert written(tmp_path, table).equals(table)


def test_decimals_of_every_precision(tmp_path: Path) -> None:
    ends = {str(n): [decimal.Decimal(10**n - 1), decimal.Decimal(1 - 10**n)] for n in range(1, 77)}
    table = pa.table({n: pa.array(ends[n], pa.decimal256(int(n), 0)) for n in ends})
    assert written(tmp_path, table).equals(table)


def test_seconds_become_milliseconds(tmp_path: Path) -> None:
    table = pa.table({"at": pa.array([1], pa.timestamp("s")), "t": pa.array([2], pa.time32("s"))})
    assert written(tmp_path, table).to_pylist() == table.to_pylist()
    with pytest.raises(rf.Error, match='column "at"'):
        written(tmp_path / "far", {"at": pa.array([2**62], pa.timestamp("s"))})


def test_python_columns(tmp_path: Path) -> None:
    torch = pytest.importorskip("torch")
    columns = {
        "strided": np.arange(4, dtype=np.uint16)[::2],
        "matrix": torch.arange(4.0, requires_grad=True).reshape(2, 2),
        "jagged": rf.Jagged(np.array([1, 2, 3]), np.array([0, 3, 3])),
        "text": ["é", None],
        "day": np.array(["2024-02-29", "NaT"], "M8[D]"),
        "point": {"x": np.array([True, False])},
    }
    assert written(tmp_path, columns).to_pydict() == {
        "strided": [0, 2],
        "matrix": [[0, 1], [2, 3]],
        "jagged": [[1, 2, 3], []],
        "text": ["é", None],
        "day": [datetime.date(2024, 2, 29), None],
        "point": [{"x": True}, {"x": False}],
    }
    assert rf.Dataset(tmp_path, columns=["matrix"]).column("matrix").shape == (2, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(tmp_path: Path, frame: Any) -> None:
    columns = {"id": [1, 2], "name": ["a", "b"]}
    assert written(tmp_path, frame(columns)).to_pydict() == columns


def test_only_a_named_pandas_index_is_written(tmp_path: Path) -> None:
    frame = pd.DataFrame({"x": [5, 6, 7, 8]})
    plain = written(tmp_path / "plain", frame, frame[frame.x != 6])
    assert plain.to_pydict() == {"x": [5, 6, 7, 8, 5, 7, 8]}
    frame.index.name = "id"
    named = written(tmp_path / "named", frame[:1], frame[frame.x != 6])
    assert named.to_pydict() == {"id": [0, 0, 2, 3], "x": [5, 5, 7, 8]}


@pytest.mark.parametrize("format", ["numpy", "torch", "arrow", "pandas"])
def test_repeats_are_left_out(tmp_path: Path, numbered: Any, format: str) -> None:
    loader = rf.Loader(rf.Dataset(numbered(10)), 4, remainder="pad", format=format)
    assert written(tmp_path / "out", *loader).to_pydict() == {"id": list(range(10))}


def test_valid_runs_across_chunks(tmp_path: Path) -> None:
    table = pa.table({"id": pa.chunked_array([[0, 1], [2, 3, 4]])})
    with rf.Writer(tmp_path) as writer:
        with pytest.raises(rf.Error, match="valid has 1 entries, but there are 5 rows"):
            writer.write(table, valid=[True])
        writer.write(table, valid=[True, False, False, True, True])
        writer.write(table, valid=np.zeros(5, bool))
    assert pq.read_table(tmp_path)["id"].to_pylist() == [0, 3, 4]


def test_later_batches_may_reorder_columns_and_give_types(tmp_path: Path) -> None:
    batches: list[dict[str, Any]] = [
        {"a": [], "b": []},
        {"a": [None], "b": [[]]},
        {"b": [[1]], "a": ["x"]},
        {"a": [None], "b": [[]]},
    ]
    assert written(tmp_path, *batches).to_pydict() == {"a": [None, "x", None], "b": [[], [1], []]}


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"a": [1], "b": [2.5]}, 'column "b" is float64 in this batch, but was int64'),
        ({"a": [1]}, 'column "b" is missing'),
        ({"a": [1], "b": [2], "c": [3]}, 'column "c" is not in the earlier'),
        ({"a": [1], "b": [2, 3]}, 'column "b" has 2 rows'),
        ({"a": [None], "b": [2]}, 'column "a" has a null'),
    ],
)
def test_a_refused_batch_changes_nothing(tmp_path: Path, batch: Any, message: str) -> None:
    schema = pa.schema([pa.field("a", pa.int64(), nullable=False), ("b", pa.int64())])
    first = pa.table({"a": [1], "b": [2]}, schema)
    with rf.Writer(tmp_path) as writer:
        writer.write(first)
        with pytest.raises(rf.Error, match=message):
            writer.write(batch)
    assert pq.read_table(tmp_path).equals(first)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({}, "no columns"),
        (pa.table([[1], [2]], ["a", "a"]), '"a" is used twice'),
        (pa.table({"s": pa.array([{}], pa.struct([]))}), 'column "s": Parquet cannot hold'),
        (pa.table({"i": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}), '"i"'),
    ],
)
def test_refuses_what_parquet_cannot_hold(tmp_path: Path, batch: Any, message: str) -> None:
    with pytest.raises(rf.Error, match=message):
        written(tmp_path, batch)


def test_layout_suits_training(tmp_path: Path) -> None:
    rows, draw = 300_000, np.random.default_rng(0)
    lengths = draw.integers(0, 4, rows)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    table = pa.table(
        {
            "id": np.arange(rows),
            "label": pa.array(np.repeat(draw.integers(0, 900, rows // 10), 10), mask=lengths == 0),
            "items": pa.ListArray.from_arrays(offsets, draw.random(offsets[-1])),
        }
    )
    assert written(tmp_path, *table.to_batches(70_001)).equals(table)
    assert by_duckdb(part(tmp_path)).equals(table)
    assert pl.read_parquet(part(tmp_path)).equals(pl.DataFrame(table))
    metadata = pq.read_metadata(part(tmp_path))
    assert [metadata.row_group(i).num_rows for i in range(3)] == [131072, 131072, 37856]
    chunks = [metadata.row_group(1).column(i) for i in range(3)]
    assert [chunk.has_dictionary_page for chunk in chunks] == [False, True, False]
    assert all(chunk.has_offset_index and chunk.has_column_index for chunk in chunks)
    picked = rf.Dataset(tmp_path, where="id between 150000 and 150009")
    assert pa.table(picked).equals(table.slice(150_000, 10))


def test_large_rows_make_short_row_groups(tmp_path: Path) -> None:
    table = pa.table({"image": [bytes([i]) * (1 << 20) for i in range(40)]})
    assert written(tmp_path, table, compression="snappy").equals(table)
    assert pq.read_metadata(part(tmp_path)).row_group(0).num_rows == 32


def test_long_repeated_strings_get_a_dictionary(tmp_path: Path) -> None:
    table = pa.table({"text": [str(i % 50) * 5000 for i in range(1000)]})
    assert written(tmp_path, table, compression="none").equals(table)
    assert part(tmp_path).stat().st_size < table.nbytes / 10


def test_statistics_follow_each_types_order(tmp_path: Path) -> None:
    table = pa.table(
        {
            "signed": pa.array([-3, None, 7, 0], pa.int8()),
            "unsigned": pa.array([1, 2**64 - 1, None, 5], pa.uint64()),
            "real": [float("nan"), -2.5, -1.0, None],
            "text": ["z", "é", "", None],
            "money": [decimal.Decimal("-1.5"), decimal.Decimal("0.5"), None, decimal.Decimal(-9)],
            "flag": [True, None, False, True],
        }
    )
    written(tmp_path, table)
    group = pq.read_metadata(part(tmp_path)).row_group(0)
    for index, column in enumerate(table.columns):
        statistics = group.column(index).statistics
        assert {"min": statistics.min, "max": statistics.max} == pc.min_max(column).as_py()
        assert statistics.null_count == 1


@pytest.mark.parametrize(
    "text", ["a" * 99, "a" + "é" * 99, "a" + "\U0010ffff" * 99, "b" + "¿" * 99]
)
def test_cut_bounds_still_enclose_the_text(tmp_path: Path, text: str) -> None:
    written(tmp_path, {"text": [text]})
    statistics = pq.read_metadata(part(tmp_path)).row_group(0).column(0).statistics
    assert statistics.min < text < statistics.max
    assert len(statistics.max.encode()) <= 64


def test_checksums_catch_damage(tmp_path: Path) -> None:
    written(tmp_path, {"id": np.arange(1000)}, compression="none")
    data = bytearray(part(tmp_path).read_bytes())
    data[500] ^= 1
    part(tmp_path).write_bytes(data)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(part(tmp_path), page_checksum_verification=True)
