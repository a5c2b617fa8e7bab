"""Tells compounds apart by their mass spectra: one library, split by `where`, cached and binned.

python examples/spectra.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

import rowfeed as rf

SPECTRA, COMPOUNDS, FRAGMENTS, BINS = 10_000, 20, 12, 1000
EPOCHS, LEARNING_RATE = 3, 2.0
INPUTS = {
    "x": f"bin(mz, sqrt(intensity / max(intensity)), bins={BINS}, width=1, combine='max')",
    "compound": "compound",
}


def write_library(folder):
    """Made-up spectra. A fifth of the peaks are fragments of the compound; the rest are noise."""
    rng = np.random.default_rng(0)
    fragments = rng.uniform(50, BINS, (COMPOUNDS, FRAGMENTS))
    compound = rng.integers(0, COMPOUNDS, SPECTRA)
    peaks = rng.integers(20, 80, SPECTRA)
    offsets = np.r_[0, peaks.cumsum()]
    count = offsets[-1]
    own = fragments[compound.repeat(peaks), rng.integers(0, FRAGMENTS, count)]
    mz = np.where(rng.random(count) < 0.2, own, rng.uniform(50, BINS, count))
    with rf.Writer(folder, overwrite=True) as writer:
        writer.write(
            {
                "name": [f"scan {row}" for row in range(SPECTRA)],
                "set": rng.choice(["train", "valid", "test"], SPECTRA, p=[0.8, 0.1, 0.1]),
                "compound": compound,
                "mz": rf.Jagged(mz + rng.normal(0, 0.05, count), offsets),
                "intensity": rf.Jagged(rng.lognormal(3, 1, count), offsets),
            }
        )


def accuracy(weights, dataset):
    batches = rf.Loader(dataset, 512)
    return sum(np.sum((b.x @ weights).argmax(1) == b.compound) for b in batches) / len(dataset)


def main(folder):
    write_library(folder / "library")
    library = rf.Dataset(folder / "library")

    # The cache holds the peaks. Bins take five times the room, so they are made for each batch.
    sets = {
        name: library.where([("set", "=", name)]).cache(folder / "cache")
        for name in ("train", "valid", "test")
    }
    train, valid, test = (rows.select(INPUTS) for rows in sets.values())

    weights = np.zeros((BINS, COMPOUNDS), np.float32)
    print(f"untrained: validation accuracy {accuracy(weights, valid):.3f}")
    loader = rf.Loader(train, global_batch_size=128, shuffle="global")
    for epoch in range(EPOCHS):
        for batch in loader:
            errors = np.exp(batch.x @ weights)
            errors /= errors.sum(1, keepdims=True)
            errors[np.arange(batch.num_rows), batch.compound] -= 1
            weights -= LEARNING_RATE * batch.x.T @ errors / batch.num_rows
        print(f"epoch {epoch}: validation accuracy {accuracy(weights, valid):.3f}")
    print(f"test accuracy {accuracy(weights, test):.3f}")

    # The library is also an array, by row number or by key.
    row = library.select(INPUTS)[library.find("name", "scan 42")]
    print(f"scan 42 is compound {row['compound']}, predicted {(row['x'] @ weights).argmax()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the sample library and its cache")
    main(parser.parse_args().folder)
