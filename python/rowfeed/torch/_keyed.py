"""Columns of ids as TorchRec's sparse features."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from rowfeed._batch import Jagged
from rowfeed._errors import ColumnError, InvalidError, MissingPackageError


def keyed_jagged(
    batch: Mapping[str, Any], names: Iterable[str], weights: Iterable[str] | None = None
) -> Any:
    """The columns `names` as one `torchrec.KeyedJaggedTensor`, on the batch's device.

    A column may hold a list of ids a row, one id a row, or a `[rows, n]` matrix of them.
    `weights` names, for each of them, a column of the same shape.
    """
    arguments = keyed_arguments(batch, names, weights)
    try:
        from torchrec.sparse.jagged_tensor import KeyedJaggedTensor
    except ImportError as error:
        raise MissingPackageError(
            f"keyed_jagged needs torchrec, which did not import ({error}). "
            "Run: pip install torchrec"
        ) from error
    return KeyedJaggedTensor(**arguments)


def keyed_arguments(
    batch: Mapping[str, Any], names: Iterable[str], weights: Iterable[str] | None = None
) -> dict[str, Any]:
    """The arguments of `KeyedJaggedTensor`. The sizes among them spare it a wait for the device."""
    keys = _as_list(names)
    if not keys or len(set(keys)) < len(keys):
        raise InvalidError(f"keyed_jagged needs at least one name, and each once, not {keys}.")
    ids, lengths = zip(*(_flatten(batch, key) for key in keys), strict=True)
    for key, values, counts in zip(keys, ids, lengths, strict=True):
        if values.is_floating_point() or values.dtype == torch.bool:
            raise InvalidError(
                f'Column "{key}" holds {values.dtype}, not ids. Use hash({key}, buckets), '
                "bucketize or a cast."
            )
        if len(counts) != len(lengths[0]):
            raise InvalidError(
                f'Column "{key}" has {len(counts)} rows, but "{keys[0]}" has {len(lengths[0])}.'
            )
    narrow = all(values.dtype == torch.int32 for values in ids)
    return {
        "keys": keys,
        "values": torch.cat([values if narrow else values.long() for values in ids]),
        "weights": None if weights is None else _weights(batch, _as_list(weights), keys, lengths),
        "lengths": torch.cat(lengths),
        "stride": len(lengths[0]),
        "length_per_key": [len(values) for values in ids],
    }


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _weights(
    batch: Mapping[str, Any], names: list[str], keys: list[str], lengths: Iterable[torch.Tensor]
) -> torch.Tensor:
    if len(names) != len(keys):
        raise InvalidError(f"weights needs a column for each of {keys}, but has {names}.")
    parts = []
    for name, key, expected in zip(names, keys, lengths, strict=True):
        values, counts = _flatten(batch, name)
        if not torch.equal(counts, expected):
            raise InvalidError(f'Column "{name}" does not have one weight for each id of "{key}".')
        parts.append(values.float())
    return torch.cat(parts)


def _flatten(batch: Mapping[str, Any], name: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A column's values, and how many of them each row has."""
    if name not in batch:
        raise ColumnError(f'The batch has no column "{name}". It has {", ".join(batch)}.')
    column = batch[name]
    values = column.values if isinstance(column, Jagged) else column
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        values = torch.from_numpy(values)
    dimensions = (1,) if isinstance(column, Jagged) else (1, 2)
    if not isinstance(values, torch.Tensor) or values.ndim not in dimensions:
        raise InvalidError(
            f'Column "{name}" must hold numbers, or flat lists of them. Use hash({name}, buckets) '
            f"for strings, or flatten({name})."
        )
    if isinstance(column, Jagged):
        return values, torch.as_tensor(column.lengths).int()
    width = 1 if values.ndim == 1 else values.shape[1]
    lengths = torch.full((len(values),), width, dtype=torch.int32, device=values.device)
    return values.reshape(-1), lengths
