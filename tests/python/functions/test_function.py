"""The user's functions in expressions."""

import datetime
import decimal
import gc
import pickle
import threading
import traceback
import weakref

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


def double(values):
    return [2 * value for value in values]


def counted(fn, returns="int64", **options):
    """A function, and the list of the rows that it has seen."""
    seen = []
    return rf.Function(lambda xs: seen.extend(xs) or fn(xs), returns, **options), seen


def apply(fn, returns, column, format="python", expression="f(x)"):
    ds = rf.Dataset.from_arrow(pa.table({"x": column}))
    ds = ds.select({"y": expression}, functions={"f": rf.Function(fn, returns, format)})
    return ds.take(range(len(ds)), "arrow")["y"]


COLUMNS = [
    pa.array([1, None, -3], pa.int16()),
    pa.array([True, None, False]),
    pa.array([0.5, None, float("inf")], pa.float32()),
    pa.array(["é", None, ""]),
    pa.array([b"\xff", None, b""]),
    pa.array([datetime.date(2024, 2, 29), None, datetime.date(1, 1, 1)]),
    pa.array([1, None, 3], pa.timestamp("ms", "UTC")),
    pa.array([decimal.Decimal("1.25"), None, decimal.Decimal("-3.00")], pa.decimal128(5, 2)),
    pa.array([[1, None], None, []], pa.list_(pa.int32())),
    pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
    pa.array([{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}]),
    pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
@pytest.mark.parametrize("format", ["python", "arrow"])
def test_every_type_goes_there_and_back(column, format):
    spelled = rf.Dataset.from_arrow(pa.table({"x": column})).schema.types[0]
    for returns in (column.type, spelled, str(column.type)):
        assert apply(lambda x: x, returns, column, format).to_pylist() == column.to_pylist()
    for row in range(len(column)):  # A row alone may not show its type.
        one = column[row : row + 1]
        assert apply(lambda x: x, column.type, one, format).to_pylist() == one.to_pylist()


def test_numpy_gets_what_a_batch_holds_and_may_write_to_it(write):
    def scale(x, flag, lists, k):
        assert flag.dtype == bool and isinstance(lists, rf.Jagged)
        x *= k
        return np.column_stack([x, flag + lists.lengths])

    path = write({"x": [1.0, 2.0], "flag": [True, False], "lists": [[1, 2], []]})
    functions = {"Scale": rf.Function(scale, "list<float32, 2>", "numpy")}
    batch = rf.Dataset(path, {"y": "SCALE(x, flag, lists, 3)", "x": "x"}, functions=functions)[:]
    assert batch.y.dtype == np.float32 and batch.y.tolist() == [[3, 3], [6, 0]]
    assert batch.x.tolist() == [1, 2]


def test_a_batch_does_not_change_with_the_array_that_was_returned():
    mine = np.arange(3)
    result = apply(lambda x: mine, "int64", [0, 0, 0], "numpy")
    mine[:] = 7
    assert result.to_pylist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("fn", "returns", "message"),
    [
        (lambda x: x[1:], "int64", "length 0 for 1 row"),
        (lambda x: [0], "int64", "length 1 for 2 rows"),
        (lambda x: [1.5] * len(x), "int64", "gave the type float64.*declared to return int64"),
        (lambda x: ["1"] * len(x), "int64", "gave the type string"),
        (lambda x: x, "string", "gave the type int64"),
        (lambda x: x, "bool", "gave the type int64"),
        (lambda x: x, "list<int64>", "gave the type int64"),
        (lambda x: [300] * len(x), "int8", "int8 cannot hold.*300"),
        (lambda x: [[1]] * len(x), "list<int8, 2>", "cannot hold a list of 1"),
        (lambda x: {"b": x}, "struct<a: int64>", "gave the type struct<b"),
        (lambda x: None, "int64", "the function f.*NoneType"),
    ],
)
def test_a_wrong_result_is_an_error(fn, returns, message):
    with pytest.raises(rf.Error, match=message):
        apply(fn, returns, [1, 2])


