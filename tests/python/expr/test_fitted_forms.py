"""Each fitted form against scikit-learn, NumPy or exact arithmetic."""

import datetime
import json
import math
import re
import statistics
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sklearn import impute, preprocessing

import rowfeed as rf

SCALERS = {
    "standardize": preprocessing.StandardScaler,
    "min_max": preprocessing.MinMaxScaler,
    "max_abs": preprocessing.MaxAbsScaler,
    "robust": preprocessing.RobustScaler,
}
STRATEGIES = ["mean", "median", "most_frequent"]
NUMBERS = ["int8", "uint16", "int64", "float32", "float64"]


def dataset(**columns):
    return rf.Dataset.from_arrow(pa.table(columns))


def fitted(expression, train, other=None):
    """The expression over `other`, after a fit to `train` and a trip through JSON."""
    text = rf.Preprocessor({"y": expression}).fit(dataset(x=train)).to_json()
    prep = rf.Preprocessor.from_json(json.dumps(json.loads(text)))
    return pa.table(prep.transform(dataset(x=train if other is None else other)))["y"]


def learned(expression, values, **options):
    """The form's learned arguments, by name."""
    prep = rf.Preprocessor({"y": expression}).fit(dataset(x=values), **options)
    text = json.loads(prep.to_json())["columns"][0]["fitted"]
    return {name: json.loads(value) for name, value in re.findall(r"(\w+)=(\[.*?\]|[^,)]+)", text)}


def numbers(seed, dtype, rows=500):
    """A column with ties, nulls and NaN, and the same with NaN for both."""
    rng = np.random.default_rng(seed)
    values = np.clip(rng.normal(20, 25, rows).round(1), 0 if dtype[0] == "u" else -99, 99)
    values = values.astype(dtype)
    if dtype[0] == "f":
        values[rng.random(rows) < 0.1] = np.nan
    null = rng.random(rows) < 0.1
    return pa.array(values, mask=null), np.where(null, np.nan, values.astype(float))[:, None]


def as_floats(column):
    return np.array(column.to_pylist(), float)


