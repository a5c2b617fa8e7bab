"""From a loader's batch to a model's keyword arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from rowfeed._batch import Batch, select_rows
from rowfeed._batching import Pack
from rowfeed._chain import Data
from rowfeed._errors import InvalidError, warn
from rowfeed._formats import Rows

IGNORED = -100  # The label that transformers' losses leave out.

Collator = Callable[[list[dict[str, Any]]], Any]


def without_repeats(transform: Callable[[Any], Any] | None, batch: Any) -> Any:
    """The valid rows, transformed. If there is none, one repeat stays for the model to run on."""
    if batch.valid is not None and (count := max(int(batch.valid.sum()), 1)) < batch.num_rows:
        if isinstance(batch, Rows):
            del batch[count:]
        else:
            batch.update(select_rows(batch.as_dict(), slice(count)))
        batch.num_rows, batch.valid = count, batch.valid[:count]
        members = vars(batch) if isinstance(batch, Rows) else batch._extras or {}
        if "source" in members:
            members["source"] = members["source"][:count]
    return batch if transform is None else transform(batch)


def collate(collator: Collator, wanted: Collection[str] | None, batch: Any) -> Any:
    """Plain rows go through the collator. Tensors are inputs as they are."""
    if isinstance(batch, Mapping):
        inputs = dict(_only(wanted, batch))
        if "label" in inputs and "labels" not in inputs:  # As transformers' collators do.
            inputs["labels"] = inputs.pop("label")
        return inputs
    return collator([_only(wanted, row) for row in batch])


def _only(wanted: Collection[str] | None, columns: Any) -> Any:
    """If the model wants none of the columns, they must be meant for the collator."""
    if wanted is None or not isinstance(columns, Mapping):
        return columns
    return {name: value for name, value in columns.items() if name in wanted} or columns


class PackedInputs:
    """Turns packed batches into inputs under which no document sees or predicts another.

    A causal model of transformers finds the documents where `position_ids` start again, provided
    that it gets no attention mask and keeps no cache.
    """

    def __init__(self, model: Any, data: Data, pack: Pack, collator: Collator | None) -> None:
        model = model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT
        self._columns, self._collator = pack._names(), collator
        self._check_columns(data.schema.names)
        parameters = inspect.signature(type(model).forward).parameters
        self._takes = set(parameters)
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        if takes_any and "input_ids" not in parameters:
            self._takes |= {*self._columns, "labels", "position_ids"}
        attention = getattr(getattr(model, "config", None), "_attn_implementation", None) or ""
        self._is_flash = takes_any and "flash" in attention
        if not self._takes & {"position_ids", "segment_ids"}:
            warn(
                f"{type(model).__name__} takes neither position_ids nor segment_ids, so each "
                "packed document will see those before it. rf.Budget keeps them in their own rows."
            )

    def _check_columns(self, names: Collection[str]) -> None:
        if "input_ids" not in self._columns:
            raise InvalidError(
                f'A Trainer needs the packed column "input_ids", but Pack has {self._columns}. '
                'Name it so with ds.select({"input_ids": ...}).'
            )
        if "labels" in names and "labels" not in self._columns:
            raise InvalidError(
                'The column "labels" must be packed too: use rf.Pack(["input_ids", "labels"], ...).'
            )
        for mask in {"completion_mask", "assistant_masks"} & set(names):
            if "labels" not in names:
                raise InvalidError(
                    f'Packing does not apply the column "{mask}". Make a column "labels" that is '
                    f"{IGNORED} where it is 0, and pack that too."
                )

    def __call__(self, batch: Batch) -> dict[str, Any]:
        positions, segments = batch["position_ids"].long(), batch["segment_ids"].long()
        inputs: dict[str, Any] = {name: _widened(batch[name]) for name in self._columns}
        inputs.setdefault("labels", inputs["input_ids"])
        if self._collator is not None:
            inputs = self._collated(inputs, self._collator)
        if getattr(self._collator, "mlm", False):  # Every token looks both ways.
            inputs["attention_mask"] = (segments > 0).long()
            ignored = segments == 0
        else:
            inputs.pop("attention_mask", None)
            inputs |= {"position_ids": positions, "segment_ids": segments, "use_cache": False}
            ignored = (segments == 0) | (positions == 0)
        inputs["labels"] = inputs["labels"].masked_fill(ignored, IGNORED)
        inputs = {name: value for name, value in inputs.items() if name in {*self._takes, "labels"}}
        if self._is_flash and "position_ids" in inputs:
            inputs |= _flash_arguments(segments)
        return inputs

    @staticmethod
    def _collated(inputs: dict[str, Any], collator: Collator) -> dict[str, Any]:
        rows = zip(*(column.tolist() for column in inputs.values()), strict=True)
        result = dict(collator([dict(zip(inputs, row, strict=True)) for row in rows]))
        if result["input_ids"].shape != inputs["input_ids"].shape:
            raise InvalidError(
                "The data_collator changed the shape of packed sequences, which loses where their "
                "documents start. Leave it out: packed batches need none."
            )
        return {"labels": inputs["labels"]} | result


def _widened(column: torch.Tensor) -> torch.Tensor:
    return column if column.is_floating_point() else column.long()


def _flash_arguments(segments: torch.Tensor) -> dict[str, Any]:
    """Flash attention finds documents by their positions only in a batch of one sequence."""
    starts = torch.diff(segments, prepend=segments[:, :1] - 1).flatten().nonzero()[:, 0]
    bounds = torch.cat([starts, torch.tensor([segments.numel()])]).int()
    longest = int(bounds.diff().max())
    return {f"cu_seq_lens_{side}": bounds for side in "qk"} | {
        f"max_length_{side}": longest for side in "qk"
    }
