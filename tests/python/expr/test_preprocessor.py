"""Preprocessors as objects: passes, repeatability, transformed datasets, JSON and bad input."""

import json
import pickle
import time

import numpy as np
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import rowfeed as rf
from paths import GOLDEN
from rowfeed._progress import Progress
from rowfeed.flight import Server

COLUMNS = {
    "x": "standardize(impute(x, 'median'))",
    "code": "encode(tag)",
    "bin": "quantile_bins(id, 4)",
}


def dataset(**columns):
    return rf.Dataset.from_arrow(pa.table(columns))


@pytest.fixture
def path(write):
    ids = np.arange(600)
    x = pa.array(np.sin(ids), mask=ids % 7 == 0)
    return write({"id": ids, "x": x, "tag": [f"t{i % 5}" for i in ids]}, row_group_size=50)


@pytest.fixture
def prep(path):
    return rf.Preprocessor(COLUMNS).fit(rf.Dataset(path))


def batches(loader):
    return [batch.to_pydict() for batch in loader]


def test_columns_are_replaced_in_place_or_added():
    ds = dataset(a=[1, 3], b=["x", "y"], c=[5, 6])
    prep = rf.Preprocessor({"new": "a * 10", "a": "min_max(a)"})
    assert not prep.is_fitted
    assert prep.fit(ds) is prep
    assert repr(prep) == "<rowfeed.Preprocessor, fitted: new, a>"
    assert list(pa.table(prep.transform(ds)).to_pydict().items()) == [
        ("a", [0, 1]),
        ("b", ["x", "y"]),
        ("c", [5, 6]),
        ("new", [10, 30]),
    ]


def test_a_fit_sees_the_dataset_s_filter_expressions_and_tables(path):
    tables = {"prices": np.arange(600.0) * 2}
    ds = rf.Dataset(path, {"n": "id + 1"}, "id < 3", tables=tables)
    prep = rf.Preprocessor({"y": "max_abs(lookup(n, prices))"}).fit(ds)
    assert prep.transform(ds).column("y").tolist() == [2 / 6, 4 / 6, 1]
    with pytest.raises(ValueError, match='column "y".*no table "prices"'):
        prep.transform(dataset(n=[1]))


def test_fitting_again_leaves_earlier_datasets_alone():
    first, second = dataset(a=[0, 2]), dataset(a=[0, 4])
    prep = rf.Preprocessor.from_json(rf.Preprocessor({"a": "max_abs(a)"}).fit(first).to_json())
    before = prep.transform(first)
    assert prep.columns == {"a": "max_abs(a)"}
    assert prep.fit(second).transform(first).column("a").tolist() == [0, 0.5]
    assert before.column("a").tolist() == [0, 1]


def test_the_fit_is_the_same_for_any_threads_and_layout(write):
    rng, rows = np.random.default_rng(0), 300_000
    lengths = rng.integers(0, 5, rows)
    table = pa.table(
        {
            "x": pa.array(1e9 + rng.lognormal(size=rows), mask=rng.random(rows) < 0.2),
            "k": rng.integers(0, 5000, rows),
            "l": pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], rng.random(lengths.sum())),
        }
    )
    prep = rf.Preprocessor(
        {
            "a": "standardize(x) + robust(x) + min_max(x)",
            "b": "encode(k) + impute(k, 'most_frequent')",
            "c": "quantile_bins(l, 50)",
            "d": "robust(stack(x, k))",
        }
    )
    options = {"compression": "none", "use_dictionary": False}
    for name, start, stop in [("a", 0, 77), ("b", 77, 123_457), ("c", 123_457, rows)]:
        parts = write(table[start:stop], f"parts/{name}.parquet", row_group_size=9001, **options)
    expected = prep.fit(rf.Dataset.from_arrow(table), threads=1).to_json()
    for threads in (1, 5, 64):
        assert prep.fit(rf.Dataset(parts.parent), threads=threads).to_json() == expected


@pytest.fixture
def stored(path):
    MemoryFileSystem().pipe_file("/to-fit/data.parquet", path.read_bytes())
    yield rf.Dataset("memory://to-fit/data.parquet")
    MemoryFileSystem().rm("/to-fit", recursive=True)


def watch_reads(monkeypatch, watcher):
    read = MemoryFileSystem.cat_file

    def watched(*args, **options):
        data = read(*args, **options)
        watcher(len(data))
        return data

    monkeypatch.setattr(MemoryFileSystem, "cat_file", watched)


