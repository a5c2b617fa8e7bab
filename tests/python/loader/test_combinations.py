"""Options combined at random: each loader keeps the promises, or is refused when it is made.

ROWFEED_TEST_SEEDS=first:stop tries other combinations.
"""

import itertools
import json
import pickle
import re
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from jobs_in_turn import joined, seeds, tokens_of, write_files
from rowfeed.flight import Server

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.RowfeedWarning")

LENGTH, LIMIT = 24, 100
BATCHINGS = [
    rf.Pack("tokens", LENGTH),
    rf.Pack("tokens", LENGTH, "fit"),
    rf.Budget("size", LIMIT),
    rf.Groups("query"),
]
FILTERS = {
    None: lambda row: True,
    "id % 3 != 1": lambda row: row % 3 != 1,
    "id % 1000 < 90": lambda row: row % 1000 < 90,
    "id % 1000 < 3": lambda row: row % 1000 < 3,  # Fewer rows than ranks.
}
REFUSALS = "there is no step|needs all rows at hand|through readers|need a whole batch|with Pack"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Folders 0 to 3. A row's thousands say which one it is in."""
    top = tmp_path_factory.mktemp("combinations")
    columns = {"tokens": tokens_of, "query": lambda row: row // 4}
    for number in range(4):
        write_files(top / str(number), Random(number), 1000 * number, 1 + number % 2, **columns)
    return top


@pytest.fixture(scope="module")
def readers(root):
    with Server(root, port=0) as first, Server(root, port=0) as second:
        yield [first.address, second.address]


class Case:
    """The data and options of one seed, and the rows that each folder owes."""

    def __init__(self, seed, root, readers, scratch):
        random = self.random = Random(seed)
        self.root, self.readers, self.scratch = root, readers, scratch
        self.batching = random.choice([None, None, *BATCHINGS])
        self.columns = {name: name for name in ["id", "tokens", "query"]} | {"size": "len(tokens)"}
        self.draws, self.pads = random.random() < 0.4, random.random() < 0.15
        self.owed, self.mixed = {}, set()
        self.links = [self.link() for _ in range(random.choice([1, 1, 2]))]
        self.pads &= not any(kind == "readers" for _, _, kind, _ in joined(self.links))
        self.options = {
            "batching": self.batching,
            "shuffle": random.choice([False, True, True, True, "global"]),
            "seed": seed,
            "window": random.choice([5, 60, 400, "256MiB"]),
            "spread": random.choice([None, None, 1, 5]),
            "shards": random.choice([None, None, 1, 3, 7]),
            "remainder": random.choice(["keep", "keep", "pad", "drop"]),
            "on_change": random.choice(["error", "continue"]),
            "on_error": random.choice(["error"] * 5 + ["skip"]),
            "threads": random.choice([1, 3]),
            "timeout": 60,
        }
        if self.options["shuffle"] == "global" and random.random() < 0.9:
            self.options["window"] = "256MiB"
        self.is_budget = isinstance(self.batching, rf.Budget)
        self.step = None if self.is_budget else random.choice([24, 24, None])
        self.least = 1 if self.is_budget else random.choice([1, 1, 2])

    def link(self):
        random, names = self.random, []
        for _ in range(random.choice([1, 1, 2])):
            number, where = len(self.owed), random.choice([None, *FILTERS])
            rows = pq.read_table(self.root / str(number))["id"].to_pylist()
            self.owed[number] = [*filter(FILTERS[where], rows)]
            kind = random.choice(["files", "files", "readers", "readers", "memory", "cache"])
            names.append((number, where, kind, random.randint(1, 4)))
        self.mixed |= {number for number, *_ in names if len(names) > 1}
        return names

    def source(self, number, where, kind, local):
        path = self.root / str(number)
        if kind == "memory":
            table = pq.read_table(path)  # With 64-bit offsets, as polars would give it.
            tokens = table["tokens"].cast(pa.large_list(pa.int64()))
            ds = rf.Dataset.from_arrow(table.set_column(1, "tokens", tokens))
            ds = (ds.where(where) if where else ds).select(self.columns)
        elif kind == "readers" and not local:
            ds = rf.Dataset(str(number), self.columns, where, readers=self.readers)
        else:
            ds = rf.Dataset(path, self.columns, where)
        if kind == "cache":
            ds = ds.cache(self.scratch / str(number))
        more = {"draw": "random()"} if self.draws else {}
        more |= {"padded": "pad(tokens)"} if self.pads else {}
        return ds.select({name: name for name in self.columns} | more) if more else ds

    def data(self, local=False):
        links = []
        for link in self.links:
            sources = {str(one[0]): self.source(*one[:3], local) for one in link}
            weights = {str(number): weight for number, *_, weight in link}
            links.append(rf.Mix(sources, weights) if len(link) > 1 else sources.popitem()[1])
        return rf.Chain(dict(enumerate(links))) if len(links) > 1 else links[0]

    def shape(self):
        ranks = self.random.choice([1, 2, 3, 4, 6])
        size = self.random.choice([None, 2]) if self.step else self.random.randint(4, 9)
        sizes = {"global_batch_size": self.step, "batch_size": None if self.is_budget else size}
        return {"world_size": ranks, "min_batch_size": self.least} | sizes


def plain_rows(batch, format):
    """A batch's rows as dicts, and whether each is valid."""
    if format == "python":
        rows, valid = [*batch], batch.valid
    elif format == "arrow":
        rows = batch.to_pylist()
        valid = [row.pop("_valid", True) for row in rows]
    elif format == "pandas":
        return plain_rows(pa.Table.from_pandas(batch), "arrow")
    else:
        values = zip(*(column.tolist() for column in batch.values()), strict=True)
        rows, valid = [dict(zip(batch, row, strict=True)) for row in values], batch.valid
    return rows, [True] * len(rows) if valid is None else [*map(bool, valid)]


def check_batch(case, loader, rows, valid):
    assert valid == sorted(valid, reverse=True)
    units = len(rows)
    if case.is_budget:
        assert len(rows) * max(row["size"] for row in rows) <= LIMIT
    if isinstance(case.batching, rf.Groups):
        if "_group" not in rows[0]:
            return
        units = len({row.pop("_group") for row in rows})
    if not case.is_budget:
        least = loader.min_batch_size if loader.remainder == "keep" else loader.batch_size
        assert least <= units <= loader.batch_size


def run(case, data, shape, state=None, steps=None, format="python", passes=1):
    """The valid rows of each step over all ranks, and the state after them."""
    taken, states = [], []
    for rank in range(shape["world_size"]):
        loader = rf.Loader(data, rank=rank, format=format, epochs=passes, **shape, **case.options)
        if state is not None:
            loader.load_state_dict(state)
        if case.random.random() < 0.2:
            loader = pickle.loads(pickle.dumps(loader))
        each, left, batches = loader.accumulation, loader.steps_left, []
        for batch in itertools.islice(loader, steps and steps * each):
            rows, valid = plain_rows(batch, format)
            check_batch(case, loader, rows, valid)
            batches.append([*itertools.compress(rows, valid)])
        assert len(batches) == (min(left, steps * each) if steps else len(loader))
        taken.append([joined(batches[i : i + each]) for i in range(0, len(batches), each)])
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert states == states[:1] * len(states)
    return [joined(step) for step in zip(*taken, strict=True)], states[0]


def items_of(case, rows):
    """What must come once: rows, or under a pack their tokens."""
    if not isinstance(case.batching, rf.Pack):
        assert all(row["tokens"] == tokens_of(row["id"]) for row in rows)
        return [row["id"] for row in rows]
    for row in rows:
        for token, segment in zip(row["tokens"], row["segment_ids"], strict=True):
            assert token // 1000 == row["id"][segment - 1] if segment else token == 0
    return [token for row in rows for token in row["tokens"] if token]


def check_epoch(case, steps):
    counts = Counter(items_of(case, joined(steps)))
    packs = isinstance(case.batching, rf.Pack)
    for number, rows in case.owed.items():
        times = [counts.pop(item, 0) for item in (joined(map(tokens_of, rows)) if packs else rows)]
        if number in case.mixed:
            assert max(times) - min(times) <= 1
        else:
            assert set(times) <= ({0, 1} if case.options["remainder"] == "drop" else {1})
    assert not counts
    if isinstance(case.batching, rf.Groups):
        sizes = Counter(row // 4 for row in joined(case.owed.values()))
        for step in steps:
            found = Counter(row["query"] for row in step)
            assert all(count % sizes[query] == 0 for query, count in found.items())


def comparable(steps):
    def values(row):
        return [np.ravel(row[name]).tolist() for name in ["id", "tokens", "draw"] if name in row]

    return [sorted(map(values, step)) for step in steps]


def can_be_made(case, data, shapes):
    try:
        for shape in shapes:
            loader = rf.Loader(data, rank=0, **shape, **case.options)
            if case.batching and case.options["remainder"] == "drop":
                len(loader)  # Only the counting pass can tell that there is no step.
    except rf.Error as error:
        assert re.search(REFUSALS, str(error))
        return False
    return True


@pytest.mark.parametrize("seed", seeds(80))
def test_a_combination_keeps_the_promises_or_is_refused(root, readers, tmp_path, seed):
    case = Case(seed, root, readers, tmp_path)
    random, data, shapes = case.random, case.data(), [case.shape() for _ in range(3)]
    format = random.choice(["python", "numpy", "arrow", "pandas", "torch"])
    if format == "torch":
        pytest.importorskip("torch")
    if not can_be_made(case, data, shapes):
        return
    both, _ = run(case, case.data(local=True), shapes[0], passes=2)
    whole = both[: len(both) // 2]
    check_epoch(case, whole)

    steps, state = [], None
    for shape, most in zip(
        shapes, [random.randint(1, 9), random.randint(1, 9), 10**6], strict=True
    ):
        if state is None or state["epoch"] == 0:
            more, state = run(case, data, shape, state, most, format)
            assert steps or comparable(more) == comparable(whole[:most])
            steps += more
    assert state["epoch"] == 1
    check_epoch(case, steps)
    if case.step:
        assert comparable(steps) == comparable(whole)
    if case.step and len(case.links) == 1:
        more, _ = run(case, data, shapes[1], state, 3, format)
        assert comparable(more) == comparable(both[len(whole) :][:3])


@pytest.mark.parametrize("columns", [None, {"x": "pad(x)", "s": "s", "nested": "nested"}])
@pytest.mark.parametrize("together", [rf.Mix, rf.Chain])
@pytest.mark.parametrize("order", [1, -1])
def test_sources_may_differ_in_the_width_of_their_offsets(order, together, columns):
    values = {"x": [[1, 2], [3, 4]], "s": ["a", "bc"], "nested": [{"t": ["d"]}, {"t": []}]}
    sources = {}
    for text, list_of in [(pa.string(), pa.list_), (pa.large_string(), pa.large_list)][::order]:
        types = {"x": list_of(pa.int64()), "s": text, "nested": pa.struct({"t": list_of(text)})}
        ds = rf.Dataset.from_arrow(pa.table(values, pa.schema(types)))
        sources[str(text)] = ds.select(columns) if columns else ds
    loader = rf.Loader(together(sources), 1, format="arrow")
    for table in (pa.Table.from_batches(loader), pa.table(loader)):
        table.validate(full=True)
        rows = table.select([*values]).to_pylist()
        assert sorted(rows, key=repr) == sorted(pa.table(values).to_pylist() * 2, key=repr)


def test_padding_to_the_longest_on_readers_is_refused_when_the_loader_is_made(readers):
    ds = rf.Dataset("0", {"padded": "pad(tokens)"}, readers=readers)
    with pytest.raises(rf.Error, match="readers do not see"):
        rf.Loader(ds, 4)
