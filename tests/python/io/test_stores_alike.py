"""One suite for every back end, through its real client and a server on loopback."""

import os
import pickle
import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from store_servers import SERVERS, closed_port, empty

import rowfeed as rf
from rowfeed import _engine
from rowfeed._store import threads

ROWS = 3000
NAMES = [f"logs/day={day}/part 0.parquet" for day in range(3)]
OVER_HTTP = ("s3", "gcs", "azure", "hub", "web")


def on(*kinds, but=()):
    chosen = [kind for kind in kinds or SERVERS if kind not in but]
    return pytest.mark.parametrize("store", chosen, indirect=True)


def put(store, name, start, rows=ROWS):
    path = store.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {"id": np.arange(start, start + rows), "x": np.random.default_rng(0).random(rows)}
    pq.write_table(pa.table(columns), path, row_group_size=rows // 3, compression="none")
    os.utime(path, (10**9 + start,) * 2)  # FTP and SFTP tell whole seconds.


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    servers = {}
    yield (
        lambda kind: (
            servers.get(kind)
            or servers.setdefault(kind, SERVERS[kind](tmp_path_factory.mktemp(kind)))
        )
    )
    for server in servers.values():
        server.stop()


@pytest.fixture
def store(request, running, monkeypatch):
    # On a busy machine, second sends would spoil the counts.
    monkeypatch.setattr(threads, "_LEAST_DELAY_SECONDS", 60)
    server = running(request.param)
    server.kind = request.param
    server.reset()
    empty(server.root)
    for day, name in enumerate(NAMES):
        put(server, name, day * ROWS)
    return server


def dataset(store, path=None, **options):
    paths = [path] if path else NAMES if store.kind == "web" else ["logs"]
    urls = [store.url(path) for path in paths]
    return rf.Dataset(urls, ["id", "x"], storage_options=store.options, **options)


def ids(ds, **options):
    loader = rf.Loader(ds, 500, shuffle=True, window=2000, spread=4, format="arrow", **options)
    return [row for batch in loader for row in batch["id"].to_pylist()]


def local(store, path="logs"):
    return rf.Dataset(store.root / path, ["id", "x"])


@on()
def test_the_batches_are_those_of_a_local_copy(store):
    ds, expected = dataset(store), ids(local(store))
    assert sorted(expected) == list(range(3 * ROWS))
    assert ids(ds) == expected
    assert ids(pickle.loads(pickle.dumps(ds))) == expected
    assert not re.search("dummy|Signature", "".join(ds.files))


@on(but=["web"])
def test_folders_patterns_and_files_of_any_name(store):
    put(store, "hive/000000_0", 0)
    put(store, "hive/b.parq", ROWS)
    put(store, "logs-2/other.parquet", 0)
    for path in ("logs", "logs/day=[12]/*.parquet", NAMES[1], "hive/000000_0", "hive/b.parq"):
        assert pa.table(dataset(store, path)) == pa.table(local(store, path))
    put(store, "logs/day=3/new.parquet", 3 * ROWS)
    assert len(dataset(store)) == 4 * ROWS


@on()
def test_a_missing_file_is_named(store):
    with pytest.raises(FileNotFoundError, match=r"logs/none\.parquet: no such file"):
        dataset(store, "logs/none.parquet")


@on(*OVER_HTTP)
def test_a_read_is_one_request(store):
    ds = dataset(store)
    assert store.requests["list"] <= 7  # The Hub's commit, and whether this is a table, too.
    store.requests.clear()
    ids(ds)
    assert store.requests.keys() == {"read"}


@on(but=["web", "hub"])
def test_an_index_in_the_store_works_again_and_again(store):
    index = store.url("logs.index")
    expected = ids(dataset(store, index=index))
    read = []
    store.fault = lambda kind, name: read.append(name) if kind == "read" else None
    reopened = [dataset(store, index=index) for _ in range(2)]
    assert {Path(name).name for name in read} == {"logs.index"}
    assert ids(reopened[1]) == expected


@on(but=["web", "hub"])
def test_what_is_written_is_read(store):
    url, options = store.url("out"), {"storage_options": store.options}
    with rf.Writer(url, **options) as writer:
        writer.write({"id": np.arange(99)})
    with rf.Writer(url, overwrite=True, **options) as writer:
        writer.write({"id": np.arange(7)})
    assert rf.Dataset(url, **options).column("id").tolist() == list(range(7))
    assert pq.read_table(store.root / "out")["id"].to_pylist() == list(range(7))
    assert (store.root / "out/_SUCCESS").exists()


@on()
def test_passing_faults_change_no_batch(store):
    first = "stat" if store.kind == "web" else "list"
    left = store.spoil(first, "busy", "drop")
    ds = dataset(store)
    assert not left
    left = store.spoil("read", "busy", "drop", "short", "busy")
    assert ids(ds) == ids(local(store))
    assert not left


@on()
@pytest.mark.parametrize(("fault", "tries"), [("busy", 3), ("denied", 1)])
def test_retries_count_tries_and_a_refusal_gets_one(store, fault, tries):
    store.spoil("read", *[fault] * 20)
    with pytest.raises(PermissionError if fault == "denied" else OSError, match="day=1") as caught:
        dataset(store, NAMES[1], retries=2)
    assert store.requests["read"] == tries
    assert "dummy" not in str(caught.value)


@on(but=["web"])
@pytest.mark.parametrize("name", ["", "logs"])
def test_a_folder_that_is_denied_is_never_passed_over(store, name):
    name = "day=1" if name and store.kind in ("ftp", "sftp") else name
    store.spoil("list", *["denied"] * 20, name=name)
    with pytest.raises(PermissionError, match="access was denied"):
        dataset(store)
    assert store.requests["list"] <= 10


@on("ftp", "sftp")
def test_a_wrong_password_is_a_refusal(store):
    url = store.url("logs").replace("dummy", "wrong")
    with pytest.raises(PermissionError, match="access was denied"):
        rf.Dataset(url, storage_options=store.options)


@on(*OVER_HTTP)
def test_the_engine_hears_of_retry_after(store, monkeypatch):
    asked = []
    monkeypatch.setattr(_engine, "retry_after", asked.append)
    for store.retry_after in ("7", "Mon, 01 Jan 2024 00:00:00 GMT", "soon", None):
        store.spoil("read", "busy")
        dataset(store, NAMES[0])
    assert asked == [7, 0, 0, 0]


@on("s3")
def test_a_long_wait_is_warned_of_while_it_lasts(store):
    ds = dataset(store)
    store.retry_after = "30"
    for work in (lambda: ids(ds), lambda: dataset(store)):
        store.fault = lambda kind, name: "busy"
        with (
            warnings.catch_warnings(action="error", category=rf.RowfeedWarning),
            pytest.raises(rf.RowfeedWarning, match="Waiting for the store.*s3://box/logs.*503"),
        ):
            work()
    store.retry_after = "3600"
    with pytest.raises(OSError, match="asks for a pause of 3600 s"):
        dataset(store)


def test_a_store_that_has_never_answered_is_not_waited_for(running):
    def attempt(server):
        url = server.url(NAMES[0]).replace(str(server.port), str(port))
        with pytest.raises(OSError, match="not answered any of 6 tries"):
            rf.Dataset(url, storage_options=server.options and server.options_at(port))

    with closed_port() as port, ThreadPoolExecutor(len(SERVERS)) as pool:
        list(pool.map(attempt, [running(kind) for kind in SERVERS]))


@on()
def test_a_stalled_read_is_sent_again(store, monkeypatch):
    ds, expected = dataset(store), ids(local(store))
    monkeypatch.setattr(threads, "_LEAST_DELAY_SECONDS", 0)
    first, release, outlasted = threading.Lock(), threading.Event(), []

    def stall_once(kind, _name):
        if kind == "read" and first.acquire(blocking=False):
            outlasted.append(not release.wait(20))

    store.fault = stall_once
    try:
        assert ds[7]["id"] == 7
        assert not outlasted
    finally:
        release.set()
    assert ids(ds) == expected


def test_second_sends_are_for_the_unusual_and_rationed():
    hedging = threads.Hedging()
    for _ in range(100):
        hedging.record(0.5)
    assert not hedging.allows(1.4)
    sent = 0
    for _ in range(1000):
        sent += hedging.allows(100)
        hedging.record(0.5)
    assert 50 <= sent <= 58


@on(but=["hub"])
@pytest.mark.parametrize(("change", "words"), [("replace", "replaced"), ("delete", "not found")])
def test_a_changed_object_is_an_error_or_is_skipped(store, change, words):
    ds = dataset(store)
    rf.Loader(ds, 500, shuffle=True).window_rows  # noqa: B018 (it samples the files)
    put(store, NAMES[1], 4 * ROWS) if change == "replace" else (store.root / NAMES[1]).unlink()
    with pytest.raises(OSError, match=f"day=1.*{words}"):
        ids(ds)
    with pytest.warns(rf.RowfeedWarning, match=f"Skipping all rows.*day=1.*{words}"):
        kept = ids(ds, on_error="skip", max_skipped=ROWS)
    assert set(kept) == {*range(ROWS), *range(2 * ROWS, 3 * ROWS)}


@on()
@pytest.mark.parametrize("fault", ["denied", "busy", "drop", "no bucket"])
@pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")
def test_a_store_that_is_down_or_denies_is_never_skipped(store, fault):
    if fault == "no bucket" and store.kind in ("web", "ftp", "sftp"):
        fault = "denied"
    ds = dataset(store, retries=0)
    store.fault = lambda kind, name: fault if kind == "read" and "day=1" in name else None
    with pytest.raises(OSError, match="day=1") as caught:
        ids(ds, on_error="skip", max_skipped=ROWS)
    assert isinstance(caught.value, PermissionError) == (fault == "denied")
    assert not isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize(
    ("store", "suffix"),
    [
        ("s3", "?versionId=17"),
        ("gcs", "#17"),
        ("gcs", "?generation=17"),
        ("azure", "?versionid=17"),
    ],
    indirect=["store"],
)
def test_a_url_may_name_an_old_version(store, suffix):
    put(store, f"versions/17/{NAMES[0]}", 50_000, rows=30)
    assert sorted(ids(dataset(store, NAMES[0] + suffix))) == list(range(50_000, 50_030))


@on("gcs")
def test_an_edit_of_metadata_is_no_change(store):
    ds = dataset(store)
    store.edits += 1
    assert ids(ds) == ids(local(store))


@on("hub")
def test_the_hub_is_read_at_one_commit_with_few_requests(store):
    ds, expected = dataset(store), ids(local(store))
    put(store, NAMES[1], 4 * ROWS)
    store.signature += 1  # The addresses expire.
    assert ids(ds) == expected

    names = [f"many/{k:02}.parquet" for k in range(30)]
    for k, name in enumerate(names):
        put(store, name, 3 * k, rows=3)
    store.requests.clear()
    ds = rf.Dataset([store.url(name) for name in names], storage_options=store.options)
    assert sorted(ids(ds)) == list(range(90))
    assert store.requests["list"] <= 3
    assert store.requests["stat"] == 30


@on("sftp")
def test_a_link_stands_for_its_file(store):
    (store.root / "links").mkdir()
    (store.root / "links/a.parquet").symlink_to(f"../{NAMES[1]}")
    assert sorted(ids(dataset(store, "links"))) == list(range(ROWS, 2 * ROWS))


@on("s3")
@pytest.mark.parametrize("cache", ["simplecache", "filecache", "blockcache"])
def test_a_cache_is_shared_kept_and_never_stale(store, cache, tmp_path):
    put(store, "logs/day=3/big.parquet", 3 * ROWS, rows=150_000)
    options = {"s3": store.options, cache: {"cache_storage": str(tmp_path)}}

    def read(_=None):
        url = f"{cache}::{store.url('logs')}"
        return pa.table(rf.Dataset(url, ["id", "x"], storage_options=options))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, range(3))) == [pa.table(local(store))] * 3
    store.requests.clear()
    assert read() == pa.table(local(store))
    assert store.requests.keys() == {"list"}

    for block in tmp_path.rglob("0"):  # As a crash may leave them.
        block.write_bytes(bytes(block.stat().st_size))
    assert read() == pa.table(local(store))
    put(store, NAMES[1], 400_000)
    assert read() == pa.table(local(store))


def test_no_private_member_of_a_package_is_used():
    for path in (Path(rf.__file__).parent / "_store").glob("*.py"):
        assert not re.findall(r"(?<!self)(?<!super\(\))(?<!rowfeed)\._[a-z]\w*", path.read_text())