def test_only_a_form_within_a_form_takes_another_pass(stored, monkeypatch):
    reads = []
    watch_reads(monkeypatch, reads.append)

    def bytes_to_fit(**columns):
        reads.clear()
        rf.Preprocessor(columns).fit(stored).transform(stored)
        return sum(reads)

    once = bytes_to_fit(a="min_max(x)")
    assert once > 0
    assert bytes_to_fit(a="log(x)") == 0
    assert bytes_to_fit(a="robust(x) + standardize(x)", b="encode(x)", c="impute(x)") == once
    assert bytes_to_fit(a="robust(impute(x))", b="max_abs(min_max(x))") == 2 * once


def test_a_slow_fit_shows_progress_and_can_be_interrupted(stored, monkeypatch):
    reports = []

    def report(progress, stage, done, total):
        reports.append((stage, total))
        if stage == "fitting, pass 2":
            raise KeyboardInterrupt

    watch_reads(monkeypatch, lambda size: time.sleep(0.15))
    monkeypatch.setattr(Progress, "__call__", report)
    prep = rf.Preprocessor({"x": "robust(impute(x))"})
    with pytest.raises(KeyboardInterrupt):
        prep.fit(stored)
    assert (reports[0], reports[-1]) == (("fitting", 600), ("fitting, pass 2", 600))
    assert not prep.is_fitted


def test_a_transformed_dataset_is_an_ordinary_one(path, prep, tmp_path):
    ds = prep.transform(rf.Dataset(path))
    table = pa.table(ds)
    options = {"batch_size": 64, "shuffle": True, "window": 200, "format": "arrow"}
    shuffled = pa.Table.from_batches(rf.Loader(ds, **options))
    assert shuffled != table
    assert shuffled.sort_by("id") == table

    loader, resumed = rf.Loader(ds, **options), rf.Loader(ds, **options)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert pa.Table.from_batches(resumed) == shuffled[64:]

    assert pa.table(pickle.loads(pickle.dumps(ds))) == table
    assert pa.table(pickle.loads(pickle.dumps(prep)).transform(rf.Dataset(path))) == table
    assert ds.where("code = 2 and bin = 0").column("id").tolist() == list(range(1, 150, 5))
    assert pa.table(ds.cache(tmp_path / "cache")) == table


def test_a_cache_tells_fits_apart(path, prep, tmp_path):
    ds = rf.Dataset(path)
    assert rf.Preprocessor(COLUMNS).fit(ds.cache(tmp_path / "raw")).to_json() == prep.to_json()
    other = rf.Preprocessor(COLUMNS).fit(ds.where("id < 100"))
    for fit in (prep, other):
        assert pa.table(fit.transform(ds).cache(tmp_path / "cache")) == pa.table(fit.transform(ds))
    assert pa.table(prep.transform(ds)) != pa.table(other.transform(ds))


def test_through_a_reader(path, prep):
    options = {"batch_size": 100, "shuffle": True, "format": "arrow"}
    with Server(path.parent, port=0) as reader:
        remote = rf.Dataset(path.name, readers=reader.address)
        assert rf.Preprocessor(COLUMNS).fit(remote).to_json() == prep.to_json()
        expected = batches(rf.Loader(prep.transform(rf.Dataset(path)), **options))
        assert batches(rf.Loader(prep.transform(remote), **options)) == expected
        with pytest.raises(rf.Error, match='column "y".*no column "nope"'):
            rf.Preprocessor({"y": "encode(nope)"}).fit(remote)


@pytest.mark.parametrize("saved", sorted(GOLDEN.glob("preprocessor-*.json")), ids=lambda p: p.stem)
def test_saved_preprocessors_keep_their_meaning(saved):
    """These files never change: a new version of the format adds its own."""
    rows = json.loads((GOLDEN / "preprocessed-rows.json").read_text())
    ds = dataset(**rows["input"]).select(rows["columns"])
    table = pa.table(rf.Preprocessor.from_json(saved.read_bytes()).transform(ds))
    for name, (kind, values) in rows["output"].items():
        assert (name, str(table[name].type), table[name].to_pylist()) == (name, kind, values)


def test_the_current_version_has_a_saved_preprocessor(prep):
    assert (GOLDEN / f"preprocessor-v{json.loads(prep.to_json())['version']}.json").exists()


# Bad input


def edited(text, **members):
    return json.dumps(json.loads(text) | members)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: edited(text, version=99), "newer rowfeed.*version is 99.*Upgrade"),
        (lambda text: edited(text, version="1"), 'damaged.*"version"'),
        (lambda text: edited(text, columns={}), 'damaged.*"columns"'),
        (lambda text: edited(text, columns=[{"name": "x"}]), 'damaged.*"columns"'),
        (lambda text: edited(text, columns=[]), "checksum"),
        (lambda text: text.replace("'t3'", "'t9'"), "checksum"),
        (lambda text: text.encode().replace(b"'t3'", b"'t\xff'"), "checksum"),
        (lambda text: text.replace("'t3'", "'t3\\u0000'"), "damaged"),
        (lambda text: text[:-20], "damaged.*not valid JSON"),
        (lambda text: text + "\0", "NUL"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 10_000, "nested"),
        (lambda text: '{"version": 1}', "not a fitted preprocessor"),
        (json.loads, "needs the text"),
    ],
)
def test_damaged_json_is_refused(prep, damage, message):
    with pytest.raises(ValueError, match=message) as caught:
        rf.Preprocessor.from_json(damage(prep.to_json()))
    assert isinstance(caught.value, rf.Error)


def test_no_changed_character_changes_the_result(prep):
    text = prep.to_json()
    for at in range(len(text)):
        with pytest.raises(rf.Error):
            rf.Preprocessor.from_json(
                text[:at] + ("7" if text[at] != "7" else "8") + text[at + 1 :]
            )


def test_an_unfitted_preprocessor_is_refused(path):
    prep = rf.Preprocessor(COLUMNS)
    with pytest.raises(rf.Error, match="not fitted. Call fit"):
        prep.transform(rf.Dataset(path))
    with pytest.raises(rf.Error, match="not fitted"):
        prep.to_json()
    for expression in ("standardize(x)", "robust(x, scale=2)", "encode(tag)"):
        with pytest.raises(rf.Error, match="must be fitted.*Preprocessor"):
            rf.Dataset(path, {"y": expression})


def test_bad_arguments(prep):
    for columns in (["x"], {"x": 1}, None):
        with pytest.raises(TypeError, match="dict from name to expression"):
            rf.Preprocessor(columns)
    with pytest.raises(rf.Error, match='column "y": at position 14: expected'):
        rf.Preprocessor({"y": "standardize(x"})
    with pytest.raises(TypeError, match="fit needs a Dataset, not str"):
        prep.fit("data.parquet")
    with pytest.raises(TypeError, match="transform needs a Dataset"):
        prep.transform(pa.table({"x": [1]}))
    with pytest.raises(rf.Error, match="threads must be at least 1"):
        prep.fit(dataset(x=[1]), threads=0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("standardise(n)", 'no function "standardise".*standardize'),
        ("standardize(nn)", 'no column "nn".*"n"'),
        ("standardize(s)", r"standardize needs numbers, but got s \(string\)"),
        ("impute(s)", "impute needs numbers"),
        ("impute(n, 'mode')", "'mean' or 'median' or 'most_frequent'"),
        ("encode(record)", "encode needs numbers, strings or times"),
        ("quantile_bins(n)", "lacks its argument n"),
        ("quantile_bins(n, 0)", "from 1 to the limit of 4096"),
        ("standardize(log(n))", "cannot fit standardize: some values are infinite.*clip"),
        ("min_max(log(n))", "infinite"),
        ("impute(log(n))", "infinite"),
        ("one_hot(n)", "cannot fit one_hot.*vocabulary limit of 65536.*hash"),
        ("robust(pad([1.0], 1025))", "limit of 1024 columns"),
        ("encode(far)", "out of the range that can be saved.*cast"),
        ("max_abs(lookup(n, [1, 2]))", "lookup got 2"),
    ],
)
def test_a_bad_fit_names_the_column(expression, message):
    rows = 65_537
    ds = dataset(
        n=np.arange(rows),
        s=pa.repeat("a", rows),
        record=pa.repeat({"a": 1}, rows),
        far=pa.repeat(pa.scalar(2**62, pa.timestamp("ms")), rows),
    )
    prep = rf.Preprocessor({"fine": "min_max(n)", "y": expression})
    with pytest.raises(rf.Error, match=f'column "y": .*{message}'):
        prep.fit(ds)
    assert not prep.is_fitted


def test_a_vocabulary_past_the_limit():
    with pytest.raises(ValueError, match='column "y".*vocabulary limit of 4194304'):
        rf.Preprocessor({"y": "encode(n)"}).fit(dataset(n=np.arange(2**22 + 1, dtype=np.int32)))


def test_no_rows(path, prep):
    nothing = rf.Dataset(path, where="id < 0")
    before = prep.to_json()
    with pytest.raises(rf.Error, match="no rows"):
        prep.fit(nothing)
    assert prep.to_json() == before
    assert len(prep.transform(nothing)) == 0


def test_a_dataset_that_does_not_suit_the_fit(prep):
    with pytest.raises(KeyError, match='column "code".*no column "tag"'):
        prep.transform(dataset(id=[1], x=[1.0]))
    with pytest.raises(ValueError, match=r'column "code".*tag \(int64\)'):
        prep.transform(dataset(id=[1], x=[1.0], tag=[1]))
