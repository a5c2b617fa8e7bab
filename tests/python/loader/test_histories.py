"""Random histories of steps, kills, other ranks, files that come and go, and new weights."""

import itertools
import json
import pickle
from collections import Counter
from random import Random

import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from jobs_in_turn import as_sets, joined, run, seeds, tokens_of, write_files
from rowfeed.flight import Server
from rowfeed.flight.client import Remote

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.RowfeedWarning")

COLUMNS = {"tokens": tokens_of, "query": lambda row: row // 4}
PACKS = [rf.Pack("tokens", 32), rf.Pack("tokens", 32, "fit")]
BATCHINGS = [None, None, None, *PACKS, rf.Budget("len(tokens)", 120), rf.Groups("query")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.getbasetemp(), port=0) as reader:
        yield reader.address


class Folder:
    """Files that come and go, and a model of which of their items the current epoch owes."""

    def __init__(self, path, random, first, batching, server):
        self.path, self.random, self.first, self.batching = path, random, first, batching
        self.end = write_files(path, random, first, 3, "m", **COLUMNS)
        self.where = random.choice([None, None, "id % 5 != 2"])
        self.readers = random.choice([None, None, [server]])
        self.present = self.items_in(path)
        self.owed, self.has_begun = set(self.present), False

    def items_in(self, path):
        rows = [
            row for row in pq.read_table(path)["id"].to_pylist() if not self.where or row % 5 != 2
        ]
        return set(joined(map(tokens_of, rows)) if self.batching in PACKS else rows)

    def open(self):
        if self.readers and self.random.random() < 0.7:
            path = self.path.relative_to(self.path.parents[1])
            return rf.Dataset(str(path), where=self.where, readers=self.readers)
        return rf.Dataset(self.path, where=self.where)

    def change(self):
        files = sorted(self.path.iterdir())
        if self.random.random() < 0.3 and len(files) > 2:
            self.random.choice(files).unlink()
        if self.random.random() < 0.3:
            name = f"{self.random.choice('az')}{self.end}"
            self.end = write_files(self.path, self.random, self.end, 1, name, **COLUMNS)
        self.present = self.items_in(self.path)
        self.owed &= self.present


def items_of(rows, batching):
    if batching in PACKS:
        return [token for row in rows for token in row["tokens"] if token]
    assert all(row["tokens"] == tokens_of(row["id"]) for row in rows)
    return [row["id"] for row in rows]


def random_options(random):
    batching = random.choice(BATCHINGS)
    options = {"batching": batching, "on_change": "continue", "timeout": 60}
    options["shuffle"] = random.choice([False, True, True, "global"])
    if options["shuffle"] != "global":
        options["window"] = random.choice([100, 500, "256MiB"])
    options["remainder"] = random.choice(["keep", "pad"])
    if not isinstance(batching, rf.Budget):
        options[random.choice(["batch_size", "global_batch_size"])] = 12
    return options


@pytest.mark.parametrize("seed", seeds(20))
def test_an_epoch_finishes_over_what_is_left_of_its_files(tmp_path, server, seed):
    random = Random(seed)
    options = random_options(random)
    batching, links = options["batching"], random.choice([1, 1, 2])
    folders = [Folder(tmp_path / str(i), random, 10**5 * i, batching, server) for i in range(links)]

    def data():
        opened = [folder.open() for folder in folders]
        return rf.Chain(dict(enumerate(opened))) if links > 1 else opened[0]

    seen, state = [], None
    while state is None or state["epoch"] == 0:
        steps, state = run(data(), random.randint(1, 4), state, random.randint(1, 12), **options)
        seen += (items := items_of(joined(steps), batching))
        allowed = [folder.owed if folder.has_begun else folder.present for folder in folders]
        assert set(items) <= set().union(*allowed)
        for folder in folders:
            if not folder.has_begun and folder.present & set(items):
                folder.owed, folder.has_begun = set(folder.present), True
            folder.owed -= set(items)
            if state["epoch"] == 0 and (
                folder.has_begun or int(state.get("link", 0)) < folders.index(folder)
            ):
                folder.change()
    assert not any(folder.owed for folder in folders)
    assert len(seen) == len(set(seen))
    steps, _ = run(data(), 2, state, prepare=lambda loader: loader.set_epoch(1), **options)
    assert sorted(items_of(joined(steps), batching)) == sorted(joined(f.present for f in folders))


@pytest.mark.parametrize("seed", seeds(8))
def test_the_sources_of_a_mix_go_on_as_their_files_and_weights_change(tmp_path, server, seed):
    random = Random(seed)
    options = random_options(random) | {"epochs": None}
    batching = options["batching"]
    folders = {
        name: Folder(tmp_path / name, random, 10**5 * i, batching, server)
        for i, name in enumerate("ab")
    }
    lasting = {name: set(folder.present) for name, folder in folders.items()}
    history, state, weights = [], None, random.choice([None, {"a": 1, "b": 2}])
    for _ in range(6):
        if random.random() < 0.3:
            weights = {name: random.randint(1, 4) for name in folders}
        later = {name: random.randint(1, 4) for name in folders}
        prepare = random.choice([None, None, lambda loader, to=later: loader.set_weights(to)])
        mix = rf.Mix({name: folders[name].open() for name in random.sample("ab", 2)}, weights)
        ranks, count = random.randint(1, 4), random.randint(1, 15)
        steps, state = run(mix, ranks, state, count, prepare, **options)
        history += [items_of(step, batching) for step in steps]
        assert set(joined(history[-count:])) <= folders["a"].present | folders["b"].present
        for name, folder in folders.items():
            folder.change()
            lasting[name] &= folder.present
    counts = Counter()
    for step in history:
        counts.update(step)
        for items in filter(None, lasting.values()):
            assert max(counts[item] for item in items) - min(counts[item] for item in items) <= 1


def move_at_random(loader, random, states):
    """Any of the things that a program does to a loader."""
    move = random.choice(["take", "take", "finish", "epoch", "epoch", "skip", "weights", "load"])
    if move == "take":
        list(itertools.islice(loader, random.randint(1, 7)))
    elif move == "finish":
        list(loader)
    elif move == "epoch":
        loader.set_epoch(random.randint(0, 2))
    elif move == "skip":
        loader.skip(random.randint(0, 30))
    elif move == "weights" and isinstance(loader.dataset, rf.Mix):
        loader.set_weights({name: random.randint(1, 5) for name in loader.dataset.sources})
    elif move == "load":
        loader.load_state_dict(random.choice(states))
    return move


@pytest.mark.parametrize("seed", seeds(40))
def test_a_pickle_or_a_state_goes_on_as_the_loader_does(tmp_path, seed):
    random = Random(seed)
    for number, name in enumerate("ab"):
        write_files(tmp_path / name, random, 1000 * number, 1, **COLUMNS)
    sources = {name: rf.Dataset(tmp_path / name) for name in "ab"}
    mix = rf.Mix(sources, random.choice([None, {"a": 2, "b": 1}]))
    data = random.choice([sources["a"], mix, mix, rf.Chain({"one": sources["b"], "two": mix})])
    options = random_options(random) | {"on_change": random.choice(["error", "continue"])}
    if "global_batch_size" in options and random.random() < 0.5:
        options["batch_size"] = 2
    states = [run(data, ranks, steps=3, **options)[1] for ranks in (1, 3)]
    options |= {"format": "python", "epochs": random.choice([1, 1, 2])}
    options |= random.choice([{}, {"rank": 1, "world_size": 2}])
    loader, moves = rf.Loader(data, **options), []
    for _ in range(random.randint(0, 5)):
        moves.append(move_at_random(loader, random, states))
    copied = pickle.loads(pickle.dumps(loader))
    iteration = iter(loader)
    first = list(itertools.islice(iteration, 2 * loader.accumulation))
    while loader.steps_left % loader.accumulation:
        first.append(next(iteration))
    state = json.loads(json.dumps(loader.state_dict()))
    rest = list(iteration)
    assert as_sets(copied) == as_sets(first + rest), moves
    if rest:
        resumed = rf.Loader(data, **options)
        resumed.load_state_dict(state)
        assert as_sets(resumed) == as_sets(rest), moves


def test_a_copy_of_a_finished_chain_starts_the_next_pass(numbered):
    ds = rf.Dataset(numbered(20))
    loader = rf.Loader(rf.Chain({"one": ds, "two": ds}), 5)
    assert len(list(loader)) == len(list(pickle.loads(pickle.dumps(loader)))) == 8


def test_a_copy_forgets_a_state_that_set_epoch_has_left(numbered):
    ds = rf.Dataset(numbered(20))
    loader = rf.Loader(ds, 5)
    loader.load_state_dict(run(ds, 1, steps=3, batch_size=5)[1])
    loader.set_epoch(1)
    loader.set_epoch(0)
    assert pickle.loads(pickle.dumps(loader)).steps_left == loader.steps_left == 4


def test_weights_that_wait_for_a_steps_end_hold_from_a_new_epoch_but_not_over_a_state(numbered):
    ds = rf.Dataset(numbered(40))

    def waiting():
        loader = rf.Loader(rf.Mix({"a": ds, "b": ds}, {"a": 1, "b": 0}), 2, global_batch_size=4)
        start = loader.state_dict()
        next(iter(loader))
        loader.set_weights({"a": 0, "b": 1})
        return loader, start

    def sources(loader):
        return {source for batch in loader for source in batch.source}

    loader, _ = waiting()
    copied = pickle.loads(pickle.dumps(loader))
    for one in (loader, copied):
        one.set_epoch(1)
        assert sources(one) == {1}
    loader, start = waiting()
    loader.load_state_dict(start)
    assert sources(loader) == {0}


def test_readers_send_the_rest_of_a_changed_epoch_about_once(tmp_path, server, monkeypatch):
    folder = Folder(tmp_path / "data", Random(0), 0, None, server)
    options = {"batch_size": 10, "shuffle": True, "window": 100, "spread": 4}
    options["on_change"] = "continue"
    _, state = run(rf.Dataset(folder.path), 1, steps=1, **options)
    write_files(folder.path, Random(1), folder.end, 1, "a", **COLUMNS)
    asked, ask = [], Remote.stretch

    def counting(remote, stretch, changed):
        asked.append(stretch["stop"] - stretch["start"])
        return ask(remote, stretch, changed)

    monkeypatch.setattr(Remote, "stretch", counting)
    steps, _ = run(rf.Dataset(f"{tmp_path.name}/data", readers=[server]), 1, state, **options)
    assert len(joined(steps)) == folder.end - 10 <= sum(asked) < 2 * folder.end


def test_a_mix_may_have_a_changed_source_on_readers_beside_an_unchanged_one(tmp_path, server):
    folders = [Folder(tmp_path / str(i), Random(i), 10**5 * i, None, server) for i in range(2)]
    options = {"batch_size": 12, "shuffle": True, "on_change": "continue", "steps": 20}

    def mix(top, **where):
        return rf.Mix({name: rf.Dataset(f"{top}/{name}", **where) for name in "01"})

    _, state = run(mix(tmp_path), 1, **options)
    write_files(folders[0].path, Random(2), folders[0].end, 1, "a", **COLUMNS)
    remote = mix(tmp_path.name, readers=[server])
    assert run(remote, 1, state, **options) == run(mix(tmp_path), 1, state, **options)


def damage_pages(path, group, column):
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * 30)


