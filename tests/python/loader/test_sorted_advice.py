"""The warning of data that is sorted into more runs than a shuffle mixes."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf

ROWS = np.arange(20_000)
NARROW = {"shuffle": True, "window": 1000, "spread": 8}


def warned(ds, **options):
    loader = rf.Loader(ds, 100, **NARROW | options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            next(iter(loader))
    return [str(found.message) for found in caught]


@pytest.mark.parametrize(
    "label",
    [ROWS // 10, -(ROWS // 130), np.char.add("n", (1000 + ROWS // 130).astype(str))],
    ids=["fine", "falling", "names"],
)
def test_sorted_labels_are_warned_of_once(write, label):
    ds = rf.Dataset(write({"id": ROWS, "label": label}, row_group_size=50))
    (message,) = warned(ds)
    assert f'sorted by "label" into about {len(set(label))} runs' in message
    assert "rowfeed write --shuffle" in message
    assert warned(ds, shards=4)
    assert not warned(ds.select("id"))
    assert not warned(ds.where("id < 1200"), window=1100)
    for options in [
        {"window": 20_000},
        {"spread": 2000},
        {"shuffle": False},
        {"shuffle": "global", "window": 20_000},
    ]:
        assert not warned(ds, **options)
    assert not warned(ds, batching=rf.Groups("label"), window=2000)


def test_partition_folders_are_runs(write, tmp_path):
    for label in range(40):
        write({"x": np.random.default_rng(label).random(200)}, f"data/label={label}/0.parquet")
    ds = rf.Dataset(tmp_path / "data")
    assert "about 40 runs" in warned(ds)[0]
    assert not warned(ds.write(tmp_path / "shuffled", shuffle=True))


@pytest.mark.parametrize(
    "values",
    [
        ROWS,
        ROWS * 1000 + 7,
        ROWS / 3,
        np.char.add("id", (10**6 + ROWS).astype(str)),
        pa.array(ROWS // 30, pa.timestamp("ms")),
        1_700_000_000 + ROWS // 30,
        1_700_000_000_000 + ROWS // 300 * 1000,
        ROWS // 5000,
        ROWS % 100,
    ],
)
def test_harmless_columns_are_not(write, values):
    assert not warned(rf.Dataset(write({"x": values}, row_group_size=100)))
