"""Filters: the same rows as DuckDB finds, whatever statistics say, and few bytes read."""

import datetime
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

Write = Callable[..., Path]

PAGED = {"write_page_index": True, "data_page_size": 64, "write_batch_size": 37}
LAYOUTS: dict[str, dict[str, Any]] = {
    "no statistics": {"write_statistics": False},
    "row groups": {"row_group_size": 90},
    "page index": {"row_group_size": 700, "use_dictionary": False, **PAGED},
}
WORDS = ["", "Z", "a", "ab", "b" * 100, "b" * 100 + "c", "z", "é", "日本"]
ROWS, FILES = 3000, 3


def ids(ds: rf.Dataset, batch_size: int = 500, **options: Any) -> list[int]:
    if len(ds) == 0:
        return []
    batches = rf.Loader(ds, batch_size, format="arrow", **options)
    return [value for batch in batches for value in batch["id"].to_pylist()]


def clustered_table() -> pa.Table:
    """Mostly sorted columns with runs of nulls, so that statistics have something to say."""
    rng = np.random.default_rng(0)

    def column(values: Any, kind: Any = None) -> pa.Array:
        nulls = np.repeat(rng.choice([0, 0, 0.3, 1], ROWS // 100), 100) > rng.random(ROWS)
        return pa.array(values, kind, mask=nulls)

    ramp = np.arange(ROWS)
    return pa.table(
        {
            "id": ramp,
            "i": column(ramp // 30 - 50 + rng.integers(0, 3, ROWS)),
            "u": column(2**31 - 50 + ramp // 30, pa.uint32()),
            "f": column((ramp // 40 - 30) / 4),
            "s": column(np.array(WORDS)[ramp * len(WORDS) // ROWS]),
            "b": column(ramp // 250 % 2 == 0),
            "d": column((19_700 + ramp // 100).astype("datetime64[D]")),
            "t": column((ramp * 60_000).astype("datetime64[ms]"), pa.timestamp("ms")),
        }
    )


def literal(rng: random.Random, column: str) -> str:
    choices = {
        "id": lambda: rng.randrange(ROWS),
        "i": lambda: rng.choice([rng.randrange(-55, 55), 0.5, 1000]),
        "u": lambda: rng.choice([2**31 + rng.randrange(-55, 55), -1]),
        "f": lambda: rng.randrange(-35, 50) / 4,
        "s": lambda: f"'{rng.choice([*WORDS, 'b', 'bc'])}'",
        "b": lambda: rng.choice(["true", "false"]),
        "d": lambda: f"'{datetime.date(2023, 12, 5) + datetime.timedelta(rng.randrange(40))}'",
        "t": lambda: f"'1970-01-0{rng.randint(1, 3)} {rng.randrange(24):02}:30:00'",
        "part": lambda: rng.randrange(FILES + 1),
    }
    return str(choices[column]())


def random_filter(rng: random.Random, depth: int = 3) -> str:
    if depth and rng.random() < 0.6:
        left, right = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
        return rng.choice([f"({left} and {right})", f"({left} or {right})", f"(not {left})"])
    name = rng.choice(["id", "i", "u", "f", "s", "b", "d", "t", "part"])
    a, b = literal(rng, name), literal(rng, name)
    compare = rng.choice(["=", "!=", "<", "<=", ">", ">="])
    forms = [
        f"{name} {compare} {a}",
        f"{a} {compare} {name}",
        f"{name} between {a} and {b}",
        f"{name} {rng.choice(['in', 'not in'])} ({a}, {b})",
        f"{name} is {rng.choice(['null', 'not null'])}",
        rng.choice([f"id % 7 {compare} 3", f"i + part {compare} f", f"part * 2 {compare} 2"]),
    ]
    return f"({rng.choice(forms)})"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_filters_agree_with_duckdb(write: Write, tmp_path: Path, layout: str) -> None:
    table, size = clustered_table(), ROWS // FILES
    narrow = {"i": pa.int8(), "f": pa.float32(), "t": pa.timestamp("us")}
    odd = pa.schema([(field.name, narrow.get(field.name, field.type)) for field in table.schema])
    for part in range(FILES):
        rows = table.slice(part * size, size)
        write(rows.cast(odd) if part == 1 else rows, f"part={part}/0.parquet", **LAYOUTS[layout])
    database = duckdb.connect()
    database.from_arrow(table.append_column("part", [np.arange(ROWS) // size])).create("rows")

    def expected(where: str) -> list[int]:
        found = database.sql(f"select id from rows where {where} order by id").fetchall()
        return [row[0] for row in found]

    rng = random.Random(layout)
    for _ in range(100):
        first, second = random_filter(rng), random_filter(rng, 1)
        ds = rf.Dataset(tmp_path, where=first)
        assert ids(ds.select(["id"])) == expected(first), first
        both = ds.where(second).select(["id"])
        assert ids(both) == expected(f"{first} and {second}"), (first, second)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nan_follows_ieee(write: Write, layout: str) -> None:
    values = np.repeat([1.0, 1.0, np.nan, -0.0, 0.0, 5.0], 180)
    values[[3, 1000]] = np.nan
    path = write({"id": np.arange(len(values)), "f": values}, **LAYOUTS[layout])
    for where, keep in {
        "f = 1": values == 1,
        "f != 1": values != 1,
        "f >= 0": values >= 0,
        "f <= -0.0": values <= 0,
        "not (f < 9)": ~(values < 9),
        "f != f": np.isnan(values),
    }.items():
        assert ids(rf.Dataset(path, where=where)) == np.flatnonzero(keep).tolist(), where


@pytest.mark.parametrize("run", [1, 7, 300, 9000])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_kept_rows_of_every_kind_of_column(write: Write, run: int, share: float) -> None:
    rng = np.random.default_rng(run)
    rows = np.arange(40_000)
    keep = np.repeat(rng.random(len(rows) // run + 1) < share, run)[: len(rows)]
    keep[12_345] = True
    text = pa.array(rows.astype(str), mask=rows % 11 == 0)
    lists = pa.ListArray.from_arrays(np.r_[0, np.cumsum(rows % 3)], np.repeat(rows, rows % 3))
    point = pa.StructArray.from_arrays([text, lists], ["text", "list"])
    table = pa.table({"keep": keep, "id": rows, "text": text, "list": lists, "point": point})
    ds = rf.Dataset(write(table, row_group_size=25_000, data_page_size=4096), where="keep")
    expected = table.filter(keep)
    assert pa.Table.from_batches(rf.Loader(ds, 777, format="arrow")).equals(expected)
    shuffled = rf.Loader(ds, 777, format="arrow", shuffle=True, window=3000)
    assert pa.Table.from_batches(shuffled).sort_by("id").equals(expected)


def test_one_large_row_group_is_filtered_in_pieces(write: Write) -> None:
    values = np.random.default_rng(1).integers(0, 100, 700_001)
    ds = rf.Dataset(write({"id": np.arange(len(values)), "v": values}), where="v < 60")
    narrower = ds.where("v > 57").select(["id"])
    assert len(ds) == (values < 60).sum()
    assert ids(narrower, 10_000) == np.flatnonzero((values < 60) & (values > 57)).tolist()


def test_a_later_filter_sees_only_kept_rows_and_outputs(write: Write) -> None:
    path = write({"id": [0, 1, 2, 3], "v": [2**62, 1, 2**62, 3]})
    ds = rf.Dataset(path, {"id": "id", "large": "v * 4"}, where="v < 10")
    assert ids(ds.where("large > 4")) == [3]
    with pytest.raises(rf.Error, match='"v"'):
        ds.where("v > 0")


@pytest.mark.parametrize(
    "layout",
    [
        {"row_group_size": 5000},
        {"write_page_index": True, "data_page_size": 8192, "use_dictionary": False},
    ],
    ids=["row groups", "page index"],
)
def test_a_selective_filter_reads_little(write: Write, layout: dict[str, Any]) -> None:
    rng = np.random.default_rng(2)
    keys = np.cumsum(rng.integers(1, 2**40, 400_000))
    path = write({"id": keys, "x": rng.random(len(keys))}, **layout)
    ds = rf.Dataset(path, where=f"id between {keys[251_000]} and {keys[254_999]}")
    loader = rf.Loader(ds, 1000)
    assert np.array_equal(np.concatenate([b["id"] for b in loader]), keys[251_000:255_000])
    assert ds.bytes_read + loader.stats()["bytes_read"] < path.stat().st_size / 10


@pytest.mark.parametrize("layout", ["row groups", "page index"])
def test_statistics_of_fields(write, tmp_path, layout):
    def struct(mask=None, **fields):
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)

    rows = np.arange(6000)
    hidden = pa.array(rows // 200 % 5 == 1)
    noise = pa.array([np.random.default_rng(row).bytes(40) for row in rows])
    inner = struct(at=pa.array(rows, pa.int32(), mask=rows % 97 == 0))
    first = {"id": rows, "s": struct(hidden, noise=noise, inner=inner, down=-rows)}
    second = {"id": rows + 6000, "s": struct(inner=struct(at=rows + 6000), noise=noise)}
    for name, columns in enumerate([first, second, {"id": rows + 12_000}]):
        write(columns, f"{name}.parquet", **LAYOUTS[layout])
    ds = rf.Dataset(tmp_path, missing="null")
    in_memory = rf.Dataset.from_arrow(ds)
    narrow = "s.inner.at between 5990 and 6010"
    for where in [
        narrow,
        "s.inner.at >= 0",
        "not (s.inner.at < 300)",
        "s.down > -450 or s.inner.at > 11900",
        "s.down is null",
        "s.inner is null",
        "s is not null",
    ]:
        assert ids(ds.where(where)) == ids(in_memory.where(where)) != [], where
    assert ds.where(narrow).bytes_read - ds.bytes_read < noise.nbytes * 2 / 10


def test_partitions_spare_the_pages_of_other_files(write: Write, tmp_path: Path) -> None:
    write({"id": [1, 2]}, "day=1/0.parquet", write_statistics=False)
    other = write({"id": [3, 4]}, "day=2/0.parquet", write_statistics=False)
    size = pq.read_metadata(other).row_group(0).column(0).total_compressed_size
    with other.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * size)
    assert ids(rf.Dataset(tmp_path, where="day % 2 = 1 and id > 1")) == [2]
    with pytest.raises(rf.Error, match="day=2"):
        rf.Dataset(tmp_path, where="id > 1")


def test_a_filter_over_memory_gives_the_same_order(numbered: Write, tmp_path: Path) -> None:
    ds = rf.Dataset(numbered(300, 0, 211), where="id % 5 > 0")
    plain, cached = (source.where("id % 3 > 0") for source in (ds, ds.cache(tmp_path / "cache")))
    assert ids(plain, shuffle=True, window=64) == ids(cached, shuffle=True, window=64)
    rf.Loader(cached, 8).load_state_dict(rf.Loader(plain, 8).state_dict())
    assert pc.sum(pa.table(cached)["id"]).as_py() == sum(i for i in range(511) if i % 5 and i % 3)


def test_values_from_pandas():
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([1, 2, None], "ns"),
            "count": pd.array([1, 2, None], "Int64"),
            "name": pd.Series(["a", "b", None], dtype="str"),
            "kind": pd.Categorical(["a", "b", None]),
            "when": pd.to_datetime([1, 2, None], unit="ns", utc=True),
        }
    )
    ds = rf.Dataset.from_arrow(frame)
    for name, values in frame.items():
        assert ds.where([(name, "=", values[1])]).column("count").tolist() == [2]
        assert ds.where((name, "in", values[1:])).column("count").tolist() == [2]
        assert len(ds.where([(name, "in", values.unique())])) == 2
    assert len(ds.where([[("count", "=", pd.NA)], [("when", "!=", pd.NaT)]])) == 0
