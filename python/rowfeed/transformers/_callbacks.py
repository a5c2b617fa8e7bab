"""Callbacks that keep a loader's position and a Trainer's state together."""

from __future__ import annotations

import math
from typing import Any

from transformers import TrainerCallback

from rowfeed._errors import InvalidError
from rowfeed._loader import Loader


class LoaderState(TrainerCallback):  # type: ignore[misc]
    """Keeps the position after the last step in the trainer's state, which checkpoints hold."""

    def _record(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        loader = getattr(context["train_dataloader"], "loader", None)
        if isinstance(loader, Loader):
            state.stateful_callbacks[LoaderState.__name__] = {"loader": loader.state_dict()}

    # Other callbacks may set a mix's weights in any of these, before a checkpoint is saved.
    on_train_begin = on_step_end = on_epoch_end = on_log = on_evaluate = _record


class ResumeByCounting(TrainerCallback):  # type: ignore[misc]
    """For a plain Trainer, whose checkpoints have no position: sets the epoch of a resumed run."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def on_train_begin(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        loader, accumulation = self._loader, args.gradient_accumulation_steps
        if state.global_step == 0 or loader.epochs is None:
            return
        batches = len(context["train_dataloader"])
        epoch, steps = divmod(state.global_step, math.ceil(batches / accumulation))
        counted = epoch + steps * accumulation / batches
        if not args.ignore_data_skip and not math.isclose(counted, state.epoch):
            raise InvalidError(
                f"The checkpoint was saved at epoch {state.epoch:.3f}, but with today's ranks, "
                f"batch size and data its steps come to {counted:.3f}, so rows would be lost or "
                "repeated. Resume as it was saved, or train with rowfeed.transformers.Trainer."
            )
        if loader.epoch < epoch * loader.epochs:
            loader.set_epoch(epoch * loader.epochs)
