"""Named datasets, and how each is fitted on, preprocessed, split and loaded."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from rowfeed._batching import Budget
from rowfeed._chain import Chain, Data
from rowfeed._dataset import Dataset, PathLike
from rowfeed._errors import AbsentKeyError, Error, InvalidError, InvalidTypeError
from rowfeed._loader import Loader
from rowfeed._mix import Mix
from rowfeed._options import check_names, checking_names, choice
from rowfeed._preprocessor import Preprocessor
from rowfeed._ranks import find_rank, given_rank
from rowfeed._shards import ShardLoader

_FIELDS = ("fit", "split", "required", "preprocess")
_LOADER_OPTIONS = [
    name
    for name in inspect.signature(Loader).parameters
    if name not in ("ds", "rank", "world_size", "group")
]


class Role:
    """How an `Ingest` treats a dataset. A field that is left unset keeps its default.

    Args:
        fit: The preprocessor is fitted on it. Default: for "train" alone.
        split: Each rank gets its share; otherwise all of it. Default: for "train" alone.
        required: The `Ingest` must have it. Default False.
        preprocess: The preprocessor is applied to it. Default True.
        **loader_options: For its loaders. By default "train" alone is shuffled.
    """

    def __init__(
        self,
        *,
        fit: bool | None = None,
        split: bool | None = None,
        required: bool | None = None,
        preprocess: bool | None = None,
        **loader_options: Any,
    ) -> None:
        self.fit: bool | None = choice("fit", fit, (True, False, None))
        self.split: bool | None = choice("split", split, (True, False, None))
        self.required: bool | None = choice("required", required, (True, False, None))
        self.preprocess: bool | None = choice("preprocess", preprocess, (True, False, None))
        check_names("A Role", loader_options, [*_FIELDS, *_LOADER_OPTIONS])
        self.loader_options = loader_options

    def over(self, defaults: Role) -> Role:
        """This role, with what it leaves unset taken from `defaults`."""
        return Role(**(defaults._settings() | self._settings()))

    def _settings(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _FIELDS if getattr(self, name) is not None}
        return fields | self.loader_options

    def __repr__(self) -> str:
        return f"Role({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"


class Ingest:
    """One description of the data, for training, validation and prediction. It pickles.

    Args:
        datasets: A dict from name to a `Dataset`, a `Mix`, a `Chain` or paths.
        preprocessor: It is fitted here, on the dataset whose role says so, and applied lazily. One
            that `fit` or `from_json` has fitted already is used as it is.
        config: A dict from name to `Role`. The role "*" serves the datasets that it does not name.
        split_fn: `split_fn(ds, world_size)` gives a dataset for each rank, in place of the even
            split. It sees `ds` before preprocessing. The shards must give equal steps.
    """

    @checking_names
    def __init__(
        self,
        datasets: Mapping[str, Data | PathLike | Sequence[PathLike]],
        preprocessor: Preprocessor | None = None,
        config: Mapping[str, Role] | None = None,
        split_fn: Callable[[Any, int], Iterable[Dataset | Mix]] | None = None,
    ) -> None:
        config = {} if config is None else config
        _check_dict("datasets", datasets, Data | os.PathLike | Sequence, "Dataset")
        _check_dict("config", config, Role, "Role")
        if not isinstance(preprocessor, Preprocessor | None):
            raise InvalidTypeError(
                f"preprocessor must be a Preprocessor, not {preprocessor!r:.200}."
            )
        if split_fn is not None and not callable(split_fn):
            raise InvalidTypeError(f"split_fn must be callable, not {split_fn!r:.200}.")
        self._roles = resolve_roles(list(datasets), config, preprocessor is not None)
        self._split_fn = split_fn
        self._inputs = {name: _opened(name, ds) for name, ds in datasets.items()}
        self._preprocessor = None if preprocessor is None else self._fitted(preprocessor)
        self._datasets = {name: self._preprocessed(name, ds) for name, ds in self._inputs.items()}

    @property
    def datasets(self) -> Mapping[str, Data]:
        """Each dataset, whole, and preprocessed if its role says so."""
        return MappingProxyType(self._datasets)

    @property
    def roles(self) -> Mapping[str, Role]:
        """Each dataset's role, with the defaults filled in."""
        return MappingProxyType(self._roles)

    @property
    def preprocessor(self) -> Preprocessor | None:
        """The fitted preprocessor, to keep with the model."""
        return copy.copy(self._preprocessor)

    def loader(
        self,
        name: str,
        batch_size: int | None = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        **loader_options: Any,
    ) -> Loader:
        """A rank's loader of the dataset `name`. Options given here win over its role's."""
        if not isinstance(name, str) or name not in self._datasets:
            raise AbsentKeyError(f"There is no dataset {name!r}. {_known(self._datasets)}")
        role = self._roles[name]
        check_names("A loader", loader_options, _LOADER_OPTIONS)
        options = role.loader_options | loader_options
        if batch_size is not None:
            options["batch_size"] = batch_size
        is_sized = options.keys() & {"batch_size", "global_batch_size"}
        if not is_sized and not isinstance(options.get("batching"), Budget):
            raise InvalidError(
                f'Dataset "{name}" has no batch_size or global_batch_size. Give one here, or in '
                "its Role."
            )
        rank, world_size = given_rank(rank, world_size, group) or (None, None)
        if not role.split:
            return Loader(self._datasets[name], rank=0, world_size=1, **options)
        if self._split_fn is None:
            return Loader(self._datasets[name], rank=rank, world_size=world_size, **options)
        rank, world_size = find_rank(rank, world_size)
        shards = _shards(name, self._split_fn(self._inputs[name], world_size), world_size)
        own = self._preprocessed(name, shards[rank])
        try:
            return ShardLoader(own, shards, rank, options)
        except Error as error:
            raise _about(name, error) from None

    def __repr__(self) -> str:
        sizes = (f"{name} ({len(ds):,} rows)" for name, ds in self._datasets.items())
        return f"<rowfeed.Ingest of {', '.join(sizes)}>"

    def _fitted(self, preprocessor: Preprocessor) -> Preprocessor:
        """A fitted copy, which a later `fit` of the caller's object does not change."""
        name = next((name for name, role in self._roles.items() if role.fit), None)
        if name is not None and (not preprocessor.is_fitted or preprocessor._fitted_by_ingest):
            ds = self._inputs[name]
            if not isinstance(ds, Dataset):
                raise InvalidError(
                    f'Dataset "{name}" is a {type(ds).__name__}, which cannot be fitted on. Fit '
                    "the preprocessor on one dataset first."
                )
            try:
                preprocessor.fit(ds)
            except Error as error:
                raise _about(name, error) from None
            preprocessor._fitted_by_ingest = True
        if not preprocessor.is_fitted:
            raise InvalidError(
                "The preprocessor is not fitted, and no dataset is to be fitted on. Name one "
                f'"train", give one Role(fit=True), or fit it first. {_known(self._inputs)}'
            )
        fitted = copy.copy(preprocessor)
        fitted._fitted_by_ingest = False
        return fitted

    def _preprocessed(self, name: str, ds: Data) -> Any:
        if self._preprocessor is None or not self._roles[name].preprocess:
            return ds
        try:
            return _mapped(self._preprocessor.transform, ds)
        except Error as error:
            raise _about(name, error) from None

    # A pickle holds each dataset once, before preprocessing.

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_datasets"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._datasets = {name: self._preprocessed(name, ds) for name, ds in self._inputs.items()}


