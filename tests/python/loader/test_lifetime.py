"""Breaking out, dropping, Ctrl-C, fork and exit neither hang nor leak."""

import gc
import textwrap
import threading
import tracemalloc

import numpy as np
import pytest

import rowfeed as rf

# `stall` makes reads of data hang in Python, as a store that has stopped answering would.
STALLING_STORE = """
    import os, signal, sys, threading, time
    import rowfeed as rf
    from rowfeed import _engine, _recipe

    stall, stalled = threading.Event(), threading.Event()

    class Store:
        def list(self, url):
            return [(url, os.path.getsize(sys.argv[1]), "")]

        def read(self, url, version, offset, size):
            while stall.is_set() and not _engine.stopping():
                stalled.set()
                time.sleep(0.01)
            with open(sys.argv[1], "rb") as file:
                return os.pread(file.fileno(), size, offset)

    _recipe.store_for = lambda paths, options: Store()
    ds = rf.Dataset("test://data.parquet")

    def interrupt_once(event):
        interrupt = lambda: event.wait() and os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
"""


@pytest.fixture
def path(write):
    return write({"id": np.random.default_rng(0).permutation(200_000)}, row_group_size=20_000)


@pytest.fixture
def with_store(run_python, path):
    return lambda body: run_python(textwrap.dedent(STALLING_STORE) + textwrap.dedent(body), path)


@pytest.mark.parametrize("transform", ["None", "len"])
def test_breaking_out_leaves_no_thread_or_file(run_python, path, transform):
    """In a new process, since the threads of other tests' servers come and go in this one."""
    script = f"""
        import os, sys, time, weakref
        import rowfeed as rf

        def resources():
            return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

        threads, files = resources()
        for _ in range(5):
            ds = rf.Dataset(sys.argv[1])
            loader = rf.Loader(ds, 100, shuffle=True, epochs=None, transform={transform})
            for _ in loader:
                break
        dropped = weakref.ref(loader)
        del ds, loader
        deadline = time.monotonic() + 30
        print(dropped())
        while resources()[0] > threads and time.monotonic() < deadline:
            time.sleep(0.01)  # The kernel lists a joined thread for a moment longer.
        print(resources()[0] - threads, resources()[1] - files)
    """
    assert run_python(script, path).stdout.split() == ["None", "0", "0"]


@pytest.mark.parametrize("format", ["numpy", "arrow"])
def test_batches_leak_no_python_objects(write, format):
    rows = {"n": [1.0], "s": ["text"], "l": [[["a"]]], "d": [{"x": np.datetime64(0, "ms")}]}
    ds = rf.Dataset(write({name: column * 999 for name, column in rows.items()}))

    def epoch():
        assert sum(1 for _ in rf.Loader(ds, 2, remainder="pad", format=format)) == 500
        gc.collect()

    epoch()
    tracemalloc.start()
    epoch()
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 500 * 16


def test_importing_starts_nothing(run_python):
    script = """
        import os, sys
        import rowfeed
        heavy = {"pyarrow", "torch", "pandas", "fsspec", "cramjam", "tqdm", "rowfeed._ingest"}
        print(sorted(heavy & set(sys.modules)), len(os.listdir("/proc/self/task")))
        assert all(name in dir(rowfeed) and getattr(rowfeed, name) for name in rowfeed.__all__)
    """
    assert run_python(script, OPENBLAS_NUM_THREADS="1").stdout == "[] 1\n"


def test_ctrl_c_and_timeouts_end_a_wait_and_lose_nothing(with_store):
    result = with_store("""
        stall.set()
        batches = iter(rf.Loader(ds, 1000, timeout=0.2))
        for _ in range(2):
            try:
                next(batches)
            except TimeoutError as error:
                print(error)
            stalled.wait()  # Only now is there surely a file to name.
        batches.close()
        stalled.clear()
        interrupt_once(stalled)
        batches = iter(rf.Loader(ds, 1000))
        try:
            next(batches)
        except KeyboardInterrupt:
            stall.clear()
            print(sum(batch.num_rows for batch in batches))
    """)
    _, timeout, rows = result.stdout.splitlines()
    assert "0.2 s" in timeout and "data.parquet" in timeout
    assert rows == "200000"


@pytest.mark.parametrize("call", ["ds.where('id % 2 = 0')", "ds.take([5])", "ds.to_pandas()"])
def test_ctrl_c_ends_a_long_call(with_store, call):
    result = with_store(f"""
        stall.set()
        interrupt_once(stalled)
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert result.stdout == "interrupted\n"


def test_ctrl_c_ends_a_loop_that_runs_no_python(run_python):
    script = """
        import collections, signal, pyarrow, rowfeed as rf
        ds = rf.Dataset.from_arrow(pyarrow.table({"x": range(100_000)}))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            collections.deque(rf.Loader(ds, 1, epochs=None), maxlen=0)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script).stdout == "interrupted\n"


def test_ctrl_c_ends_the_wait_for_a_transform(with_store):
    result = with_store("""
        entered = threading.Event()
        interrupt_once(entered)
        try:
            list(rf.Loader(ds, 1000, transform=lambda batch: entered.set() or time.sleep(600)))
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert result.stdout == "interrupted\n"


@pytest.mark.parametrize(
    "work",
    [
        "batches = iter(rf.Loader(ds, 100, epochs=None, window=1000)); batch = next(batches)",
        "batches = iter(rf.Loader(ds, 100, epochs=None, transform=len)); next(batches)",
        "stall.set(); background(lambda: list(rf.Loader(ds, 100))); stalled.wait()",
        "stall.set(); background(lambda: list(rf.Loader(ds, 100, transform=len))); stalled.wait()",
        "background(lambda: all(rf.Loader(ds, 100, epochs=None))); time.sleep(0.2)",
        "stream = ds.__arrow_c_stream__()",
    ],
)
def test_exit_in_the_middle_of_work_is_silent(with_store, work):
    result = with_store(f"""
        background = lambda target: threading.Thread(target=target, daemon=True).start()
        {work}
    """)
    assert result.stderr == ""


@pytest.mark.parametrize("transform", ["None", "lambda batch: batch"])
def test_a_forked_child_starts_its_own_iteration(with_store, transform):
    result = with_store(f"""
        loader = rf.Loader(ds, 1000, shuffle=True, window=20_000, transform={transform})
        batches = iter(loader)
        first = next(batches)
        if os.fork() == 0:
            try:
                next(batches)
            except rf.Error as error:
                print("fork" in str(error))
            print(next(iter(loader)).id.tolist() == first.id.tolist())
            sys.exit()
        print(os.wait()[1], 1 + sum(1 for _ in batches))
    """)
    assert result.stdout.split() == ["True", "True", "0", "200"]


def test_another_thread_may_close_an_iteration(path):
    batches = iter(rf.Loader(rf.Dataset(path), 100, epochs=None))
    started = threading.Event()

    def consume():
        try:
            for _ in batches:
                started.set()
        except rf.Error as error:
            assert "closed" in str(error)

    thread = threading.Thread(target=consume)
    thread.start()
    assert started.wait(60)
    batches.close()
    thread.join(60)
    assert not thread.is_alive()