def long_tokens_of(row):
    """None is empty, so the footers count them."""
    return tokens_of(row) or [1 + 1000 * row]


@pytest.mark.parametrize("on_change", ["error", "continue"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("pack", PACKS)
def test_a_pack_that_met_a_damaged_page_resumes_by_skipping(write, pack, shuffle, on_change):
    tokens = [*map(long_tokens_of, range(600))]
    path = write({"tokens": tokens, "id": range(600)}, row_group_size=50)
    # What is counted must be readable, unless the footers have the counts.
    damage_pages(path, 7, column=int(pack.method == "fit"))
    options = {"global_batch_size": 4, "shards": 1, "window": 40, "batching": pack}
    options |= {"shuffle": shuffle, "on_change": on_change}
    loader, before = rf.Loader(rf.Dataset(path), format="python", **options), []
    with pytest.raises(rf.Error, match=r"data\.parquet"):
        for batch in loader:
            before += batch
    skipping = options | {"on_error": "skip", "max_skipped": 100}
    after, _ = run(rf.Dataset(path), 2, loader.state_dict(), **skipping)
    assert sorted(items_of(before + joined(after), pack)) == joined(tokens[:350] + tokens[400:])


@pytest.mark.parametrize("seed", seeds(25))
def test_skipping_loses_only_the_bad_rows_through_resumes(tmp_path, seed):
    random = Random(seed)
    options = random_options(random) | {"on_error": "skip", "max_skipped": 10**4}
    batching = options["batching"]
    end = write_files(tmp_path, random, files=3, tokens=long_tokens_of, query=COLUMNS["query"])
    path = random.choice(sorted(tmp_path.iterdir()))
    group = random.randrange(pq.read_metadata(path).num_row_groups)
    bad = set(pq.ParquetFile(path).read_row_group(group)["id"].to_pylist())
    damage_pages(path, group, column=random.randrange(3))
    columns = {name: name for name in ["id", *COLUMNS]}
    if random.random() < 0.5:
        bad |= set(range(3, end, 17))
        columns["fails"] = "cast(case when id % 17 = 3 then 'no' else '1' end as int)"
    if batching not in PACKS and random.random() < 0.5:
        columns["padded"] = "pad(tokens)"
    seen, state = [], None
    while state is None or state["epoch"] == 0:
        ds, ranks = rf.Dataset(tmp_path, columns), random.randint(1, 4)
        steps, state = run(ds, ranks, state, random.randint(1, 20), **options)
        seen += joined(steps)
    good = sorted(set(range(end)) - bad)
    if batching in PACKS:
        assert sorted(items_of(seen, batching)) == joined(map(long_tokens_of, good))
    else:
        assert sorted(row["id"] for row in seen) == good


@pytest.mark.parametrize("size", [{"batch_size": 5}, {"global_batch_size": 12}])
def test_set_epoch_after_new_weights_goes_where_finishing_the_epoch_would(numbered, size):
    ds = rf.Dataset(numbered(70))
    mix = rf.Mix({"a": ds, "b": ds.where("id < 33")})
    options = size | {"shuffle": True}

    def reweigh(loader):
        loader.set_weights({"a": 1, "b": 3})

    _, state = run(mix, 3, steps=2, **options)
    _, state = run(mix, 2, state, 2, reweigh, **options)
    later = state
    for _ in range(2):
        _, later = run(mix, 2, later, **options)
    jumped = run(mix, 2, state, prepare=lambda loader: loader.set_epoch(2), **options)
    assert jumped == run(mix, 2, later, **options)
