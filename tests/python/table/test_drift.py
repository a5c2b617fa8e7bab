"""Schemas that differ between files, `schema`, and reading only what is used."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rowfeed as rf
from rowfeed._errors import ColumnError, InvalidError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")


@pytest.fixture
def read(write, tmp_path):
    """Writes a file for each dict, and reads them all."""

    def read(*files, **options):
        for number, columns in enumerate(files):
            write(columns, f"d/{number}.parquet")
        return pa.table(rf.Dataset(tmp_path / "d", **options))

    return read


def test_integers_and_floats_give_float64_unless_a_value_would_change(read):
    table = read(
        {"x": [1, 2**60], "l": [[1]] * 2}, {"x": pa.array([0.5], pa.float32()), "l": [[0.5]]}
    )
    assert table.to_pydict() == {"x": [1, 2**60, 0.5], "l": [[1], [1], [0.5]]}
    assert len(read(where="x > 0.75")) == 2
    with pytest.raises(Exception, match=r'0\.parquet: column "x".* 9007199254740993 exactly'):
        read({"x": [2**53 + 1]}, {"x": [0.5]})


@pytest.mark.parametrize("where", ["x = 9007199254740992", "x > 9007199254740992"])
def test_a_rounded_bound_decides_no_filter(read, where):
    with pytest.raises(InvalidError, match="9007199254740993 exactly"):
        read({"x": [2**53 + 1], "id": [0]}, {"x": [0.5], "id": [1]}, columns=["id"], where=where)


@pytest.mark.parametrize("blank", [pa.float64(), pa.string(), pa.list_(pa.int8())])
def test_a_file_of_nulls_has_no_say(read, blank):
    table = read({"x": pa.nulls(2, blank)}, {"x": [7]})
    assert (table["x"].type, table["x"].to_pylist()) == (pa.int64(), [None, None, 7])
    assert len(read(where="x is null")) == 2


def test_a_pandas_index_of_some_files_is_left_out(read, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4]})
    files = pa.Table.from_pandas(frame), pa.Table.from_pandas(frame.iloc[[0, 1, 3]])
    assert read(*files).column_names == ["x"]
    asked = read(columns=["__index_level_0__"], missing="null")
    assert asked[0].to_pylist() == [None] * 4 + [0, 1, 3]
    assert rf.Dataset(tmp_path / "d/1.parquet").schema.names == ["x", "__index_level_0__"]


def test_names_match_in_another_case_if_just_one_does(read):
    files = {"userId": [1], "s": [{"Aa": 1}]}, {"userid": [2], "s": [{"aa": 2}]}
    assert read(*files).to_pydict() == {"userId": [1, 2], "s": [{"Aa": 1}, {"Aa": 2}]}
    assert read(columns={"a": "userid", "b": "s.aa"}, where="userId > 0").to_pydict() == {
        "a": [1, 2],
        "b": [1, 2],
    }
    with pytest.warns(rf.RowfeedWarning, match='lacks column "userId".*has "userid"'):
        assert read(columns=["userId"], missing="null")[0].to_pylist() == [1, None]
    with pytest.raises(ColumnError, match='"userId" is missing'):
        read({"userId": [1]}, {"userid": [2], "USERID": [3]}, columns=["userId"])


def test_a_fields_siblings_have_no_say(read):
    files = {"s": [{"a": 1, "b": "x"}, None]}, {"s": [{"c": [1], "b": 0.5, "a": 2}]}
    assert read(*files, columns={"a": "s.a"}, where="s.a is null or s.a > 1")[0].to_pylist() == [
        None,
        2,
    ]
    with pytest.raises(InvalidError, match='column "s" is struct'):
        read(columns={"b": "s.b"})


def test_a_field_is_read_alone(write):
    blobs = [np.random.default_rng(i).bytes(20_000) for i in range(50)]
    audio = [
        None if i == 3 else {"bytes": blob, "m": {"rate": i, "raw": blob}}
        for i, blob in enumerate(blobs)
    ]
    path = write({"audio": audio, "clips": [[one] for one in audio]})
    columns = {"rate": "fill_null(audio.m.rate, 3)", "rates": "clips.m.rate"}
    for ds in (rf.Dataset(path, columns), rf.Dataset(path).select(columns)):
        loader = rf.Loader(ds, 7, shuffle=True, format="python")
        got = sorted((row["rate"], row["rates"]) for batch in loader for row in batch)
        assert got == [(i, [None if i == 3 else i]) for i in range(50)]
        assert loader.stats()["bytes_read"] < 50_000
    assert (
        pa.table(rf.Dataset(path, {"a": "audio.m.rate", "m": "audio.m"}))["m"][1]["raw"].as_py()
        == blobs[1]
    )


def test_int96_of_the_year_9999(write):
    times = [dt.datetime(2022, 3, 4, 5), dt.datetime(9999, 12, 31)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    path = write({"t": times, "s": [{"t": t} for t in times]}, **options)
    casts = {"t": "cast(t as timestamp)", "d": "cast(s.t as date)"}
    assert pa.table(rf.Dataset(path, casts)).to_pydict() == {
        "t": times,
        "d": [t.date() for t in times],
    }
    for where, kept in {"t < '9999-12-31'": times[:1], "t = '9999-12-31'": times[1:]}.items():
        ds = pickle.loads(pickle.dumps(rf.Dataset(path, ["t"], where=where)))
        assert pa.table(ds)[0].to_pylist() == kept
    assert pa.table(rf.Dataset(path, ["t"], schema={"t": "timestamp[us]"}))[0].to_pylist() == times
    with pytest.raises(UnsupportedError, match=r"year 9999.*cast\(t as timestamp\)"):
        rf.Dataset(path).column("t")
    exact = write({"t": pa.array([1], pa.timestamp("ns"))}, "exact.parquet", **options)
    assert len(rf.Dataset(exact, where="t > '1970-01-01'")) == 1


def test_schema_gives_types(read, write, tmp_path):
    files = {"a": [9, 10], "b": [1.0, 2.0], "c": [b"x", b"y"]}, {"a": ["x"], "b": [3], "c": ["z"]}
    types = {"a": "string", "b": pa.int8(), "c": "string", "new": "list<float32>"}
    table = read(*files, schema=types, missing="null")
    assert table.to_pydict() == {
        "a": ["9", "10", "x"],
        "b": [1, 2, 3],
        "c": list("xyz"),
        "new": [None] * 3,
    }
    assert len(read(schema=table.schema, missing="null", where="a < '5'")) == 1
    assert read(schema=types, columns=["b"]).schema.types == [pa.int8()]
    with pytest.raises(ColumnError, match='schema names column "new", which no file has'):
        read(schema=types)
    with pytest.raises(InvalidError, match='column "b" is float64, which cannot be read as list'):
        read(schema={"b": "list<int8>"}, columns=["b"])
    for column, type in [([1.5], "int64"), ([b"\xff"], "string"), ([300], "int8")]:
        with pytest.raises(InvalidError, match="cannot hold"):
            rf.Dataset(write({"x": column}), schema={"x": type}).column("x")
    write({"x": [1]}, "p/day=2031-01-02/zip=007/f.parquet")
    ds = rf.Dataset(
        tmp_path / "p", schema={"day": "date", "zip": "string"}, where="day > '2031-01-01'"
    )
    assert pa.table(ds).to_pylist() == [{"x": 1, "day": dt.date(2031, 1, 2), "zip": "007"}]
    with pytest.raises(InvalidError, match="cannot hold this file's value"):
        rf.Dataset(tmp_path / "p", schema={"day": "int32"})


@pytest.mark.parametrize(
    ("name", "text"), [("it's.csv", "a,b\n1,x\n"), ("a.jsonl", '{"a":1,"b":"x"}\n')]
)
def test_text_files_get_a_line_that_converts_them(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(rf.Error, match="converts it: ") as refusal:
            rf.Dataset(path)
    exec(str(refusal.value).partition("converts it: ")[2])
    assert pa.table(rf.Dataset(tmp_path)).to_pylist() == [{"a": 1, "b": "x"}]


def test_footers_keep_only_the_columns_in_use(write, tmp_path):
    path = write({f"c{i}": np.arange(20) + i for i in range(300)}, row_group_size=1)
    whole = len(pickle.dumps(rf.Dataset(path)))
    for index in (None, tmp_path / "index", tmp_path / "index"):
        pickled = pickle.dumps(rf.Dataset(path, {"y": "c7 + c299"}, where="c0 > 17", index=index))
        assert len(pickled) < whole / 10
        assert pickle.loads(pickled).column("y").tolist() == [342, 344]
    assert rf.Dataset(path, ["c100"], index=tmp_path / "index").bytes_read == 0


def test_in_finds_each_row_groups_members(write):
    rng = np.random.default_rng(0)
    values = np.sort(rng.integers(0, 5000, 1000))
    path = write(
        {"i": values, "f": values / 2, "s": [f"{v:04}" for v in values]}, row_group_size=10
    )
    wanted = rng.permutation(5000)[:150]
    lists = {"i": [*wanted, None], "f": [np.nan, *wanted / 2], "s": [f"{v:04}" for v in wanted]}
    for name, members in lists.items():
        ds = rf.Dataset(path, ["i"], where=[(name, "in", members)])
        assert ds.column("i").tolist() == values[np.isin(values, wanted)].tolist()
    assert rf.Dataset(path, where="i in (-1, 9999)").bytes_read == rf.Dataset(path).bytes_read
