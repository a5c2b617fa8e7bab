"""Dataset.write: its order, its memory, ranks and failures."""

import itertools
import os
import pickle
import threading
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed.cli import main


def ids(ds):
    return pa.table(ds)["id"].to_numpy()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """160 MB when decoded, of which the last tenth of the rows has the most."""
    path, rows = tmp_path_factory.mktemp("large") / "0.parquet", np.arange(200_000)
    offsets = np.r_[0, np.cumsum(np.where(rows < 180_000, 60, 460))].astype("int32")
    items = pa.ListArray.from_arrays(offsets, np.repeat(rows, np.diff(offsets)))
    pq.write_table(pa.table({"id": rows, "items": items}), path, row_group_size=10_000)
    return path


@pytest.mark.parametrize("shuffle", [False, True])
def test_rows_and_types_are_kept(write, tmp_path, shuffle):
    table = pa.table(
        {
            "id": range(500),
            "text": [None if i % 7 == 0 else "x" * (i % 9) for i in range(500)],
            "nested": [None if i % 5 == 0 else [{"a": i, "b": None}] * (i % 3) for i in range(500)],
            "pair": pa.array([[i, -i] for i in range(500)], pa.list_(pa.float32(), 2)),
            "nothing": pa.nulls(500),
            "time": pa.array(range(500), pa.timestamp("us", "UTC")),
        }
    )
    ds = rf.Dataset(write(table, row_group_size=64), where="id % 4 > 0")
    written = ds.write(tmp_path / "out", shuffle)
    assert type(written) is rf.Dataset
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000.parquet"]
    assert pq.read_table(tmp_path / "out").to_pylist() == table.take(ids(written)).to_pylist()
    assert pa.schema(written.schema).types == pa.schema(ds.schema).types
    assert sorted(ids(written)) == list(ids(ds))
    assert (list(ids(written)) == list(ids(ds))) == (not shuffle)
    assert len(ds.where("id < 0").write(tmp_path / "empty", shuffle).schema.names) == 6


