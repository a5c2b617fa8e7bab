"""A loader that tells an accelerator what its own DataLoaders would."""

from __future__ import annotations

import copy
import functools
import itertools
import json
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rowfeed._batch import Batch
from rowfeed._errors import InvalidError, InvalidTypeError, warn
from rowfeed._formats import VALID_COLUMN, Rows
from rowfeed._iteration import Iteration
from rowfeed._loader import Loader
from rowfeed._wrapper import LoaderWrapper
from rowfeed.accelerate._gather import data_rank, gather_rows, valid_part
from rowfeed.torch._device import DeviceLoader
from rowfeed.torch._together import agree_on, measure_together

# By accelerator, the numbers of its loaders' files in a checkpoint.
_numbers: weakref.WeakKeyDictionary[Any, Iterator[int]] = weakref.WeakKeyDictionary()


def prepare(accelerator: Any, loader: Loader) -> PreparedLoader:
    """`loader` on the accelerator's device and data-parallel ranks. Every process calls it.

    `save_state` and `load_state` then keep its position, `accumulate` steps at an epoch's end, and
    `gather_for_metrics` gives each row once.
    """
    if not isinstance(loader, Loader):
        raise InvalidTypeError(
            f"prepare needs a Loader, not {type(loader).__name__}. Make one with "
            'rf.Loader(ds, global_batch_size=n, format="torch").'
        )
    if loader.format not in ("torch", "python") and loader.transform is None:
        raise InvalidError(f'prepare moves tensors: use format="torch", not "{loader.format}".')
    loader._take_rank(data_rank(accelerator), "the accelerator")
    check_accumulation(accelerator, loader)
    loader._take_data(agree_on(loader.dataset))
    moves = accelerator.device_placement and accelerator.device.type != "cpu"
    prepared = PreparedLoader(
        measure_together(loader), accelerator, accelerator.device if moves else None
    )
    keep_position(accelerator, loader)
    return prepared


def check_accumulation(accelerator: Any, loader: Loader) -> None:
    steps = accelerator.gradient_accumulation_steps
    if loader.accumulation not in (1, steps):
        raise InvalidError(
            f"A step of this loader is {loader.accumulation} batches, but the accelerator "
            f"accumulates {steps}. Set accelerator.gradient_accumulation_steps = "
            f"{loader.accumulation} first, or change batch_size."
        )


class Counted(NamedTuple):
    """A transform's result, with what its batch said of its rows."""

    batch: Any
    rows: int
    valid_rows: int


class PreparedLoader(LoaderWrapper):
    """What `prepare` returns. Its other members, such as `set_epoch`, are the loader's."""

    end_of_dataloader = False  # The accelerator reads it of the loader that is active.

    def __init__(self, loader: Loader, accelerator: Any, device: Any = None) -> None:
        super().__init__(loader)
        self.accelerator = accelerator
        self._device = None if device is None else DeviceLoader(loader, device)
        self._rows = self._valid_rows = 0  # Of the batch in use.
        if not isinstance(accelerator.gather_for_metrics, functools.partial):
            accelerator.gather_for_metrics = functools.partial(
                _gather_for_metrics, accelerator.gather_for_metrics, accelerator.gradient_state
            )

    def __iter__(self) -> Iteration:
        iteration = _PreparedIteration(self)
        return iteration if self._device is None else self._device._send(iteration)

    def __repr__(self) -> str:
        return f"prepare({self.loader!r})"

    def _unwrap(self, counted: Counted) -> Any:
        batch, self._rows, self._valid_rows = counted
        return batch


class _PreparedIteration(Iteration):
    """From its first batch until it is closed, its loader is the accelerator's active one."""

    _is_active = False

    def __init__(self, prepared: PreparedLoader) -> None:
        self._prepared = prepared
        super().__init__(functools.partial(_start_counting, prepared.loader), prepared.timeout)

    def __next__(self) -> Any:
        prepared = self._prepared
        epoch = prepared.loader.epoch
        counted = super().__next__()
        prepared.end_of_dataloader = prepared.loader.epoch != epoch
        if not self._is_active:
            self._is_active = True
            prepared.accelerator.gradient_state._add_dataloader(prepared)
        return prepared._unwrap(counted)

    def close(self) -> None:
        was_active, self._is_active = self._is_active, False
        if was_active and (state := self._prepared.accelerator.gradient_state).initialized:
            state._remove_dataloader(self._prepared)
        super().close()


def _start_counting(loader: Loader, iteration: Iteration) -> Any:
    """Starts an iteration whose batches are `Counted`, and leaves the loader's others alone."""
    options = loader._options
    loader._options = copy.copy(options)
    loader._options.transform = functools.partial(_count, options.transform)
    try:
        return loader._start(iteration)
    finally:
        loader._options = options


def _count(transform: Callable[[Any], Any] | None, batch: Any) -> Counted:
    if isinstance(batch, Batch | Rows):
        rows, valid = batch.num_rows, batch.valid
    else:  # Arrow or pandas
        names: Any = getattr(batch, "column_names", batch)
        rows, valid = len(batch), np.asarray(batch[VALID_COLUMN]) if VALID_COLUMN in names else None
    valid_rows = rows if valid is None else int(valid.sum())
    return Counted(batch if transform is None else transform(batch), rows, valid_rows)


def _gather_for_metrics(
    original: Callable[..., Any], state: Any, input_data: Any, use_gather_object: bool = False
) -> Any:
    loader = state.active_dataloader
    if not isinstance(loader, PreparedLoader):
        return original(input_data, use_gather_object)
    trim = functools.partial(valid_part, rows=loader._rows, valid_rows=loader._valid_rows)
    return gather_rows(loader.accelerator, input_data, trim, use_gather_object)


def keep_position(accelerator: Any, loader: Loader) -> None:
    """Has `save_state` and `load_state` include the loader's state."""
    name = f"rowfeed_{next(_numbers.setdefault(accelerator, itertools.count()))}.json"
    on_each_node = accelerator.project_configuration.save_on_each_node
    writes = accelerator.is_local_main_process if on_each_node else accelerator.is_main_process

    def save(_models: Any, _weights: Any, folder: str) -> None:
        state = loader.state_dict()
        if writes:
            Path(folder, name).write_text(json.dumps(state))

    def load(_models: Any, folder: str) -> None:
        if (path := Path(folder, name)).exists():
            loader.load_state_dict(json.loads(path.read_text()))
        else:
            warn(
                f"The checkpoint has no {path}, so this loader stays where it is: {loader!r}. "
                "Prepare the same loaders, in the same order, as the run that saved it."
            )

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)
