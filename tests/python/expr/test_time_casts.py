"""A cast to a kind of time gives microseconds, whatever the column's unit."""

import datetime
import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from paths import GOLDEN

KINDS = [
    *[
        ("timestamp", pa.timestamp(unit, zone))
        for unit in ("s", "ms", "ns")
        for zone in (None, "CET")
    ],
    *[("duration", pa.duration(unit)) for unit in ("s", "ms", "us", "ns")],
    ("time", pa.time64("ns")),
    ("time", pa.time32("ms")),
]


@pytest.mark.parametrize(("name", "kind"), KINDS, ids=str)
def test_the_unit_becomes_microseconds(name, kind):
    counts = [0, 1, 1999, None, *([] if name == "time" else [-1, -2001])]
    ds = rf.Dataset.from_arrow(pa.table({"x": pa.array(counts, kind)}))
    cast = pa.table(ds.select({"x": f"cast(x as {name})"}))["x"]
    nanoseconds = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}[kind.unit]
    assert cast.type.unit == "us" and getattr(cast.type, "tz", None) == getattr(kind, "tz", None)
    assert pc.cast(cast, "int64").to_pylist() == [n and n * nanoseconds // 1000 for n in counts]


def test_a_time_past_microseconds_range_is_an_error():
    ds = rf.Dataset.from_arrow(pa.table({"x": pa.array([0, 2**62], pa.duration("s"))}))
    with pytest.raises(ValueError, match="cannot hold.*row 1"):
        ds.select({"x": "cast(x as duration)"})[:]


def test_a_preprocessor_of_version_1_keeps_the_unit_that_it_was_fitted_with():
    ds = rf.Dataset.from_arrow(pa.table({"x": pa.array([1000, 3000], pa.timestamp("ns"))}))
    saved = rf.Preprocessor.from_json((GOLDEN / "time-cast-preprocessor-v1.json").read_text())
    assert saved.transform(ds)[:].x.tolist() == [0, 1]
    assert json.loads(saved.to_json())["version"] == 1
    assert "scale=2.0" in saved.fit(ds).to_json()
    assert saved.transform(ds)[:].x.tolist() == [0, 1]


def test_int96_is_written_back_in_the_unit_that_spark_reads(write, tmp_path):
    times = [datetime.datetime(2024, 2, 29, 1, 2, 3, 456789), None]
    path = write({"time": times}, use_deprecated_int96_timestamps=True)
    with rf.Writer(tmp_path / "out") as writer:
        writer.write(pa.table(rf.Dataset(path, {"time": "cast(time as timestamp)"})))
    written = pq.ParquetFile(tmp_path / "out/part-00000.parquet")
    assert "timeUnit=microseconds" in str(written.schema.column(0).logical_type)
    assert written.read()["time"].to_pylist() == times
