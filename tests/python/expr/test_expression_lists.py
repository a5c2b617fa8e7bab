"""Functions of lists, and spectra, against plain Python and NumPy."""

import math

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from random_columns import (
    NUMBERS,
    assert_rows,
    column,
    evaluate,
    lists,
    matrix,
    number_lists,
    numbers,
    offsets_of,
    words,
)

ROWS = 120
CUTS = {
    "first": lambda row, n: row[:n],
    "last": lambda row, n: row[max(len(row) - n, 0) :],
    "drop_last": lambda row, n: row[: max(len(row) - n, 0)],
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(
    params=["int64", "uint8", "float32", "bool", "string", "matrix", "nested", "struct"]
)
def sample(request, random):
    """A column of lists, and the item that pads it by default."""
    offsets = offsets_of(random, ROWS)
    count = offsets[-1]
    if request.param == "matrix":
        return matrix(random, column(random, numbers(random, "int32", 4 * ROWS)), 4), 0
    if request.param == "string":
        return lists(random, offsets, column(random, words(random, count))), ""
    if request.param == "nested":
        return lists(random, offsets, number_lists(random, "int16", rows=count)), []
    if request.param == "struct":
        fields = [numbers(random, "int8", count), words(random, count)]
        return lists(random, offsets, pa.StructArray.from_arrays(fields, "ns")), {"n": 0, "s": ""}
    return number_lists(random, request.param, rows=ROWS), 0


def each(function, rows):
    return [None if row is None else function(row) for row in rows]


def padded(row, n, fill, side):
    row = (row or [])[:n]
    filler = [fill] * (n - len(row))
    return row + filler if side == "right" else filler + row


def test_any_chain_of_cuts_then_len_pad_or_mask(random, sample):
    a, fill = sample
    for depth in [0, 1, 1, 1, 1, 2, 2, 3, 4, 5, 6, 9]:
        text, rows = "a", a.to_pylist()
        for name in random.choice(list(CUTS), depth):
            n = int(random.integers(0, 3) if name == "drop_last" else random.integers(0, 11))
            text = f"{name}({text}, {n})"
            rows = [row and CUTS[name](row, n) for row in rows]
        assert_rows(evaluate(text, a=a), rows)
        assert_rows(evaluate(f"len({text})", a=a), each(len, rows))
        n, side = int(random.integers(1, 8)), random.choice(["left", "right"])
        result = evaluate(f"pad({text}, {n}, side='{side}')", a=a)
        assert result.type == pa.list_(a.type.value_type, n)
        assert_rows(result, [padded(row, n, fill, side) for row in rows])
        real = [padded([True] * len(row or []), n, False, side) for row in rows]
        assert_rows(evaluate(f"mask({text}, {n}, '{side}')", a=a), real)


@pytest.mark.parametrize("name", CUTS)
def test_cuts_by_a_column(random, sample, name):
    a, n = sample[0], column(random, random.integers(0, 7, ROWS, np.uint8))
    expected = [
        None if None in (row, count) else CUTS[name](row[:8], count)
        for row, count in zip(a.to_pylist(), n.to_pylist(), strict=True)
    ]
    assert_rows(evaluate(f"{name}(first(a, 8), n)", a=a, n=n), expected)


@pytest.mark.parametrize(
    ("fill", "item"), [(7, pa.uint8()), (-1, pa.int64()), (0.5, pa.float64()), (None, pa.uint8())]
)
def test_pad_with_a_fill(random, fill, item):
    a = number_lists(random, "uint8")
    result = evaluate(f"pad(a, 4, fill={'null' if fill is None else fill})", a=a)
    assert result.type == pa.list_(item, 4)
    assert_rows(result, [padded(row, 4, fill, "right") for row in a.to_pylist()])


def test_append(random):
    a, b = number_lists(random, "int16", rows=ROWS), number_lists(random, "float32", rows=ROWS)
    v = column(random, numbers(random, "int8", ROWS))
    rows = [
        (x or [], y or [], z) for x, y, z in zip(a.tolist(), b.tolist(), v.tolist(), strict=True)
    ]
    for expression, expected in {
        "append(a, 1)": [[*x, 1] for x, _, _ in rows],
        "append(a, v)": [[*x, z] for x, _, z in rows],
        "append(a, [1, 2])": [[*x, 1, 2] for x, _, _ in rows],
        "append(last(a, 2), b)": [x[-2:] + y for x, y, _ in rows],
        "append(pad(a, 2), v)": [[*padded(x, 2, 0, "right"), z] for x, _, z in rows],
    }.items():
        assert_rows(evaluate(expression, a=a, b=b, v=v), expected)
    assert evaluate("append(a, 'end')", a=[["a"], []]).to_pylist() == [["a", "end"], ["end"]]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_without(random, dtype):
    a, v = number_lists(random, dtype, rows=ROWS), numbers(random, dtype, ROWS, wild=False)
    rows = a.to_pylist()
    for text, gone in {"3": [3], "-1": [-1], "2.5": [], "[0, 1]": [0, 1], "null": [None]}.items():
        expected = [row and [item for item in row if item not in gone] for row in rows]
        assert_rows(evaluate(f"without(a, {text})", a=a), expected)
    pairs = zip(rows, v.tolist(), strict=True)
    expected = [row and [item for item in row if item != own] for row, own in pairs]
    assert_rows(evaluate("without(a, v)", a=a, v=v), expected)


def test_flatten(random):
    offsets = offsets_of(random, ROWS)
    for a in [
        lists(random, offsets, number_lists(random, "int32", rows=offsets[-1])),
        lists(random, offsets, matrix(random, pa.array(words(random, 2 * offsets[-1])), 2, 0)),
        matrix(random, number_lists(random, "float32", rows=2 * ROWS), 2),
        matrix(random, matrix(random, pa.array(np.arange(6 * ROWS)), 3, 0), 2),
    ]:
        expected = each(lambda row: [item for inner in row for item in inner or []], a.to_pylist())
        assert_rows(evaluate("flatten(a)", a=a), expected)
    assert evaluate("flatten(a)", a=a).type == pa.list_(pa.int64(), 6)


def extreme(function, row):
    """Leaves out nulls, and NaN too if there is anything else."""
    values = [item for item in row if item is not None]
    return function([v for v in values if v == v] or values[:1] or [None])


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
@pytest.mark.parametrize("null_items", [0, 0.2])
def test_max_min_and_sum(random, dtype, null_items):
    a = number_lists(random, dtype, null_items=null_items)
    for function in (max, min):
        result = evaluate(f"{function.__name__}(a)", a=a)
        assert result.type == a.type.value_type
        assert_rows(result, [extreme(function, row or []) for row in a.to_pylist()])
    a = number_lists(random, dtype, wild=False, null_items=null_items)
    result = evaluate("sum(a)", a=a)
    expected = each(lambda row: math.fsum(filter(None, row)), a.to_pylist())
    tolerance = np.finfo(dtype).eps if "float" in dtype else 0
    assert result.is_null().equals(a.is_null())
    np.testing.assert_allclose(
        np.array(result.tolist(), float), np.array(expected, float), tolerance, 1e-14
    )


def test_reductions_take_the_innermost_list(random):
    offsets = offsets_of(random, ROWS)
    inner = offsets_of(random, offsets[-1])
    a = lists(random, offsets, lists(random, inner, column(random, words(random, inner[-1]))))
    expected = each(lambda row: [extreme(max, items or []) for items in row], a.to_pylist())
    assert_rows(evaluate("max(a)", a=a), expected)
    assert evaluate("sum(a)", a=[[2**63 - 1, 1, -1]]).to_pylist() == [2**63 - 1]


def spectra(expression, **columns):
    result = evaluate(expression, **columns)
    assert result.type.value_type == pa.float32() and result.null_count == 0
    return result.flatten().to_numpy().reshape(len(result), -1)


@pytest.mark.parametrize(
    ("weight", "combine", "expected"),
    [
        ("intensity / max(intensity)", "sum", [0.13, 0, 0.52, 0, 0.25]),
        ("intensity / max(intensity)", "max", [0.09, 0, 0.36, 0, 0.25]),
        ("sqrt(intensity) / max(intensity)", "sum", [0.05, 0, 0.10, 0, 0.05]),
    ],
)
@pytest.mark.parametrize("dtype", [pa.float32(), pa.float64()])
def test_a_worked_spectrum(weight, combine, expected, dtype):
    mz, intensity = [0.2, 1.0, 2.6, 3.4, 4.5, 5.5], [4, 9, 16, 36, 25, 100]
    result = spectra(
        f"bin(mz, {weight}, 5, 1, shift=0.5, combine='{combine}')",
        mz=pa.array([mz, mz[::-1], [], None, mz, mz], pa.list_(dtype)),
        intensity=pa.array([intensity, intensity[::-1], [], None, [0] * 6, None], pa.list_(dtype)),
    )
    np.testing.assert_allclose(result, [expected] * 2 + [[0] * 5] * 4, rtol=1e-6)


@pytest.mark.parametrize("dtype", [pa.float32(), pa.float64()])
def test_bins_are_found_in_double_precision(dtype):
    mz = pa.array([[0.35, 100.0]], pa.list_(dtype))
    assert spectra("bin(mz, 1, 40000, 0.1, 0.05)", mz=mz)[0].nonzero()[0].tolist() == [2, 999]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("weight_type", ["float32", "float64"])
@pytest.mark.parametrize("nulls", [0, 0.1])
def test_bin_is_numpys_add_at(random, dtype, weight_type, nulls):
    offsets = offsets_of(random, ROWS)
    x = lists(random, offsets, column(random, numbers(random, dtype, offsets[-1]), nulls), nulls)
    w = random.choice([*random.random(20), np.nan, -1], offsets[-1]).astype(weight_type)
    w = lists(random, offsets, column(random, w, nulls), nulls)
    for combine, function in {"sum": np.add, "max": np.maximum}.items():
        expected = np.zeros((ROWS, 9), np.float32)
        for bins, places, weights in zip(expected, x.to_pylist(), w.to_pylist(), strict=True):
            if places and weights:
                places, weights = np.array(places, float), np.array(weights, np.float32)
                with np.errstate(over="ignore"):
                    at = np.trunc((places + 1.5) / 0.7)
                kept = (at >= 0) & (at < 9) & ~np.isnan(weights)
                function.at(bins, at[kept].astype(int), weights[kept])
        result = spectra(f"bin(x, w, 9, 0.7, -1.5, '{combine}')", x=x, w=w)
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("scalar", [False, True])
def test_a_shuffled_epoch_of_features(write, random, run_python, scalar):
    """From a file through the loader's threads, with and without the vector kernels."""
    offsets = offsets_of(random, 3000)
    counts = {f"c{k}": column(random, random.random(3000, np.float32) * 99) for k in range(9)}
    items = lists(random, offsets, pa.array(random.integers(0, 20, offsets[-1])))
    path = write({"row": np.arange(3000), "items": items, **counts}, row_group_size=700)
    columns = {
        "row": "row",
        "dense": f"log1p(fill_null(stack({', '.join(counts)}), 0))",
        "recent": "pad(last(items, 4), 4)",
        "real": "mask(items, 4)",
        "counts": "bin(items, 1, 20, 1)",
    }
    run_python(
        f"""
        import sys, numpy as np, rowfeed as rf
        ds = rf.Dataset(sys.argv[1], {columns}, where="row % 7 != 0")
        batches = list(rf.Loader(ds, 333, shuffle=True, window=1000, threads=3))
        np.savez(sys.argv[2], **{{n: np.concatenate([b[n] for b in batches]) for n in batches[0]}})
        """,
        path,
        path.with_suffix(".npz"),
        **({"ROWFEED_NO_SIMD": "1"} if scalar else {}),
    )
    got = np.load(path.with_suffix(".npz"))
    assert sorted(got["row"]) == [row for row in range(3000) if row % 7]
    dense = np.log1p(np.stack([c.fill_null(0) for c in counts.values()], axis=1))
    np.testing.assert_allclose(got["dense"], dense[got["row"]], rtol=1e-6, strict=True)
    rows = [row or [] for row in items.take(got["row"]).to_pylist()]
    assert got["recent"].tolist() == [padded(row[-4:], 4, 0, "right") for row in rows]
    assert got["real"].tolist() == [[k < len(row) for k in range(4)] for row in rows]
    assert got["counts"].tolist() == [[row.count(k) for k in range(20)] for row in rows]


def test_a_column_that_is_always_null_is_an_empty_list():
    ds = rf.Dataset.from_arrow(pa.table({"a": pa.nulls(1)}))
    batch = ds.select({"p": "pad(a, 2)", "m": "mask(a, 2)", "b": "bin(a, a, 2, 1)"}).take([0])
    assert [array.tolist() for array in batch.values()] == [[[0, 0]]] * 3


def test_len_counts_characters_and_bytes():
    texts = ["", None, "Łódź", "a\0b", "日本😀"]
    data = [text if text is None else text.encode() for text in texts]
    assert evaluate("len(a)", a=texts).to_pylist() == [0, None, 4, 3, 3]
    assert evaluate("len(a)", a=data).to_pylist() == [0, None, 7, 3, 10]
    assert evaluate("len(a)", a=pa.array([b"ab", None], pa.binary(2))).to_pylist() == [2, None]
    assert evaluate("len(a) + len('é')", a=[texts]).to_pylist() == [6]


def test_a_comparison_of_a_column_x_is_not_a_named_argument():
    x = [[0, 1, 0], []]
    assert evaluate("sum(x = 0)", x=x).to_pylist() == [2, 0]
    assert evaluate("sum(x == max(x))", x=x).to_pylist() == [1, 0]
    assert evaluate("first(n=1, x=x)", x=x, n=[2, 2]).to_pylist() == [[0], []]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("multiple", [1, 8])
def test_pad_without_a_length_goes_to_the_longest_of_the_batch(side, multiple):
    rows = [list(range(1, n * n % 13)) if n % 7 else None for n in range(50)]
    options = f"side='{side}', multiple={multiple}"
    columns = {
        "ids": f"pad(x, fill=-1, {options})",
        "mask": f"cast(mask(x, {options}) as int64)",
        "next": f"drop_last(pad(append(x, 0), {options}), 1) + 1",
    }
    ds = rf.Dataset.from_arrow(pa.table({"x": rows})).select(columns)
    for step, batch in enumerate(rf.Loader(ds, 5)):
        some = [row or [] for row in rows[5 * step : 5 * step + 5]]
        width = -(-max(map(len, some)) // multiple) * multiple
        gaps = [[-1] * (width - len(row)) for row in some]
        padded = [g + r if side == "left" else r + g for r, g in zip(some, gaps, strict=True)]
        assert batch.ids.tolist() == padded
        np.testing.assert_array_equal(batch.mask, batch.ids > 0)
        assert batch["next"].ndim == 2
    assert ds[:0].ids.shape == (0, 0) and ds[0]["ids"].shape == (0,)
    assert ds.take([2, 3], format="arrow")["ids"].to_pylist() == ds[2:4].ids.tolist()


def test_what_depends_on_the_batch_is_refused_in_a_filter():
    with pytest.raises(ValueError, match="where.*pad without a length depends on"):
        rf.Dataset.from_arrow(pa.table({"x": [[1]]})).where("len(pad(x)) > 0")
