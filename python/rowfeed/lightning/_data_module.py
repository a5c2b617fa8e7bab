"""One description of the data for fit, validate, test and predict."""

from __future__ import annotations

import functools
import inspect
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.plugins.precision import Precision

from rowfeed._batch import Batch, map_tensors
from rowfeed._batching import Budget
from rowfeed._callers import Watched
from rowfeed._chain import Data
from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._ingest import Ingest, Role, resolve_roles
from rowfeed._loader import TRAINING_OPTIONS, Loader
from rowfeed._options import check_names, integer
from rowfeed._preprocessor import Preprocessor
from rowfeed._ranks import given_rank, likely_rank
from rowfeed.lightning._predictions import PredictLoader
from rowfeed.lightning._training import TrainLoader, when_loops_are_restored
from rowfeed.torch._together import agree_on, gather, measure_together, open_together

_STAGES = {"fit": "train", "validate": "val", "test": "test", "predict": "predict"}
_TRAIN_OPTIONS = (*TRAINING_OPTIONS, "shards")
_RANK_OPTIONS = ("rank", "world_size", "group")
_DATASET_OPTIONS = list(inspect.signature(Dataset).parameters)[1:]
_STATE_VERSION = 1


class DataModule(Watched, LightningDataModule):
    """Loaders for each stage, split over the trainer's ranks.

    Checkpoints hold the position in `train` and the fitted preprocessor.

    A resumed run repeats a step that an exception met or that was only partly accumulated. A
    `Chain` that had ended takes its new links as the rest of that epoch. `limit_train_batches`
    takes the start of each epoch's order or, with `epochs=None`, consecutive stretches of one
    endless order. `overfit_batches` turns `shuffle` off. A callback changes a mix's weights with
    `trainer.train_dataloader.set_weights`. Under "ddp_spawn" each stage works on a copy of the
    module, so a later stage fits the preprocessor again unless it gets `ckpt_path`.

    Args:
        train, val, test, predict: Each a path, a `Dataset`, a `Mix` or a `Chain`. `val` and `test`
            may be a list or a dict of several.
        preprocessor: Fitted on `train` when it is first needed, unless it is fitted already or a
            checkpoint has one. It is applied to every stage.
        config: A `Role` by stage, and "*" for those not named. It wins over `loader_options`.
        dataset_options: `Dataset`'s arguments, for the stages that are given as paths.
        **loader_options: For every loader; `format` defaults to "torch". `shuffle` (on by default),
            `remainder`, `min_batch_size`, `sample_weights`, `epochs` and `shards` are for `train`
            alone.
    """

    def __init__(
        self,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        predict: Any = None,
        preprocessor: Preprocessor | None = None,
        config: Mapping[str, Role] | None = None,
        *,
        dataset_options: Mapping[str, Any] | None = None,
        **loader_options: Any,
    ) -> None:
        super().__init__()
        if not isinstance(preprocessor, Preprocessor | None):
            raise InvalidTypeError(
                f"preprocessor must be a Preprocessor, not {preprocessor!r:.200}."
            )
        self.preprocessor = preprocessor
        given = {"train": train, "val": val, "test": test, "predict": predict}
        self._sources = {name: _parts(name, one) for name, one in given.items() if one is not None}
        self._dataset_options = dict(dataset_options or {})
        check_names("dataset_options", self._dataset_options, _DATASET_OPTIONS)
        self._opened: set[str] = set()  # The stages whose data the ranks have agreed on.
        self._rank = {
            key: loader_options.pop(key) for key in _RANK_OPTIONS if key in loader_options
        }
        self._roles = _roles(config or {}, loader_options, list(self._sources))
        self._train: TrainLoader | None = None
        self._by_hand: Loader | None = None  # The training loader, where there is no trainer.
        self._position: Mapping[str, Any] | None = None  # Loaded, and not yet resumed from.
        if val is None and type(self).val_dataloader is DataModule.val_dataloader:
            # Lightning validates only if this hook differs from its own.
            vars(self)["val_dataloader"] = functools.partial(
                LightningDataModule.val_dataloader, self
            )

    def __str__(self) -> str:
        """Lightning's own makes every loader, which would open the data and fit to it."""
        stages = [
            f"{name}{'' if key is None else f'[{key!r}]'}={part!r}"
            for name, parts in self._sources.items()
            for key, part in parts.items()
        ]
        return f"{type(self).__name__}({', '.join(stages)})"

    def setup(self, stage: str | None = None) -> None:
        if stage is None:
            for name in self._sources:
                self._open(name)
            return
        name = _STAGES[getattr(stage, "value", stage)]
        if stage == "fit" and self._train is not None:
            if self._train.trainer is self.trainer:  # It fits on from where it stopped.
                self._position = self._train.state_dict()
            self._train = None
        hook = f"{name}_dataloader"
        if getattr(type(self), hook) is getattr(DataModule, hook):
            self._open(name)
        if self.trainer is not None:
            _keep_batch_members(self.trainer.precision_plugin)

    def teardown(self, stage: str) -> None:
        self._position = None  # It belongs to the checkpoint that this stage was given.
        if self._train is not None:
            self._train.close()

    def train_dataloader(self) -> Any:
        position, self._position = self._position, None
        if self.trainer is None or not self.trainer.training:
            loader = self._loaders("train")
            if position is not None:
                loader.load_state_dict(position["loader"])
            self._position = position
            self._by_hand = loader if self.trainer is None else None
            return loader
        self._by_hand = None
        if self._train is None:
            self._train = TrainLoader(self._loaders("train"), self.trainer)
        if position is not None:
            self._train.resume(position)
        return self._train

    def val_dataloader(self) -> Any:
        return self._loaders("val")

    def test_dataloader(self) -> Any:
        return self._loaders("test")

    def predict_dataloader(self) -> Any:
        return PredictLoader(self._loaders("predict"))

    def state_dict(self) -> dict[str, Any]:
        prep, position = self.preprocessor, self._position
        if self._train is not None:
            position = self._train.state_dict()
        elif self._by_hand is not None:
            position = {"epoch": None, "loader": self._by_hand.state_dict()}
        return {
            "version": _STATE_VERSION,
            "train": position,
            "preprocessor": prep.to_json() if prep is not None and prep.is_fitted else None,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("version") != _STATE_VERSION:
            raise InvalidError(
                f"The checkpoint's data state has version {state_dict.get('version')}, but this "
                f"rowfeed reads version {_STATE_VERSION}. Upgrade rowfeed."
            )
        if state_dict["preprocessor"] is not None:
            self.preprocessor = Preprocessor.from_json(state_dict["preprocessor"])
        self._start_from(state_dict["train"])
        if self.trainer is not None and self.trainer.training:
            start_again = functools.partial(self._start_from, state_dict["train"])
            when_loops_are_restored(self.trainer, start_again)

    def _start_from(self, position: Mapping[str, Any] | None) -> None:
        if self._train is not None:
            self._train.close()
        self._train, self._by_hand, self._position = None, None, position

    def _open(self, name: str) -> dict[Any, Data]:
        if name not in self._sources:
            raise InvalidError(f"The DataModule has no {name} data. Give it {name}=.")
        parts = self._sources[name]
        for key, part in parts.items():
            if not isinstance(part, Data):
                open_paths: Any = Dataset if self.trainer is None else open_together
                parts[key] = open_paths(part, **self._dataset_options)
            elif self._is_shared(name) and name not in self._opened:
                parts[key] = agree_on(part)
        if self.trainer is not None:
            self._opened.add(name)
        return parts

    def _is_shared(self, name: str) -> bool:
        """Whether the trainer's ranks split the stage's rows among them."""
        return self.trainer is not None and bool(self._roles[name].split) and not self._rank

    def _loaders(self, name: str) -> Any:
        loaders: dict[Any, Any] = {
            key: self._loader(name, ds) for key, ds in self._open(name).items()
        }
        if name == "val" and self._overfits:
            loaders = {key: _WithoutSampler(loader) for key, loader in loaders.items()}
        if None in loaders:
            return loaders[None]
        return list(loaders.values()) if 0 in loaders else loaders

    @property
    def _overfits(self) -> bool:
        """Then Lightning promises the same batches in every epoch."""
        return bool(getattr(self.trainer, "overfit_batches", 0))

    def _loader(self, name: str, ds: Data) -> Loader:
        role = Role(fit=False).over(self._roles[name])
        if self._overfits:
            role = Role(shuffle=False).over(role)
        preprocessor = self._fitted_preprocessor() if role.preprocess else None
        ingest = Ingest({name: ds}, preprocessor, {name: role})
        ranks = self._rank or ({} if self.trainer is None else _data_rank(self.trainer))
        options = {} if name == "train" else _in_order(role, ranks)
        loader = ingest.loader(name, **ranks, **options)
        if self.trainer is None:
            return loader
        if self._is_shared(name):
            measure_together(loader)
        launcher = getattr(self.trainer.strategy, "cluster_environment", None)
        if isinstance(launcher, LightningEnvironment) and "LOCAL_WORLD_SIZE" not in os.environ:
            loader._share_threads(self.trainer.num_devices)
        return loader

    def _fitted_preprocessor(self) -> Preprocessor | None:
        """One rank fits it. Not in `setup`, which comes before a checkpoint is loaded."""
        preprocessor = self.preprocessor
        if preprocessor is None or preprocessor.is_fitted:
            return preprocessor
        name = next((name for name in self._sources if self._roles[name].fit), None)
        if name is None:
            raise InvalidError(
                "The preprocessor is not fitted, and there is no train data to fit it on. Give "
                "ckpt_path=, whose checkpoint has the fitted one, or fit it first."
            )
        ds, *more = self._open(name).values()
        if more or not isinstance(ds, Dataset):
            raise InvalidError(
                f"The preprocessor is fitted on one dataset, but {name} has several. Fit it first."
            )
        if self.trainer is None:
            return preprocessor.fit(ds)
        fits = self.trainer.is_global_zero
        preprocessor._json = gather(lambda: preprocessor.fit(ds).to_json() if fits else None)[0]
        return preprocessor


class _WithoutSampler:
    """Under `overfit_batches`, Lightning rebuilds as a DataLoader whatever has a `sampler`."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)


def _parts(stage: str, source: Any) -> dict[Any, Any]:
    """A stage's paths or datasets: by name, by position, or under None if it has just one."""
    several = stage in ("val", "test")
    parts: dict[Any, Any] = {None: source}
    if several and isinstance(source, Mapping):
        parts = {str(key): part for key, part in source.items()}
    elif several and isinstance(source, list | tuple):
        parts = dict(enumerate(source))
    for part in parts.values() or [source]:
        paths = part if isinstance(part, list | tuple) and part else [part]
        is_path = all(isinstance(path, str | bytes | os.PathLike) for path in paths)
        if not is_path and not isinstance(part, Data):
            hint = " Combine several datasets with rf.Mix." if len(paths) > 1 else ""
            raise InvalidTypeError(f"{stage} must be a path or a Dataset, not {part!r:.200}.{hint}")
    return parts


def _roles(
    config: Mapping[str, Role], options: Mapping[str, Any], given: list[str]
) -> dict[str, Role]:
    for name, role in config.items():
        if name not in (*_STAGES.values(), "*"):
            raise InvalidError(f'config has {name!r}, but takes train, val, test, predict and "*".')
        if not isinstance(role, Role):
            raise InvalidTypeError(f"config[{name!r}] must be a Role, not {role!r:.200}.")
    shared = {key: value for key, value in options.items() if key not in _TRAIN_OPTIONS}
    merged = {}
    for name in _STAGES.values():
        role = config.get(name, config.get("*", Role()))
        if name not in config and name not in given:
            continue
        defaults = {"split": True, "format": "torch", **(options if name == "train" else shared)}
        merged[name] = role.over(Role(**defaults))
    return resolve_roles(given, merged, False)


def _in_order(role: Role, ranks: Mapping[str, Any]) -> dict[str, Any]:
    """Options under which each rank has one run of the rows, as written predictions need."""
    given = role.loader_options
    world_size = (
        (given_rank(*map(ranks.get, _RANK_OPTIONS)) or likely_rank())[1] if role.split else 1
    )
    options: dict[str, Any] = {}
    if given.get("batching") is not None and "shards" not in given:
        options["shards"] = world_size
    if given.get("global_batch_size") is not None and not isinstance(given.get("batching"), Budget):
        share = math.ceil(integer("global_batch_size", given["global_batch_size"], 1) / world_size)
        options |= {"batch_size": given.get("batch_size") or share, "global_batch_size": None}
    return options


def _data_rank(trainer: Trainer) -> dict[str, int]:
    """Processes that hold parts of one model are one rank of the data."""
    sampling = trainer.distributed_sampler_kwargs
    if sampling is None:
        return {"rank": trainer.global_rank, "world_size": trainer.world_size}
    return {"rank": sampling["rank"], "world_size": sampling["num_replicas"]}


def _keep_batch_members(precision: Precision) -> None:
    """A precision such as "bf16-true" rebuilds a mapping from its items, which drops `valid`."""
    converts = type(precision).convert_input is not Precision.convert_input
    if converts and "convert_input" not in vars(precision):
        vars(precision)["convert_input"] = functools.partial(_convert, precision.convert_input)


def _convert(convert: Callable[[Any], Any], data: Any) -> Any:
    return map_tensors(convert, data) if isinstance(data, Batch) else convert(data)
