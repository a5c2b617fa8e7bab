"""Loaders. The order, the mark and the state are the engine's; this finds the rank and iterates."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from rowfeed import _engine, _formats
from rowfeed._dataset import Dataset
from rowfeed._errors import Error, InvalidError, InvalidTypeError, warn
from rowfeed._formats import Format
from rowfeed._iteration import Iteration
from rowfeed._loader_options import LoaderOptions
from rowfeed._mix import Mix
from rowfeed._options import checking_names, integer
from rowfeed._ranks import Rank, check_found_rank, find_rank, given_rank, likely_rank, live_rank
from rowfeed._stages import Stage, Timings, open_stages

if TYPE_CHECKING:
    from rowfeed._worker_mark import WorkerMark

_STAGES = ("read", "decode", "shuffle", "compute")


def _option(name: str) -> Any:
    return property(lambda loader: getattr(loader._options, name), doc=f"The option `{name}`.")


class Loader:
    """This rank's share of each epoch of a `Dataset` or a `Mix`, in batches.

    An iteration starts, at its first `next()`, from the loader's mark. Only `set_epoch`,
    `load_state_dict` and finishing an epoch move the mark.

    Args:
        ds: The rows.
        batch_size: Rows a batch on this rank.
        shuffle: False for the dataset's order, True to mix rows within a window, or "global" for
            one uniform permutation.
        seed: Decides the order, with the epoch.
        rank, world_size: Both or neither. Default, found at the first `len` or `next`:
            torch.distributed's, else RANK and WORLD_SIZE, else 0 of 1.
        group: In their place, a process group or a 1-D `DeviceMesh` of the data-parallel ranks.
        remainder: "keep" shrinks the last batches, "drop" gives full batches only, and "pad"
            fills the last batches with repeats that are false in `batch.valid`.
        min_batch_size: With "keep", no batch is smaller.
        epochs: Epochs in one iteration; None is endless.
        format: "numpy", "torch", "arrow" or "pandas".
        transform: Called with each batch, in order, on a thread ahead of the consumer. The loader
            yields its results.
        window: The decoded data that is mixed at once: a size such as "1GiB", or an int of rows.
        spread: The places in the dataset that each window draws from. Default: from the footers.
        sample_weights: A column's name or an array. An epoch is then `len(ds)` draws with
            replacement.
        threads: Default: the cores this process may use, shared among the machine's ranks.
        timeout: Seconds to wait for a batch before a TimeoutError.
    """

    _dataset: Dataset | Mix
    _options: LoaderOptions
    _engine_loader: _engine.Loader
    _timings: Timings
    _rank: Rank | None  # Once it is given or fixed.
    _rank_was_found: bool  # Then it must agree with any later process group.
    _opened_as: Rank | None = None  # The rank that `_engine_loader` has.
    _part: tuple[int, int] | None  # From `_split`.
    _moves: list[int | str]  # The epochs set and states loaded before the rank was fixed.
    _moves_made = 0
    _abandoned: tuple[int, int] | None = None  # The mark of the last abandoned iteration.
    _builder: _engine.Builder | None = None
    _worker_mark: WorkerMark | None = None  # Set once worker processes may iterate over copies.

    @checking_names
    def __init__(
        self,
        ds: Dataset | Mix,
        batch_size: int,
        *,
        shuffle: bool | Literal["global"] = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        remainder: Literal["keep", "drop", "pad"] = "keep",
        min_batch_size: int = 1,
        epochs: int | None = 1,
        format: Format = "numpy",
        transform: Callable[[Any], Any] | None = None,
        window: str | int = "256MiB",
        spread: int | None = None,
        sample_weights: Any = None,
        threads: int | None = None,
        timeout: float | None = None,
    ) -> None:
        if not isinstance(ds, Dataset | Mix):
            raise InvalidTypeError(
                f"A Loader needs a Dataset or a Mix, not {type(ds).__name__}. "
                "Make one with rf.Dataset(paths) or rf.Dataset.from_arrow(data)."
            )
        options = LoaderOptions(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            remainder=remainder,
            min_batch_size=min_batch_size,
            epochs=epochs,
            format=format,
            transform=transform,
            window=window,
            spread=spread,
            sample_weights=sample_weights,
            threads=threads,
            timeout=timeout,
        )
        self.__setstate__((ds, options, given_rank(rank, world_size, group), False, None, []))

    batch_size: int = _option("batch_size")
    shuffle: bool | str = _option("shuffle")
    seed: int = _option("seed")
    remainder: str = _option("remainder")
    min_batch_size: int = _option("min_batch_size")
    epochs: int | None = _option("epochs")
    format: str = _option("format")
    transform: Callable[[Any], Any] | None = _option("transform")
    window: str | int = _option("window")
    threads: int | None = _option("threads")
    timeout: float | None = _option("timeout")

    @property
    def dataset(self) -> Dataset | Mix:
        """The rows that it draws from."""
        return self._dataset

    @property
    def rank(self) -> int:
        """As given or fixed; before that, as it would be found now."""
        return (self._rank or likely_rank())[0]

    @property
    def world_size(self) -> int:
        """The number of ranks, found as `rank` is."""
        return (self._rank or likely_rank())[1]

    @property
    def window_rows(self) -> Any:
        """The rows of a window. For a `Mix`, a dict by source."""
        return self._by_source(0)

    @property
    def spread(self) -> Any:
        """The places that a window draws from. For a `Mix`, a dict by source."""
        return self._by_source(1)

    def __iter__(self) -> Iteration:
        return Iteration(self._start, self.timeout)

    def __len__(self) -> int:
        """The steps of a full iteration, whatever state is loaded."""
        if self.epochs is None:
            raise InvalidTypeError("An endless loader (epochs=None) has no len. See steps_left.")
        return int(self._handle().describe()["steps"]) * self.epochs

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        rank = "rank not yet found" if self._rank is None else "rank {} of {}".format(*self._rank)
        return (
            f"<rowfeed.Loader of {len(self._dataset):,} rows: batch_size={self.batch_size}, "
            f"shuffle={self.shuffle!r}, format={self.format!r}, {rank}, epoch {self.epoch}>"
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """One iteration as an Arrow stream."""
        remote = any(source._remote is not None for source in self._sources())
        if self.format != "arrow" or self.transform is not None or remote:
            raise InvalidError('A stream needs format="arrow", no transform and no readers.')
        return self._checked_handle().stream()

    def stats(self) -> dict[str, Any]:
        """Totals over all iterations. The stages' seconds are summed over threads."""
        info = self._engine_loader.describe()
        stages = {stage: info[f"{stage}_seconds"] for stage in _STAGES}
        return {
            "rows": info["rows_out"],
            "batches": info["batches_out"],
            "bytes_read": info["bytes_read"],
            "wait_seconds": self._timings.waited or info["wait_seconds"],
            "stage_seconds": stages | {"transform": self._timings.transform},
        }

    # The position

    @property
    def epoch(self) -> int:
        """The epoch that the mark is in."""
        return int(self._provisional().describe()["epoch"])

    @property
    def steps_left(self) -> int:
        """The steps of this epoch that have not been handed out."""
        return int(self._provisional().describe()["steps_left"])

    @property
    def sampler(self) -> _Sampler:
        """For trainers that call `loader.sampler.set_epoch`."""
        return _Sampler(self)

    batch_sampler = None  # Lightning reads it from a validation loader that has a `sampler`.

    def set_epoch(self, epoch: int) -> None:
        """Moves the mark to the start of `epoch`, unless it is in that epoch already."""
        epoch = integer("epoch", epoch, 0)
        if epoch != self.epoch:
            self._moves_made += 1
        self._move(epoch)
        if self._worker_mark is not None:
            self._worker_mark.move(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: plain JSON, the same on every rank."""
        if self._worker_mark is not None:
            self._worker_mark.refuse_if_lent()
        return dict(json.loads(self._provisional().save(False)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves the mark to a state that any rank saved, with any world size and batch size."""
        if not isinstance(state, Mapping):
            raise InvalidTypeError(f"A state is a dict from state_dict(), not {state!r:.200}.")
        try:
            text = json.dumps(dict(state), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidError(f"The state is damaged: {error}.") from None
        self._move(text)
        self._moves_made += 1
        if self._worker_mark is not None:
            self._worker_mark.move(text)

    # The engine's loader is opened at once, so that bad options fail early. Until the rank is
    # fixed it is provisional: it is opened again, and the moves repeated, if the rank changes.

    def _handle(self) -> _engine.Loader:
        """The engine's loader. This fixes the rank."""
        if self._rank is None:
            rank = find_rank()
            if rank != self._opened_as:
                self._open(rank)
            self._rank_was_found, self._rank = True, rank
        return self._engine_loader

    def _checked_handle(self) -> _engine.Loader:
        """`_handle`, for the start of an iteration."""
        if self._rank is not None and self._rank_was_found:
            check_found_rank(self._rank, live_rank())
        return self._handle()

    def _provisional(self) -> _engine.Loader:
        """The engine's loader for the rank as it seems now."""
        if self._rank is None:
            try:
                if (rank := likely_rank()) != self._opened_as:
                    self._open(rank)
            except Error:
                # It may still be put right. If it is not, the first `len` or `next` says so.
                if self._opened_as is None:
                    self._open((0, 1))
        return self._engine_loader

    def _open(self, rank: Rank) -> None:
        options = self._options.for_engine()
        options["rank"], options["world_size"] = rank
        if isinstance(self._dataset, Mix):
            rows = self._dataset.rows or 0
            handle = _engine.Loader(self._dataset._for_engine(), mix_rows=rows, **options)
        else:
            handle = _engine.Loader(self._dataset._handle, **options)
        if self._part is not None:
            handle.split(*self._part)
        for move in self._moves:
            _apply(move, handle)
        self._engine_loader, self._opened_as = handle, rank

    def _move(self, move: int | str) -> None:
        _apply(move, self._provisional())
        if self._rank is None:
            self._moves = [move] if isinstance(move, str) else [*self._moves, move]

    def _split(self, part: int, parts: int) -> None:
        """From now on yields only the `part`-th of `parts` runs of this rank's steps."""
        self._handle().split(part, parts)
        self._part = part, parts

    def _take_back_mark(self) -> None:
        """Goes on from where worker processes got to."""
        for move in self._worker_mark.take_back() if self._worker_mark else []:
            self._move(move)

    def _share_threads(self, processes: int) -> None:
        """Leaves this loader its part of the default threads. This fixes the rank."""
        handle = self._handle()
        threads = handle.describe()["threads"]
        if self._options.threads is None and min(threads, processes) > 1:
            self._options = dataclasses.replace(self._options, threads=max(threads // processes, 1))
            self._moves = [handle.save(True)]
            self._open(self._rank or likely_rank())

    def _sources(self) -> list[Dataset]:
        dataset = self._dataset
        return list(dataset.sources.values()) if isinstance(dataset, Mix) else [dataset]

    def _by_source(self, which: int) -> Any:
        handle = self._provisional()
        if isinstance(self._dataset, Mix):
            return {name: handle.window(i)[which] for i, name in enumerate(self._dataset.sources)}
        return handle.window(0)[which]

    # For Iteration

    def _start(self) -> tuple[Stage, Callable[[], None]]:
        self._take_back_mark()
        handle, sources = self._checked_handle(), self._sources()
        if self._builder is None:
            self._builder = _formats.builder(sources[0]._handle, self.format, handle)
        if (repeats := handle.describe()["repeats"]) and self.remainder == "keep":
            warn(
                f"The epoch repeats {repeats} row{'s' * (repeats != 1)}, so that every rank takes "
                f"the same steps with at least min_batch_size={self.min_batch_size} rows. Repeats "
                'are false in batch.valid. Use remainder="drop" to have none.'
            )
        on_abandon = functools.partial(self._note_abandoned, self._mark())
        iterator, remotes = handle.iterate(self._builder), [source._remote for source in sources]
        return open_stages(iterator, remotes, self.transform, self._timings), on_abandon

    def _mark(self) -> tuple[int, int]:
        """Something that changes whenever the mark moves."""
        return self._moves_made, self.epoch

    def _note_abandoned(self, mark: tuple[int, int]) -> None:
        shuffled = self.shuffle or self._options.sample_weights is not None
        if not shuffled or mark != self._mark():
            return
        again, self._abandoned = mark == self._abandoned, mark
        if again:
            warn(
                f"Epoch {mark[1]} was abandoned twice, and each iteration began with the same "
                "rows. Call loader.set_epoch(n) for a new order, or keep one iterator."
            )

    # Pickles and copies keep the mark, and the rank once it is fixed.

    def __getstate__(self) -> tuple[Any, ...]:
        moves = self._moves if self._rank is None else [self._engine_loader.save(True)]
        return self._dataset, self._options, self._rank, self._rank_was_found, self._part, moves

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._dataset, self._options, self._rank, self._rank_was_found, *position = state
        self._part, self._moves = position
        self._timings = Timings()
        if self._rank is None:
            self._provisional()
        else:
            self._open(self._rank)


def _apply(move: int | str, handle: _engine.Loader) -> None:
    if isinstance(move, str):
        handle.load(move)
    else:
        handle.set_epoch(move)


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch
