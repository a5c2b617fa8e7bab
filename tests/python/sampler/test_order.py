"""Every row once, ranks in step, a repeatable order, and how well it mixes."""

import math
import random
import shutil
import warnings

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


def epoch(ds, batch_size, world_size=1, **options):
    """Each rank's batches."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The epoch repeats")
        return [
            list(rf.Loader(ds, batch_size, rank=rank, world_size=world_size, **options))
            for rank in range(world_size)
        ]


def valid_ids(batch):
    return batch.id if batch.valid is None else batch.id[batch.valid]


def order(ds, batch_size=64, **options):
    return np.concatenate([batch.id for batch in rf.Loader(ds, batch_size, **options)])


def check_promises(ds, batch_size, world_size, remainder="keep", min_batch_size=1, **options):
    rows, step_rows = len(ds), world_size * batch_size
    steps = rows // step_rows if remainder == "drop" else math.ceil(rows / step_rows)
    options |= {"remainder": remainder, "min_batch_size": min_batch_size}
    if steps == 0:
        with pytest.raises(rf.Error, match="drop"):
            epoch(ds, batch_size, world_size, **options)
        return
    ranks = epoch(ds, batch_size, world_size, **options)
    assert [len(batches) for batches in ranks] == [steps] * world_size
    batches = [batch for batches in ranks for batch in batches]
    ids = np.concatenate([valid_ids(batch) for batch in batches])
    assert len(set(ids)) == len(ids) == (steps * step_rows if remainder == "drop" else rows)
    assert set(np.concatenate([batch.id for batch in batches])) <= set(range(rows))
    sizes = [batch.num_rows for batch in batches]
    if remainder == "keep":
        assert min_batch_size <= min(sizes) <= max(sizes) <= batch_size
        repeats = max(0, steps * world_size * min_batch_size - rows)
        assert sum(sizes) == rows + repeats
        assert all((batch.valid is not None) == (repeats > 0) for batch in batches)
    else:
        assert set(sizes) == {batch_size}
        assert all((batch.valid is not None) == (remainder == "pad") for batch in batches)
    if rows >= steps * world_size:
        assert all(len(valid_ids(batch)) > 0 for batch in batches)
    if not options.get("shuffle"):
        assert list(ids) == sorted(ids)


@pytest.mark.parametrize("batch_size", [4, 16])
@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_run_across_row_groups(numbered, batch_size, shuffle):
    (batches,) = epoch(rf.Dataset(numbered(100)), batch_size, shuffle=shuffle, window=30)
    assert {batch.num_rows for batch in batches[:-1]} == {batch_size}
    assert sorted(np.concatenate([batch.id for batch in batches])) == list(range(100))


@pytest.mark.parametrize("remainder", ["keep", "drop", "pad"])
@pytest.mark.parametrize(
    ("files", "world_size", "batch_size"),
    [
        ([10], 3, 8),
        ([15], 2, 4),
        ([17], 2, 4),
        ([5], 2, 1),
        ([3], 8, 4),
        ([40, 41], 5, 4),
        ([1000, 10, 333, 4000, 7], 4, 64),
    ],
)
def test_awkward_shapes(numbered, files, world_size, batch_size, remainder):
    ds = rf.Dataset(numbered(*files, row_group_size=100))
    for shuffle in (False, True, "global"):
        check_promises(ds, batch_size, world_size, remainder, shuffle=shuffle)


@pytest.mark.parametrize("seed", range(12))
def test_every_row_comes_once_and_ranks_keep_in_step(numbered, seed):
    rng = random.Random(seed)
    files = [rng.choice([0, 1, rng.randint(2, 200)]) for _ in range(rng.randint(0, 5))]
    ds = rf.Dataset(numbered(*files, rng.randint(1, 99), row_group_size=rng.randint(3, 80)))
    for _ in range(12):
        batch_size = rng.randint(1, 24)
        check_promises(
            ds,
            batch_size,
            rng.randint(1, 7),
            rng.choice(["keep", "drop", "pad"]),
            rng.choice([1, rng.randint(1, batch_size)]),
            shuffle=rng.random() < 0.7,
            seed=seed,
            window=rng.choice([1, rng.randint(2, 120), "1MiB"]),
            spread=rng.choice([None, rng.randint(1, 20)]),
            threads=rng.randint(1, 3),
        )


def test_repeats_are_warned_of(numbered):
    loader = rf.Loader(rf.Dataset(numbered(3)), 4, rank=7, world_size=8)
    with pytest.warns(UserWarning, match="repeats 5 rows"):
        (batch,) = loader
    assert list(batch.valid) == [False]


def test_padding_fills_up_the_batches_that_keep_gives(numbered):
    ds = rf.Dataset(numbered(53))
    kept, padded = (epoch(ds, 8, 3, shuffle=True, remainder=way) for way in ("keep", "pad"))
    for short, full in zip(kept, padded, strict=True):
        assert [list(batch.id) for batch in short] == [list(valid_ids(batch)) for batch in full]


def test_columns_stay_with_their_rows(write):
    ids = np.arange(150_000)
    short, long = [str(i) for i in ids], [f"{i:090}" for i in ids]
    columns = {"id": ids, "short": short, "long": long, "list": [[i] * (i % 4) for i in ids]}
    columns["holes"] = [None if i % 7 == 0 else i * 0.5 for i in ids]
    ds = rf.Dataset(write(columns, row_group_size=70_000))
    for batch_size, window in [(100, 20_000), (4096, 100_000), (50_000, 9_000)]:
        for batch in rf.Loader(ds, batch_size, shuffle=True, window=window, rank=1, world_size=2):
            assert list(batch.short) == [short[i] for i in batch.id]
            assert list(batch.long) == [long[i] for i in batch.id]
            assert np.array_equal(batch["list"].values, np.repeat(batch.id, batch.id % 4))
            holes = np.where(batch.id % 7 == 0, np.nan, batch.id * 0.5)
            assert np.array_equal(batch.holes, holes, equal_nan=True)


@pytest.mark.parametrize("seed", range(8))
def test_many_flat_columns_stay_with_their_rows(write, seed):
    rng = np.random.default_rng(seed)
    rows, fields, arrays = int(rng.integers(1, 40_000)), [], []
    for i in range(rng.integers(20, 70)):
        dtype = rng.choice(["i4", "f4", "u8", "f8", "M8[us]", "i2"])
        nullable = seed % 2 == 1 and rng.random() < 0.7
        nulls = rng.random(rows) < rng.choice([0, 0.0001, 0.3, 1]) if nullable else None
        arrays.append(pa.array(rng.integers(30_000, size=rows).astype(dtype), mask=nulls))
        fields.append(pa.field(f"c{i}", arrays[-1].type, nullable))
    table = pa.table(arrays, pa.schema(fields)).append_column("id", [np.arange(rows)])
    path = write(table, row_group_size=25_000)
    ds = rf.Dataset(path) if seed < 6 else rf.Dataset.from_arrow(table)
    options = {"shuffle": True, "window": int(rng.integers(1000, 60_000)), "format": "arrow"}
    ranks = epoch(ds, int(rng.choice([77, 1000, 20_000])), 1 + seed % 3, **options)
    found = pa.Table.from_batches(batch for batches in ranks for batch in batches)
    assert found.sort_by("id").equals(table)


def test_the_order_ignores_threads_format_shape_and_place(numbered, tmp_path):
    folder = numbered(90_000, 7, 50_000, row_group_size=20_000)
    options = {"shuffle": True, "seed": 3, "window": 45_000}
    expected = order(rf.Dataset(folder), threads=1, **options)
    ds = rf.Dataset(shutil.move(folder, tmp_path / "moved"))
    assert np.array_equal(order(ds, 5000, threads=5, **options), expected)
    arrow = rf.Loader(ds, 999, format="arrow", **options)
    assert np.array_equal(np.concatenate([batch["id"] for batch in arrow]), expected)
    ranks = epoch(ds, 512, 3, **options)
    assert np.array_equal(np.concatenate([b.id for batches in ranks for b in batches]), expected)


def test_seed_and_epoch_change_the_order(numbered):
    ds = rf.Dataset(numbered(4000, row_group_size=500))
    loader = rf.Loader(ds, 4000, shuffle=True, window=400)
    (first,), (second,) = loader, loader
    other = order(ds, shuffle=True, window=400, seed=1)
    for ids in (second.id, other):
        assert np.mean(ids == first.id) < 0.01
        assert len(set(ids[:400]) & set(first.id[:400])) < 200


def label_distance(labels, size, count):
    """The mean total variation between the labels of runs of `size` rows and an even mix."""
    runs = labels[: len(labels) // size * size].reshape(-1, size)
    shares = np.stack([np.bincount(run, minlength=count) for run in runs]) / size
    return np.abs(shares - 1 / count).sum(axis=1).mean() / 2


@pytest.mark.parametrize("count", [8, 100])
@pytest.mark.parametrize("window", [8_000, 50_000, "256MiB"])
def test_files_sorted_by_label_give_mixed_batches(write, count, window):
    rows = 400_000 // count
    for label in range(count):
        path = write({"id": np.arange(rows) + label * rows}, f"labels/{label:03}.parquet")
    labels = order(rf.Dataset(path.parent), 1024, shuffle=True, window=window) // rows
    perfect = np.random.default_rng(0).permutation(labels)
    for size in (1024, 256):
        assert label_distance(labels, size, count) < 1.1 * label_distance(perfect, size, count)


@pytest.mark.parametrize("spread", [None, 8, 20])
def test_each_window_holds_its_share_of_files_of_any_size(numbered, spread):
    sizes = np.array([40_000, 1000, 33_300, 25_000, 700, 1200, 50_000, 8800])
    ds = rf.Dataset(numbered(*sizes, row_group_size=7000))
    files = np.searchsorted(
        sizes.cumsum(), order(ds, 4096, shuffle=True, window=16_000, spread=spread), "right"
    )
    for window in files.reshape(10, -1):
        assert np.bincount(window, minlength=8) == pytest.approx(sizes / 10, rel=0.01, abs=3)


def test_one_window_is_a_uniform_shuffle(numbered):
    loader = rf.Loader(rf.Dataset(numbered(300)), 300, shuffle=True, epochs=1500)
    counts = np.zeros((10, 10))
    for batch in loader:
        np.add.at(counts, (np.arange(300) // 30, batch.id // 30), 1)
    chi_square = ((counts - 4500) ** 2 / 4500).sum()
    assert 45 < chi_square < 130  # 81 degrees of freedom


def test_a_rank_reads_its_share_and_a_window(write):
    rng = np.random.default_rng(0)
    for i in range(8):
        columns = {"id": rng.integers(1 << 60, size=50_000)}
        path = write(columns, f"wide/{i}.parquet", use_dictionary=False, row_group_size=2000)
    ds, size = rf.Dataset(path.parent), 8 * path.stat().st_size
    for rank in (0, 3, 7):
        loader = rf.Loader(ds, 500, shuffle=True, window=16_000, spread=4, rank=rank, world_size=8)
        assert sum(batch.num_rows for batch in loader) == 50_000
        assert size / 8.2 < loader.stats()["bytes_read"] < size * (1 / 8 + 2 / 25 + 8 / 200)


def test_global_shuffle_ignores_the_row_groups(numbered, tmp_path):
    ds = rf.Dataset(numbered(3000, 2000, row_group_size=700))
    expected = order(ds, shuffle="global")
    assert sorted(expected) == list(range(5000))
    assert abs(np.corrcoef(expected, np.arange(5000))[0, 1]) < 0.05
    for other in (ds.cache(tmp_path / "cache"), rf.Dataset.from_arrow(ds)):
        assert np.array_equal(order(other, shuffle="global", window=10), expected)


@pytest.mark.parametrize("options", [{"shuffle": "global"}, {"sample_weights": "id"}])
def test_scattered_orders_need_the_rows_in_memory(numbered, options):
    with pytest.raises(rf.Error, match=r"window.*cache"):
        order(rf.Dataset(numbered(500)), window=100, **options)


def test_sample_weights_set_each_rows_chance(write):
    ids = np.arange(20_000)
    ds = rf.Dataset(write({"id": ids, "weight": ids % 4}))
    drawn = order(ds, sample_weights="weight")
    assert len(drawn) == len(ds)
    shares = np.bincount(drawn % 4) / len(ds)
    assert shares[0] == 0
    assert shares == pytest.approx(np.arange(4) / 6, abs=0.015)
    ranks = epoch(ds, 64, 3, sample_weights=ids % 4)
    assert np.array_equal(np.concatenate([b.id for batches in ranks for b in batches]), drawn)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "row 1"),
        ([1, 1, np.nan], "row 2"),
        ([np.inf, 1, 1], "row 0"),
        ([0, 0, 0], "zero"),
        ([1, 1], "3 rows"),
        ("di", 'selected.*"id"'),
    ],
)
def test_bad_sample_weights_are_refused(numbered, weights, message):
    with pytest.raises(rf.Error, match=message):
        rf.Loader(rf.Dataset(numbered(3)), 2, sample_weights=weights)
