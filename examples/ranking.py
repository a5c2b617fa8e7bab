"""Ranks the items shown for a request: a join, down-sampling with weights, and random negatives.

python examples/ranking.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

import rowfeed as rf

REQUESTS, SHOWN, ITEMS, TOPICS = 6000, 12, 500, 5
KEEP_ONE_IN, NEGATIVES = 4, 2
EPOCHS, LEARNING_RATE = 3, 0.5


def write_logs(folder):
    """Made-up logs. Each request has one click, mostly on a cheap item of the user's topic."""
    rng = np.random.default_rng(0)
    price, topic = rng.lognormal(3, 1, ITEMS), rng.integers(0, TOPICS, ITEMS)
    with rf.Writer(folder / "items", overwrite=True) as writer:
        writer.write({"id": np.arange(ITEMS), "price": price, "topic": topic})
    shown = rng.integers(0, ITEMS, (REQUESTS, SHOWN))
    interest = rng.integers(0, TOPICS, (REQUESTS, 1))
    appeal = 3 * (topic[shown] == interest) - np.log(price[shown]) + rng.gumbel(size=shown.shape)
    with rf.Writer(folder / "logs", overwrite=True) as writer:
        writer.write(
            {
                "request": np.arange(REQUESTS).repeat(SHOWN),
                "interest": interest.repeat(SHOWN),
                "item": shown.ravel(),
                "clicked": (appeal == appeal.max(1, keepdims=True)).ravel(),
            }
        )


def features(item):
    return f"stack(log({item}.price), {item}.topic = interest)"


def for_training(logs, items):
    # The seed keeps this hash apart from any that makes ids of the same columns.
    kept = logs.where(f"clicked or hash(request, item, {KEEP_ONE_IN}, seed=1) = 0")
    drawn = kept.select(
        {name: name for name in kept.schema.names}
        | {"others": f"random_int({ITEMS}, {NEGATIVES})"}  # New ones in each epoch.
    )
    joined = drawn.join(items, "item", key="id", into="shown")
    joined = joined.join(items, "others", key="id", into="negatives")
    return joined.select(
        {
            "request": "request",
            "clicked": "clicked",
            "weight": f"if(clicked, 1, {KEEP_ONE_IN})",  # A kept row stands for those dropped.
            "x": features("shown"),
            "negative_price": "log(negatives.price)",
            "negative_match": "negatives.topic = interest",
        }
    )


def gradient(weights, batch):
    """Of a softmax over each request's rows, and the negatives that its click drew."""
    starts = batch.group_offsets[:-1]
    negatives = np.stack([batch.negative_price, batch.negative_match], -1)[batch.clicked]
    shown, drawn = batch.weight * np.exp(batch.x @ weights), np.exp(negatives @ weights)
    totals = np.add.reduceat(shown, starts) + drawn.sum(1)
    sums = np.add.reduceat(shown[:, None] * batch.x, starts) + (drawn[..., None] * negatives).sum(1)
    return (sums / totals[:, None] - batch.x[batch.clicked]).mean(0)


def top_one(weights, dataset):
    """The share of requests whose best-scored item was the one clicked."""
    hits = []
    for batch in rf.Loader(dataset, 256, batching=rf.Groups("request")):
        scores = batch.x @ weights
        hits += list(scores[batch.clicked] == np.maximum.reduceat(scores, batch.group_offsets[:-1]))
    return np.mean(hits)


def main(folder):
    write_logs(folder)
    items = rf.Dataset(folder / "items").cache(folder / "cache")  # A machine's ranks share it.
    logs = rf.Dataset(folder / "logs").split({"train": 0.8, "valid": 0.2}, by="request")
    train = for_training(logs["train"], items)
    valid = logs["valid"].join(items, "item", key="id", into="shown")
    valid = valid.select({"request": "request", "clicked": "clicked", "x": features("shown")})
    print(f"training on {len(train):,} of {len(logs['train']):,} rows")

    weights = np.zeros(2)
    loader = rf.Loader(train, 64, batching=rf.Groups("request"), shuffle=True)
    for epoch in range(EPOCHS):
        for batch in loader:
            weights -= LEARNING_RATE * gradient(weights, batch)
        print(f"epoch {epoch}: top-1 accuracy {top_one(weights, valid):.3f}")
    print(f"weights: price {weights[0]:.2f}, topic {weights[1]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the sample logs and the items' cache")
    main(parser.parse_args().folder)
