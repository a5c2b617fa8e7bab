"""A Trainer whose batches come from a `Loader`, and whose checkpoints hold its position."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import transformers
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import get_last_checkpoint

from rowfeed._batching import Budget, Pack
from rowfeed._chain import Data
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._loader import TRAINING_OPTIONS, Loader
from rowfeed._options import check_names
from rowfeed.accelerate._gather import data_rank, gather_rows
from rowfeed.accelerate._prepare import Counted, PreparedLoader
from rowfeed.torch._together import agree_on, measure_together
from rowfeed.transformers import _trl
from rowfeed.transformers._callbacks import LoaderState
from rowfeed.transformers._inputs import IGNORED, PackedInputs, collate, without_repeats

_Base: Any = object
_FROM_ARGUMENTS = ("batch_size", "global_batch_size", "epochs", "rank", "world_size", "group")


class _Inputs(PreparedLoader):
    """Yields a model's inputs. Collators run on the trainer's thread, as they draw from its RNG."""

    def __init__(self, loader: Loader, accelerator: Any, convert: Callable[[Any], Any]) -> None:
        super().__init__(loader, accelerator)
        self._convert = convert
        self._rows_seen = 0

    def _unwrap(self, counted: Counted) -> Any:
        self._use(counted.valid_rows)
        self._rows_seen += counted.valid_rows
        return self._convert(counted.batch)

    def _use(self, valid_rows: int) -> None:
        self._rows, self._valid_rows = max(valid_rows, 1), valid_rows


class TrainerMixin(_Base):  # type: ignore[misc]
    """Put it first among the bases: `class MyTrainer(TrainerMixin, trl.SFTTrainer)`.

    `train_dataset` and `eval_dataset` may then be a `Dataset`, a `Mix` or a `Chain`. Batch sizes,
    accumulation, epochs and the seed come from the `TrainingArguments`.

    Args:
        loader_options: The rest of `Loader`'s options. Those that decide the order are for training
            alone, where `shuffle` is on by default.
    """

    _training: _Inputs | None = None
    _resumed: Any = None  # The `TrainerState` that training goes on from.
    _prepared_stand_in: Any = None  # Under TRL.

    def __init__(
        self, *arguments: Any, loader_options: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        self.loader_options = _checked(loader_options)
        options = _by_name(super().__init__, arguments) | options
        arguments = tuple(options.pop("*"))
        self._has_own_collator = options.get("data_collator") is not None
        self._step: collections.deque[tuple[int, float]] = collections.deque()
        self._agreed: dict[Data, Data] = {}
        if _trl.is_trl(self):
            self._init_trl(arguments, options)
        else:
            super().__init__(*arguments, **options)

    def _init_trl(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        given = {name: options.get(name) for name in ("train_dataset", "eval_dataset")}
        ours = {name: data for name, data in given.items() if _first_of_ours(data) is not None}
        if not ours:
            super().__init__(*arguments, **options)
            return
        _trl.check_arguments(options.get("args"))
        first = next(iter(ours))
        stand_ins = dict.fromkeys(ours, _trl.stand_in())
        with _trl.holding(_trl.sample_of(_first_of_ours(ours[first]))):
            super().__init__(*arguments, **options | stand_ins)
        self._prepared_stand_in = getattr(self, first)
        for name, data in ours.items():
            setattr(self, name, data)

    def _validate_args(self) -> None:
        """A stand-in has no length, for which a Trainer would demand `max_steps`."""
        hides = _trl.is_stand_in_held() and not hasattr(self.train_dataset, "__len__")
        with _replaced(self, "train_dataset", None if hides else self.train_dataset):
            super()._validate_args()

    # Loaders

    def get_train_dataloader(self) -> Any:
        self._training = None
        if not isinstance(self.train_dataset, Data):
            return super().get_train_dataloader()
        args, ranks = self.args, data_rank(self.accelerator)[1]
        options = {"shuffle": True, "remainder": "drop" if args.dataloader_drop_last else "keep"}
        size, accumulation = self._train_batch_size, args.gradient_accumulation_steps
        if not isinstance(self.loader_options.get("batching"), Budget):
            options |= {"batch_size": size, "global_batch_size": size * accumulation * ranks}
        self._training = self._inputs(self.train_dataset, options | self.loader_options)
        if self._resumed is not None and not args.ignore_data_skip:
            self._resume(self._training.loader)
        return self._training

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not isinstance(data, Data):
            return super().get_eval_dataloader(eval_dataset)
        return self._inputs_in_order(data)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Data):
            return super().get_test_dataloader(test_dataset)
        return self._inputs_in_order(test_dataset)

    def num_examples(self, dataloader: Any) -> int:
        if isinstance(dataloader, _Inputs) and isinstance(dataloader.batching, Pack):
            return int(len(dataloader) * dataloader.batch_size * dataloader.world_size)
        return int(super().num_examples(dataloader))

    def _inputs_in_order(self, data: Data) -> _Inputs:
        """With one shard, the ranks' batches of a step are consecutive rows."""
        given = self.loader_options
        options = {name: given[name] for name in given.keys() - TRAINING_OPTIONS} | {"shards": 1}
        if isinstance(options.get("batching"), Budget):  # It would sort the predictions by size.
            del options["batching"]
        options["global_batch_size"] = self.args.eval_batch_size * data_rank(self.accelerator)[1]
        return self._inputs(data, options)

    def _inputs(self, data: Data, options: dict[str, Any]) -> _Inputs:
        if data not in self._agreed:
            self._agreed[data] = agree_on(data)
        data, args, batching = self._agreed[data], self.args, options.get("batching")
        rank, ranks = data_rank(self.accelerator)
        defaults = {"seed": args.seed if args.data_seed is None else args.data_seed}
        defaults["format"] = "torch" if isinstance(batching, Pack) else "python"
        transform = functools.partial(without_repeats, options.get("transform"))
        options = defaults | options | {"transform": transform}
        loader = measure_together(Loader(data, rank=rank, world_size=ranks, **options))
        if isinstance(batching, Pack):
            collator = self.data_collator if self._has_own_collator else None
            model = self.accelerator.unwrap_model(self.model)
            return _Inputs(loader, self.accelerator, PackedInputs(model, data, batching, collator))
        return _Inputs(loader, self.accelerator, self._collate)

    def _collate(self, batch: Any) -> Any:
        if self._prepared_stand_in is not None and isinstance(batch, list):
            batch = _trl.prepare_rows(self._prepared_stand_in, batch)
        self._set_signature_columns_if_needed()
        wanted = self._signature_columns if self.args.remove_unused_columns else None
        return collate(self.data_collator, wanted, batch)

    # Resuming. A Trainer divides its step count by an epoch's steps, which is wrong once the batch
    # size or the data has changed. Here the loader's position decides.

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        folder = resume_from_checkpoint
        folder = get_last_checkpoint(self.args.output_dir) if folder is True else folder
        path = folder and os.path.join(folder, TRAINER_STATE_NAME)
        resumes = path and os.path.isfile(path)
        self._resumed = transformers.TrainerState.load_from_json(path) if resumes else None
        self.remove_callback(LoaderState)
        self.add_callback(LoaderState)  # Last, so that it sees what the others did.
        try:
            return super().train(resume_from_checkpoint, *arguments, **options)
        finally:
            self._resumed = None

    def _resume(self, loader: Loader) -> None:
        saved = self._resumed.stateful_callbacks.get(LoaderState.__name__)
        if saved is None:
            raise InvalidError(
                "The checkpoint holds no position in the data, as rowfeed's Trainer did not save "
                "it. Set ignore_data_skip=True to start its epoch again."
            )
        loader.load_state_dict(saved["loader"])
        if loader.steps_left == 0:  # The end of a chain, which has gained no link.
            loader.set_epoch(loader.epoch + 1)

    def _position(self) -> tuple[int, int, int] | None:
        """Of a resumed loader: the epoch, the steps left in it, and the steps of a whole one."""
        if self._training is None or self._resumed is None or self.args.ignore_data_skip:
            return None
        loader, accumulation = self._training.loader, self.args.gradient_accumulation_steps
        left, whole = (math.ceil(n / accumulation) for n in (loader.steps_left, len(loader)))
        return loader.epoch, left, whole

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        values = super().set_initial_training_values(args, dataloader)
        if (position := self._position()) is None:
            return values
        epochs, _, examples, samples, total_batch_size, batches, max_steps = values
        (epoch, left, whole), done = position, self._resumed.global_step
        if args.max_steps < 0:
            to_come = math.ceil(args.num_train_epochs * whole) - (epoch + 1) * whole + left
            max_steps = done + max(to_come, 0)
        epochs = epoch + (max_steps > done) + max(math.ceil((max_steps - done - left) / whole), 0)
        if left > whole:  # The epoch began over more data than there is now.
            whole, batches = left, left * args.gradient_accumulation_steps
        return epochs, whole, examples, samples, total_batch_size, batches, max_steps

    def _init_training_state(self, *arguments: Any, **options: Any) -> Any:
        counted = super()._init_training_state(*arguments, **options)
        if (position := self._position()) is None:
            return counted
        epoch, left, whole = position
        return epoch, max(whole - left, 0) * self.args.gradient_accumulation_steps

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Inputs):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    # Steps. Each valid row weighs the same, however the ranks and batches share the step.

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        if (training := self._training) is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        batches, rows = [], []
        for inputs in itertools.islice(epoch_iterator, num_batches):
            batches.append(inputs)
            rows.append(training._valid_rows)
        counted = [
            one if count else _unlabelled(one) for one, count in zip(batches, rows, strict=True)
        ]
        items = super().get_batch_samples(iter(counted), num_batches, device)[1]
        mean_rows = self.accelerator.reduce(torch.tensor(float(sum(rows)), device=device), "mean")
        self._step = collections.deque((count, float(mean_rows) / max(count, 1)) for count in rows)
        return batches, items.clamp(min=1) if torch.is_tensor(items) and 0 in rows else items

    def training_step(self, *arguments: Any, **options: Any) -> Any:
        if self._training is None or not self._step:
            return super().training_step(*arguments, **options)
        # A Trainer divides a batch's mean loss by this, unless it is a mean over the step's tokens.
        rows, self.current_gradient_accumulation_steps = self._step.popleft()
        self._training._use(rows)
        if rows:
            return super().training_step(*arguments, **options)
        # A repeat alone. The pass must still be made, since the other ranks wait for it.
        self.current_gradient_accumulation_steps, compute_loss = 1, self.compute_loss
        with _replaced(self, "compute_loss", lambda *a, **k: compute_loss(*a, **k) * 0):
            return super().training_step(*arguments, **options)

    # Evaluation

    def evaluate(self, eval_dataset: Any = None, *arguments: Any, **options: Any) -> Any:
        if _first_of_ours(eval_dataset) is None:
            return super().evaluate(eval_dataset, *arguments, **options)
        with _replaced(self, "eval_dataset", eval_dataset):  # TRL would try to prepare an argument.
            return super().evaluate(None, *arguments, **options)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, _Inputs):
            return super().evaluation_loop(dataloader, *arguments, **options)

        def valid_part(values: Any) -> Any:
            # The loop repeats a batch's loss for a full batch, whatever this one's size.
            is_loss = getattr(values, "shape", None) == (self.args.eval_batch_size,)
            if is_loss and len(values) < dataloader._rows:
                return values[:1].repeat(dataloader._valid_rows)
            return values[: dataloader._valid_rows]

        as_objects = self.args.eval_use_gather_object
        gather = functools.partial(
            gather_rows, self.accelerator, valid_part=valid_part, as_objects=as_objects
        )
        # Each batch's loss is then its own mean, which the loop weighs by the batch's rows.
        with (
            _replaced(self, "gather_function", gather),
            _replaced(self.args, "average_tokens_across_devices", False),
        ):
            output = super().evaluation_loop(dataloader, *arguments, **options)
        seen = torch.tensor(dataloader._rows_seen, device=self.args.device)
        rows = int(self.accelerator.reduce(seen, "sum")) * dataloader.world_size
        return output._replace(num_samples=rows // self.accelerator.num_processes)


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer` over a `Dataset`, a `Mix` or a `Chain`. See `TrainerMixin`."""


def _checked(options: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise InvalidTypeError(f"loader_options must be a dict, not {options!r:.200}.")
    options = dict(options or {})
    for name in options.keys() & _FROM_ARGUMENTS:
        raise InvalidError(
            f"loader_options has {name}, but batch sizes, epochs and ranks come from the "
            "TrainingArguments and the launcher. Set them there."
        )
    check_names("loader_options", options, list(inspect.signature(Loader).parameters)[1:])
    formats = ["torch"] if isinstance(options.get("batching"), Pack) else ["python", "torch"]
    if options.get("format", formats[0]) not in formats:
        raise InvalidError(f"Here a Trainer needs the format {' or '.join(map(repr, formats))}.")
    return options


def _by_name(function: Any, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """Positional arguments by their names, and under "*" those that have to stay positional."""
    parameters = inspect.signature(function).parameters.values()
    names = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    if len(arguments) > len(names):
        return {"*": arguments}
    return {"*": (), **dict(zip(names, arguments, strict=False))}


def _first_of_ours(datasets: Any) -> Any:
    candidates = datasets.values() if isinstance(datasets, dict) else [datasets]
    return next((one for one in candidates if isinstance(one, Data)), None)


def _unlabelled(inputs: Any) -> Any:
    """For counting: inputs of which no token is trained on."""
    labels = {name: inputs.get(name) for name in ("labels", "shift_labels")}
    return {
        name: torch.full(one.shape, IGNORED) for name, one in labels.items() if torch.is_tensor(one)
    }


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    vars(owner)[name] = value
    try:
        yield
    finally:
        del vars(owner)[name]
        vars(owner).update(before)
