"""Compares all the values that several loaders give, in whatever order and batches they come.

Each row is reduced to a hash of its exact values and a weighted sum of its floats, since two
libraries may round differently. So an epoch of gigabytes is compared in a few bytes a row.
"""

import functools
import zlib

import numpy as np

TOLERANCE = 1e-5
NOT_A_NUMBER = -12345.678


@functools.cache
def weights(name, count):
    """Odd integers, and floats from 1 to 2: one for each place in a row of the named column."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return rng.integers(0, 2**64, count, np.uint64) | np.uint64(1), 1 + rng.random(count)


def hash_object(value):
    return zlib.crc32(value if isinstance(value, bytes) else repr(value).encode())


def reduce_rows(batch):
    """For each row: the hash, the sum of its floats, and the sum of their magnitudes."""
    hashes, sums, magnitudes = np.uint64(0), 0, 0
    for name, column in batch.items():
        if column.dtype.kind == "O":
            column = np.array([hash_object(value) for value in column])
        column = column.reshape(len(column), -1)
        integers, floats = weights(name, column.shape[1])
        if column.dtype.kind == "f":
            column = np.where(np.isfinite(column), column, NOT_A_NUMBER)
            sums, magnitudes = sums + column @ floats, magnitudes + np.abs(column) @ floats
        else:
            hashes = hashes + column.astype(np.uint64) @ integers
    return np.broadcast_arrays(hashes, sums, magnitudes)


def reduce_epoch(batches):
    """The columns' types, and the reduced rows in an order that does not depend on the loader's."""
    types, parts = set(), []
    for batch in batches:
        types |= {(name, str(column.dtype), column.shape[1:]) for name, column in batch.items()}
        parts.append(reduce_rows(batch))
    hashes, sums, magnitudes = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((sums, hashes))
    return types, hashes[order], sums[order], magnitudes[order]


def check_values(what, epochs):
    """Fails unless all `epochs`, iterables of dicts of arrays by name, hold the same rows."""
    (first, batches), *others = epochs.items()
    types, hashes, sums, magnitudes = reduce_epoch(batches)
    for name, batches in others:
        their_types, their_hashes, their_sums, _ = reduce_epoch(batches)
        if types != their_types:
            difference = f"columns, {sorted(types ^ their_types)}"
        elif len(hashes) != len(their_hashes):
            difference = f"numbers of rows, {len(hashes):,} and {len(their_hashes):,}"
        elif (hashes != their_hashes).any():
            difference = "values"
        elif (np.abs(sums - their_sums) > TOLERANCE * magnitudes).any():
            difference = "floating-point values"
        else:
            continue
        raise AssertionError(f"{what}: {first} and {name} give different {difference}")
