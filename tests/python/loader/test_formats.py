"""What each type of column becomes in each format."""

import datetime as dt
import gc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import rowfeed as rf

NUMBERS = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


@pytest.fixture
def load(write):
    """`load(array, format)` is the column as it comes from a file through a loader."""

    def load(array, format="numpy"):
        (batch,) = rf.Loader(rf.Dataset(write({"x": array})), 1000, format=format)
        return batch["x"]

    return load


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numbers_keep_their_type(load, dtype):
    values = (np.arange(77) % 5).astype(dtype)
    array, tensor = load(values), load(values, "torch")
    np.testing.assert_array_equal(array, values, strict=True)
    assert array.flags.writeable and array.flags.aligned and array.flags.c_contiguous
    assert tensor.dtype == getattr(torch, dtype)
    assert tensor.tolist() == values.tolist()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_null_float_is_nan(load, dtype):
    array = pa.array(np.array([1, 2, 3], dtype), mask=np.array([False, True, False]))
    np.testing.assert_array_equal(load(array), np.array([1, np.nan, 3], dtype), strict=True)


@pytest.mark.parametrize(
    "values", [[1, None], [True, None], [[1], [None]], [{"a": None}, {"a": 1}]]
)
@pytest.mark.parametrize("format", ["numpy", "torch"])
def test_a_null_integer_or_bool_is_an_error(load, values, format):
    with pytest.raises(rf.Error, match=r'"x.*fill_null'):
        load(values, format)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pa.string(), ["a", None, "", "żółć 🙂", "nul\0"]),
        (pa.large_string(), ["a", None]),
        (pa.binary(), [b"\xff\0", None, b""]),
        (pa.binary(2), [b"ab", None, b"\0\0"]),
        (pa.string(), ["", ""]),
        (pa.null(), [None, None, None]),
    ],
)
def test_strings_bytes_and_nulls_are_objects(load, kind, values):
    array = load(pa.array(values, kind))
    assert array.dtype == object and array.flags.writeable
    assert array.tolist() == values
    assert load(pa.array(values, kind), "torch") == values


def test_invalid_utf8_names_the_column(write):
    text = pa.array([b"fine", b"\xff\xfe"]).view(pa.string())
    batches = iter(rf.Loader(rf.Dataset(write({"title": text})), 1))
    assert next(batches).title.tolist() == ["fine"]
    for _ in range(2):
        with pytest.raises(rf.Error, match='"title".*UTF-8'):
            next(batches)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (pa.date32(), "M8[D]"),
        (pa.timestamp("ms"), "M8[ms]"),
        (pa.timestamp("us", "Asia/Tokyo"), "M8[us]"),
        (pa.timestamp("ns"), "M8[ns]"),
        (pa.time32("ms"), "m8[ms]"),
        (pa.time64("us"), "m8[us]"),
        (pa.time64("ns"), "m8[ns]"),
        (pa.duration("s"), "m8[s]"),
    ],
)
def test_times(load, kind, dtype):
    array = pa.array([5, None, 86399], kind)
    expected = np.array([5, "NaT", 86399], dtype)
    np.testing.assert_array_equal(load(array), expected, strict=True)
    tensor = load(array, "torch")
    assert tensor.dtype == torch.int64
    assert tensor.tolist() == expected.view(np.int64).tolist()


def test_decimals_are_floats(load):
    array = pa.array([Decimal("1.25"), None, Decimal("-300.50")], pa.decimal128(9, 2))
    np.testing.assert_array_equal(load(array), np.array([1.25, np.nan, -300.5]), strict=True)


@pytest.mark.parametrize("format", ["numpy", "torch"])
def test_lists_are_jagged(load, format):
    column = load([[[1, 2], []], None, [], [None, [3]]], format)
    assert isinstance(column, rf.Jagged) and isinstance(column.values, rf.Jagged)
    assert str(column.offsets.dtype).endswith("int64")
    assert column.offsets.tolist() == [0, 2, 2, 2, 4]
    assert column.lengths.tolist() == [2, 0, 0, 2]
    assert column.values.offsets.tolist() == [0, 2, 2, 2, 3]
    assert column.values.values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("format", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pa.list_(pa.bool_()), [[True, False], [True]]),
        (pa.list_(pa.string()), [["a", None], [], ["b"]]),
        (pa.list_(pa.float32()), [[], []]),
        (pa.list_(pa.string()), [[], []]),
        (pa.list_(pa.list_(pa.int8(), 2)), [[[1, 2], [3, 4]], [], [[5, 6]]]),
        (pa.list_(pa.list_(pa.int8()), 2), [[[1], [2, 3]], [[], [4]]]),
        (pa.list_(pa.string(), 2), [["a", "b"], [None, "c"]]),
        (pa.list_(pa.struct({"a": pa.int8(), "b": pa.string()})), [[{"a": 1, "b": "x"}], []]),
    ],
)
def test_nested_values_survive(load, format, kind, values):
    column = load(pa.array(values, kind), format)
    assert (column if isinstance(column, list) else column.tolist()) == values


