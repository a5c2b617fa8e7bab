"""stack, hash, bucketize, index_of and lookup, against NumPy and plain Python."""

import datetime as dt
import itertools

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from random_columns import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    ROWS,
    assert_rows,
    column,
    evaluate,
    lists,
    mapped,
    matrix,
    number_lists,
    numbers,
    offsets_of,
    words,
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("left", [*NUMBERS, "bool"])
def test_stack_promotes_as_numpy_does(random, left):
    for right, third in itertools.product([*NUMBERS, "bool"], repeat=2):
        arrays = [numbers(random, dtype, 4) for dtype in (left, right, third)]
        result = evaluate("stack(a, b, c)", **dict(zip("abc", arrays, strict=True)))
        values = result.flatten().to_numpy(zero_copy_only=False).reshape(-1, 3)
        np.testing.assert_array_equal(values, np.stack(arrays, axis=1), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (15, 9), (17, 8), (100, 13), (33, 70)])
def test_stack_of_any_shape_with_nulls(random, dtype, rows, width):
    columns = {
        f"c{k}": column(random, numbers(random, dtype, rows), nulls=0.2 * (k % 3))
        for k in range(width)
    }
    stack = f"stack({', '.join(columns)})"
    expected = [list(row.values()) for row in pa.table(columns).to_pylist()]
    assert_rows(evaluate(stack, **columns), expected)
    filled = [[7 if cell is None else cell for cell in row] for row in expected]
    assert_rows(evaluate(f"fill_null({stack}, 7)", **columns), filled)


def test_stack_joins_matrices_and_constants(random):
    a = column(random, numbers(random, "float32"))
    m = matrix(random, column(random, numbers(random, "int16", 2 * ROWS)), 2)
    result = evaluate("stack(m, a, 0.5, m, m)", a=a, m=m)
    assert result.type == pa.list_(pa.float32(), 8)
    cells = [row or [None, None] for row in m.to_pylist()]
    assert_rows(result, [[*c, x, 0.5, *c, *c] for c, x in zip(cells, a.to_pylist(), strict=True)])


def documented_hash(value, buckets):
    """FNV-1a and SplitMix64 as their authors define them."""
    if isinstance(value, str | bytes):
        data, value = value.encode() if isinstance(value, str) else value, 14695981039346656037
        for byte in data:
            value = (value ^ byte) * 1099511628211 % 2**64
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return (value ^ value >> 31) % buckets


def test_hash_never_changes():
    # SplitMix64's first output from the seed 0, and FNV-1a of "foobar", as published.
    assert documented_hash(0, 2**64) == 0xE220A8397B1DCDAF
    assert documented_hash("foobar", 2**64) == documented_hash(0x85944171F73967E8, 2**64)
    assert evaluate("hash(a, 1000000)", a=[0, 1, -1, 2**40]).to_pylist() == [
        607535,
        822465,
        443936,
        413641,
    ]
    assert evaluate("hash(a, 1000000)", a=["", "a", "foobar", "é"]).to_pylist() == [
        409008,
        476583,
        358415,
        753722,
    ]


@pytest.mark.parametrize("buckets", [1, 2, 1000, 2**20, 2**63 - 1])
def test_hash_is_the_documented_one(random, buckets):
    text = column(random, words(random))
    for a in [
        *(column(random, numbers(random, dtype, 100)) for dtype in [*INTEGERS, "bool"]),
        number_lists(random, "int32", rows=100),
        text,
        text.cast(pa.binary()),
        text.dictionary_encode(),
        pa.array([b"abc", None], pa.binary(3)),
    ]:
        result = evaluate(f"hash(a, {buckets})", a=a)
        assert_rows(result, mapped(lambda value: documented_hash(value, buckets), a))


def test_hash_spreads_regular_keys():
    for keys in (np.arange(64000) * 64, [f"user{k}" for k in range(64000)]):
        counts = np.bincount(evaluate("hash(a, 64)", a=keys), minlength=64)
        assert ((counts - 1000) ** 2 / 1000).sum() < 120  # Chi-squared; 63 is expected.


