"""Many files as one dataset: which count, how their columns agree, and partition folders."""

import datetime
import decimal
import gzip
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

Write = Callable[..., Path]


def read(ds: rf.Dataset, batch_size: int = 3) -> pa.Table:
    """Fails unless every batch has the same schema."""
    return pa.Table.from_batches(rf.Loader(ds, batch_size, format="arrow"))


def test_files_without_rows_have_no_say(write: Write, tmp_path: Path) -> None:
    write({"id": pa.array([], pa.string()), "ghost": pa.array([], pa.int8())}, "0.parquet")
    write({"id": [1, 2]}, "1.parquet")
    write({"other": pa.array([], pa.int8())}, "part=x/2.parquet")
    write({"id": [3]}, "z.parquet")
    ds = rf.Dataset(tmp_path)
    assert len(ds.files) == 4
    assert read(ds).to_pydict() == {"id": [1, 2, 3]}


def test_files_without_rows_still_give_a_schema(write: Write) -> None:
    ds = rf.Dataset(write({"id": pa.array([], pa.int8())}), where="id > 0")
    assert (len(ds), ds.schema.names) == (0, ["id"])
    ds = rf.Dataset(write({"other": pa.array([], pa.int8())}, "more.parquet").parent)
    assert (len(ds), ds.schema.names) == (0, ["id", "other"])


def test_limit_files_reads_no_later_footer(numbered: Write) -> None:
    folder = numbered(3, 4)
    (folder / "999.parquet").write_bytes(b"junk")
    assert len(rf.Dataset(folder, limit_files=2)) == 7
    with pytest.raises(rf.Error, match=r"999\.parquet"):
        rf.Dataset(folder)


def test_a_file_url_is_decoded(write: Write, tmp_path: Path) -> None:
    path = write({"id": [1]}, "my logs, 100%/city=a%2Fb/café [1].parquet")
    top = path.parents[1]
    for url in (path.as_uri(), top.as_uri(), f"{top.as_uri()}/*/caf%C3%A9*"):
        assert rf.Dataset(url).files == [str(path)]
    assert rf.Dataset(f"{top.as_uri()}/c*=a%2Fb/*").files == [str(path)]

    out, index, cache = (tmp_path / f"the {name}" for name in ("output", "index", "cache"))
    with rf.Writer(out.as_uri()) as writer:
        writer.write({"id": [2]})
    assert rf.Dataset(out, index=index.as_uri()).cache(cache.as_uri())[0] == {"id": 2}
    assert index.is_file() and cache.is_dir()


def test_a_name_that_exists_is_not_decoded(write: Write, tmp_path: Path) -> None:
    write({"id": [1]}, "a b/0.parquet")
    with pytest.raises(FileNotFoundError):
        rf.Dataset(tmp_path / "a%20b")
    literal = write({"id": [2]}, "a%20b/0.parquet")
    for rest in ("a%20b", "a%20b/*.parquet", "a%2520b"):
        assert rf.Dataset(f"{tmp_path.as_uri()}/{rest}").files == [str(literal)]
    for rest in ("a%20b%2F0.parquet", "a%20b%00"):
        with pytest.raises(FileNotFoundError):
            rf.Dataset(f"{tmp_path.as_uri()}/{rest}")


def test_columns_match_by_name(write: Write, tmp_path: Path) -> None:
    required = pa.schema([pa.field("a", pa.int64(), False), pa.field("b", pa.string(), False)])
    write(pa.table({"a": [1], "b": ["x"]}, required), "0.parquet")
    write({"b": ["y", None], "a": [None, 3]}, "1.parquet")
    table = read(rf.Dataset(tmp_path))
    assert table.to_pydict() == {"a": [1, None, 3], "b": ["x", "y", None]}
    assert all(field.nullable for field in table.schema)


MOMENT = datetime.datetime(2024, 5, 6, 7, 8, 9, tzinfo=datetime.UTC)
POINT = [("x", pa.int32()), ("y", pa.string())]
WIDER_POINT = [("x", pa.int64()), ("y", pa.string())]