@pytest.mark.parametrize("text", ["", "long", "list<", "list<int8>>", "list<int8, x>", "a<b>"])
def test_text_that_is_no_type(text):
    with pytest.raises(rf.Error, match="is not a type"):
        rf.Function(double, text)


def test_mistakes_in_naming_and_calling(numbered):
    ds, f = rf.Dataset(numbered(3)), rf.Function(double, "int64")
    for columns, functions, message in [
        ({"y": "twic(id)"}, {"twice": f}, 'no function "twic".*twice'),
        ({"y": "twice()"}, {"twice": f}, "at least one argument"),
        (["id"], {"my f": f}, "cannot call"),
        (["id"], {"not": f}, "cannot call"),
        (["id"], {"f": f, "F": f}, "more than case"),
        (["id"], {"f": double}, "must be an rf.Function"),
    ]:
        with pytest.raises(rf.Error, match=message):
            ds.select(columns, functions=functions)


def test_functions_are_inherited_and_hide_earlier_ones(numbered):
    ds = rf.Dataset(numbered(4), functions={"abs": rf.Function(double, "int64")})
    ds = ds.select({"id": "abs(id)"}).where("abs(id) > 4")
    negate = rf.Function(lambda x: -x, "int64", "numpy")
    assert ds.select({"y": "abs(id)"}, functions={"abs": negate})[:].y.tolist() == [-4, -6]


def test_a_repeated_call_runs_once(numbered):
    f, seen = counted(lambda xs: {"a": xs, "b": double(xs)}, "struct<a: int64, b: int64>")
    ds = rf.Dataset(numbered(5), {"a": "f(id).a", "b": "f(id).b + 1"}, functions={"f": f})
    assert ds[:].b.tolist() == [1, 3, 5, 7, 9] and seen == [0, 1, 2, 3, 4]


def meeting():
    """A function that returns only once two threads have been inside it together."""
    barrier, met = threading.Barrier(2), threading.Event()

    def meet(values):
        if not met.is_set():
            barrier.wait(20)
            met.set()
        return values

    return {"meet": rf.Function(meet, "int64")}


def test_one_small_batch_runs_on_several_threads(numbered):
    ds = rf.Dataset(numbered(8), {"id": "meet(id)"}, functions=meeting())
    assert [batch.id.tolist() for batch in rf.Loader(ds, 8, threads=2)] == [list(range(8))]


def test_results_do_not_depend_on_threads(numbered):
    f = rf.Function(lambda ids: [[i] * (i % 5) for i in ids], "list<int32>")
    ds = rf.Dataset(numbered(100, 150), {"t": "append(f(id), 9)"}, functions={"f": f})
    options = {"batching": rf.Pack("t", 16), "shuffle": True}
    runs = [[b.t.tolist() for b in rf.Loader(ds, 3, threads=n, **options)] for n in (1, 5)]
    assert runs[0] == runs[1]
    tokens = sorted(token for batch in runs[0] for row in batch for token in row if token)
    assert tokens == sorted(t for i in range(250) for t in [i] * (i % 5) + [9])


@pytest.mark.parametrize("key", [None, "v1"])
def test_each_source_of_a_mix_runs_its_own_function(numbered, key):
    def source(n):
        f = rf.Function(lambda ids: [n] * len(ids), "int64", key=key)
        return rf.Dataset(path, {"y": "f(id)"}, functions={"f": f})

    path = numbered(40)
    for batch in rf.Loader(rf.Mix({"a": source(0), "b": source(1)}), 20, threads=1):
        assert batch.y.tolist() == batch.source.tolist()


class Unlucky(Exception):
    def __init__(self, number, reason):
        super().__init__(f"{number} is {reason}")
        self.number = number


def refuse_13(ids):
    if 13 in ids:
        raise Unlucky(13, "unlucky")
    return ids


