"""Branches, crosses, vectors and keywords: what has no twin in DuckDB."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def compute(expression, **columns):
    ds = rf.Dataset.from_arrow(pa.table(columns)).select({"out": expression})
    return pa.table(ds)["out"].to_pylist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("if(n < 2, lookup(n, [7, 8]), -1)", [7, 8, -1]),
        ("if(n > 1, 0, n * 9223372036854775807)", [0, 2**63 - 1, 0]),
        ("if(n < 2, if(n > 0, lookup(n - 1, [7]), 1), lookup(n - 2, [9]))", [1, 7, 9]),
        ("coalesce(nullif(n, 0), lookup(n, [7]))", [7, 1, 2]),
        ("if(n > 5, cast('x' as int), 1)", [1, 1, 1]),
        ("if(false, lookup(n, [1]), 3)", [3, 3, 3]),
        ("case n when 0 then lookup(n, [4]) when lookup(n - 1, [1, 5]) then 6 end", [4, 6, None]),
    ],
)
def test_a_branch_that_is_not_taken_raises_nothing(expression, expected):
    assert compute(expression, n=[0, 1, 2]) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "if(n > 0, lookup(n, [7, 8]), -1)",
        "if(n > 1, lookup(5, [7]), -1)",
        "if(n < 2, lookup(n, [7, 8]), -1) + lookup(n, [7, 8])",
        "if(x > 0, sum(lookup(x - 1, [7, 8])), 0)",
    ],
)
def test_a_branch_that_is_taken_raises(expression):
    with pytest.raises(ValueError, match="out of range"):
        compute(expression, n=[0, 1, 2], x=[[0, 1]] * 3)


def test_a_users_function_sees_only_the_rows_of_its_branch():
    shout = rf.Function(lambda texts: [text.upper() for text in texts], "string")
    ds = rf.Dataset.from_arrow(pa.table({"s": ["a", None, "b"]}))
    ds = ds.select({"s": "if(s is null, '?', shout(s))"}, functions={"shout": shout})
    assert pa.table(ds)["s"].to_pylist() == ["A", "?", "B"]


def test_a_branch_changes_no_draw_and_works_after_padding():
    ds = rf.Dataset.from_arrow(pa.table({"n": [0, 3] * 50, "x": [[1], [1, 2]] * 50}))

    def batch(expression):
        return next(iter(rf.Loader(ds.select({"out": expression}), 100))).out.tolist()

    assert batch("if(n > 0, random_int(n), 0)") == batch("random_int(greatest(n, 1))")
    assert batch("if(n = 0, lookup(len(pad(x)) + n, [0, 0, 5]), 1)") == [5, 1] * 50


@pytest.mark.parametrize("name", ["case", "when", "then", "else", "end", "like", "escape", "if"])
def test_columns_may_have_the_names_of_new_keywords(name):
    columns = {name: [1, 2]}
    for text, expected in {
        "@": [1, 2],
        "@ - 1": [0, 1],
        "@ in (1, 3)": [True, False],
        "@ not between 2 and @": [True, False],
        "cast(@ as int8) * @": [1, 4],
        "case when @ > 1 then @ else -@ end": [-1, 2],
        "concat(@) like '1'": [True, False],
    }.items():
        assert compute(text.replace("@", name), **columns) == expected


def scramble(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def bucket(values, buckets, seed=0):
    state = scramble(seed)
    for value in values:
        if isinstance(value, str):
            data, value = value.encode(), 0xCBF29CE484222325
            for byte in data:
                value = (value ^ byte) * 0x100000001B3 % 2**64
        state = scramble(((state ^ value) + 0x9E3779B97F4A7C15) % 2**64)
    return state % buckets


def test_crosses_and_seeds_follow_the_definition():
    columns = {"a": [-3, 4, None], "s": ["é", "", "x"], "x": [[1, 2], [], [3]]}
    for expression, expected in {
        "hash(a, s, 1000)": [bucket([-3, "é"], 1000), bucket([4, ""], 1000), None],
        "hash('v', s, a, buckets=99, seed=7)": [
            bucket(["v", "é", -3], 99, 7),
            bucket(["v", "", 4], 99, 7),
            None,
        ],
        "hash(x=s, buckets=50)": [bucket([s], 50) for s in columns["s"]],
        "hash(s, x, 50)": [
            [bucket(["é", 1], 50), bucket(["é", 2], 50)],
            [],
            [bucket(["x", 3], 50)],
        ],
    }.items():
        assert compute(expression, **columns) == expected


def test_a_seed_keeps_sampling_apart_from_buckets():
    ds = rf.Dataset.from_arrow(pa.table({"id": np.arange(200_000)}))
    kept = ds.where("hash(id, 10, seed=1) = 0").select({"bucket": "hash(id, 1000)"})
    assert len(set(kept.column("bucket"))) == 1000


def test_spark_vectors(tmp_path):
    draw = np.random.default_rng(0)
    matrix = draw.random((200, 6)) * (draw.random((200, 6)) < 0.5)
    rows = [
        {"type": 1, "values": row}
        if draw.random() < 0.5
        else {"type": 0, "size": 6, "indices": row.nonzero()[0], "values": row[row != 0]}
        for row in matrix
    ]
    pq.write_table(pa.table({"v": pa.array([*rows, None], VECTOR)}), tmp_path / "v.parquet")
    ds = rf.Dataset(tmp_path / "v.parquet")
    found = ds.select({"v": "dense(v, 6)"})[:].v
    np.testing.assert_array_equal(found, [*matrix, [np.nan] * 6])
    for use in (lambda: ds[:200], lambda: ds.select({"v": "pad(v, 6)"})):
        with pytest.raises(ValueError, match=r"dense\(v, n\)"):
            use()
    with pytest.raises(ValueError, match="needs 5 values in each row, but one has 6"):
        ds.select({"v": "dense(v, 5)"})[:]


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ({"type": 0, "size": 2, "indices": [2], "values": [1]}, "index 2 in a sparse vector"),
        ({"type": 0, "size": 2, "indices": [-1], "values": [1]}, "index -1"),
        ({"type": 0, "size": 2, "indices": [], "values": [1]}, "neither dense"),
        ({"type": 2, "values": [1, 2]}, "neither dense"),
    ],
)
def test_damaged_vectors_are_refused(vector, message):
    with pytest.raises(ValueError, match=message):
        compute("dense(v, 2)", v=pa.array([vector], VECTOR))


def test_unsigned_and_signed_integers_divide_to_an_integer():
    ids, n = pa.array([5, 2**64 - 1, 7], pa.uint64()), pa.array([3, 10, 0], pa.int32())
    assert compute("ids // n", ids=ids, n=n) == [1, (2**64 - 1) // 10, None]
    assert compute("-n // ids", ids=ids.slice(0, 1), n=[2**62 + 1]) == [-(2**62 // 5) - 1]
    with pytest.raises(ValueError, match="-3"):
        compute("ids // -n", ids=ids, n=n)


def test_matrices():
    table = pa.table({"a": [[1, 2], [3, 4]], "b": [[0.5], [1.5, 2.5]], "n": [7, 8]})
    columns = {
        "matrix": "dense(a, 2)",
        "cut": "dense(a, 2)[2:]",
        "chosen": "if(n = 7, dense(a, 2), [0, 0])",
        "features": "pad(stack(b, b * 2, n), 2)",
    }
    batch = rf.Dataset.from_arrow(table).select(columns)[:]
    assert batch.matrix.tolist() == [[1, 2], [3, 4]] and batch.cut.tolist() == [[2], [4]]
    assert batch.chosen.tolist() == [[1, 2], [0, 0]]
    assert batch.features.tolist() == [[[0.5, 1, 7], [0, 0, 0]], [[1.5, 3, 8], [2.5, 5, 8]]]


def test_maps_inside_lists_and_lists_of_entries():
    maps = pa.array([[[("a", 1)], None, []], None], pa.list_(pa.map_(pa.string(), pa.int8())))
    assert compute("m['a']", m=maps) == [[1, None, None], None]
    assert compute("m['b']", m=[[{"key": "b", "value": 2}], []]) == [2, None]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x[0]", r"index other than 0 \(the first is 1"),
        ("x[1 - 1]", "index other than 0"),
        ("n[1]", "a list, a map or a string"),
        ("x[1", 'expected "]"'),
        ("case when n > 1 then 2", '"when", "else" or "end"'),
        ("case when n then 2 end", "needs booleans"),
        ("if(n > 1, 2)", "three arguments"),
        ("if(n > 1, x, 2)", "a list, as its other value is"),
        ("if(n > 1, s, n)", "cannot combine"),
        ("coalesce(x, n + 1)", "fill_null fills"),
        ("s in x", "cannot look for s"),
        ("hour(n)", r"cast\(x \* 1000000 as timestamp\)"),
        ("hour(cast(n as timestamp), 'Mars/Base')", 'no time zone "Mars/Base"'),
        ("hour(cast(n as timestamp), '../zoneinfo/UTC')", "no time zone"),
        ("hour(cast(n as timestamp), 'Europe')", "not a file of the time zone database"),
        ("date_trunc('eon', cast(n as timestamp))", "'year' or 'quarter'"),
        ("lower(n)", "needs strings"),
        ("ln(n)", 'Did you mean "log"'),
        ("IFNULL(n, 0)", 'Did you mean "coalesce"'),
        ("dense(x, 2)", "needs 2 values in each row, but one has 1"),
        ("stack(x, [1, 2])", "unequal length"),
        ("list_where(x, [true, false])", "unequal length"),
        ("hash(n, 0.5, 10)", "integers or strings"),
        ("round(cast(127 * n as int8), -1)", "overflow"),
    ],
)
def test_mistakes_are_named(expression, message):
    with pytest.raises(ValueError, match=message):
        compute(expression, n=[1], s=["a"], x=[[1]])
