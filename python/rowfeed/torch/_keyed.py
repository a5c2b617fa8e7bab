"""Columns of ids as TorchRec's sparse features."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from rowfeed._batch import Jagged
from rowfeed._errors import ColumnError, InvalidError, MissingPackageError

Weights = Iterable[str | None] | Mapping[str, str]


class _Bags(NamedTuple):
    """A column's values, how many each row has, and which are not null if some are."""

    values: torch.Tensor
    lengths: torch.Tensor
    valid: torch.Tensor | None = None


def keyed_jagged(
    batch: Any, names: Iterable[str], weights: Weights | None = None, *, null_id: int | None = None
) -> Any:
    """The columns `names` as one `torchrec.KeyedJaggedTensor`, on the batch's device.

    A column may hold a list of ids a row, one id a row, or a `[rows, n]` matrix of them. Null ids,
    which a batch of the format "arrow" or "pandas" can hold, are left out of their bags.

    Args:
        weights: A dict from key to a column of the same shape, or a list with a column or None for
            each key. The ids of the other keys weigh 1.
        null_id: An id that stands for null, as from `fill_null(id, -1)`.
    """
    arguments = keyed_arguments(batch, names, weights, null_id)
    try:
        from torchrec.sparse.jagged_tensor import KeyedJaggedTensor
    except ImportError as error:
        raise MissingPackageError(
            f"keyed_jagged needs torchrec, which did not import ({error}). "
            "Run: pip install torchrec"
        ) from error
    return KeyedJaggedTensor(**arguments)


def keyed_arguments(
    batch: Any, names: Iterable[str], weights: Weights | None = None, null_id: int | None = None
) -> dict[str, Any]:
    """The arguments of `KeyedJaggedTensor`. The sizes among them spare it a wait for the device."""
    keys = _as_list(names)
    if not keys or len(set(keys)) < len(keys):
        raise InvalidError(f"keyed_jagged needs at least one name, and each once, not {keys}.")
    columns = [_flatten(batch, key) for key in keys]
    for key, (values, counts, _) in zip(keys, columns, strict=True):
        if values.is_floating_point() or values.dtype == torch.bool:
            raise InvalidError(
                f'Column "{key}" holds {values.dtype}, not ids. Use hash({key}, buckets), '
                "bucketize or a cast."
            )
        if len(counts) != len(columns[0].lengths):
            raise InvalidError(
                f'Column "{key}" has {len(counts)} rows, but "{keys[0]}" has '
                f"{len(columns[0].lengths)}."
            )
    kept = [_kept(bags, null_id) for bags in columns]
    ids, lengths, _ = zip(*map(_filtered, columns, kept), strict=True)
    parts = None
    if weights is not None:
        weighted = zip(_weight_names(weights, keys), keys, columns, kept, strict=True)
        parts = [_weights(batch, *arguments) for arguments in weighted]
    narrow = all(values.dtype == torch.int32 for values in ids)
    return {
        "keys": keys,
        "values": torch.cat([values if narrow else values.long() for values in ids]),
        "weights": None if parts is None else torch.cat(parts),
        "lengths": torch.cat(lengths),
        "stride": len(lengths[0]),
        "length_per_key": [len(values) for values in ids],
    }


def _as_list(names: Iterable[Any]) -> list[Any]:
    return [names] if isinstance(names, str) else list(names)


def _kept(bags: _Bags, null_id: int | None) -> torch.Tensor | None:
    if null_id is None:
        return bags.valid
    known = bags.values.long() != null_id
    return known if bags.valid is None else known & bags.valid


def _filtered(bags: _Bags, kept: torch.Tensor | None) -> _Bags:
    if kept is None:
        return bags
    ends = torch.cat([kept.new_zeros(1), kept]).cumsum(0)[bags.lengths.cumsum(0)]
    return _Bags(bags.values[kept], ends.diff(prepend=ends.new_zeros(1)).int())


def _weight_names(weights: Weights, keys: list[str]) -> list[str | None]:
    if isinstance(weights, Mapping):
        if unknown := [key for key in weights if key not in keys]:
            raise InvalidError(f"weights has {unknown}, which are not among the keys {keys}.")
        return [weights.get(key) for key in keys]
    if len(names := _as_list(weights)) != len(keys):
        raise InvalidError(f"weights needs a column for each of {keys}, or None, but has {names}.")
    return names


def _weights(
    batch: Any, name: str | None, key: str, ids: _Bags, kept: torch.Tensor | None
) -> torch.Tensor:
    if name is None:
        values, valid = torch.ones(len(ids.values), device=ids.values.device), None
    else:
        values, counts, valid = _flatten(batch, name)
        if not torch.equal(counts, ids.lengths):
            raise InvalidError(f'Column "{name}" does not have one weight for each id of "{key}".')
    if valid is not None and not (valid if kept is None else valid[kept]).all():
        raise InvalidError(
            f'Column "{name}" has a null weight for an id. Use fill_null({name}, 1).'
        )
    return (values if kept is None else values[kept]).float()


def _not_numbers(name: str) -> InvalidError:
    return InvalidError(
        f'Column "{name}" must hold numbers, or flat lists of them. Use hash({name}, buckets) '
        f"for strings, or flatten({name})."
    )


def _flatten_arrow(column: Any, name: str) -> _Bags:
    import pyarrow as pa

    values = pa.table({name: column})[name].combine_chunks()
    lengths = np.ones(len(values), np.int32)
    if hasattr(values, "value_lengths"):
        values, lengths = values.flatten(), values.value_lengths().fill_null(0).to_numpy()
    if not pa.types.is_integer(values.type) and not pa.types.is_floating(values.type):
        raise _not_numbers(name)
    valid = torch.tensor(np.asarray(values.is_valid())) if values.null_count else None
    return _Bags(torch.tensor(np.asarray(values.fill_null(0))), torch.tensor(lengths).int(), valid)


def _flatten(batch: Any, name: str) -> _Bags:
    known = getattr(batch, "column_names", batch) if not isinstance(batch, Mapping) else batch
    if name not in known:
        raise ColumnError(f'The batch has no column "{name}". It has {", ".join(known)}.')
    column = batch[name]
    if hasattr(column, "null_count") or hasattr(column, "isna"):
        return _flatten_arrow(column, name)
    values = column.values if isinstance(column, Jagged) else column
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        values = torch.from_numpy(values)
    dimensions = (1,) if isinstance(column, Jagged) else (1, 2)
    if not isinstance(values, torch.Tensor) or values.ndim not in dimensions:
        raise _not_numbers(name)
    if isinstance(column, Jagged):
        return _Bags(values, torch.as_tensor(column.lengths).int())
    width = 1 if values.ndim == 1 else values.shape[1]
    lengths = torch.full((len(values),), width, dtype=torch.int32, device=values.device)
    return _Bags(values.reshape(-1), lengths)
