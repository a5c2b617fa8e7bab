"""Plays a distributed job in one process, a rank at a time."""

import itertools
import json
import os
import warnings

import pyarrow as pa
import pyarrow.parquet as pq

import rowfeed as rf


def seeds(count):
    """The first `count`, unless ROWFEED_TEST_SEEDS is a range such as 1000:2000."""
    return range(*map(int, os.environ.get("ROWFEED_TEST_SEEDS", str(count)).split(":")))


def tokens_of(row):
    """Each token names its row and its place there."""
    return [1 + 1000 * row + place for place in range([2, 7, 0, 1, 12, 3, 30, 5, 1][row * 5 % 9])]


def write_files(folder, random, first=0, files=None, name="part", **columns):
    """Files of random sizes and row groups, whose `id` counts from `first`. Returns the next id."""
    folder.mkdir(exist_ok=True, parents=True)
    for number in range(files or random.randint(1, 5)):
        ids = range(first, first := first + random.randint(1, 300))
        table = pa.table({"id": ids} | {key: [*map(of, ids)] for key, of in columns.items()})
        path = folder / f"{name}-{number}.parquet"
        pq.write_table(table, path, row_group_size=random.choice([7, 50, 1000]))
    return first


def joined(lists):
    return [*itertools.chain(*lists)]


def valid_rows(batch):
    return batch if batch.valid is None else list(itertools.compress(batch, batch.valid))


def run(data, ranks, state=None, steps=None, prepare=None, **options):
    """The valid rows of each step over all ranks, and the state after them, which all share."""
    taken, states = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.RowfeedWarning)
        for rank in range(ranks):
            loader = rf.Loader(data, rank=rank, world_size=ranks, format="python", **options)
            if state is not None:
                loader.load_state_dict(state)
            if prepare is not None:
                prepare(loader)
            each = loader.accumulation
            batches = [*itertools.islice(loader, None if steps is None else steps * each)]
            assert all(batches), "no batch is empty"
            assert len(batches) % each == 0
            rows = [*map(valid_rows, batches)]
            taken.append([joined(rows[i : i + each]) for i in range(0, len(rows), each)])
            states.append(json.loads(json.dumps(loader.state_dict())))
    assert states == states[:1] * ranks
    return [joined(step) for step in zip(*taken, strict=True)], states[0]


def ids(steps):
    return [row["id"] for step in steps for row in step]


def as_sets(steps):
    return [sorted(map(repr, step)) for step in steps]
