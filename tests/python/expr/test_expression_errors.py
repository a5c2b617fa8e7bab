"""What a bad expression says, and when."""

import datetime as dt
import re

import numpy as np
import pytest

import rowfeed as rf


@pytest.fixture
def path(write):
    return write(
        {
            "age": np.array([30, 2**31 - 1], np.int32),
            "city": ["Graz", "Łódź"],
            "day": [dt.date(2024, 1, 1)] * 2,
            "items": [[1, 12], [2**62, 2**62]],
            "mz": [[1.0, 2.0], [3.0]],
            "user": [{"name": "a"}] * 2,
        }
    )


@pytest.mark.parametrize(
    ("expression", "position", "says"),
    [
        ("", 1, "expected a column, a value"),
        ("age +", 6, "but the expression ends"),
        ("age age", 5, 'expected an operator or the end, but found "age"'),
        ("log(age", 8, 'expected "," or ")"'),
        ("city = 'Łódź' & age", 15, "Write and, or, not"),
        ("city = 'Graz", 8, "expected a closing quote"),
        ("1 < age < 3", 9, 'expected "and" or "or"'),
        ("age in 3", 8, "a list, a map or a string"),
        ("age between 1", 14, 'expected "and"'),
        ("age is 3", 8, 'expected "null"'),
        ("cast(age, float32)", 9, 'expected "as" and a type'),
        ("city = x'f'", 8, "pairs of hexadecimal digits"),
        ("1 + aeg", 5, 'no column "aeg". Did you mean "age"?'),
        ("1 + zzz", 5, 'no column "zzz". The nearest is "'),
        ("age == None", 8, 'write "is null"'),
        ('"log(age)"', 1, "give a dict of names and expressions"),
        ('city = "Graz"', 8, "a string takes single ones"),
        ("user.nam", 1, 'no field "nam". Did you mean "name"?'),
        ("fillnull(age, 0)", 1, 'no function "fillnull". Did you mean "fill_null"?'),
        ("cast(age as flaot32)", 13, 'Did you mean "float32"?'),
        ("lookup(age, code)", 13, 'no table "code" in the option tables. Did you mean "codes"?'),
        ("log(city)", 5, "log needs numbers, but got city (string)"),
        ("age + 1 = city", 9, "cannot compare age + 1 (int32) with city (string)"),
        ("age in ('a')", 1, "cannot compare age (int32)"),
        ("day > '2024-02-30'", 7, "'2024-02-30' is not an ISO 8601 date"),
        ("day + 1", 1, "but got day (date)"),
        ("age and true", 1, "needs booleans, but got age (int32)"),
        ("age.name", 1, "needs a struct, but got age (int32)"),
        ("stack(age, city)", 12, "but got city (string)"),
        ("fill_null(age, 'a')", 1, "cannot combine age (int32) with 'a' (string)"),
        ("hash(mz, 10)", 6, "hash needs integers or strings, but got mz"),
        ("hash(age, 0)", 11, "buckets to be a constant integer from 1"),
        ("bucketize(age, [2, 1])", 16, "edges in ascending order"),
        ("lookup(city, codes)", 8, "index_of turns"),
        ("len(age)", 5, "len needs a list or a string, but got age (int32)"),
        ("flatten(items)", 9, "a list of lists"),
        ("first(items)", 1, "lacks its argument n"),
        ("pad(items, age)", 12, "n to be a constant integer"),
        ("pad(items, 2, side='up')", 20, "side to be 'right' or 'left'"),
        ("pad(items, 2, sid='left')", 15, 'no argument "sid"'),
        ("pad(items, 2, n=3)", 15, "an argument twice"),
        (
            "pad(items, side='left', 2)",
            12,
            "got side by name, so the arguments after it need names",
        ),
        ("abs(age, 1)", 10, "too many arguments"),
        ("pad(items, 2) + pad(items, 3)", 15, "unequal lengths"),
        ("pad(mz, 2) * [1, 2, 3]", 12, "and [1, 2, 3] (list<float64>) have unequal lengths"),
        ("bin(mz, 1, 5, 0)", 15, "a width above 0"),
        ("bin(mz, 1, 5, 1, combine='mean')", 26, "'sum' or 'max'"),
        ("standardize(age)", 1, "must be fitted"),
        ("9223372036854775807 + 1", 21, "integer overflow"),
        ("pad(items, 16777217)", 12, "the limit of 16777216"),
        ("lookup(pad(items, 16777216), codes)", 1, "output size limit of 16777216"),
        pytest.param("(" * 201 + "age" + ")" * 201, 202, "limit of 200", id="brackets"),
        pytest.param("not " * 10**5 + "true", 805, "limit of 200", id="nots"),
        pytest.param("[" * 101 + "]" * 101, 1, "limit of 99", id="lists"),
    ],
)
def test_a_fault_in_the_text_comes_when_the_dataset_is_made(path, expression, position, says):
    with pytest.raises(rf.Error, match=re.escape(says)) as caught:
        rf.Dataset(path, {"out": expression}, tables={"codes": np.zeros((10, 2))})
    assert isinstance(caught.value, ValueError)
    assert f'column "out": at position {position}: ' in str(caught.value)


def test_the_caret_counts_characters(path):
    with pytest.raises(rf.Error) as caught:
        rf.Dataset(path, where="age > 1 and\ncity != 'Łódź' and agee < 5")
    *_, line, caret = str(caught.value).splitlines()
    assert line[caret.index("^") :] == "agee < 5"


@pytest.mark.parametrize("where", ["age", "items > 1", "'yes'"])
def test_a_filter_needs_one_boolean_a_row(path, where):
    with pytest.raises(rf.Error, match=r"where: at position 1: .* needs a boolean for each row"):
        rf.Dataset(path, where=where)


@pytest.mark.parametrize(
    ("expression", "says"),
    [
        ("age + 1", "integer overflow: 2147483647 + 1 does not fit int32"),
        ("sum(items)", "integer overflow: a sum does not fit int64"),
        ("cast(age as int16)", "int16 cannot hold the int32 value 2147483647"),
        ("lookup(items, codes)", "lookup got 12, which is out of range for a table of 10 rows"),
        ("lookup(-age, codes)", "lookup got -30"),
        ("bin(mz, items, 5, 1)", "unequal length: a row has 1 values and 2 weights"),
        ("mz * items", "lists of unequal length: 1 and 2"),
        ("first(items, -age)", "0 or more, but a row has -30"),
    ],
)
def test_a_fault_in_a_value_comes_with_its_batch(path, expression, says):
    ds = rf.Dataset(path, {"out": expression}, tables={"codes": np.zeros((10, 2))})
    with pytest.raises(rf.Error, match=f'column "out": .*{re.escape(says)}'):
        list(rf.Loader(ds, 2))


def test_a_result_past_the_size_limit_is_refused(write):
    ds = rf.Dataset(write({"items": [[1]] * 65}), {"out": "pad(items, 16777216)"})
    with pytest.raises(rf.Error, match=r"limit of 8 GiB .* smaller batch"):
        next(iter(rf.Loader(ds, 65)))


def test_long_expressions_are_not_deep(path):
    nested = "abs(" * 200 + "age" + ")" * 200
    assert rf.Dataset(path, {"out": nested})[0]["out"] == 30
    assert len(rf.Dataset(path, where=" or ".join(f"age = {k}" for k in range(5000)))) == 1
    assert len(rf.Dataset(path, where=f"age in {tuple(range(50000))}")) == 1
