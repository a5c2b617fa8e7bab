"""Lets torch look into a `Batch` and a `Jagged`, wherever it looks into a dict."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch.distributed.utils
from torch.utils import _pytree as pytree

from rowfeed._batch import Batch, Jagged, is_tensor, map_tensors, row_count

_HOLDERS = (Batch, Jagged)


def register() -> None:
    pytree.register_pytree_node(
        Batch,
        lambda batch: _flatten(batch, keyed=False),
        _unflatten,
        flatten_with_keys_fn=lambda batch: _flatten(batch, keyed=True),
    )
    names = [field.name for field in dataclasses.fields(Jagged)]
    pytree.register_pytree_node(
        Jagged,
        lambda lists: ([getattr(lists, name) for name in names], None),
        lambda leaves, _: Jagged(*leaves),
        flatten_with_keys_fn=lambda lists: (
            [(pytree.GetAttrKey(name), getattr(lists, name)) for name in names],
            None,
        ),
    )
    utils: Any = torch.distributed.utils
    if hasattr(utils, "_recursive_to"):
        utils._recursive_to = functools.partial(_move_inputs, utils._recursive_to)


@dataclasses.dataclass(frozen=True)
class _Structure:
    """Only arrays are leaves. Batches that differ in their other members still map together."""

    columns: tuple[str, ...]
    members: tuple[str, ...]
    scalars: dict[str, Any] = dataclasses.field(compare=False, repr=False)


def _flatten(batch: Batch, keyed: bool) -> tuple[list[Any], _Structure]:
    seed = None if torch.compiler.is_compiling() else batch.seed  # Or each batch would recompile.
    members = {"valid": batch.valid, "seed": seed, **(batch._extras or {})}
    scalars = {name: one for name, one in members.items() if one is None or isinstance(one, int)}
    arrays = {name: one for name, one in members.items() if name not in scalars}
    leaves = [*batch._columns.values(), *arrays.values()]
    if keyed:
        keys = [*map(pytree.MappingKey, batch), *map(pytree.GetAttrKey, arrays)]
        leaves = list(zip(keys, leaves, strict=True))
    return leaves, _Structure(tuple(batch._columns), tuple(arrays), scalars)


def _unflatten(leaves: Iterable[Any], structure: _Structure) -> Batch:
    values, count = list(leaves), len(structure.columns)
    columns = dict(zip(structure.columns, values[:count], strict=True))
    members = structure.scalars | dict(zip(structure.members, values[count:], strict=True))
    valid, seed = members.pop("valid"), members.pop("seed")
    rows = row_count(valid if is_tensor(valid) else columns)
    return Batch(columns, num_rows=rows, valid=valid, seed=seed, _extras=members or None)


def _move_inputs(move: Callable[..., Any], inputs: Any, *arguments: Any, **options: Any) -> Any:
    """DDP and FSDP move a model's inputs with `move`, which knows no pytrees and has no hook.

    Being a dict would not do, since it rebuilds one from its items, which would lose `valid`.
    """

    def move_tensor(tensor: torch.Tensor) -> Any:
        return move(tensor, *arguments, **options)[0]

    def is_holder(value: Any) -> bool:
        return isinstance(value, _HOLDERS)

    if any(map(is_holder, pytree.tree_leaves(inputs, is_holder))):
        inputs = pytree.tree_map_only(
            _HOLDERS, functools.partial(map_tensors, move_tensor), inputs, is_holder
        )
    return move(inputs, *arguments, **options)