@pytest.mark.parametrize("dtype", NUMBERS)
def test_bucketize_is_numpys_digitize(random, dtype):
    for count in (0, 1, 2, 5, 8):
        edges = np.sort(numbers(random, dtype, count))
        edges = edges[np.isfinite(edges)]
        for a in (
            column(random, numbers(random, dtype, 100)),
            number_lists(random, dtype, rows=50),
        ):
            expected = mapped(lambda x, e=edges: e.searchsorted(e.dtype.type(x), "right"), a)
            assert_rows(evaluate(f"bucketize(a, {edges.tolist()})", a=a), expected)
            assert_rows(evaluate("bucketize(a, e)", {"e": edges}, a=a), expected)
    x = numbers(random, dtype)
    assert_rows(evaluate("bucketize(a, [-0.5, 2.5])", a=x), np.digitize(x, [-0.5, 2.5]).tolist())


def test_bucketize_of_times():
    days = [dt.date(2024, 1, day) for day in (1, 2, 3)]
    result = evaluate("bucketize(a, ['2024-01-02', '2024-01-02T12:00'])", a=days)
    assert result.to_pylist() == [0, 1, 2]
    seconds, edges = pa.array([1, 2], pa.time32("s")), pa.array([1500], pa.time32("ms"))
    assert evaluate("bucketize(a, e)", {"e": edges}, a=seconds).to_pylist() == [0, 1]


def positions(value, table):
    if isinstance(value, list):
        return [positions(item, table) for item in value]
    return next((at + 1 for at, key in enumerate(table) if key == value), 0)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_index_of_numbers(random, dtype):
    a, items = column(random, numbers(random, dtype, 200)), number_lists(random, dtype, rows=50)
    for table_type in [dtype] if dtype in FLOATS else [dtype, "int64", "uint64", "float64"]:
        table = numbers(random, table_type, 25)
        result = evaluate("index_of(a, t)", {"t": table}, a=a)
        assert_rows(result, positions(a.to_pylist(), table.tolist()))
        expected = [row and positions(row, table.tolist()) for row in items.to_pylist()]
        assert_rows(evaluate("index_of(a, t)", {"t": table}, a=items), expected)


def test_index_of_strings(random):
    x = words(random)
    known = x[:8]
    expected = positions(x.tolist(), known)
    for table in (known, known.astype(str), list(known), pa.array(known)):
        assert_rows(evaluate("index_of(a, t)", {"t": table}, a=x), expected)
    assert evaluate("index_of(a, ['b', ''])", a=["", None, "b"]).to_pylist() == [2, 0, 1]
    assert evaluate("index_of(a, [])", a=["a"]).to_pylist() == [0]


def test_index_of_a_large_table(random):
    table = random.permutation(200_000) * 2**32
    rows = random.integers(0, len(table), ROWS)
    result = evaluate("index_of(a, t)", {"t": table}, a=np.r_[table[rows], 1])
    assert result.to_pylist() == [*(rows + 1), 0]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64"])
def test_lookup_is_indexing(random, dtype):
    offsets = offsets_of(random, 60)
    ids = random.integers(0, 20, offsets[-1]).astype(dtype)
    for table in [
        random.random(20, np.float32),
        random.integers(0, 256, (20, 4)),
        random.random((20, 2, 3)),
        column(random, words(random, 20)),
        number_lists(random, "int32", rows=20),
    ]:
        rows = table.tolist()
        hidden = pa.array(np.where(ids == 0, 99, ids), mask=ids == 0)
        for a in (pa.array(ids), hidden, lists(random, offsets, hidden)):
            assert_rows(evaluate("lookup(a, t)", {"t": table}, a=a), mapped(rows.__getitem__, a))


def test_a_table_of_even_lists_is_a_matrix():
    ds = rf.Dataset.from_arrow(pa.table({"id": [1, 0]}))

    def looked_up(table):
        return ds.select({"x": "lookup(id, t)"}, tables={"t": table}).column("x")

    for table in [[[1, 2], [3, 4]], ((1, 2), (3, 4)), list(np.array([[1, 2], [3, 4]]))]:
        np.testing.assert_array_equal(looked_up(table), np.array([[3, 4], [1, 2]]), strict=True)
    assert looked_up([[1, 2], [3]]).lengths.tolist() == [1, 2]
    assert looked_up([["a"], ["b"]]).values.tolist() == ["b", "a"]


def test_embeddings_of_a_padded_list_are_one_array(random):
    table = random.random((10, 4), np.float32)
    ds = rf.Dataset.from_arrow(pa.table({"ids": [[3, 9], [], None]}))
    batch = ds.select({"x": "lookup(pad(ids, 3), t)"}, tables={"t": table}).take([0, 1, 2])
    np.testing.assert_array_equal(batch.x, table[[[3, 9, 0], [0] * 3, [0] * 3]], strict=True)
    assert batch.x.flags.c_contiguous