UNIFIED = [
    (pa.int32(), -5, pa.int64(), 2**60 + 1, pa.int64()),
    (pa.uint8(), 255, pa.int8(), -128, pa.int16()),
    (pa.uint32(), 2**32 - 1, pa.int16(), -1, pa.int64()),
    (pa.uint16(), 7, pa.uint64(), 2**64 - 1, pa.uint64()),
    (pa.float32(), 0.5, pa.float64(), 0.1, pa.float64()),
    (pa.null(), None, pa.int32(), 4, pa.int32()),
    (pa.null(), None, pa.list_(pa.string()), ["a"], pa.list_(pa.string())),
    (pa.list_(pa.null()), [None], pa.list_(pa.int8()), [1], pa.list_(pa.int8())),
    (pa.string(), "a", pa.large_string(), "b", pa.large_string()),
    (pa.binary(2), b"ab", pa.binary(), b"c", pa.binary()),
    (pa.list_(pa.int32()), [1], pa.large_list(pa.int64()), [2**40], pa.large_list(pa.int64())),
    (pa.list_(pa.int8(), 2), [1, 2], pa.list_(pa.int8()), [3], pa.list_(pa.int8())),
    (pa.time32("ms"), MOMENT.time(), pa.time64("us"), MOMENT.time(), pa.time64("us")),
    (
        pa.timestamp("ms", "Asia/Tokyo"),
        MOMENT,
        pa.timestamp("us", "UTC"),
        MOMENT.replace(microsecond=1),
        pa.timestamp("us", "UTC"),
    ),
    (
        pa.decimal128(5, 1),
        decimal.Decimal("1234.5"),
        pa.decimal128(4, 3),
        decimal.Decimal("-1.001"),
        pa.decimal128(7, 3),
    ),
    (
        pa.map_(pa.string(), pa.int8()),
        [("a", 1)],
        pa.map_(pa.string(), pa.int32()),
        [("b", 999)],
        pa.map_(pa.string(), pa.int32()),
    ),
    (
        pa.struct(POINT),
        {"x": 1, "y": "a"},
        pa.struct(WIDER_POINT),
        {"x": 2**40, "y": None},
        pa.struct(WIDER_POINT),
    ),
]


@pytest.mark.parametrize(("a", "one", "b", "other", "unified"), UNIFIED, ids=str)
def test_types_widen_without_loss(
    write: Write, a: Any, one: Any, b: Any, other: Any, unified: Any
) -> None:
    first = write({"v": pa.array([one, one], a)}, "1.parquet")
    for name in ("0.parquet", "2.parquet"):
        second = write({"v": pa.array([other, None], b)}, name)
        column = read(rf.Dataset([first, second]))["v"]
        expected = [one, one, other, None] if first < second else [other, None, one, one]
        assert column.type == unified
        assert column.to_pylist() == expected


def test_struct_fields_match_by_name(write: Write, tmp_path: Path) -> None:
    write({"p": [{"x": 1, "y": "a"}]}, "0.parquet")
    write({"p": [{"y": "b", "x": 2}]}, "1.parquet")
    assert read(rf.Dataset(tmp_path))["p"].to_pylist() == [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]
    write({"p": [{"x": 3}]}, "2.parquet")
    with pytest.raises(rf.Error, match=r'2\.parquet: column "p".*missing="null"'):
        rf.Dataset(tmp_path)
    assert read(rf.Dataset(tmp_path, missing="null"))["p"][2].as_py() == {"x": 3, "y": None}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (pa.int64(), pa.uint64()),
        (pa.int64(), pa.string()),
        (pa.bool_(), pa.int8()),
        (pa.timestamp("us"), pa.timestamp("us", "UTC")),
        (pa.list_(pa.int32()), pa.list_(pa.string())),
        (pa.list_(pa.int32()), pa.int32()),
    ],
    ids=str,
)
def test_a_conflict_harms_only_who_selects_it(write: Write, tmp_path: Path, a: Any, b: Any) -> None:
    for id, (name, type) in enumerate({"first": a, "second": b}.items()):
        values = pa.array([[1]] if pa.types.is_list(type) else [1]).cast(type)
        write({"id": [id], "v": values}, f"{name}.parquet")
    assert read(rf.Dataset(tmp_path, ["id"]))["id"].to_pylist() == [0, 1]
    message = r'second\.parquet: column "v".*first\.parquet'
    with pytest.raises(rf.Error, match=message):
        rf.Dataset(tmp_path)
    with pytest.raises(rf.Error, match=message):
        rf.Dataset(tmp_path, ["id"], where="v is null")


