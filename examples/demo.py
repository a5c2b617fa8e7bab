"""Writes sample click logs, then trains a click model on them with NumPy alone.

python examples/demo.py FOLDER [--rows 4000000]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import rowfeed as rf

FILES, COUNTERS, IDS, BUCKETS = 8, 13, 6, 1 << 14
LEARNING_RATE = 0.05


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def click_logs(rng, rows):
    """Counters with gaps, long-tailed ids, and a label that depends on both."""
    columns, logits = {}, np.full(rows, -1.5)
    for k in range(COUNTERS):
        counts = np.floor(rng.lognormal(2, 1.2, rows)).astype(np.float32)
        logits += (-1) ** k * (np.log1p(counts) - 2) / (1 + k / 2)
        columns[f"i{k}"] = np.ma.masked_where(rng.random(rows) < 0.05, counts)
    for k in range(IDS):
        columns[f"c{k}"] = np.exp(rng.random(rows) * (3 + k)).astype(np.int64)
        logits += np.sin(columns[f"c{k}"] * (k + 1.0))
    return {"label": (rng.random(rows) < sigmoid(logits)).astype(np.int32), **columns}


def write_logs(folder, rows):
    for part in tqdm(range(FILES), "writing sample logs", unit="file", leave=False, disable=None):
        with rf.Writer(
            folder, rank=part, world_size=FILES, compression="snappy", overwrite=True, run_id="demo"
        ) as writer:
            writer.write(click_logs(np.random.default_rng(part), rows // FILES))


class ClickModel:
    """Logistic regression on the counters and the hashed ids, trained by AdaGrad."""

    def __init__(self):
        self.weights = np.zeros(COUNTERS + IDS * BUCKETS, np.float32)
        self.squares = np.full_like(self.weights, 1e-3)

    def learn(self, batch):
        slots = batch.ids + COUNTERS + BUCKETS * np.arange(IDS)
        logits = batch.dense @ self.weights[:COUNTERS] + self.weights[slots].sum(axis=1)
        misses = sigmoid(logits) - batch.label
        gradient = np.bincount(slots.ravel(), misses.repeat(IDS), len(self.weights))
        gradient[:COUNTERS] = misses @ batch.dense
        self.squares += gradient**2
        self.weights -= LEARNING_RATE * gradient / np.sqrt(self.squares)
        return np.logaddexp(0, logits * (1 - 2 * batch.label)).mean()


def train(folder):
    counters = ", ".join(f"i{k}" for k in range(COUNTERS))
    ids = ", ".join(f"hash(c{k}, {BUCKETS})" for k in range(IDS))
    dataset = rf.Dataset(
        folder,
        columns={
            "label": "cast(label as float32)",
            "dense": f"log1p(fill_null(stack({counters}), 0)) - 2",
            "ids": f"stack({ids})",
        },
    )
    loader = rf.Loader(dataset, global_batch_size=8192, shuffle=True)
    print(f"Training on {len(dataset):,} rows in {len(dataset.files)} files under {folder}")

    model, rows, start = ClickModel(), 0, time.perf_counter()
    for step, batch in enumerate(tqdm(loader, unit="batch", leave=False, disable=None), 1):
        loss = model.learn(batch)
        rows += batch.num_rows
        if step.bit_count() == 1 or step == len(loader):
            rate = rows / (time.perf_counter() - start)
            tqdm.write(f"step {step:4}/{len(loader)}  loss {loss:.4f}  {rate:12,.0f} rows/s")

    start = time.perf_counter()
    rows = sum(batch.num_rows for batch in loader)
    print(
        f"The loader alone, without the model: {rows / (time.perf_counter() - start):,.0f} rows/s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=4_000_000)
    args = parser.parse_args()
    if not (args.folder / "_SUCCESS").exists():
        write_logs(args.folder, args.rows)
    train(args.folder)
