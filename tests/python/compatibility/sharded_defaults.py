"""Shards, batchings, chains and changing data at default options, and what is observed of them.

Run under release 0.2, this file wrote tests/golden/defaults-v2.json.
"""

import hashlib
import itertools
import json
import sys

import rowfeed as rf
from released_defaults import GOLDEN, dump, light, table

STEPS = 6  # Between states.


def events(writer="pyarrow", where=None):
    return table(writer, {"id": "id", "items": "items", "draw": "random_int(1000)"}, where)


def mix(*writers):
    weights = {"pyarrow": 5, "duckdb": 2, "polars": 1}
    return rf.Mix(
        {name: events(name) for name in writers}, {name: weights[name] for name in writers}
    )


def countries(*names):
    """Some of a table's files, as if the others had not come yet or were gone."""
    paths = [GOLDEN / f"tables/pyarrow/country={name}" for name in names]
    return rf.Dataset(paths, ["id", "items", "user"], root=GOLDEN / "tables/pyarrow")


def chain():
    return rf.Chain({"first": events(where="id % 16 = 0"), "then": mix("duckdb", "polars")})


def tokens():
    return table("tokens", ["id", "tokens"])


ROWS = {"global_batch_size": 48}
SEQUENCES = {"global_batch_size": 12}
CONTINUING = {"on_change": "continue"}
BEFORE, AFTER = lambda: countries("de", "us"), lambda: countries("new zealand", "us")
# The data, the options, and the data that a state is resumed on if that differs.
CASES = {
    "shards": (events, ROWS),
    "shards in order": (events, ROWS | {"shuffle": False}),
    "shards of one permutation": (events, ROWS | {"shuffle": "global"}),
    "shards with a filter": (lambda: events("duckdb", "age > 10"), ROWS),
    "shards with accumulation": (events, ROWS | {"batch_size": 4}),
    "shards past a window": (lambda: light("strings", "text"), ROWS),
    "concatenate": (events, SEQUENCES | {"batching": rf.Pack("items", 16)}),
    "concatenate long lists": (tokens, SEQUENCES | {"batching": rf.Pack("tokens", 2048)}),
    "fit": (events, SEQUENCES | {"batching": rf.Pack("items", 16, "fit")}),
    "fit long lists": (tokens, SEQUENCES | {"batching": rf.Pack("tokens", 2048, "fit")}),
    "budget": (events, {"batching": rf.Budget("len(items) + 1", 100)}),
    "groups": (events, SEQUENCES | {"batching": rf.Groups("id - id % 5")}),
    "mix": (lambda: mix("pyarrow", "duckdb", "polars"), ROWS),
    "mix of packs": (
        lambda: mix("pyarrow", "duckdb"),
        SEQUENCES | {"batching": rf.Pack("items", 16)},
    ),
    "chain": (chain, ROWS),
    "continue": (BEFORE, ROWS | CONTINUING, AFTER),
    "continue without shards": (BEFORE, {"batch_size": 16} | CONTINUING, AFTER),
    "continue a mix": (
        lambda: mix("pyarrow", "duckdb"),
        ROWS | CONTINUING,
        lambda: mix("polars", "pyarrow"),
    ),
}
for method in ["concatenate", "fit"]:
    options = SEQUENCES | CONTINUING | {"batching": rf.Pack("items", 16, method)}
    CASES[f"continue to {method}"] = (BEFORE, options, AFTER)
# These decode much for every look at them, so they are followed for a few steps only.
LARGE = ["shards past a window", "concatenate long lists", "fit long lists"]


def loader_of(name, state=None):
    """Rank 1 of 3, or with a state rank 2 of 4."""
    data, options, *later = CASES[name]
    options = {"shuffle": True, "format": "python", "epochs": 2} | options
    if state is None:
        return rf.Loader(data(), rank=1, world_size=3, **options)
    loader = rf.Loader((later[0] if later else data)(), rank=2, world_size=4, **options)
    loader.load_state_dict(state)
    return loader


def observe(name, loader):
    """The valid rows of each batch, and the state after the first few."""
    batches, state = [], None
    for batch in itertools.islice(loader, STEPS if name in LARGE else None):
        valid = [True] * len(batch) if batch.valid is None else batch.valid
        batches.append([[*itertools.compress(batch, valid)], batch.seed])
        if len(batches) == STEPS * loader.accumulation:
            state = loader.state_dict()
    return {
        "first": [row["id"] for row in batches[0][0][:4]],
        "batches": len(batches),
        "sha256": hashlib.sha256(json.dumps(batches).encode()).hexdigest()[:32],
        "state": state,
    }


def choices(name):
    loader = loader_of(name)
    return [len(loader), loader.shards, loader.window_rows, loader.spread]


def record(name):
    start = observe(name, loader_of(name))
    resumed = observe(name, loader_of(name, start["state"]))
    again = observe(name, loader_of(name, resumed["state"]))
    return {"choices": choices(name), "runs": [start, resumed, again]}


if __name__ == "__main__":
    dump({"orders": {name: record(name) for name in CASES}}, sys.argv[1])
