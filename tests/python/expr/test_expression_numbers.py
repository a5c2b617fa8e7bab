"""Logic and arithmetic against NumPy, pyarrow and Python's exact numbers."""

import datetime as dt
import itertools
import math
import operator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
    extremes,
    inside,
    lists,
    mapped,
    matrix,
    number_lists,
    numbers,
    offsets_of,
    words,
)

COMPARISONS = {
    "=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def masked(values, *columns):
    nulls = np.any([column.is_null().to_numpy(zero_copy_only=False) for column in columns], axis=0)
    return pa.array(values, mask=nulls).to_pylist()


def dtype_of(array):
    return np.dtype(array.type.to_pandas_dtype())


@pytest.mark.parametrize("left", [*NUMBERS, "bool"])
def test_comparisons_are_exact_between_any_numbers(random, left):
    for right in [*NUMBERS, "bool"]:
        a, b = column(random, numbers(random, left)), column(random, numbers(random, right))
        for name in random.choice(list(COMPARISONS), 3, replace=False):
            assert_rows(evaluate(f"a {name} b", a=a, b=b), mapped(COMPARISONS[name], a, b))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_comparisons_with_literals(random, dtype):
    a = column(random, numbers(random, dtype))
    for literal in [0, -1, 0.1, 300, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 2**64, -1e300]:
        value = literal
        if dtype in FLOATS and np.isfinite(np.array(float(literal)).astype(dtype)):
            value = np.array(float(literal)).astype(dtype).item()
        for name in ("=", "<", ">="):
            expected = inside(COMPARISONS[name], a.to_pylist(), value)
            assert_rows(evaluate(f"a {name} {literal}", a=a), expected)


def test_strings_compare_by_their_bytes(random):
    a, b = column(random, words(random)), column(random, words(random))
    for name, test in COMPARISONS.items():
        assert_rows(evaluate(f"a {name} b", a=a, b=b), mapped(test, a, b))
        assert_rows(evaluate(f"'it''s' {name} a", a=a), inside(test, "it's", a.to_pylist()))
    assert_rows(evaluate("a = x'c3A9'", a=a.cast(pa.binary())), mapped(lambda x: x == "é", a))


def test_decimals_compare_exactly(random):
    a = column(random, np.array([Decimal(int(k)) / 10 for k in numbers(random, "int8")]))
    for literal, name in itertools.product(["0.3", "0.30000000000000001", "-1", "1e30"], "=<>"):
        expected = inside(COMPARISONS[name], a.to_pylist(), Decimal(literal))
        assert_rows(evaluate(f"a {name} {literal}", a=a), expected)
    assert_rows(evaluate("a * 2", a=a), mapped(lambda x: float(x) * 2, a))


@pytest.mark.parametrize("unit", ["D", "s", "ms", "us", "ns"])
def test_a_string_beside_a_time_is_iso_8601(random, unit):
    values = np.datetime64("2024-02-29", unit) + numbers(random, "int64", wild=False)
    a = column(random, values)
    for text, same in [
        ("2024-02-29", "2024-02-29"),
        ("2024-02-29T00:00:02", "2024-02-29T00:00:02"),
        ("2024-02-29 01:30:00.002+01:30", "2024-02-29T00:00:00.002"),
        ("2024-02-28T23:59:59.999999998Z", "2024-02-28T23:59:59.999999998"),
    ]:
        for name, test in COMPARISONS.items():
            expected = masked(test(values, np.datetime64(same)), a)
            assert_rows(evaluate(f"a {name} '{text}'", a=a), expected)
        assert_rows(evaluate(f"a in ('{text}')", a=a), masked(values == np.datetime64(same), a))


def test_times_subtract_and_move():
    day, noon = dt.date(2024, 2, 28), dt.datetime(2024, 3, 1, 12)
    columns = {"day": [day, None], "noon": pa.array([noon, None], pa.timestamp("s"))}
    for expression, expected in {
        "noon - day": dt.timedelta(days=2, hours=12),
        "day - date '2024-02-01'": dt.timedelta(days=27),
        "noon - cast('1500ms' as duration)": noon - dt.timedelta(seconds=1.5),
        "cast('36h' as duration) + day": dt.datetime(2024, 2, 29, 12),
        "noon - day > '2d'": True,
        "cast(noon as date)": noon.date(),
    }.items():
        assert evaluate(expression, **columns).to_pylist() == [expected, None]


def test_logic_has_three_values(random):
    a, b, c = (column(random, numbers(random, "bool"), 0.3) for _ in range(3))
    for expression, expected in {
        "a and b": pc.and_kleene(a, b),
        "a OR b": pc.or_kleene(a, b),
        "Not a": pc.invert(a),
        "a or not b and c": pc.or_kleene(a, pc.and_kleene(pc.invert(b), c)),
        "(a or null) and true": pc.or_kleene(a, pa.scalar(None, pa.bool_())),
        "a is null": a.is_null(),
        "a = b is not null": pc.equal(a, b).is_valid(),
    }.items():
        assert evaluate(expression, a=a, b=b, c=c).equals(expected), expression


@pytest.mark.parametrize("dtype", NUMBERS)
def test_in_and_between(random, dtype):
    a, b = column(random, numbers(random, dtype)), column(random, numbers(random, dtype))
    for expression, same in {
        "a in (0, 3, -1, 2.5, 127)": "a = 0 or a = 3 or a = -1 or a = 2.5 or a = 127",
        "a not in (1, 2)": "a != 1 and a != 2",
        "a not in (1, null)": "a != 1 and null",
        "a in (b, 1)": "a = b or a = 1",
        "a in (0.1, 18446744073709551615)": "a = 0.1 or a = 18446744073709551615",
        "a between 1 and b": "a >= 1 and a <= b",
        "a not between -1 and 2.5": "not (a >= -1 and a <= 2.5)",
    }.items():
        assert evaluate(expression, a=a, b=b).equals(evaluate(same, a=a, b=b)), expression


@pytest.mark.parametrize("left", NUMBERS)
def test_arithmetic_has_numpys_types_and_values(random, left):
    for right, (name, function) in itertools.product(NUMBERS, ARITHMETIC.items()):
        wild = np.result_type(left, right).kind == "f" or name in "/%"
        x, y = numbers(random, left, wild=wild), numbers(random, right, wild=wild)
        if name == "-" and np.result_type(left, right).kind == "u":
            x += 10
        a, b = column(random, x), column(random, y)
        expected = function(x, y)
        undefined = pa.array(y, mask=(y == 0) & (name == "%" and expected.dtype.kind != "f"))
        result = evaluate(f"a {name} b", a=a, b=b)
        assert dtype_of(result) == expected.dtype, (name, right)
        assert_rows(result, masked(expected, a, b, undefined))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_result_is_exact_or_an_error(dtype):
    limits, edges = np.iinfo(dtype), [*extremes(dtype).tolist(), 2]
    exact = {
        "a + b": operator.add, "a - b": operator.sub, "a * b": operator.mul,
        "-a": lambda a, b: -a, "abs(b)": lambda a, b: abs(b),
    }  # fmt: skip
    for (expression, function), x, y in itertools.product(exact.items(), edges, edges[::2]):
        columns = {"a": np.array([x], dtype), "b": np.array([y], dtype)}
        if limits.min <= function(x, y) <= limits.max:
            assert evaluate(expression, **columns).to_pylist() == [function(x, y)]
            continue
        with pytest.raises(rf.Error, match=f'column "out": integer overflow: .* fit {dtype}'):
            evaluate(expression, **columns)
        hidden = {name: pa.array(values, mask=np.array([True])) for name, values in columns.items()}
        assert evaluate(expression, **hidden).to_pylist() == [None]


@pytest.mark.parametrize(
    ("dtype", "expression", "result"),
    [
        ("int8", "a + 100", "int8"),
        ("int8", "a + 200", "int64"),
        ("int8", "a * 2.0", "int8"),
        ("int8", "a * 0.5", "float64"),
        ("int8", "a / 1", "float64"),
        ("uint8", "a + -1", "int64"),
        ("int32", "a * (60 * 60)", "int32"),
        ("int32", "a + cast(1 as int64)", "int64"),
        ("float16", "a + 1", "float16"),
        ("float32", "0.1 * a / 3", "float32"),
        ("float32", "clip(a, 0, 0.1)", "float32"),
        ("int32", "fill_null(a, 0)", "int32"),
        ("int32", "fill_null(a, 0.5)", "float64"),
        ("bool", "fill_null(a, 0)", "bool"),
        ("bool", "a + a", "int64"),
        ("int16", "log(a)", "float64"),
    ],
)
def test_the_type_of_a_literal(dtype, expression, result):
    assert dtype_of(evaluate(expression, a=np.ones(1, dtype))) == result


def test_precedence_is_the_usual_one():
    for text in ["1 + 2 * 3", "1 - 2 - 3", "8 / 2 / 2", "-2 * -3 % 4", "2 * (3 + 4) - +1", "- -1"]:
        assert evaluate(text, a=[0]).to_pylist() == [eval(text)]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("name", ["log", "log1p", "sqrt"])
def test_logarithms_and_roots(random, name, dtype):
    x = numbers(random, dtype)
    result_type = dtype if dtype in FLOATS else "float64"
    a = column(random, x)
    result = evaluate(f"{name}(a)", a=a)
    assert dtype_of(result) == result_type
    assert result.is_null().equals(a.is_null())
    valid = a.is_valid().to_numpy(zero_copy_only=False)
    expected = getattr(np, name)(x[valid].astype("float64")).astype(result_type)
    tolerance = 2 * np.finfo(result_type).eps
    np.testing.assert_allclose(result.drop_null().to_numpy(), expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_clip_abs_and_fill_null(random, dtype):
    x, y = numbers(random, dtype), numbers(random, dtype, wild=False)
    a, b = column(random, x), column(random, y)
    assert_rows(evaluate("clip(a, 1, 5)", a=a), masked(np.clip(x, 1, 5), a))
    assert_rows(evaluate("clip(a, hi=5)", a=a), masked(np.clip(x, None, 5), a))
    assert_rows(evaluate("clip(a, b, null)", a=a, b=b), masked(np.clip(x, y, None), a, b))
    assert_rows(evaluate("abs(b)", b=b), masked(np.abs(y), b))
    assert_rows(evaluate("fill_null(a, 7)", a=a), [7 if v is None else v for v in a.to_pylist()])
    either = zip(a.to_pylist(), b.to_pylist(), strict=True)
    assert_rows(evaluate("fill_null(a, b)", a=a, b=b), [w if v is None else v for v, w in either])


def test_fill_null_of_other_types(random):
    text, items = column(random, words(random)), number_lists(random, "int32")
    assert evaluate("fill_null(a, 'none')", a=text).equals(text.fill_null("none"))
    rows = items.to_pylist()
    assert_rows(evaluate("fill_null(a, [1])", a=items), [[1] if r is None else r for r in rows])
    filled = [r and [7 if item is None else item for item in r] for r in rows]
    assert_rows(evaluate("fill_null(a, 7)", a=items), filled)
    assert evaluate("fill_null(a, [])", a=[[[1]], None]).to_pylist() == [[[1]], []]
    assert evaluate("fill_null(a, 7)", a=pa.nulls(2)).to_pylist() == [7, 7]


@pytest.mark.parametrize("source", [*NUMBERS, "bool"])
def test_cast_keeps_what_fits_and_refuses_the_rest(random, source):
    for target in [*NUMBERS, "bool"]:
        x = numbers(random, source)
        fits = np.ones(ROWS, bool)
        if target in INTEGERS:
            limits = np.iinfo(target)
            fits[:] = [math.isfinite(v) and limits.min <= int(v) <= limits.max for v in x.tolist()]
        a = pa.array(x, mask=~fits)
        result = evaluate(f"cast(a as {target})", a=a)
        assert dtype_of(result) == target
        assert_rows(result, masked(x.astype(target), a))
        for misfit in np.unique(x[~fits]):
            with pytest.raises(rf.Error, match=f"{target} cannot hold the {source} value"):
                evaluate(f"cast(a as {target})", a=np.array([misfit]))


def test_cast_to_and_from_text():
    assert evaluate("cast(a as string)", a=[-5, None]).to_pylist() == ["-5", None]
    assert evaluate("cast(a as float64)", a=["1e3", None]).to_pylist() == [1000, None]
    assert evaluate("cast(a as string)", a=[["é".encode(), None]]).to_pylist() == [["é", None]]
    with pytest.raises(rf.Error, match="'x1'"):
        evaluate("cast(a as int32)", a=["x1"])
    with pytest.raises(rf.Error, match="not UTF-8"):
        evaluate("cast(a as string)", a=[[b"\xc3", b"\xa9"]])


def test_functions_reach_inside_lists_and_scalars_spread(random):
    offsets, outer = offsets_of(random), offsets_of(random)
    columns = {
        "scalar": pa.array(numbers(random, "float64", wild=False)),
        "jagged": lists(random, offsets, column(random, random.random(offsets[-1]))),
        "alike": lists(random, offsets, column(random, random.random(offsets[-1]))),
        "fixed": matrix(random, column(random, random.random(3 * ROWS)), 3),
        "nested": lists(random, outer, number_lists(random, "int8", rows=outer[-1])),
    }
    pairs = [("scalar", name) for name in columns] + [("jagged", "alike")]
    for pair in pairs:
        for a, b in itertools.permutations(pair):
            expected = mapped(lambda x, y: abs(x * 0.5 - y) + x, columns[a], columns[b])
            assert_rows(evaluate(f"abs({a} * 0.5 - {b}) + {a}", **columns), expected)
    for a, b in pairs:
        expected = mapped(operator.le, columns[a], columns[b])
        assert_rows(evaluate(f"{a} <= {b}", **columns), expected)
    assert evaluate("a + b", a=[[1, 2], [3]], b=[None, 1]).to_pylist() == [[None, None], [4]]


def test_a_shared_result_is_not_overwritten():
    x = np.arange(1.0, 9)
    ds = rf.Dataset.from_arrow(pa.table({"x": x.copy()}))
    batch = ds.select(
        {"a": "x * 2", "b": "sqrt(x * 2)", "c": "-fill_null(x, 0)", "d": "x * 2", "x": "x"}
    ).take(np.arange(8))
    batch["d"][:] = 0
    for name, expected in {"a": x * 2, "b": np.sqrt(x * 2), "c": -x, "x": x}.items():
        np.testing.assert_array_equal(batch[name], expected)


def test_names_and_fields():
    columns = {
        "user": [{"age": 30, "the city": "Graz"}, None],
        "events": [[{"id": 1}, None], None],
        "a.b": [1, 2],
        'say "in"': [3, 4],
        "größe": [5, 6],
        "date": [7, 8],
    }
    for expression, expected in {
        "user.age": [30, None],
        '"user"."the city"': ["Graz", None],
        "events.id": [[1, None], None],
        'a.b + "a.b"': [2, 4],
        '"say ""in"""': [3, 4],
        "größe\n\t+ date": [12, 14],
    }.items():
        assert evaluate(expression, **columns).to_pylist() == expected
