"""A writer that resumes its loader: whenever it is killed, each row is written once."""

import itertools
import os
import random
import signal
import subprocess
import sys
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed._store import Store

ROWS = 47


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(20, ROWS - 20))


def job(data, folder, fail_at=None, commit_every=0, **options):
    """Gives the batches that it took. Each is written in two calls."""
    loader, taken = rf.Loader(data, **{"batch_size": 5, "remainder": "pad", **options}), 0
    with rf.Writer(folder, resume=loader, commit_every=commit_every) as writer:
        for batch in loader:
            rows = batch["id"] if batch.valid is None else batch["id"][batch.valid]
            writer.write({"id": rows[:2]})
            if taken == fail_at:
                raise ZeroDivisionError
            writer.write({"id": rows[2:]})
            taken += 1
    return taken


def written(folder):
    filesystem, path = fsspec.url_to_fs(str(folder))
    assert filesystem.exists(f"{path}/_SUCCESS")
    return pq.read_table(path, filesystem=filesystem)["id"].to_pylist()


@pytest.mark.parametrize("seed", range(40))
def test_random_histories(ds, tmp_path, seed):
    chance = random.Random(seed)
    ranks = chance.choice([1, 2, 3])
    halves = {"a": ds.where("id < 15"), "b": ds.where("id >= 15")}
    data = chance.choice([ds, ds, rf.Chain(halves), rf.Mix(halves, {"a": 1, "b": 1})])
    options = {
        "world_size": ranks,
        "shuffle": chance.choice([False, True]),
        "window": 12,
        "epochs": chance.choice([1, 1, 2]),
        "batch_size": chance.choice([3, 5, 50]),
        **chance.choice([{}, {"shards": 4}, {"batch_size": 2, "global_batch_size": 6 * ranks}]),
    }
    expected = [
        row
        for rank in range(ranks)
        for batch in rf.Loader(data, rank=rank, remainder="pad", **options)
        for row in batch["id"][batch.valid].tolist()
    ]
    unfinished = set(range(ranks))
    while unfinished:
        assert not (tmp_path / "out/_SUCCESS").exists()
        rank, fail_at = chance.randrange(ranks), chance.randrange(10)
        try:
            taken = job(
                data, tmp_path / "out", fail_at, chance.choice([0, 0, 60]), rank=rank, **options
            )
        except ZeroDivisionError:
            assert rank in unfinished
        else:
            assert (taken > 0) == (rank in unfinished)
            unfinished.discard(rank)
    assert job(data, tmp_path / "out", rank=0, **options) == 0
    assert written(tmp_path / "out") == expected


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_kill_before_any_change_to_a_store(ds, monkeypatch, ranks):
    """From the kill on, nothing reaches the store, not even the writer's cleaning up."""
    left = 0

    def mortal(method):
        def call(*arguments):
            nonlocal left
            left -= 1
            if left < 0:
                raise rf.Error("killed")
            return method(*arguments)

        return call

    for name in ("create", "finish", "remove"):
        monkeypatch.setattr(Store, name, mortal(getattr(Store, name)))

    def run(folder):
        return sum(job(ds, folder, batch_size=8, rank=r, world_size=ranks) for r in range(ranks))

    for point in itertools.count():
        folder, left = f"memory://{uuid.uuid4()}", point
        try:
            run(folder)
        except rf.Error:
            assert left < 0
        if left >= 0:
            break
        if fsspec.filesystem("memory").exists(f"{folder}/_SUCCESS"):
            assert written(folder) == list(range(ROWS))
        left = 10**6
        run(folder)
        assert written(folder) == list(range(ROWS))
        assert run(folder) == 0
    assert point > 25


def test_sigkill(numbered, tmp_path):
    source = """if True:
        import sys, rowfeed as rf
        loader = rf.Loader(rf.Dataset(sys.argv[1]), 10, shuffle=True)
        with rf.Writer(sys.argv[2], resume=loader, commit_every=0) as writer:
            for batch in loader:
                print(flush=True)
                writer.write(batch)
    """
    command = [sys.executable, "-c", source, numbered(2000), tmp_path / "out"]
    for steps in (1, 5, 9):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            child.stdout.read(steps)
            child.send_signal(signal.SIGKILL)
    assert len(subprocess.check_output(command)) <= 190
    assert sorted(written(tmp_path / "out")) == list(range(2000))
    assert not [name for name in os.listdir(tmp_path / "out") if name.startswith(".")]


def test_only_the_batch_in_hand_is_done_again(ds, tmp_path):
    with pytest.raises(ZeroDivisionError):
        job(ds, tmp_path / "out", fail_at=6)
    assert job(ds, tmp_path / "out", batch_size=1) == ROWS - 30
    assert written(tmp_path / "out") == list(range(ROWS))


