"""Packed sequences and budgets: their speed, their start, and how full they are."""

import itertools
import statistics

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import peers
import rowfeed as rf
from measure import Result, call, consume, versus
from workloads import files_in, once, repeated

LENGTH, LONGEST = 2048, 65_536


def write_tokens(folder):
    """400 million ids in documents of a median length of 500, also as one flat array."""
    rng, ids, lengths = np.random.default_rng(0), [], []
    for k in range(16):
        lengths.append(np.clip(rng.lognormal(np.log(500), 1, 30_000), 8, LONGEST).astype(np.int32))
        ids.append(np.exp(rng.random(lengths[-1].sum(), np.float32) * 10.8).astype(np.int32))
        lists = pa.ListArray.from_arrays(np.cumsum([0, *lengths[-1]]).astype(np.int32), ids[-1])
        pq.write_table(
            pa.table({"input_ids": lists}), folder / f"{k:02}.parquet", row_group_size=10_000
        )
    np.save(folder / "_ids.npy", np.concatenate(ids).astype(np.uint16))
    np.save(folder / "_offsets.npy", np.cumsum([0, *np.concatenate(lengths)]))


def tokens(bench):
    return once(bench.data / "tokens", write_tokens)


def packed(data, method="concatenate", **options):
    pack = rf.Pack("input_ids", LENGTH, method)
    return rf.Loader(data, global_batch_size=8, shuffle=True, batching=pack, **options)


def packed_epoch(folder):
    return consume(lambda: packed(rf.Dataset(folder)), lambda batch: batch.input_ids.size)


def memmap_epoch(folder):
    """Shuffled documents from the flat array, with the positions that a packed batch needs."""

    def batches():
        ids = np.load(f"{folder}/_ids.npy", mmap_mode="r").view(np.ndarray)
        offsets, places = np.load(f"{folder}/_offsets.npy"), np.arange(LONGEST, dtype=np.int32)

        def pack(documents):
            spans = [
                *zip(offsets[documents].tolist(), offsets[documents + 1].tolist(), strict=True)
            ]
            positions = np.concatenate([places[: b - a] for a, b in spans])
            return np.concatenate([ids[a:b] for a, b in spans], dtype=np.int32), positions

        order = np.random.default_rng(0).permutation(len(offsets) - 1)
        return peers.on_all_cores(pack, np.array_split(order, 2000))

    return consume(batches, lambda batch: len(batch[0]))


def speed(bench):
    folder = tokens(bench)
    total = sum(int(batch.input_ids.sum()) for batch in packed(rf.Dataset(folder)))
    assert total == np.load(folder / "_ids.npy", mmap_mode="r").sum(dtype=np.int64)
    runs = bench.race(rowfeed=call(packed_epoch, folder), memmap=call(memmap_epoch, folder))
    runs["rowfeed"]["rows"] = runs["memmap"]["rows"]  # The sums agree; the rest is padding.
    yield versus("tokens: packed epoch", runs, 1.25)


def first_batches(folder, method, fraction, count):
    def batches():
        loader = packed(rf.Dataset(folder), method)
        loader.skip(int(len(loader) * fraction))
        return itertools.islice(loader, count)

    return consume(batches, lambda batch: batch.num_rows)


def start(bench):
    folder = repeated(tokens(bench), 3)  # Once would not fill two windows.
    large = repeated(tokens(bench), 30)
    loader = packed(rf.Dataset(folder))
    len(loader)
    yield Result(
        "tokens: pages read to know the length", loader.stats()["bytes_read"], "B", at_most=0
    )
    runs = bench.race(
        start=call(first_batches, folder, "concatenate", 0, 5000),
        resume=call(first_batches, folder, "concatenate", 0.9, 1),
        large=call(first_batches, large, "concatenate", 0, 5000),
        fit=call(first_batches, folder, "fit", 0, 5000),
        large_fit=call(first_batches, large, "fit", 0, 5000),
    )

    def ratio(what, name, base, key, at_most):
        return Result(
            f"tokens: {what}", runs[name][key] / runs[base][key], at_most=at_most, runs=runs
        )

    yield ratio(
        "first batch at 90%, over that at the start", "resume", "start", "first_batch_s", 1.5
    )
    yield ratio("first batch with ten times the data", "large", "start", "first_batch_s", 2)
    yield ratio("memory with ten times the data", "large", "start", "added_mib", 1.3)
    yield ratio('the same for "fit", which counts first', "large_fit", "fit", "added_mib", 1.3)
    yield Result(
        "tokens: its first batch, with that count", runs["large_fit"]["first_batch_s"], "s"
    )


def fill(bench):
    ds = rf.Dataset(files_in(tokens(bench))[:4])
    for (method, least), ranks in itertools.product([("concatenate", 99.5), ("fit", 99)], [1, 8]):
        loaders = [packed(ds, method, rank=rank, world_size=ranks) for rank in range(ranks)]
        counts = [
            (np.count_nonzero(b.segment_ids), b.segment_ids.size) for b in itertools.chain(*loaders)
        ]
        held, places = np.sum(counts, axis=0)
        yield Result(
            f'"{method}", world_size {ranks}: places with tokens', 100 * held / places, "%", least
        )
    budget = rf.Budget("len(input_ids)", LONGEST)
    sizes = [batch.input_ids.lengths for batch in rf.Loader(ds, batching=budget, shuffle=True)]
    padded = [len(lengths) * int(lengths.max()) for lengths in sizes]
    yield Result(
        "Budget: padding", 100 - 100 * sum(map(np.sum, sizes)) / sum(padded), "%", at_most=10
    )
    yield Result("Budget: use of the limit", 100 * statistics.mean(padded) / LONGEST, "%", 80)


def shares(bench):
    ds = rf.Dataset(files_in(tokens(bench))[0])
    sources = {"short": ds.where("len(input_ids) < 200"), "long": ds.where("len(input_ids) > 2000")}
    counts = np.zeros(2)
    for batch in packed(rf.Mix(sources, {"short": 3, "long": 1})):
        np.add.at(counts, batch.source, np.count_nonzero(batch.segment_ids, axis=1))
    share = 100 * counts[0] / counts.sum()
    yield Result("short documents at weight 75%: share of tokens", share, "%", 74.5, 75.5)


BENCHMARKS = {"tokens": speed, "tokens-start": start, "tokens-fill": fill, "tokens-shares": shares}
