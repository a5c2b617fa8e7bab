"""Loaders whose window or spread is left to the estimates, and what is observed of them.

Run under release 0.1, this file wrote tests/golden/defaults-v1.json.
"""

import hashlib
import itertools
import json
import sys
from pathlib import Path

import rowfeed as rf

# The release has no tests' helpers on its path.
GOLDEN = Path(__file__).resolve().parents[2] / "golden"
WRITERS = ["pyarrow", "duckdb", "polars"]
EVENT_COLUMNS = ["clicked", "age", "time", "url", "items", "tags", "user", "country"]
PLAIN_EVENTS = {name: name for name in ["id", "clicked", "time", "url", "items", "country"]}


def table(name, columns=None, where=None):
    return rf.Dataset(GOLDEN / "tables" / name, columns, where)


def light(name, column, where=None):
    """Reads and shuffles a large column, but yields only its lengths."""
    return table(name, {"id": "id", "size": f"cast(len({column}) as int64)"}, where)


DATASETS = {
    "numbers": lambda: light("numbers", "vector"),
    "flat numbers": lambda: table("numbers", ["id", "score"]),
    "computed numbers": lambda: table("numbers", {"id": "id", "x": "stack(score, score, id)"}),
    "strings": lambda: light("strings", "text"),
    "strings of some days": lambda: table("strings", ["id", "text", "day"], "day != 3"),
    "the long strings": lambda: light("strings", "text", "id % 4 = 0"),
    "the short strings": lambda: light("strings", "text", "id % 4 = 1"),
    "irregular strings": lambda: table("irregular"),
    "lists": lambda: light("tokens", "tokens"),
    "the long lists": lambda: light("tokens", "tokens", "id % 4 = 3"),
    "uneven row groups": lambda: rf.Dataset(
        [GOLDEN / "tables/tokens", GOLDEN / "tables/numbers"], ["tokens"], missing="null"
    ),
    "mix": lambda: rf.Mix(
        {"text": DATASETS["strings"](), "small": light("duckdb", "url")}, {"text": 1, "small": 9}
    ),
    "mix by size": lambda: rf.Mix({name: DATASETS[name]() for name in ["lists", "numbers"]}),
    "mix of events": lambda: rf.Mix(
        {name: light(name, "url") for name in WRITERS},
        dict(zip(WRITERS, [5, 2, 1], strict=True)),
        rows=4000,
    ),
    "filtered events": lambda: table("duckdb", PLAIN_EVENTS, "age > 10 and country != 'de'"),
}
for name, column in itertools.product(["dictionaries", "pages", "indexed"], ["key", "keys"]):
    DATASETS[f"{column} in {name}"] = lambda n=name, c=column: table(n, [c])
for writer in WRITERS:
    DATASETS[f"events by {writer}"] = lambda writer=writer: table(writer, PLAIN_EVENTS)
    for column in EVENT_COLUMNS:
        DATASETS[f"{column} by {writer}"] = lambda w=writer, c=column: table(w, ["id", c])

# Each of these decodes part of a default window for every look at it, so there are few.
LARGE = ["numbers", "strings of some days", "lists", "mix"]
# A small window in bytes leaves as much to the estimates, and whole epochs are quick.
SMALL = [*(f"events by {writer}" for writer in WRITERS), "filtered events", "mix of events"]
ORDERS = {name: {"batch_size": 32, "rank": 2, "world_size": 3} for name in LARGE} | {
    name: {"batch_size": 50, "rank": 1, "world_size": 3, "window": "48KiB", "epochs": 2}
    for name in SMALL
}
OTHER_RANKS = {"batch_size": 21, "rank": 3, "world_size": 4}


def choices(name):
    """The window and spread that are chosen, by default and for windows of other sizes."""
    ds = DATASETS[name]()
    windows = {"default": {}} | {str(w): {"window": w} for w in ["8MiB", "2GiB", 5000]}
    options = {"shuffle": True, "format": "arrow"}
    loaders = {key: rf.Loader(ds, 8, **options, **window) for key, window in windows.items()}
    return {key: [loader.window_rows, loader.spread] for key, loader in loaders.items()}


def loader_of(name, **changes):
    return rf.Loader(DATASETS[name](), shuffle=True, seed=11, **ORDERS[name] | changes)


def summary(batches, most=None):
    rows = [(batch.id.tolist(), batch.seed) for batch in itertools.islice(batches, most)]
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:32]
    return {"first": rows[0][0][:6], "steps": len(rows), "sha256": digest}


def observe(name, loader):
    """A large table is followed for a few steps, which lie in one window."""
    return summary(loader, 7 if name in LARGE else None)


def resumed(name, state, changes):
    loader = loader_of(name, **changes)
    loader.load_state_dict(state)
    return loader


def record(name):
    order = observe(name, loader_of(name))
    loader, resumes = loader_of(name), []
    # The last state has been through a change of ranks.
    for changes in [OTHER_RANKS] if name in LARGE else [{}, OTHER_RANKS, {}]:
        summary(loader, 5)
        state = loader.state_dict()
        rest = observe(name, resumed(name, state, changes))
        resumes.append({"state": state, "changes": changes, "rest": rest})
        loader = resumed(name, state, changes)
    return {"order": order, "resumes": resumes}


def shard_loader(rank):
    def by_parity(ds, ranks):
        return [ds.where(f"id % {ranks} = {k}") for k in range(ranks)]

    ingest = rf.Ingest({"train": DATASETS["events by duckdb"]()}, split_fn=by_parity)
    return ingest.loader("train", rank=rank, world_size=2, batch_size=50, seed=11, window="48KiB")


def record_shards():
    saver, loader = shard_loader(0), shard_loader(1)
    summary(saver, 5)
    loader.load_state_dict(state := saver.state_dict())
    return {"order": summary(shard_loader(1)), "state": state, "rest": summary(loader)}


def dump(sections, path):
    """One case to a line."""
    texts = [
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items())
        for title, cases in sections.items()
    ]
    Path(path).write_text("{" + "\n},\n".join(texts) + "\n}}\n")


if __name__ == "__main__":
    recorded = {
        "choices": {name: choices(name) for name in DATASETS},
        "orders": {name: record(name) for name in ORDERS},
        "split_fn": record_shards(),
    }
    dump(recorded, sys.argv[1])
