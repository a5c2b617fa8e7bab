"""A ranking model's inputs, in one shuffled epoch: features from hourly logs, and a join."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import CORES, call, consume, versus

BATCH, BUCKETS = 4096, 100_000
HOURS, HOUR_ROWS = 960, 4000
ITEMS, EVENT_FILES, EVENT_ROWS = 3_000_000, 16, 500_000

FEATURES = {
    "label": "label",
    "item": f"hash(item, {BUCKETS})",
    "cross": f"hash(lower(country), item, {BUCKETS})",
    "hour": "hour(ts)",
    "ctr": "features['ctr']",
    "price": "case when price > 100 then 100.0 else price end",
}


def skus(numbers):
    return pc.binary_join_element_wise("sku", pa.array(numbers).cast(pa.string()), "-")


def write_logs(folder):
    """Small files as Spark writes them, with a map, strings and INT96 timestamps."""
    rng, n = np.random.default_rng(0), HOUR_ROWS
    keys = pa.array(np.tile(["cvr", "ctr", "pop", "age"], n))
    offsets = np.arange(0, 4 * n + 1, 4, np.int32)
    for hour in range(HOURS):
        table = {
            "label": rng.integers(0, 2, n, np.int32),
            "item": skus(rng.zipf(1.2, n) % 20_000),
            "country": rng.choice(["DE", "us", "Fr", "JP", "br"], n),
            "ts": (1_772_323_200 + hour * 3600 + rng.integers(0, 3600, n)).astype("datetime64[s]"),
            "price": rng.lognormal(3, 1, n),
            "features": pa.MapArray.from_arrays(offsets, keys, rng.random(4 * n)),
        }
        path = folder / f"day={hour // 24:02}/part-{hour % 24:05}.snappy.parquet"
        path.parent.mkdir(exist_ok=True)
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(pa.table(table), path, **options)


def polars_features(files):
    import polars as pl

    item = pl.col("item")
    return pl.read_parquet(files).select(
        "label",
        item=item.hash() % BUCKETS,
        cross=pl.struct(pl.col("country").str.to_lowercase(), item).hash() % BUCKETS,
        hour=pl.col("ts").dt.hour(),
        ctr=pl.col("features").map.get("ctr"),
        price=pl.col("price").clip(upper_bound=100),
    )


def rows_to_numpy(frame):
    return min(len(column.to_numpy()) for column in frame.sample(fraction=1.0, shuffle=True))


def logs_with_rowfeed(folder):
    import rowfeed as rf

    return consume(
        lambda: rf.Loader(rf.Dataset(folder, FEATURES), BATCH, shuffle=True), lambda b: b.num_rows
    )


def logs_with_polars(folder):
    import polars  # noqa: F401  Imports are not timed.

    def load(day):
        return rows_to_numpy(polars_features(day / "*.parquet"))

    with ThreadPoolExecutor(CORES) as pool:
        return consume(lambda: pool.map(load, sorted(Path(folder).glob("day=*"))), int)


def logs(bench):
    import rowfeed as rf
    from workloads import once

    folder = once(bench.data / "logs", write_logs)
    ours = rf.Dataset(folder / "day=00", FEATURES)[:]
    theirs = polars_features(folder / "day=00/*.parquet")
    for name in ["label", "hour", "ctr", "price"]:  # Each library has its own hash.
        np.testing.assert_array_equal(ours[name], theirs[name], f"logs: {name}")
    runs = bench.race(
        rowfeed=call(logs_with_rowfeed, folder), polars=call(logs_with_polars, folder)
    )
    yield versus("logs: epoch", runs, 2.5)


def write_shop(folder):
    """Events pick items uniformly, which is the worst case for caches. A tenth are unknown."""
    rng = np.random.default_rng(0)
    items = {
        "sku": skus(rng.permutation(ITEMS) * 1009),
        "price": rng.lognormal(3, 1, ITEMS),
        "rating": rng.random(ITEMS, np.float32),
        "age": rng.random(ITEMS, np.float32),
    }
    pq.write_table(pa.table(items), folder / "items.parquet")
    (folder / "events").mkdir()
    for k in range(EVENT_FILES):
        events = {
            "sku": skus(rng.integers(0, ITEMS * 10 // 9, EVENT_ROWS) * 1009),
            "label": rng.integers(0, 2, EVENT_ROWS, np.int32),
        }
        pq.write_table(pa.table(events), folder / f"events/{k:02}.parquet")


def rowfeed_joined(folder, events):
    import rowfeed as rf

    joined = rf.Dataset(f"{folder}/{events}").join(rf.Dataset(f"{folder}/items.parquet"), "sku")
    return joined.select(["label", "price", "rating", "age"])


def polars_joined(folder, events, **options):
    import polars as pl

    items = pl.scan_parquet(f"{folder}/items.parquet")
    joined = pl.scan_parquet(f"{folder}/{events}").join(items, "sku", "left", **options)
    return joined.drop("sku").collect()


def join_with_rowfeed(folder):
    import rowfeed as rf

    return consume(
        lambda: rf.Loader(rowfeed_joined(folder, "events"), BATCH, shuffle=True),
        lambda batch: batch.num_rows,
    )


def join_with_polars(folder):
    """One join of everything in memory, so its table is built once. It does not shuffle."""
    import polars  # noqa: F401  Imports are not timed.

    return consume(lambda: [polars_joined(folder, "events/*.parquet")], len)


def join(bench):
    from workloads import once

    folder = once(bench.data / "shop", write_shop)
    ours = rowfeed_joined(folder, "events/00.parquet")[:]
    for column in polars_joined(folder, "events/00.parquet", maintain_order="left"):
        np.testing.assert_array_equal(ours[column.name], column.to_numpy(), f"join: {column.name}")
    runs = bench.race(
        rowfeed=call(join_with_rowfeed, folder), polars=call(join_with_polars, folder)
    )
    yield versus("join: 3 million string keys, and an epoch", runs, 1)


BENCHMARKS = {"logs": logs, "join": join}
