"""Rows that a folder holds or should hold, and that a dataset lacks, are warned of."""

import signal
import subprocess
import sys
import uuid

import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")


@pytest.fixture(params=["disk", "store"])
def folder(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"memory://{uuid.uuid4().hex}/out"


def run(folder, ranks, world_size, **options):
    for rank in ranks:
        with rf.Writer(folder, rank=rank, world_size=world_size, **options) as writer:
            writer.write({"id": [rank]})


def kill(folder, rank, world_size):
    script = f"""import os, rowfeed
writer = rowfeed.Writer({str(folder)!r}, rank={rank}, world_size={world_size})
os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "name", ["a.parquet.0001", "a.parquet.bak", "a.old", "a.parquet~", "_b.parquet", "c/.b.pq"]
)
def test_parquet_that_is_skipped_for_its_name(write, tmp_path, name):
    write({"id": [0]}, "a.parquet")
    skipped = write({"id": [1]}, name)
    with pytest.warns(rf.RowfeedWarning, match="skipped for its name") as said:
        assert len(rf.Dataset(tmp_path)) == 1
    assert [str(skipped) in str(warning.message) for warning in said] == [True]
    assert len(rf.Dataset([tmp_path, skipped])) == 2
    assert len(rf.Dataset(tmp_path / "a*.parquet")) == 1


def test_what_writers_put_beside_data_is_skipped_without_a_word(write, tmp_path):
    for name in "a.parquet", "_metadata", "_common_metadata", "_temporary/0/b.parquet":
        write({"id": [0]}, name)
    for name in "a.parquet.sha256", ".a.parquet.crc", "._a.parquet", "a.parquet.json", "b.tmp":
        (tmp_path / name).write_text("something else")
    assert len(rf.Dataset(tmp_path)) == 1


def test_a_folder_that_lacks_a_rank(folder):
    run(folder, [0], 2)
    for paths in folder, f"{folder}/*.parquet":
        with pytest.warns(rf.RowfeedWarning, match="unfinished"):
            assert len(rf.Dataset(paths)) == 1
    run(folder, [1], 2)
    assert len(rf.Dataset(folder)) == 2


def test_a_folder_whose_overwriting_failed(folder):
    run(folder, [0, 1], 2)
    rf.Writer(folder, rank=0, world_size=2, overwrite=True, run_id="second").discard()
    with pytest.warns(rf.RowfeedWarning, match="unfinished"):
        assert len(rf.Dataset(folder)) == 1
    run(folder, [1, 0], 2, overwrite=True, run_id="third")
    assert len(rf.Dataset(folder)) == 2


def test_a_partition_whose_only_writer_was_killed(tmp_path):
    run(tmp_path / "day=1", [0], 1)
    kill(tmp_path / "day=2", 0, 1)
    with pytest.warns(rf.RowfeedWarning, match="day=2.*unfinished"):
        assert len(rf.Dataset(tmp_path)) == 1
    assert len(rf.Dataset(tmp_path / "*1")) == 1


def test_the_next_run_removes_what_every_killed_rank_left(tmp_path):
    for rank in range(3):
        kill(tmp_path, rank, 3)
    for rank in range(2):
        with pytest.warns(rf.RowfeedWarning, match="a writer was killed"):
            run(tmp_path, [rank], 2)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["_SUCCESS", "part-00000.parquet", "part-00001.parquet"]