@pytest.mark.parametrize("stop", [3, 9])
@pytest.mark.parametrize("after_writing", [False, True])
def test_a_break_is_no_success(ds, tmp_path, recwarn, stop, after_writing):
    loader = rf.Loader(ds, 5)
    with rf.Writer(tmp_path / "out", resume=loader) as writer:
        for step, batch in enumerate(loader):
            if step < stop or after_writing:
                writer.write(batch)
            if step == stop:
                break
    is_done = stop == 9 and after_writing
    assert (tmp_path / "out/_SUCCESS").exists() == is_done
    assert any("before its loader ended" in str(found.message) for found in recwarn) != is_done
    assert job(ds, tmp_path / "out") == (9 - stop if after_writing else 10)
    assert written(tmp_path / "out") == list(range(ROWS))


def test_batches_may_be_left_out(ds, tmp_path):
    loader = rf.Loader(ds, 5)
    with rf.Writer(tmp_path / "out", resume=loader, commit_every=0) as writer:
        for batch in loader:
            if batch["id"][0] == 10:
                writer.write(batch)
    assert written(tmp_path / "out") == list(range(10, 15))


@pytest.mark.parametrize(
    ("ranks", "change"),
    [
        (2, {"world_size": 3}),
        (2, {"world_size": 1}),
        (1, {"world_size": 2}),
        (2, {"batch_size": 4}),
        (2, {"window": 10}),
        (2, {"seed": 1}),
        (1, {"seed": 1}),
        (1, {"epochs": 2}),
        (1, {"data": "id > 0"}),
        (1, {"data": "id > 0", "on_change": "restart"}),
    ],
)
@pytest.mark.parametrize("finished", [False, True])
def test_another_job_is_refused(ds, tmp_path, ranks, change, finished):
    out, options = tmp_path / "out", {"shuffle": True, "rank": ranks - 1, "world_size": ranks}
    try:
        job(ds, out, None if finished else 3, **options)
    except ZeroDivisionError:
        assert not finished
    files, changed = sorted(os.listdir(out)), options | change | {"rank": 0}
    with pytest.raises(rf.Error, match="cannot resume"):
        job(ds.where(changed.pop("data")) if "data" in change else ds, out, **changed)
    with pytest.raises(FileExistsError):
        rf.Writer(out)
    assert sorted(os.listdir(out)) == files


def test_lost_and_foreign_files_are_refused(ds, tmp_path):
    out = tmp_path / "out"
    job(ds, out)
    (out / "part-00000-00000002.parquet").unlink()
    with pytest.raises(rf.Error, match="committed 10 parts, but 9"):
        job(ds, out)
    next(out.glob("*.commit")).write_text("{")
    with pytest.raises(rf.Error, match="damaged"):
        job(ds, out)
    ds.write(out, overwrite=True)
    assert sorted(os.listdir(out)) == ["_SUCCESS", "part-00000.parquet"]
    with pytest.raises(FileExistsError, match="without resume"):
        job(ds, out)


def test_misuse_is_refused(ds, tmp_path):
    loader, out = rf.Loader(ds, 5), tmp_path / "out"
    for options, message in [
        ({"overwrite": True}, "overwrite"),
        ({"rank": 1, "world_size": 2}, "rank 0 of 1"),
        ({"commit_every": -1}, "commit_every"),
        ({"resume": True}, "rf.Loader"),
    ]:
        with pytest.raises(rf.Error, match=message):
            rf.Writer(out, **{"resume": loader, **options})
    with pytest.raises(rf.Error, match="no batch"), rf.Writer(out, resume=loader) as writer:
        writer.write(next(iter(rf.Loader(ds, 5))))
    assert not os.listdir(out)
    writer = rf.Writer(out, resume=loader, commit_every=0)
    for batch in loader:
        writer.write(batch)
    with pytest.raises(rf.Error, match="another iteration"), writer:
        writer.write(next(iter(loader)))


def test_python_rows_are_refused_with_a_remedy(ds, tmp_path):
    loader = rf.Loader(ds, 5, format="python")
    with rf.Writer(tmp_path / "out", resume=loader) as writer:
        for rows in loader:
            with pytest.raises(rf.Error, match="from_pylist"):
                writer.write(rows)
            writer.write(pa.Table.from_pylist(rows), valid=rows.valid)
    assert len(rf.Dataset(tmp_path / "out")) == len(ds)


def test_the_schema_holds_across_commits(ds, tmp_path):
    loader = rf.Loader(ds, 5)
    batches = iter(loader)
    writer = rf.Writer(tmp_path / "out", resume=loader, commit_every=0)
    writer.write(next(batches))
    with pytest.raises(rf.Error, match='"id"'), writer:
        writer.write({"id": pa.array(np.float32(next(batches)["id"]))})