def test_the_shuffle_is_uniform(tmp_path):
    def order(rows, seed):
        ds = rf.Dataset.from_arrow(pa.table({"id": np.arange(rows)}))
        return ids(ds.write(f"memory://{uuid.uuid4()}", True, seed, compression=None))

    def assert_even(cells, count):
        seen = np.bincount(cells, minlength=count)
        chi_square = ((seen - seen.mean()) ** 2 / seen.mean()).sum()
        assert abs(chi_square - (count - 1)) < 4 * np.sqrt(2 * (count - 1))

    orders = list(itertools.permutations(range(3)))
    assert_even([orders.index(tuple(order(3, seed))) for seed in range(120)], 6)
    rows = order(200_000, 0)
    assert_even(rows // 4000 * 50 + np.arange(len(rows)) // 4000, 2500)
    assert_even(rows[1:] // 4000 * 50 + rows[:-1] // 4000, 2500)
    assert_even(np.diff(np.argsort(rows)) % 1000, 1000)


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_order_depends_on_neither_memory_nor_ranks(large, tmp_path, shuffle):
    ds = rf.Dataset(large)
    order = ids(ds.select("id").write(tmp_path / "ids", shuffle, 5))
    tight = ds.write(tmp_path / "tight", shuffle, 5, "16MiB", compression="snappy")
    assert len(tight.files) > 1
    assert np.array_equal(ids(tight.select("id")), order)
    assert not len(tight.where("sum(items) != id * if(id < 180000, 60, 460)"))
    shares = [
        ds.select("id").write(tmp_path / "ranks", shuffle, 5, rank=rank, world_size=3)
        for rank in (2, 0, 1)
    ]
    assert np.array_equal(ids(pickle.loads(pickle.dumps(shares[0]))), order)
    assert [pq.read_metadata(f).num_rows for f in shares[1].files] == [66_666, 66_667, 66_667]


def test_ranks_with_several_parts_each(large, tmp_path):
    ds = rf.Dataset(large, {"id": "id", "a": "items", "b": "items"})
    for rank in (1, 0):
        assert not (tmp_path / "_SUCCESS").exists()
        written = ds.write(tmp_path, rank=rank, world_size=2, compression="none")
    assert len(written.files) == len(os.listdir(tmp_path)) - 1 > 2
    assert np.array_equal(written.column("id"), np.arange(len(ds)))
    with pytest.raises(FileExistsError):
        ds.write(tmp_path)
    assert len(ds.where("id < 5").write(tmp_path, overwrite=True)) == 5


def test_first_use_waits_for_the_other_ranks(numbered, tmp_path):
    ds = rf.Dataset(numbered(1))
    written = ds.write(tmp_path / "out", True, rank=0, world_size=2)
    other = threading.Timer(0.1, ds.write, [tmp_path / "out", True], {"rank": 1, "world_size": 2})
    other.start()
    assert list(written.with_format("python")) == [{"id": 0}]
    other.join()


def test_functions_keep_their_rows_order(numbered, tmp_path):
    twice = rf.Function(lambda values: [2 * value for value in values], "int64")
    ds = rf.Dataset(numbered(300), {"id": "twice(id)"}, functions={"twice": twice})
    assert list(ids(ds.write(tmp_path / "out", threads=3))) == list(range(0, 600, 2))


def test_memory_is_bounded(large, tmp_path, run_python):
    source = """
        import sys, rowfeed as rf
        def kib(kind):
            return int(open("/proc/self/status").read().split(kind)[1].split()[0])
        ds = rf.Dataset(sys.argv[1], {"id": "id", "a": "items", "b": "items"})
        before = kib("VmRSS:")
        ds.write(sys.argv[2], shuffle=True, memory="32MiB")
        print(kib("VmHWM:") - before)
    """
    assert int(run_python(source, large, tmp_path).stdout) < 32 * 1024


def test_a_full_scratch_disk_leaves_nothing(large, tmp_path, run_python):
    source = """
        import resource, sys, rowfeed as rf
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20, 20 << 20))
        try:
            rf.Dataset(sys.argv[1]).write(sys.argv[2], shuffle=True)
        except rf.Error as error:
            print(error)
    """
    message = run_python(source, large, tmp_path / "out", TMPDIR=str(tmp_path)).stdout
    assert f"{tmp_path}: cannot write a scratch file" in message
    assert "TMPDIR" in message
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_progress_and_cancelling(large, tmp_path):
    stages = []

    def progress(stage, done, total):
        stages.append(stage)
        assert 0 <= done <= total == 200_000
        if stage == "writing" and done > 150_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rf.Dataset(large)._handle.write(str(tmp_path), shuffle=True, threads=1, progress=progress)
    assert list(dict.fromkeys(stages)) == ["shuffling", "writing"]
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "1MiB"}, "at least 16MiB"),
        ({"memory": "lots"}, "memory must be a size"),
        ({"shuffle": True, "scratch": "/no/such"}, "/no/such: cannot create a scratch file"),
        ({"compresion": "none"}, "Did you mean compression"),
    ],
)
def test_bad_options_leave_earlier_output(numbered, tmp_path, options, message):
    ds = rf.Dataset(numbered(5))
    written = ds.write(tmp_path / "out")
    with pytest.raises(rf.Error, match=message):
        ds.write(tmp_path / "out", overwrite=True, **options)
    assert list(ids(written)) == list(range(5))


def test_the_input_is_never_overwritten(numbered, tmp_path):
    written = rf.Dataset(numbered(5)).write(tmp_path / "out")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with pytest.raises(rf.Error, match="reads files of this folder"):
        written.write(tmp_path / "link", shuffle=True, overwrite=True)
    assert list(ids(written)) == list(range(5))


def test_rows_are_not_doubled_beside_their_partitions(numbered, tmp_path):
    ds = rf.Dataset(numbered(5))
    ds.write(tmp_path / "days/year=1/day=2")
    with pytest.raises(rf.Error, match="reads files of this folder"):
        rf.Dataset(tmp_path / "days").write(tmp_path / "days", shuffle=True, overwrite=True)
    assert len(rf.Dataset(tmp_path / "days")) == 5
    assert len(ds.write(tmp_path / "out/_staged").write(tmp_path / "out")) == 5


def test_the_command(numbered, tmp_path, capsys):
    folder = numbered(40, 60)
    words = ["write", str(folder), "--shuffle", str(tmp_path / "out"), "--seed=3", "-w", "id > 9"]
    assert (main(words), capsys.readouterr().out) == (0, "Wrote 90 rows.\n")
    same = rf.Dataset(folder, where="id > 9").write(tmp_path / "same", True, 3)
    assert list(ids(rf.Dataset(tmp_path / "out"))) == list(ids(same))
    assert main(words) == 1
    assert "--overwrite" in capsys.readouterr().err