def resolve_roles(
    names: Sequence[str], config: Mapping[str, Role], preprocesses: bool
) -> dict[str, Role]:
    if "*" in names:
        raise InvalidError('A dataset cannot be called "*", which in config stands for the others.')
    for name, role in config.items():
        if role.required and name != "*" and name not in names:
            raise InvalidError(f'Dataset "{name}" is required, but is missing. {_known(names)}')
    roles = {}
    for name in names:
        given, trains = config.get(name, config.get("*", Role())), name == "train"
        role = roles[name] = given.over(
            Role(fit=trains, split=trains, required=False, preprocess=True, shuffle=trains)
        )
        if role.fit and not role.preprocess and (given.fit or preprocesses):
            raise InvalidError(
                f'Dataset "{name}" is to be fitted on, but has preprocess=False. Give its Role '
                "fit=False too, or let it be preprocessed."
            )
    fitted_on = [f'"{name}"' for name, role in roles.items() if role.fit]
    if len(fitted_on) > 1:
        raise InvalidError(
            f"The preprocessor is fitted on one dataset, but {' and '.join(fitted_on)} are each "
            'marked for it ("train" is by default). Give all but one Role(fit=False).'
        )
    return roles


def _mapped(function: Callable[[Dataset], Dataset], data: Data) -> Any:
    if isinstance(data, Chain):
        return Chain({name: _mapped(function, link) for name, link in data.links.items()})
    if isinstance(data, Mix):
        sources = {name: function(source) for name, source in data.sources.items()}
        return Mix(sources, None if data._weighs_by_size else data.weights, data.rows)
    return function(data)


def _opened(name: str, ds: Data | PathLike | Sequence[PathLike]) -> Data:
    try:
        return ds if isinstance(ds, Data) else Dataset(ds)
    except Error as error:
        raise _about(name, error) from None


def _shards(name: str, result: Any, world_size: int) -> list[Dataset | Mix]:
    several = isinstance(result, Iterable) and not isinstance(result, Dataset)
    shards: list[Any] = list(result) if several else [None]
    if not all(isinstance(shard, Dataset | Mix) for shard in shards):
        raise InvalidTypeError(
            f'For dataset "{name}", split_fn must return a list of datasets, not {result!r:.200}.'
        )
    if len(shards) != world_size:
        raise InvalidError(
            f'For dataset "{name}", split_fn returned {len(shards)} shards, but world_size is '
            f"{world_size}. It must return one for each rank."
        )
    return shards


def _check_dict(argument: str, mapping: Any, kinds: Any, kind_name: str) -> None:
    wanted = f"{argument} must be a dict from name to {kind_name}"
    if not isinstance(mapping, Mapping):
        raise InvalidTypeError(f"{wanted}, not {mapping!r:.200}.")
    for name, value in mapping.items():
        if not isinstance(name, str) or not isinstance(value, kinds):
            raise InvalidTypeError(f"{wanted}, but {name!r} is {type(value).__name__}.")


def _known(names: Iterable[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names)
    return f"The datasets are {listed}." if listed else "There are no datasets."


def _about(name: str, error: Error) -> Error:
    about = type(error)(f'Dataset "{name}": {error}')
    vars(about).update(vars(error))  # Such as its errno.
    return about
