"""What happens when a framework gets one of our objects without its adapter.

A use that can be made right is made right, and any other is refused with the adapter's name.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from rowfeed._callers import module_of
from rowfeed._chain import Chain
from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError, warn
from rowfeed._loader import Loader
from rowfeed._mix import Mix
from rowfeed._wrapper import LoaderWrapper

_USE_TRAINER = "Give the Dataset, Mix or Chain to rowfeed.transformers.Trainer instead."
_USE_PREPARE = "Give the Loader itself to rowfeed.accelerate.prepare(accelerator, loader)."
_SPLIT_TWICE = (
    "The loader splits its rows over the ranks, and Accelerate would split them again, so that "
    f"most were never seen. {_USE_PREPARE} With transformers, use rowfeed.transformers.Trainer."
)


def on_type_check(value: Any, asker: FrameType) -> None:
    module, function = module_of(asker), asker.f_code.co_name
    loader = value if isinstance(value, Loader) else getattr(value, "loader", None)
    if module.startswith("pytorch_lightning.") and hasattr(value, "train_dataloader"):
        raise InvalidError(
            "rowfeed's DataModule is made for lightning.pytorch, whose classes pytorch_lightning "
            "does not accept. Replace `import pytorch_lightning as pl` with "
            "`import lightning.pytorch as pl`."
        )
    if (module, function) == ("torch.utils.data.dataloader", "__init__"):
        _check_data_loader(value)
    elif module == "transformers.trainer" and function in ("_validate_args", "_get_dataloader"):
        if function == "_get_dataloader" or not isinstance(value, Dataset):  # Else, too early.
            _check_trainer_dataset(asker.f_locals["self"], value)
    elif not isinstance(loader, Loader):
        return
    elif (module, function) == ("accelerate.accelerator", "_prepare_one"):
        if not isinstance(value, LoaderWrapper):
            _adapt(asker.f_locals["self"], loader)
    elif (module, function) == ("accelerate.data_loader", "prepare_data_loader"):
        _check_prepared_data_loader(loader)
    elif (module, function) == ("accelerate.data_loader", "skip_first_batches"):
        _check_skipping(value, asker.f_locals["dataloader"])


def on_use(loader: Any, callers: list[FrameType]) -> None:
    """A loader is asked for its length or an iteration, perhaps through wrappers."""
    for frame in callers:
        module, function = module_of(frame), frame.f_code.co_qualname
        if function in ("DataLoaderDispatcher.__iter__", "DataLoaderDispatcher._fetch_batches"):
            if frame.f_locals["self"].state.num_processes > 1 and loader.world_size > 1:
                raise InvalidError(_SPLIT_TWICE)
        elif function == "IterableDatasetShard.__iter__" and loader.world_size > 1:
            raise InvalidError(_SPLIT_TWICE)
        elif module == "transformers.trainer" and not _is_adapted(frame.f_locals.get("self")):
            if function == "Trainer.set_initial_training_values":
                _follow_resumes(frame.f_locals["self"], loader)
            elif function == "Trainer.evaluation_loop":
                _check_evaluation(loader)


# torch


def _check_data_loader(dataset: Any) -> None:
    if isinstance(dataset, Loader | LoaderWrapper | Mix | Chain):
        raise InvalidError(
            f"A DataLoader cannot index a {type(dataset).__name__}. Iterate over an rf.Loader "
            "itself, or use DataLoader(rowfeed.torch.IterableDataset(loader), batch_size=None)."
        )


# Accelerate


def _adapt(accelerator: Any, loader: Loader) -> None:
    """`accelerator.prepare` returns the same object, so the loader itself takes on the adapter."""
    from rowfeed.accelerate._gather import data_rank
    from rowfeed.accelerate._prepare import PreparedLoader, check_accumulation, keep_position

    rank = data_rank(accelerator)
    has_own_rank = loader._rank not in (None, rank) and not loader._rank_was_found
    if has_own_rank or getattr(loader._adapter, "accelerator", None) is accelerator:
        return
    loader._take_rank(rank, "the accelerator")
    check_accumulation(accelerator, loader)
    loader._adapter = PreparedLoader(loader, accelerator)
    keep_position(accelerator, loader)


def _check_skipping(value: Any, batches: Any) -> None:
    if value is batches:
        raise InvalidError(
            "skip_first_batches works on DataLoaders. With rowfeed.accelerate.prepare, "
            "load_state restores the position by itself; loader.skip(n) moves it by hand."
        )


def _check_prepared_data_loader(loader: Loader) -> None:
    if sys.modules["accelerate"].PartialState().num_processes > 1 and loader.world_size > 1:
        raise InvalidError(_SPLIT_TWICE)
    if loader.transform is None and loader._prepared().describe()["repeats"]:
        raise InvalidError(
            f"Accelerate rebuilds each batch without `valid`, which marks repeats. {_USE_PREPARE}"
        )


# transformers


def _is_adapted(trainer: Any) -> bool:
    return hasattr(trainer, "loader_options")


def _check_trainer_dataset(trainer: Any, dataset: Any) -> None:
    if _is_adapted(trainer) and isinstance(dataset, Dataset | Mix | Chain):
        return
    if isinstance(dataset, Dataset):
        _check_chats(trainer, dataset)
        return
    transformers = sys.modules["transformers"]
    takes_rows = trainer.data_collator is transformers.default_data_collator or isinstance(
        trainer.data_collator, transformers.DataCollatorWithPadding
    )
    if takes_rows or not isinstance(dataset, sys.modules["torch"].utils.data.IterableDataset):
        raise InvalidError(
            f"A Trainer takes rows one by one from its dataset, which a rowfeed "
            f"{type(dataset).__name__} does not give. {_USE_TRAINER}"
        )


def _check_chats(trainer: Any, dataset: Dataset) -> None:
    """A chat template takes a dict of arrays for a chat without any turn, and gives no error."""
    trainer._set_signature_columns_if_needed()
    for name, value in (dataset[0] if len(dataset) else {}).items():
        is_chat = isinstance(value, dict) and any(
            isinstance(value.get(key), list | np.ndarray) for key in ("role", "from")
        )
        if is_chat and (
            name in trainer._signature_columns or not trainer.args.remove_unused_columns
        ):
            raise InvalidError(
                f'The collator would get the column "{name}" as a dict of arrays, not as a list of '
                'messages. Use rowfeed.transformers.Trainer, or pass ds.with_format("python").'
            )


def _check_evaluation(loader: Loader) -> None:
    info = loader._prepared().describe()
    is_uneven = loader.remainder != "drop" and (
        loader.batching is not None
        or len(loader.dataset) % (info["batch_size"] * loader.world_size)
    )
    if info["repeats"] or (is_uneven and loader.world_size > 1):
        raise InvalidError(
            "A Trainer's evaluation would count this loader's repeats as rows, or gather batches "
            f"of unequal sizes. {_USE_TRAINER}"
        )
    if is_uneven:
        warn(f"A Trainer's eval_loss weighs a short batch like a full one. {_USE_TRAINER}")


def _follow_resumes(trainer: Any, loader: Loader) -> None:
    """A Trainer resumes by counting batches, and tells only some loaders of the epoch."""
    from rowfeed.transformers._callbacks import ResumeByCounting

    trainer.remove_callback(ResumeByCounting)
    trainer.add_callback(ResumeByCounting(loader))
    if "get_resumed_dataloader" not in vars(trainer):
        original = trainer.get_resumed_dataloader
        trainer.get_resumed_dataloader = functools.partial(_resumed, original)


def _resumed(original: Any, batches: Any, count: int) -> Any:
    return _skipping(batches, count) if hasattr(batches, "skip") else original(batches, count)


def _skipping(loader: Any, count: int) -> Iterator[Any]:
    loader.skip(count)
    yield from loader
