"""JAX: importing this makes `Batch` and `Jagged` pytrees, and `to_device` gives global arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rowfeed._batch import Batch, Jagged, row_count
from rowfeed._errors import InvalidError, InvalidTypeError, require
from rowfeed._loader import Loader
from rowfeed._stages import Prefetcher
from rowfeed._wrapper import LoaderWrapper

jax = require("jax", "rowfeed.jax", "jax")

__all__ = ["DeviceLoader", "to_device"]

# `seed` and `max_seqlen` differ in every batch, and so does the shape of `cu_seqlens`. As part of a
# tree's structure they would have `jit` compile every step anew.
_MEMBERS = ("source", "group_offsets")


def to_device(loader: Loader, sharding: Any) -> DeviceLoader:
    """`loader`, whose batches hold global arrays with `sharding`. A thread copies them ahead.

    A batch's rows are this process's part of the arrays' first axis. Unless the loader has a rank,
    it takes the one that follows from the sharding: processes that hold the same rows are one rank.

    Args:
        sharding: A `jax.sharding.Sharding`. An array with fewer axes takes the first of its spec.
    """
    if not isinstance(loader, Loader):
        raise InvalidTypeError(f"to_device needs a Loader, not {type(loader).__name__}.")
    if not isinstance(sharding, jax.sharding.Sharding):
        raise InvalidTypeError(
            f"to_device needs a sharding, not {sharding!r:.200}. For one device, use "
            "jax.sharding.SingleDeviceSharding(device)."
        )
    if loader.format != "numpy" and loader.transform is None:
        raise InvalidError(f'to_device copies arrays: use format="numpy", not "{loader.format}".')
    loader._take_rank(_data_rank(sharding), "the sharding")
    if loader.world_size > 1 and (loader.remainder == "keep" or loader.batch_size is None):
        raise InvalidError(
            'A global array needs equal batches in all processes. Use remainder="pad" or "drop", '
            "and no Budget."
        )
    return DeviceLoader(loader, sharding)


class DeviceLoader(LoaderWrapper):
    """What `to_device` returns. Its other members, such as `state_dict`, are the loader's."""

    def __init__(self, loader: Loader, sharding: Any) -> None:
        super().__init__(loader)
        self.sharding = sharding

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)._then(functools.partial(Prefetcher, function=self._copy))

    def __repr__(self) -> str:
        return f"to_device({self.loader!r}, {self.sharding!r})"

    def _copy(self, batch: Any) -> Any:
        copy = jax.tree_util.tree_map_with_path(self._to_global, batch, is_leaf=_is_column_of_lists)
        if isinstance(batch, Batch):
            copy.seed = batch.seed
        return copy

    def _to_global(self, path: Any, value: Any) -> Any:
        name = "batch" + jax.tree_util.keystr(path)
        if isinstance(value, Jagged):
            if len(self.sharding.device_set) == 1:
                copy = functools.partial(self._to_global, path)
                return jax.tree_util.tree_map(copy, value)
            raise InvalidError(
                f"{name} holds lists, which cannot be split over devices. Give them one length "
                "with pad(x, n), or leave the column out."
            )
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufcV":
            if isinstance(value, np.ndarray | list):
                raise InvalidError(
                    f"{name} holds text or times, which JAX has no type for. Turn it into numbers "
                    "with an expression, or leave the column out."
                )
            return value
        _check_range(name, value)
        sharding = self.sharding
        if isinstance(sharding, jax.sharding.NamedSharding) and len(sharding.spec) > value.ndim:
            spec = jax.sharding.PartitionSpec(*tuple(sharding.spec)[: value.ndim])
            sharding = sharding.update(spec=spec)
        ranks = self.loader.world_size
        shape = (len(value) * ranks, *value.shape[1:]) if value.ndim else ()
        try:
            sharding.shard_shape(shape)
        except ValueError:
            raise InvalidError(
                f"{name} has the shape {list(shape)}, which the sharding does not divide. Use a "
                'batch size that it divides, and remainder="pad" or "drop".'
            ) from None
        return jax.make_array_from_process_local_data(sharding, value, shape)


def _is_column_of_lists(value: Any) -> bool:
    is_text = type(value) is list and bool(value) and isinstance(value[0], str | bytes | None)
    return is_text or isinstance(value, Jagged)


def _check_range(name: str, values: Any) -> None:
    """Unless told otherwise, JAX keeps the low 32 bits of an integer without a word."""
    narrow = jax.dtypes.canonicalize_dtype(values.dtype)
    if values.dtype.kind not in "iu" or narrow == values.dtype or values.size == 0:
        return
    for extreme in (int(values.min()), int(values.max())):
        if not np.iinfo(narrow).min <= extreme <= np.iinfo(narrow).max:
            raise InvalidError(
                f"{name} holds {extreme}, which does not fit JAX's {narrow}. Set jax_enable_x64, "
                "or bring the column into range with an expression."
            )


def _data_rank(sharding: Any) -> tuple[int, int]:
    """Which of the distinct sets of rows this process holds, and how many there are."""
    axes = max(len(getattr(sharding, "spec", ())), 1)
    rows: dict[int, set[int]] = {}
    for device, index in sharding.devices_indices_map((len(sharding.device_set),) * axes).items():
        rows.setdefault(device.process_index, set()).add(index[0].start or 0)
    parts = sorted({tuple(sorted(starts)) for starts in rows.values()})
    if sum(map(len, parts)) != len(set().union(*parts)):
        raise InvalidError(
            "Under this sharding, some processes share only part of their rows. Order the mesh's "
            "devices so that processes hold the same rows or none in common."
        )
    if jax.process_index() not in rows:
        raise InvalidError("The sharding has no device of this process.")
    return parts.index(tuple(sorted(rows[jax.process_index()]))), len(parts)


def _flatten_batch(batch: Batch) -> tuple[list[tuple[Any, Any]], Any]:
    extras = {name: one for name, one in (batch._extras or {}).items() if name in _MEMBERS}
    members = {"valid": batch.valid, **extras}
    children = [(jax.tree_util.DictKey(name), column) for name, column in batch._columns.items()]
    children += [(jax.tree_util.GetAttrKey(name), member) for name, member in members.items()]
    return children, (tuple(batch), tuple(extras))


def _unflatten_batch(names: Any, children: Iterable[Any]) -> Batch:
    values = iter(children)
    columns = {name: next(values) for name in names[0]}
    valid = next(values)
    extras = {name: next(values) for name in names[1]}
    return Batch(columns, num_rows=row_count(columns), valid=valid, _extras=extras or None)


def _unflatten_jagged(_: None, children: Iterable[Any]) -> Jagged:
    """Without `__init__`, since JAX puts any object in the place of a leaf."""
    jagged = Jagged.__new__(Jagged)
    jagged.values, jagged.offsets = children
    return jagged


jax.tree_util.register_pytree_with_keys(Batch, _flatten_batch, _unflatten_batch)
jax.tree_util.register_pytree_node(
    Jagged, lambda jagged: ((jagged.values, jagged.offsets), None), _unflatten_jagged
)
