"""Arrow data in, the same data out: every layout that pyarrow, pandas and polars produce."""

import datetime as dt
import gc
import uuid
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rowfeed as rf

TEXTS = ["a", None, "", "longer than twelve bytes", "é", None, "a", "twelve bytes", "z"] * 3
NUMBERS = [1, None, 3, 3, 3, None, None, 100, 0] * 3
LISTS = [[1, None], None, [], [4], [5, 6, 7], None, [8], [], [9]] * 3
HIDDEN = pa.array([i % 4 == 1 for i in range(27)])
RANGES = pa.array(range(0, 56, 2), pa.int32())


def unaligned(values: list[int]) -> pa.Array:
    data = pa.py_buffer(b"." + np.array(values, np.int64).tobytes()).slice(1)
    return pa.Array.from_buffers(pa.int64(), len(values), [None, data])


def decimals(kind: pa.DataType) -> pa.Array:
    return pa.array([None if n is None else Decimal(n - 2) / 4 for n in NUMBERS], kind)


ARRAYS = {
    "null": pa.nulls(27),
    "bool": pa.array([None if n is None else n > 2 for n in NUMBERS]),
    "uint8": pa.array(NUMBERS, pa.uint8()),
    "float16": pa.array(np.arange(27, dtype=np.float16)),
    "unaligned": unaligned(list(range(27))),
    "date64": pa.array([dt.date(1960 + i, 1, 2) for i in range(27)], pa.date64()),
    "time32": pa.array(NUMBERS, pa.time32("s")),
    "timestamp": pa.array(NUMBERS, pa.timestamp("ms", "Europe/Berlin")),
    "duration": pa.array(NUMBERS, pa.duration("us")),
    "decimal32": decimals(pa.decimal32(7, 2)),
    "decimal64": decimals(pa.decimal64(15, 3)),
    "decimal256": decimals(pa.decimal256(60, 4)),
    "uuid": pa.array([uuid.UUID(int=i).bytes for i in range(27)], pa.uuid()),
    "json": pa.array(['{"a": 1}'] * 27, pa.json_()),
    "string": pa.array(TEXTS),
    "large_binary": pa.array(TEXTS).cast(pa.large_binary()),
    "string_view": pa.array(TEXTS, pa.string_view()),
    "dictionary": pa.array(TEXTS).dictionary_encode(),
    "null_in_dictionary": pa.array(TEXTS).dictionary_encode(null_encoding="encode"),
    "empty_dictionary": pa.array([None] * 27, pa.dictionary(pa.uint8(), pa.string())),
    "sliced_dictionary": pa.DictionaryArray.from_arrays(
        pa.array([None, 2, 0] * 9, pa.int16()), pa.array(LISTS)[2:]
    ),
    "runs": pa.RunEndEncodedArray.from_arrays([2, 3, 20, 27], pa.array(TEXTS)[2:6]),
    "list": pa.array(LISTS),
    "large_list": pa.array(LISTS, pa.large_list(pa.int16())),
    "list_view": pa.ListViewArray.from_arrays(
        list(range(26, -1, -1)), [i % 3 for i in range(27)], pa.array(TEXTS * 2), mask=HIDDEN
    ),
    "filled_null_lists": pa.ListArray.from_arrays(RANGES, pa.array(TEXTS * 3)[5:], mask=HIDDEN),
    "list_of_dictionary": pa.ListArray.from_arrays(RANGES, pa.array(TEXTS * 2).dictionary_encode()),
    "fixed_list": pa.FixedSizeListArray.from_arrays(pa.array(TEXTS * 3)[27:], 2, mask=HIDDEN),
    "struct": pa.StructArray.from_arrays(
        [pa.array(TEXTS * 2)[3:30], pa.array(LISTS), pa.nulls(27)], ["t", "l", "n"], mask=HIDDEN
    ),
    "required_field": pa.StructArray.from_arrays(
        [pa.array(range(27))], fields=[pa.field("x", pa.int64(), nullable=False)], mask=HIDDEN
    ),
    "map": pa.array([[("k", 1), ("l", None)], None, []] * 9, pa.map_(pa.string(), pa.int32())),
}


def values_of(data: Any) -> list[Any]:
    table = pa.table(data)
    table.validate(full=True)
    return list(table["x"].to_pylist())


@pytest.mark.parametrize("name", ARRAYS)
def test_slices_and_chunks_come_back_equal(name: str) -> None:
    array = ARRAYS[name]
    chunks = pa.chunked_array([array[5:5], array[3:20], array, array[26:], array[9:11]])
    ds = rf.Dataset.from_arrow(pa.table({"x": chunks}))
    expected = chunks.to_pylist()
    assert values_of(ds) == expected
    rows = np.random.default_rng(0).integers(0, len(ds), 60)
    assert values_of(ds.take(rows, format="arrow")) == [expected[row] for row in rows]