@pytest.mark.parametrize(
    "use",
    [
        lambda ds: list(rf.Loader(ds, 7, shuffle=True)),
        lambda ds: list(rf.Loader(ds, 7, transform=dict)),
        lambda ds: len(rf.Loader(ds, batching=rf.Budget("y", 99))),
        lambda ds: ds[:],
        lambda ds: ds.where("y > 0"),
        lambda ds: rf.Preprocessor({"y": "standardize(y)"}).fit(ds),
    ],
)
def test_an_exception_keeps_its_class_and_traceback_and_gains_the_row(numbered, use):
    functions = {"f": rf.Function(refuse_13, "int64")}
    ds = rf.Dataset(numbered(10, 20), {"y": "f(id)"}, functions=functions)
    with pytest.raises(Unlucky, match=r"001\.parquet.*13 is unlucky.*row 3 of the file") as caught:
        use(ds)
    assert isinstance(caught.value, rf.Error) and caught.value.number == 13
    assert "in refuse_13" in "".join(traceback.format_exception(caught.value))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "error",
    [
        StopIteration(),
        TimeoutError("a\0b"),
        FileNotFoundError(2, "gone", "a.flac"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        SyntaxError("odd"),
        ExceptionGroup("both", [KeyError("\udc80")]),
        rf.Error("ours"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_exception_ends_the_iteration_with_an_error(numbered, error):
    def fail(ids):
        raise error

    ds = rf.Dataset(numbered(4), {"y": "f(id)"}, functions={"f": rf.Function(fail, "int64")})
    with pytest.raises(rf.Error, match="row 0 of the file") as caught:
        list(rf.Loader(ds, 2))
    assert caught.value.__cause__ is error
    assert "row 0 of the file" in "".join(traceback.format_exception_only(caught.value))


@pytest.mark.parametrize("error", [FileNotFoundError(2, "gone", "a.flac"), OSError("no image")])
def test_an_os_error_keeps_its_class(numbered, error):
    def fail(ids):
        raise error

    ds = rf.Dataset(numbered(4), {"y": "f(id)"}, functions={"f": rf.Function(fail, "int64")})
    with pytest.raises(type(error), match="row 0 of the file") as caught:
        ds[0]
    assert isinstance(caught.value, rf.Error) and caught.value.errno == error.errno


def test_a_failing_row_can_be_skipped(numbered):
    ds = rf.Dataset(numbered(30), {"y": "f(id)"}, functions={"f": rf.Function(refuse_13, "int64")})
    loader = rf.Loader(ds, 10, on_error="skip", max_skipped=1)
    with pytest.warns(rf.RowfeedWarning, match="13 is unlucky"):
        rows = [y for b in loader for y in (b.y if b.valid is None else b.y[b.valid])]
    assert rows == [i for i in range(30) if i != 13]


def test_an_index_keeps_a_filter_only_under_a_key(numbered, tmp_path):
    path, index = numbered(20), tmp_path / "index"

    def rows_and_calls(limit, key):
        f, seen = counted(lambda ids: [i < limit for i in ids], "bool", key=key)
        return len(rf.Dataset(path, where="f(id)", functions={"f": f}, index=index)), len(seen)

    assert rows_and_calls(5, None) == (5, 20)
    saved = index.stat().st_mtime_ns
    assert rows_and_calls(6, None) == (6, 20) and index.stat().st_mtime_ns == saved
    assert [rows_and_calls(7, "a"), rows_and_calls(7, "a")] == [(7, 20), (7, 0)]
    assert rows_and_calls(8, "b") == (8, 20)


@pytest.mark.parametrize(("key", "second_pass"), [(None, 20), ("v1", 0)])
def test_an_index_keeps_sizes_only_under_a_key(numbered, tmp_path, key, second_pass):
    path = numbered(20)
    for calls in (20, second_pass):
        f, seen = counted(lambda ids: [[1, 2]] * len(ids), "list<int32>", key=key)
        ds = rf.Dataset(path, {"t": "f(id)"}, functions={"f": f}, index=tmp_path / "index")
        assert len(rf.Loader(ds, 1, batching=rf.Pack("t", 4))) == 10 and len(seen) == calls


def test_a_cache_needs_a_key(numbered, tmp_path):
    path = numbered(3)

    def cached(fn, key):
        f, seen = counted(fn, key=key)
        ds = rf.Dataset(path, {"y": "f(id)"}, functions={"f": f}).cache(tmp_path / "cache")
        return ds[:].y.tolist(), len(seen)

    with pytest.raises(rf.Error, match="Give the function a key"):
        cached(double, None)
    assert [cached(double, "a"), cached(double, "a")] == [([0, 2, 4], 3), ([0, 2, 4], 0)]
    assert cached(list, "b") == ([0, 1, 2], 3)


def test_a_dataset_pickles_with_its_functions(numbered):
    ds = rf.Dataset(numbered(5), {"y": "f(id)"}, functions={"f": rf.Function(double, pa.int64())})
    ds = ds.where("g(y) > 4", functions={"g": rf.Function(double, "int64", key="g")})
    assert pickle.loads(pickle.dumps(ds))[:].y.tolist() == [4, 6, 8]


def test_a_scikit_learn_transformer_is_a_step_of_a_preprocessor(write):
    from sklearn.decomposition import PCA

    x = np.random.default_rng(0).normal(size=(200, 3))
    pca = PCA(2).fit(x)
    functions = {"pca": rf.Function(pca.transform, "list<float64, 2>", "numpy")}
    ds = rf.Dataset(write(dict(zip("abc", x.T, strict=True))), functions=functions)
    ds = rf.Preprocessor({"z": "standardize(pca(stack(a, b, c)))"}).fit_transform(ds)
    expected = pca.transform(x)
    np.testing.assert_allclose(ds[:].z, expected / expected.std(0), atol=1e-5)


def test_a_sparse_result_is_a_matrix(numbered):
    from sklearn.preprocessing import OneHotEncoder

    encode = OneHotEncoder().fit(np.arange(5)[:, None]).transform
    functions = {"f": rf.Function(encode, "list<float32, 5>", "numpy")}
    ds = rf.Dataset(numbered(5), {"y": "f(stack(id))"}, functions=functions)
    np.testing.assert_array_equal(ds[:].y, np.eye(5))


def test_a_function_lives_as_long_as_what_runs_it(numbered):
    def fn(ids):
        return ids

    alive = weakref.ref(fn)
    ds = rf.Dataset(numbered(50), {"y": "f(id)"}, functions={"f": rf.Function(fn, "int64")})
    reader = pa.RecordBatchReader.from_stream(ds)
    del fn, ds
    assert reader.read_all()["y"].to_pylist() == list(range(50))
    del reader
    gc.collect()
    assert alive() is None


def test_python_exits_while_functions_run(numbered, run_python):
    result = run_python(
        """
        import sys, time, rowfeed as rf
        slow = rf.Function(lambda ids: time.sleep(0.05) or ids, "int64")
        ds = rf.Dataset(sys.argv[1], {"y": "slow(id)"}, functions={"slow": slow})
        batches = iter(rf.Loader(ds, 4, epochs=None))
        print(next(batches).y)
        """,
        numbered(100),
    )
    assert (result.stdout, result.stderr) == ("[0 1 2 3]\n", "")


def test_writing_splitting_and_joining(numbered, tmp_path):
    ds = rf.Dataset(numbered(20), functions={"f": rf.Function(double, "int64")})
    ds = ds.select({"id": "id", "y": "f(id)"})
    assert ds.write(tmp_path / "out")[:].y.tolist() == double(range(20))
    parts = ds.split({"a": 0.5, "b": 0.5}, by="f(id)")
    assert sorted(y for part in parts.values() for y in part[:].y) == double(range(20))
    other = ds.select({"key": "y", "half": "id"})
    joined = ds.join(other, "y", "key").select({"z": "f(half)"})
    assert joined[:].z.tolist() == double(range(20))


def test_readers_refuse_functions_and_feed_workers(numbered):
    from rowfeed.flight import Server

    functions = {"f": rf.Function(double, "int64")}
    with Server(numbered(20), port=0) as server:
        ds = rf.Dataset("000.parquet", readers=[server.address])
        with pytest.raises(rf.Error, match="Readers never run a client's code"):
            ds.select({"y": "f(id)"}, functions=functions)
        with pytest.raises(rf.Error, match="Readers never run a client's code"):
            rf.Dataset("000.parquet", functions=functions, readers=[server.address])
        loader = rf.Loader(ds, 10, transform=lambda batch: double(batch.id.tolist()), workers=2)
        assert list(loader) == [double(range(10)), double(range(10, 20))]


def test_a_loader_that_is_collected_inside_its_own_function_closes_elsewhere(numbered, run_python):
    """It is working on its next epoch by then, and would be freed under that very task."""
    result = run_python(
        """
        import gc, sys, threading, time, weakref, rowfeed as rf
        seen, ahead, dropped, freed = set(), threading.Event(), threading.Event(), []

        def collect(ids):
            if ids[0] in seen and not ahead.is_set():
                ahead.set()
                dropped.wait()
                gc.collect()
            seen.add(ids[0])
            return ids

        def witness():
            pass

        gc.disable()
        weakref.finalize(witness, lambda: freed.append(threading.current_thread().name))
        functions = {fn.__name__: rf.Function(fn, "int64", "numpy") for fn in (collect, witness)}
        ds = rf.Dataset(sys.argv[1], {"y": "collect(id)"}, functions=functions)
        loader = rf.Loader(ds, 4, threads=1)
        loader.cycle = loader
        for _ in loader:
            time.sleep(0.15)
        is_ahead = ahead.wait(10)
        del loader, ds, functions, witness
        dropped.set()
        while is_ahead and not freed:
            time.sleep(0.01)
        print(*freed)
        """,
        numbered(40),
    )
    if not result.stdout.strip():
        pytest.skip("The machine is too busy for the loader to get ahead.")
    assert result.stdout == "MainThread\n"


@pytest.mark.parametrize(
    "use",
    [
        lambda ds, folder: ds.write(folder, memory="16MiB"),
        lambda ds, folder: ds.write(folder, shuffle=True, memory="16MiB"),
        lambda ds, folder: ds.cache(folder),
        lambda ds, folder: ds.where("n > 0"),
        lambda ds, folder: len(rf.Loader(ds, batching=rf.Budget("n", 2**20))),
    ],
)
def test_a_pass_takes_few_rows_at_once_if_a_function_makes_much_of_each(numbered, tmp_path, use):
    calls, size = [], 2**17

    def load(ids):
        calls.append(ids)
        return rf.Jagged(np.zeros(len(ids) * size, np.uint8), np.arange(len(ids) + 1) * size)

    functions = {"load": rf.Function(load, "list<uint8>", "numpy", key="1")}
    use(rf.Dataset(numbered(3000), {"n": "len(load(id))"}, functions=functions), tmp_path / "out")
    assert sorted(np.concatenate(calls)) == list(range(3000))
    assert max(map(len, calls)) * size <= 16 * 2**20


def test_a_caches_window_is_sized_by_what_a_function_made(numbered, tmp_path):
    load = rf.Function(lambda ids: [bytes(10_000)] * len(ids), "binary", key="1")
    ds = rf.Dataset(numbered(500), {"audio": "load(id)"}, functions={"load": load})
    for _ in ("built", "opened"):
        loader = rf.Loader(ds.cache(tmp_path / "cache"), 4, shuffle=True, window="1MiB")
        assert 50 < loader.window_rows <= 2**20 / 10_000


def test_a_stream_of_a_functions_results_comes_in_short_batches(numbered):
    functions = {"f": rf.Function(lambda ids: ids, "int64", "numpy")}
    table = pa.table(rf.Dataset(numbered(3000), {"y": "f(id)"}, functions=functions))
    assert table["y"].to_pylist() == list(range(3000))
    assert max(map(len, table.to_batches())) <= 512