def test_a_map_is_a_list_of_pairs(load):
    column = load(pa.array([{"a": 1, "b": 2}, None, {"c": 3}], pa.map_(pa.string(), pa.int32())))
    assert column.offsets.tolist() == [0, 2, 2, 3]
    assert column.values["key"].tolist() == ["a", "b", "c"]
    assert column.values["value"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 2), (2, 1, 3, 2)])
def test_fixed_lists_are_contiguous_matrices(load, shape):
    values = np.arange(np.prod(shape), dtype=np.float32)
    array = pa.array(values)
    for size in reversed(shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    np.testing.assert_array_equal(load(array), values.reshape(shape), strict=True)
    tensor = load(array, "torch")
    assert tensor.shape == shape and tensor.is_contiguous()


def test_structs_are_dicts(load):
    column = load([{"a": 1, "in": {"b": [1.5], "c": "x"}}, {"a": 2, "in": {"b": [], "c": None}}])
    assert column["a"].tolist() == [1, 2]
    assert column["in"]["b"].tolist() == [[1.5], []]
    assert column["in"]["c"].tolist() == ["x", None]


MIXED = pa.table(
    {
        "big": [2**62 + 1, None, -5],
        "plain": [1, 2, 3],
        "flag": [True, None, False],
        "text": ["a", None, "c"],
        "items": [[2**62 + 1, None], None, []],
        "day": [dt.date(2024, 2, 29), None, dt.date(1969, 1, 1)],
        "price": [Decimal("1.10"), None, Decimal("2.25")],
    }
)


def test_arrow_is_lossless(write):
    batches = list(rf.Loader(rf.Dataset(write(MIXED)), 2, format="arrow"))
    assert [type(batch) for batch in batches] == [pa.RecordBatch] * 2
    table = pa.Table.from_batches(batches)
    table.validate(full=True)
    assert table.to_pydict() == MIXED.to_pydict()


def test_pandas_rounds_no_integer(write):
    ds = rf.Dataset(write(MIXED))
    for frame in (*rf.Loader(ds, 3, format="pandas"), ds.to_pandas()):
        assert list(frame.columns) == MIXED.column_names
        assert frame["big"].tolist() == [2**62 + 1, pd.NA, -5]
        assert frame["flag"].tolist() == [True, pd.NA, False]
        assert frame["plain"].dtype == np.int64
        assert list(frame["items"][0]) == [2**62 + 1, None]
        frame.loc[0, ["big", "plain"]] = 7
        assert frame["big"][0] == frame["plain"][0] == 7


def test_a_frame_of_plain_numbers_is_writable(numbered):
    (frame,) = rf.Loader(rf.Dataset(numbered(3)), 3, format="pandas")
    frame.loc[0, "id"] = 7
    assert frame["id"].tolist() == [7, 1, 2]


@pytest.mark.parametrize("format", ["numpy", "torch", "arrow", "pandas"])
def test_repeats_are_marked_in_every_batch(numbered, format):
    def valid(batch):
        return np.asarray(batch.valid if isinstance(batch, rf.Batch) else batch["_valid"])

    masks = [
        valid(b) for b in rf.Loader(rf.Dataset(numbered(6)), 4, remainder="pad", format=format)
    ]
    assert [mask.dtype for mask in masks] == [bool, bool]
    assert [mask.tolist() for mask in masks] == [[True] * 4, [True, True, False, False]]


@pytest.mark.parametrize("format", ["numpy", "torch"])
def test_no_rows_give_empty_writable_arrays(write, format):
    matrix = pa.array([[1, 2]], pa.list_(pa.int16(), 2))
    ds = rf.Dataset(write({"n": [1], "s": ["a"], "l": [[1.0]], "m": matrix, "d": [dt.date.min]}))
    batch = ds.take([], format)
    assert batch.num_rows == 0
    assert [len(column) for column in batch.values()] == [0] * 5
    assert tuple(batch.m.shape) == (0, 2)
    batch.n[:] = 1
    assert batch.l.offsets.tolist() == [0]


def test_a_column_outlives_its_batch_and_loader(write):
    values = np.arange(50_000)
    loader = rf.Loader(rf.Dataset(write({"a": values, "b": -values})), 1000, shuffle=True, epochs=2)
    kept = [(batch.a, batch.a.copy()) for batch in loader]
    del loader
    gc.collect()
    for column, copy in kept:
        np.testing.assert_array_equal(column, copy)
        column[:] = -1


def test_columns_do_not_share_memory():
    table = pa.table({"a": [1, 2, 3]})
    ds = rf.Dataset.from_arrow(table).select({"x": "a", "y": "a"})
    for batch in (*rf.Loader(ds, 3), ds[:]):
        batch.x[:] = 0
        assert batch.y.tolist() == table["a"].to_pylist() == [1, 2, 3]