@pytest.mark.parametrize(
    "name", ["timestamp", "uuid", "json", "large_list", "required_field", "map"]
)
def test_types_are_kept(name: str) -> None:
    table = pa.table({"x": ARRAYS[name]})
    assert pa.table(rf.Dataset.from_arrow(table)).schema == table.schema


def test_a_cache_holds_every_type(tmp_path: Any) -> None:
    ds = rf.Dataset.from_arrow(pa.table(ARRAYS))
    assert pa.table(ds.cache(tmp_path)).equals(pa.table(ds))


def test_pandas() -> None:
    frame = pd.DataFrame(
        {
            "n": pd.array(NUMBERS, dtype="Int64"),
            "c": pd.Categorical(TEXTS),
            "t": pd.date_range("2020-01-01", periods=27, tz="UTC"),
        }
    )[4:]
    assert pa.table(rf.Dataset.from_arrow(frame)).to_pylist() == pa.table(frame).to_pylist()


def test_polars() -> None:
    frame = pl.DataFrame({"s": TEXTS, "l": LISTS, "n": [None] * 27}).with_columns(
        category=pl.col("s").cast(pl.Categorical),
        both=pl.struct("s", "l"),
        pair=pl.concat_list("s", "s").list.to_array(2),
    )
    frame = pl.concat([frame[3:], frame[:7]], rechunk=False)
    assert pa.table(rf.Dataset.from_arrow(frame)).to_pylist() == frame.to_dicts()


def test_values_are_borrowed_and_given_back() -> None:
    gc.collect()
    before = pa.total_allocated_bytes()
    ds = rf.Dataset.from_arrow(pa.table({"x": pa.array(range(10_000))}))
    assert pa.total_allocated_bytes() >= before + 80_000
    batch = ds.take(range(len(ds)))
    batch["x"][:] = -1
    assert ds[7]["x"] == 7
    del ds
    gc.collect()
    assert pa.total_allocated_bytes() == before


def test_chunks_do_not_change_the_order_but_rows_change_the_state() -> None:
    table = pa.table({"x": np.arange(40_000), "s": [str(i) for i in range(40_000)]})
    chunked = pa.Table.from_batches(table.to_batches(max_chunksize=777))

    def loader(data: pa.Table) -> rf.Loader:
        return rf.Loader(rf.Dataset.from_arrow(data), 4096, shuffle=True, window="128KiB")

    first, second = loader(table), loader(chunked)
    assert [b["x"].tolist() for b in first] == [b["x"].tolist() for b in second]
    second.load_state_dict(first.state_dict())
    with pytest.raises(rf.Error):
        loader(table.take(np.arange(40_000)[::-1])).load_state_dict(first.state_dict())


def test_nulls_in_numpy() -> None:
    table = pa.table(
        {
            "matrix": pa.array([[1.0, None], None], pa.list_(pa.float32(), 2)),
            "point": pa.array([None, {"x": 2.0, "tag": "t"}]),
            "day": pa.array([dt.date(2020, 1, 2), None]),
            "price": pa.array([Decimal("12345678901234567890.123"), None]),
        }
    )
    batch = rf.Dataset.from_arrow(table).take([0, 1])
    np.testing.assert_array_equal(batch["matrix"], [[1, np.nan], [np.nan, np.nan]])
    np.testing.assert_array_equal(batch["point"]["x"], [np.nan, 2])
    assert batch["point"]["tag"].tolist() == [None, "t"]
    assert np.isnat(batch["day"]).tolist() == [False, True]
    np.testing.assert_array_equal(batch["price"], [12345678901234567890.123, np.nan])


def test_a_null_integer_names_its_field() -> None:
    ds = rf.Dataset.from_arrow(pa.table({"a b": [{"n": 1}, None]}))
    with pytest.raises(rf.Error, match=r'fill_null\("a b"\.n, 0\)'):
        ds.take([0, 1])


def test_no_rows() -> None:
    schema = pa.table(ARRAYS).schema
    ds = rf.Dataset.from_arrow(pa.RecordBatchReader.from_batches(schema, []))
    assert len(ds) == 0
    assert ds.take([], format="arrow").schema.names == schema.names


def test_refusals() -> None:
    with pytest.raises(rf.Error, match=r'column "gap".*interval'):
        rf.Dataset.from_arrow(pa.table({"gap": [pa.MonthDayNano([1, 2, 3])]}))
    with pytest.raises(rf.Error, match="not a table"):
        rf.Dataset.from_arrow(pa.chunked_array([[1, 2]]))

    with pytest.raises(rf.Error, match='more than one column.*"a"'):
        rf.Dataset.from_arrow(pa.table([[1], [2]], names=["a", "a"]))

    def failing() -> Any:
        yield pa.record_batch({"x": [1]})
        raise RuntimeError("the source broke")

    with pytest.raises(rf.Error, match="the source broke"):
        rf.Dataset.from_arrow(
            pa.RecordBatchReader.from_batches(pa.schema({"x": "int64"}), failing())
        )
