"""Loaders under DataLoader's workers.

Run under release 0.1, this file wrote tests/golden/workers-v1.json.
"""

import sys

from torchdata.stateful_dataloader import StatefulDataLoader

import rowfeed as rf
from released_defaults import DATASETS, dump, summary
from rowfeed.torch import IterableDataset

# The dataset, the workers, and the batches taken before the state is saved.
CASES = {
    "no workers": ("url by duckdb", 0, 7),
    "two workers": ("url by duckdb", 2, 7),
    "three workers, one of them finished": ("url by polars", 3, 28),
    "a mix": ("mix of events", 2, 9),
}


def batches_of(name):
    dataset, workers, _ = CASES[name]
    options = {"shuffle": True, "seed": 5, "rank": 1, "world_size": 2, "window": "48KiB"}
    loader = rf.Loader(DATASETS[dataset](), 50, **options)
    loader.set_epoch(3)
    return StatefulDataLoader(IterableDataset(loader), batch_size=None, num_workers=workers)


def after(name, state):
    """The rest of the pass, and the next one."""
    batches = batches_of(name)
    batches.load_state_dict(state)
    return [summary(batches), summary(batches)]


def record(name):
    batches = batches_of(name)
    summary(batches, CASES[name][2])
    state = batches.state_dict()
    return {"order": summary(batches_of(name)), "state": state, "rest": after(name, state)}


if __name__ == "__main__":
    dump({"workers": {name: record(name) for name in CASES}}, sys.argv[1])
