"""What shards give: little reading on many ranks, batches that are well mixed, and large mixes."""

import itertools
import json
import statistics

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import jobs
import rowfeed as rf
from measure import Result, call, consume
from throughput import long_epoch
from workloads import clicks, files_in, once, popular

MOST_SAMPLED_RANKS = 8
CLASSES, CLASS_ROWS, IMAGE_BYTES = 1000, 100, 110_000


def linked(data, name, count, make_table):
    """A folder with one file under many names."""

    def fill(folder):
        pq.write_table(make_table(np.random.default_rng(0)), first := folder / "part-00000.parquet")
        for k in range(1, count):
            (link := folder / f"part-{k:05}.parquet").unlink(missing_ok=True)
            link.hardlink_to(first)

    return once(data / name, fill)


def bytes_of_all_ranks(folder, ranks, **options):
    """Estimated from evenly spaced ranks."""
    ds, read = rf.Dataset(folder, **options), []
    for rank in np.unique(np.linspace(0, ranks - 1, min(ranks, MOST_SAMPLED_RANKS)).astype(int)):
        loader = rf.Loader(
            ds, global_batch_size=65_536, shuffle=True, format="arrow", rank=rank, world_size=ranks
        )
        for _ in loader:
            pass
        read.append(loader.stats()["bytes_read"])
    return statistics.mean(read) * ranks


def read_once(bench):
    folder = linked(bench.data, "thousand-files", 1000, lambda rng: pa.table(clicks(rng, 50_000)))
    size = sum(path.stat().st_size for path in files_in(folder))
    for ranks in [1, 8, 64, 1024]:
        ratio = bytes_of_all_ranks(folder, ranks) / size
        yield Result(
            f"1,000 files on {ranks:,} ranks: bytes read over the data's", ratio, at_most=1.5
        )


def one_rank(bench):
    case = long_epoch("clicks", bench)
    runs = bench.race(
        shards=call(jobs.epoch, *case, global_batch=True), none=call(jobs.epoch, *case)
    )
    for key, words in [("wall_s", "time"), ("added_mib", "memory")]:
        ratio = runs["shards"][key] / runs["none"][key]
        yield Result(
            f"one rank: {words} with shards over that without", ratio, at_most=1.1, runs=runs
        )


def sorted_images(folder):
    """ImageNet's layout: one class after another, in row groups of 100. The files take 11 GB."""
    rng = np.random.default_rng(0)
    images = pa.array([rng.bytes(size) for size in rng.integers(0, 2 * IMAGE_BYTES, CLASS_ROWS)])
    for k, labels in enumerate(np.array_split(np.arange(CLASSES), 25)):
        groups = [
            pa.table(
                {"image": images.take(rng.permutation(CLASS_ROWS)), "label": np.full(CLASS_ROWS, c)}
            )
            for c in labels
        ]
        path = folder / f"train-{k:05}.parquet"
        pq.write_table(pa.concat_tables(groups), path, row_group_size=CLASS_ROWS)


def labels_of(folder, rank, ranks, steps):
    loader = rf.Loader(
        rf.Dataset(folder), global_batch_size=256, shuffle=True, rank=rank, world_size=ranks
    )
    labels = []
    figures = consume(
        lambda: itertools.islice(loader, steps),
        count=lambda batch: labels.append(batch.label.tolist()) or batch.num_rows,
    )
    return figures | {"labels": labels, "bytes_read": loader.stats()["bytes_read"]}


def sorted_classes(bench):
    folder = once(bench.data / "sorted-images", sorted_images)
    size = sum(path.stat().st_size for path in files_in(folder))
    for ranks in [1, 8]:
        runs = [call(labels_of, folder, rank, ranks, None)() for rank in range(ranks)]
        steps = [set().union(*step) for step in zip(*(run["labels"] for run in runs), strict=True)]
        what = f"1,000 sorted classes on {ranks} rank{'s' * (ranks > 1)}"
        yield Result(
            f"{what}: classes in a batch of 256", statistics.mean(map(len, steps[:-1])), "", 180
        )
        fewest = min(len(set().union(*steps[i : i + 20])) for i in range(len(steps) - 20))
        yield Result(f"{what}: fewest in 20 steps", fewest, "", at_least=800)
        read = sum(run["bytes_read"] for run in runs) / size
        yield Result(f"{what}: bytes read over the data's", read, at_most=1.5)
        in_flight = 8 * 256 / ranks * IMAGE_BYTES / 2**20
        memory = (max(run["added_mib"] for run in runs) - in_flight) / 256
        yield Result(f"{what}: a rank's windows, beside 8 batches", memory, at_most=3)


def narrow_table(rng, rows=200_000):
    return pa.table(
        {"row": np.arange(rows), "x": rng.random(rows), "y": popular(rng, rows, 50_000)}
    )


def large_mix(folder, unequal, resumes):
    sources = {f"source {i}": rf.Dataset(folder) for i in range(500)}
    mix = rf.Mix(
        sources, {name: 1 / (1 + i) ** 2 if unequal else 1 for i, name in enumerate(sources)}
    )
    loader = rf.Loader(mix, global_batch_size=1024, shuffle=True, window="64MiB")
    if resumes:
        earlier = rf.Loader(mix, global_batch_size=1024, shuffle=True, window="64MiB")
        earlier.skip(len(earlier) // 3)
        loader.load_state_dict(earlier.state_dict())
    figures = consume(lambda: itertools.islice(loader, 1))
    state = json.dumps(loader.state_dict())
    return figures | {"gb": loader.stats()["bytes_read"] / 1e9, "kb": len(state) / 1e3}


def many_sources(bench):
    folder = linked(bench.data, "narrow", 10, narrow_table)
    cases = {
        "": (False, False),
        ", unequal": (True, False),
        ", resumed": (False, True),
        ", unequal and resumed": (True, True),
    }
    runs = bench.race(**{name: call(large_mix, folder, *case) for name, case in cases.items()})
    targets = [
        ("gb", "read", "GB", 1),
        ("cpu_s", "CPU time", "s", 2),
        ("added_mib", "memory", "MiB", 300),
        ("kb", "state", "kB", 16),
    ]
    for (name, run), (key, words, unit, most) in itertools.product(runs.items(), targets):
        yield Result(f"500 sources{name}, first batch: {words}", run[key], unit, at_most=most)


def mixed_epoch(files, sources):
    parts = {str(k): rf.Dataset(files[k::sources]) for k in range(sources)}
    data = rf.Mix(parts) if sources > 1 else parts["0"]
    return consume(lambda: rf.Loader(data, global_batch_size=8192, shuffle=True))


def mixing(bench):
    files = files_in(long_epoch("clicks", bench)[1])
    runs = bench.race(one=call(mixed_epoch, files, 1), mix=call(mixed_epoch, files, 8))
    ratio = runs["one"]["wall_s"] / runs["mix"]["wall_s"]
    yield Result("a mix of 8: speed over one source's", ratio, at_least=0.5, runs=runs)


BENCHMARKS = {
    "read-once": read_once,
    "one-rank": one_rank,
    "sorted-classes": sorted_classes,
    "many-sources": many_sources,
    "mixing": mixing,
}