def test_a_value_that_does_not_survive_widening_is_an_error(write: Write, tmp_path: Path) -> None:
    write({"t": pa.array([2**60], pa.timestamp("ms"))}, "far.parquet")
    write({"t": pa.array([1], pa.timestamp("ns"))}, "fine.parquet")
    with pytest.raises(rf.Error, match=r'far\.parquet: column "t"'):
        read(rf.Dataset(tmp_path))


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("old_name", ["a.parquet", "z.parquet"])
def test_int96_takes_the_zone_of_the_other_files(write, tmp_path, zone, old_name):
    def table(seconds, unit, zone):
        times = pa.array([seconds], pa.timestamp("s", zone)).cast(pa.timestamp(unit, zone))
        return {"t": times, "all": pa.ListArray.from_arrays([0, 1], times)}

    write(table(1, "us", None), old_name, use_deprecated_int96_timestamps=True, store_schema=False)
    write(table(2, "us", zone), "m.parquet")
    got = read(rf.Dataset(tmp_path)).sort_by("t")
    assert got["t"].type == got["all"].type.value_type == pa.timestamp("ns", zone)
    assert got["t"].cast(pa.int64()).to_pylist() == [10**9, 2 * 10**9]
    assert len(rf.Dataset(tmp_path, where="t < '1970-01-01T00:00:02'")) == 1

    write(table(3, "ns", None if zone else "UTC"), "n.parquet")
    with pytest.raises(rf.Error, match=r'n\.parquet: column "t"'):
        rf.Dataset(tmp_path, ["t"])


def test_files_from_pandas(tmp_path):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["a", None, "b", "a"]),
            "count": pd.array([1, None, 2**62 + 1, 4], "Int64"),
            "when": pd.date_range("2024-01-01", periods=4, tz="Europe/Paris"),
        }
    )
    frame.to_parquet(tmp_path / "range.parquet")
    frame.iloc[[3, 0, 1]].to_parquet(tmp_path / "shuffled.parquet")
    with pytest.raises(rf.Error, match=r'range\.parquet: column "__index_level_0__" is missing'):
        rf.Dataset(tmp_path, ["__index_level_0__"])
    expected = pa.table(pd.concat([frame, frame.iloc[[3, 0, 1]]], ignore_index=True))
    assert read(rf.Dataset(tmp_path)).to_pylist() == expected.to_pylist()


def test_missing_columns(write: Write, tmp_path: Path) -> None:
    write({"id": [0, 1]}, "old.parquet")
    write({"id": [2], "age": [30], "tags": [["a"]]}, "young.parquet")
    with pytest.raises(rf.Error, match=r'old\.parquet: column "age" is missing.*young\.parquet'):
        rf.Dataset(tmp_path)
    assert len(rf.Dataset(tmp_path, ["id"])) == 3
    ds = rf.Dataset(tmp_path, missing="null")
    assert read(ds).to_pydict() == {
        "id": [0, 1, 2],
        "age": [None, None, 30],
        "tags": [None, None, ["a"]],
    }
    assert len(ds.where("age is null")) == 2
    with pytest.raises(rf.Error, match=r"old\.parquet.*age.*fill_null"):
        next(iter(rf.Loader(ds, 1)))


def test_nulls_in_a_late_file_are_refused_before_the_first_batch(numbered: Write) -> None:
    folder = numbered(1000)
    pq.write_table(pa.table({"id": [1, None]}), folder / "late.parquet")
    with pytest.raises(rf.Error, match=r"late\.parquet.*id.*fill_null"):
        next(iter(rf.Loader(rf.Dataset(folder), 1, window=10)))


def test_a_repeated_column_name(write: Write) -> None:
    path = write(pa.table([[1], [2], [3]], names=["a", "a", "b"]))
    assert read(rf.Dataset(path, ["b"])).to_pydict() == {"b": [3]}
    with pytest.raises(rf.Error, match='more than one column is called "a"'):
        rf.Dataset(path)


def test_partition_values(write: Write, tmp_path: Path) -> None:
    null = "__HIVE_DEFAULT_PARTITION__"
    folders = [("-3", "7"), ("01", "a%2Fb%20%C3%A9"), ("2", ""), ("3", "50%=x"), (null, null)]
    for index, (day, city) in enumerate(folders):
        write({"id": [index]}, f"outer=1/day={day}/plain/city={city}/k=v.parquet")
    table = read(rf.Dataset(tmp_path / "outer=1"))
    assert table.schema.types == [pa.int64(), pa.int64(), pa.string()]
    assert table.to_pydict() == {
        "id": [0, 1, 2, 3, 4],
        "day": [-3, 1, 2, 3, None],
        "city": ["7", "a/b é", "", "50%=x", None],
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-9223372036854775808", -(2**63)),
        ("9223372036854775808", "9223372036854775808"),
        ("1.5", "1.5"),
        ("-", "-"),
        ("%FF", b"\xff"),
    ],
)
def test_partition_types(write: Write, tmp_path: Path, text: str, value: object) -> None:
    write({"id": [0]}, f"k={text}/0.parquet")
    assert read(rf.Dataset(tmp_path, ["k"])).to_pydict() == {"k": [value]}