def assert_close(column, expected, dtype="float64"):
    tolerance = 1e-6 if dtype == "float32" else 1e-12
    np.testing.assert_allclose(as_floats(column), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("form", SCALERS)
def test_scalers(form, dtype):
    (train, train_floats), (other, other_floats) = numbers(1, dtype), numbers(2, dtype)
    result = fitted(f"{form}(x)", train, other)
    assert result.type == (pa.float32() if dtype == "float32" else pa.float64())
    assert result.null_count == other.null_count
    assert_close(result, SCALERS[form]().fit(train_floats).transform(other_floats)[:, 0], dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_impute(strategy, dtype):
    (train, train_floats), (other, other_floats) = numbers(3, dtype), numbers(4, dtype)
    result = fitted(f"impute(x, '{strategy}')", train, other)
    keeps_type = dtype[0] == "f" or strategy == "most_frequent"
    assert result.type == (train.type if keeps_type else pa.float64())
    imputer = impute.SimpleImputer(strategy=strategy).fit(train_floats)
    assert_close(result, imputer.transform(other_floats)[:, 0], dtype)


@pytest.mark.parametrize("bins", [1, 2, 7, 100])
@pytest.mark.parametrize("rows", [1000, 8192])
def test_quantile_bins(bins, rows):
    rng = np.random.default_rng(rows)
    train, other = rng.lognormal(size=rows), rng.lognormal(size=300) - 0.1
    edges = np.quantile(train, np.arange(1, bins) / bins)
    np.testing.assert_allclose(learned(f"quantile_bins(x, {bins})", train)["edges"], edges, 1e-12)
    if bins > 1:
        options = {"encode": "ordinal", "quantile_method": "linear"}
        binner = preprocessing.KBinsDiscretizer(bins, **options).fit(train[:, None])
        expected = binner.transform(other[:, None])[:, 0]
        assert fitted(f"quantile_bins(x, n={bins})", train, other).to_pylist() == list(expected)


def test_quantile_bins_with_ties_and_infinities():
    train = [-math.inf] * 3 + [0.0] * 5 + [1.0, math.inf]
    assert learned("quantile_bins(x, 5)", train)["edges"][:3] == [-math.inf, 0, 0]
    result = fitted("quantile_bins(x, 5)", train, [-math.inf, -1.0, 0.0, 9.0, None])
    assert result.to_pylist() == [1, 1, 3, 4, None]


@pytest.mark.parametrize("kind", ["int", "string"])
def test_encode_and_one_hot(kind):
    rng = np.random.default_rng(5)
    train, other = rng.integers(-20, 20, (300, 1)), rng.integers(-30, 30, (200, 1))
    if kind == "string":
        train, other = train.astype(str), other.astype(str)
    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = [*train[:, 0].tolist(), None], [*other[:, 0].tolist(), None]
    codes, cells = fitted("encode(x)", *columns), fitted("one_hot(x)", *columns)
    assert codes.to_pylist() == [*ordinal.fit(train).transform(other)[:, 0] + 1, 0]
    assert cells.type == pa.list_(pa.float32(), 40)
    assert cells.to_pylist() == [*hot.fit(train).transform(other).tolist(), [0] * 40]


def test_one_hot_s_width_is_checked_once_it_is_known():
    result = fitted("one_hot(x) * [2, 3] + max_abs(x)", [5, 10])
    assert result.to_pylist() == [[2.5, 0.5], [1, 4]]
    with pytest.raises(rf.Error, match='column "y".*unequal lengths'):
        fitted("one_hot(x) * [2, 3, 4]", [5, 10])
    result = fitted("append(lookup([0], [[7, 8]]), one_hot(x))", [5, 10])
    assert result.to_pylist() == [[[7, 8], [1, 0]], [[7, 8], [0, 1]]]


@pytest.mark.parametrize("fault", ["lgo(x)", "log('a')", "pad(x)"])
def test_other_faults_beside_one_hot_come_before_a_row_is_read(fault):
    unreadable = dataset(n=[5]).select({"x": "lookup(n, [1])"})
    with pytest.raises(rf.Error, match=rf"at position 1\d: (?s:.*)one_hot\(x\) \+ {fault[:3]}"):
        rf.Preprocessor({"y": f"one_hot(x) + {fault}"}).fit(unreadable)


MOMENT = datetime.datetime(2024, 2, 29, 1, 2, 3)
AWKWARD = [
    "",
    " ",
    "'",
    "''",
    '"',
    "\\",
    "\0",
    "a\0b",
    "\n\t\x1b",
    "x'00'",
    "é",
    "😀",
    "null",
    ")]",
]
NOT_UTF8 = [b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xc0\x80", b"ok", "é".encode(), b""]
ASCENDING = {
    "bool": pa.array([False, True]),
    "int64": pa.array([-(2**63), -(2**63) + 1, 0, 2**53, 2**53 + 1, 2**63 - 1]),
    "uint64": pa.array([0, 2**63, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "float16": pa.array(np.array([-np.inf, 0, 0.1, 65504], np.float16)),
    "float32": pa.array([-1e38, 1e-45, 0.1, math.inf], pa.float32()),
    "float64": pa.array([-math.inf, -1e308, 0.0, 5e-324, 0.1, 0.1 + 2**-56, 1e22, math.inf]),
    "decimal": pa.array([Decimal(f"{n}.01") for n in (-7, 0, 10**30, 10**30 + 1)]),
    "whole decimal": pa.array([Decimal(n) for n in (-(10**50), 3, 10**50, 10**50 + 1)]),
    "string": pa.array(sorted(AWKWARD + ["p" * 20 + end for end in "ba"], key=str.encode)),
    "large string": pa.array(["a", "b"], pa.large_string()),
    "binary": pa.array(sorted([*NOT_UTF8, b"\0", b"\0\0"])),
    "fixed binary": pa.array([b"\0\0", b"a'", b"\xff\0"], pa.binary(2)),
    "date": pa.array([datetime.date.min, MOMENT.date(), datetime.date.max]),
    "time": pa.array([0, 1, 86399 * 10**9], pa.time64("ns")),
    "timestamp": pa.array([-1, 0, 10**18, 10**18 + 1], pa.timestamp("ns", "Asia/Tokyo")),
    "duration": pa.array([-(2**63), 0, 2**63 - 1], pa.duration("s")),
}


@pytest.mark.parametrize("name", ASCENDING)
def test_values_of_every_type_survive(name):
    values = ASCENDING[name]
    order = np.random.default_rng(6).permutation(2 * len(values)) % len(values)
    column = values.take([*order.tolist(), None])
    assert fitted("encode(x)", column).to_pylist() == [*order + 1, 0]
    for row in range(len(values)):
        result = fitted("impute(x, 'most_frequent')", values.take([0, row, row, None]))
        assert result.combine_chunks() == values.take([0, row, row, row])


def test_strings_that_are_not_utf8(write):
    column = pa.array(sorted(NOT_UTF8)).view(pa.string())
    ds = rf.Dataset(write({"x": column}))
    prep = rf.Preprocessor({"y": "encode(x)"}).fit(ds)
    again = rf.Preprocessor.from_json(prep.to_json().encode())
    assert again.transform(ds).column("y").tolist() == list(range(1, len(column) + 1))


def test_zeros_are_one_value_and_ties_go_to_the_least():
    assert fitted("encode(x)", [-0.0, 0.0, math.nan, 1.0]).to_pylist() == [1, 1, 0, 2]
    assert fitted("impute(x, 'most_frequent')", ["b", "a", "c", "b", "a", None])[5].as_py() == "a"


def test_a_fit_serves_another_width_of_its_type():
    other = pa.array([1, 100, 7], pa.int8())
    assert fitted("encode(x)", [1000, 100, 1], other).to_pylist() == [1, 2, 0]


def test_a_large_vocabulary():
    ids = np.random.default_rng(7).permutation(200_000)
    assert np.array_equal(fitted("encode(x)", ids * 7919 - 10**8), ids + 1)


@pytest.mark.parametrize(
    ("center", "spread"), [(1e9, 1e-3), (-1e15, 1), (0, 1e-300), (0, 1e300), (1e-310, 1e-312)]
)
def test_moments_are_exact(center, spread):
    values = (center + spread * np.random.default_rng(8).normal(size=3000)).tolist()
    result = learned("standardize(x)", values)
    assert result["center"] == pytest.approx(statistics.mean(values), rel=0, abs=5e-324)
    assert result["scale"] == pytest.approx(statistics.pstdev(values), rel=3e-16, abs=1e-323)


def test_moments_of_all_magnitudes_at_once():
    values = [1.7e308, 1.0, 5e-324, -1.7e308, 3.0, 0.0]
    assert learned("standardize(x)", values) == {
        "center": 4 / 6,
        "scale": pytest.approx(1.7e308 / math.sqrt(3), rel=1e-15),
    }


@pytest.mark.parametrize("form", SCALERS)
def test_a_zero_divisor_counts_as_one(form):
    value = 0.0 if form == "max_abs" else 1e9 + 0.1
    assert fitted(f"{form}(x)", [value] * 1001, [value, value + 2]).to_pylist() == [0, 2]


def test_a_given_center_or_scale_stays():
    train, floats = numbers(9, "float64")
    for argument, options in [("center=0", {"with_mean": False}), ("scale=1", {"with_std": False})]:
        expected = preprocessing.StandardScaler(**options).fit_transform(floats)[:, 0]
        assert_close(fitted(f"standardize(x, {argument})", train), expected)


def test_a_column_without_values():
    nothing, other = pa.array([None, math.nan]), [3.0, None]
    for form in SCALERS:
        assert fitted(f"{form}(x)", nothing, other).to_pylist() == [3, None]
    for strategy in STRATEGIES:
        assert fitted(f"impute(x, '{strategy}')", nothing, other).to_pylist() == [3, 0]
    assert fitted("encode(x)", pa.nulls(2), ["a"]).to_pylist() == [0]
    assert fitted("one_hot(x)", nothing, other).to_pylist() == [[], []]
    assert fitted("impute(x, 'most_frequent')", pa.nulls(1, pa.string())).to_pylist() == [""]


def test_bools_and_decimals_are_numbers():
    assert fitted("standardize(x)", [True, False, None]).to_pylist() == [1, -1, None]
    money = [Decimal("1.50"), Decimal("3.50"), None]
    assert fitted("min_max(x)", money).to_pylist() == [0, 1, None]
    assert fitted("impute(x, 'median')", money).to_pylist() == [1.5, 3.5, 2.5]


SKETCHED = {
    "random": lambda rng, rows: rng.lognormal(0, 3, rows),
    "ascending": lambda rng, rows: np.arange(rows, dtype=float),
    "periodic": lambda rng, rows: np.arange(rows) % 16 + rng.random(rows),
    "mostly null": lambda rng, rows: np.where(
        rng.random(rows) < np.linspace(0, 1, rows) ** 8, np.arange(rows), np.nan
    ),
}


@pytest.mark.parametrize("name", SKETCHED)
def test_quantiles_keep_their_rank_error(name):
    values = SKETCHED[name](np.random.default_rng(10), 600_011)
    edges = learned("quantile_bins(x, 1000)", values)["edges"]
    ordered = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(ordered, edges) / len(ordered)
    levels = math.ceil(math.log2(len(values)))
    assert np.abs(ranks - np.arange(1, 1000) / 1000).max() < (levels / 2 + 1) / 8192


def lists_of(column, rng):
    cuts = np.sort(rng.integers(0, len(column), len(column) // 3))
    offsets = np.concatenate([[0, 0], cuts, [len(column)]])
    null = (np.diff(offsets) == 0) & (rng.random(len(offsets) - 1) < 0.5)
    return pa.ListArray.from_arrays(offsets, column, mask=pa.array(null))


@pytest.mark.parametrize(
    "expression",
    [
        *(f"{form}(x)" for form in [*SCALERS, "encode", "one_hot"]),
        *(f"impute(x, '{strategy}')" for strategy in STRATEGIES),
        "quantile_bins(x, 5)",
    ],
)
def test_the_items_of_lists_are_fitted_together(expression):
    rng = np.random.default_rng(11)
    flat, _ = numbers(12, "int64")
    lists = lists_of(flat, rng)
    expected = fitted(expression, flat).to_pylist()
    result = fitted(expression, lists).combine_chunks()
    assert result.flatten().to_pylist() == expected
    assert result.value_lengths().fill_null(0) == lists.value_lengths().fill_null(0)
    nested = fitted(expression, lists_of(lists, rng)).combine_chunks()
    assert nested.flatten().flatten().to_pylist() == expected


def test_the_median_of_lists_longer_than_the_sketch():
    values = np.random.default_rng(13).permutation(100_000)
    lists = pa.ListArray.from_arrays([0, 5, 60_000, 60_000, 60_010, 100_000], values)
    assert learned("impute(x, 'median')", lists)["value"] == pytest.approx(50_000, abs=30)


@pytest.mark.parametrize("form", [*SCALERS, *STRATEGIES])
def test_the_columns_of_a_matrix_are_fitted_apart(form):
    cells = np.hstack([numbers(seed, "float64")[1] * 10.0**seed for seed in range(3)])
    cells[7] = np.nan
    null = pa.array(np.arange(len(cells)) == 7)
    matrix = pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), 3, mask=null)
    scales = form in SCALERS
    peer = SCALERS[form]() if scales else impute.SimpleImputer(strategy=form)
    template = f"{form}({{}})" if scales else f"impute({{}}, '{form}')"
    expected = peer.fit_transform(cells)
    result = fitted(template.format("x"), matrix).to_pylist()
    np.testing.assert_allclose(result[8:], expected[8:], 1e-12, 1e-12)
    ds = dataset(a=cells[:, 0], b=cells[:, 1], c=cells[:, 2])
    stacked = rf.Preprocessor({"y": template.format("stack(a, b, c)")}).fit_transform(ds)
    np.testing.assert_allclose(stacked.column("y"), expected, 1e-12, 1e-12)


def test_the_cells_of_a_matrix_share_a_vocabulary():
    assert fitted("encode(pad(x, 2, 9))", [[5, 3], [3]]).to_pylist() == [[2, 1], [1, 3]]


def test_forms_within_forms():
    train, floats = numbers(14, "float64")
    filled = impute.SimpleImputer(strategy="median").fit_transform(floats)
    inner = preprocessing.StandardScaler().fit_transform(np.abs(filled) ** 0.5)
    outer = preprocessing.MinMaxScaler().fit_transform(inner * inner)
    z = "STANDARDIZE( sqrt(abs(impute(strategy='median', x=(x)))), )"
    result = fitted(f"min_max({z} * {z}) + max_abs(x)", train)
    assert_close(result, (outer + floats / np.nanmax(np.abs(floats)))[:, 0])