def test_a_stored_column_comes_before_its_folder(write: Write, tmp_path: Path) -> None:
    write({"zip": ["007"], "id": [0]}, "zip=007/0.parquet")
    assert read(rf.Dataset(tmp_path)).to_pydict() == {"zip": ["007"], "id": [0]}
    write({"id": [1]}, "zip=008/0.parquet")
    assert read(rf.Dataset(tmp_path))["zip"].to_pylist() == ["007", "008"]
    assert len(rf.Dataset(tmp_path, where="zip = '008'")) == 1


def test_a_file_outside_the_partitions_lacks_their_column(write: Write, tmp_path: Path) -> None:
    write({"id": [0]}, "day=1/0.parquet")
    write({"id": [1]}, "stray.parquet")
    with pytest.raises(rf.Error, match=r'stray\.parquet: column "day" is missing'):
        rf.Dataset(tmp_path)
    assert read(rf.Dataset(tmp_path, missing="null"))["day"].to_pylist() == [1, None]


@pytest.mark.parametrize("change", ["vanished", "changed"])
def test_a_file_that_is_no_longer_as_opened(numbered: Write, change: str) -> None:
    path = numbered(10, 10) / "001.parquet"
    ds = rf.Dataset(path.parent)
    if change == "vanished":
        path.unlink()
    else:
        pq.write_table(pa.table({"id": np.arange(500)}), path)
    with pytest.raises(rf.Error, match=rf"001\.parquet.*{change}"):
        read(ds)


def test_order_and_state_survive_a_move(numbered: Write, tmp_path: Path) -> None:
    def loader(folder: Path) -> rf.Loader:
        return rf.Loader(rf.Dataset(folder, where="id % 3 > 0"), 16, shuffle=True, window=50)

    folder = numbered(100, 37, 200)
    here, there = loader(folder), loader(shutil.copytree(folder, tmp_path / "moved"))
    batches = iter(here)
    next(batches)
    there.load_state_dict(here.state_dict())
    assert [b["id"].tolist() for b in there] == [b["id"].tolist() for b in batches]


def test_many_streams_need_few_descriptors(write: Write, run_python: Callable[..., Any]) -> None:
    first = write({f"c{i}": np.arange(200) for i in range(20)}, "0.parquet")
    for index in range(1, 600):
        shutil.copy(first, first.with_name(f"{index}.parquet"))
    script = """
        import resource, sys
        import rowfeed as rf
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
        ds = rf.Dataset(sys.argv[1], where="c0 % 2 = 0")
        loader = rf.Loader(ds, 1000, shuffle=True, spread=256, window=20_000, threads=4)
        print(sum(batch.num_rows for batch in loader))
    """
    assert run_python(script, os.fspath(first.parent)).stdout.strip() == "60000"


def test_a_few_of_many_columns_cost_a_footer_and_their_pages(write):
    values = np.random.default_rng(0).random(300)
    path = write({f"c{i}": values for i in range(2000)})
    ds = rf.Dataset(path, ["c1999", "c0", "c700", "c701", "c5"])
    footer = pq.read_metadata(path).serialized_size
    assert ds.bytes_read <= footer + 65536
    loader = rf.Loader(ds, 300)
    assert next(iter(loader))["c700"].tolist() == values.tolist()
    assert loader.stats()["bytes_read"] < (path.stat().st_size - footer) / 100


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-100], "truncated"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "Git LFS pointer"),
        (lambda data: b"id,name\n1,a\n" * 9, "not a Parquet file"),
        (gzip.compress, "not a Parquet file"),
        (lambda data: data[2000:], "damaged"),
        (lambda data: data[:2000] + data[2100:], "damaged"),
    ],
    ids=["empty", "truncated", "pointer", "text", "archive", "no start", "hole"],
)
@pytest.mark.parametrize(
    "name", ["001.parquet", "000001_0", "1.parquet.gzip", "1.parquet.snappy", "part-1.c000"]
)
def test_no_bad_file_is_skipped(numbered, spoil, message, name):
    folder = numbered(10, 1000, 10, row_group_size=1000)
    path = (folder / "001.parquet").rename(folder / name)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(rf.Error, match=f"{name}.*{message}"):
        read(rf.Dataset(folder), 500)
