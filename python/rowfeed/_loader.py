"""Loaders. The order, the mark and the state are the engine's; this finds the rank and iterates."""

from __future__ import annotations

import dataclasses
import functools
import json
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rowfeed import _engine, _formats
from rowfeed._batching import Batching, Budget
from rowfeed._callers import Watched
from rowfeed._chain import Data, by_source, links_for_engine, sources_of
from rowfeed._dataset import Dataset
from rowfeed._errors import Error, InvalidError, InvalidTypeError, warn
from rowfeed._formats import Format
from rowfeed._iteration import Iteration
from rowfeed._loader_options import LoaderOptions
from rowfeed._mix import Mix, checked_weights
from rowfeed._options import checking_names, integer
from rowfeed._progress import Progress
from rowfeed._ranks import Rank, check_found_rank, find_rank, given_rank, likely_rank, live_rank
from rowfeed._released_states import restate
from rowfeed._stages import Stage, Timings, open_stages

if TYPE_CHECKING:
    from rowfeed._worker_mark import WorkerMark

# The options that a trainer keeps from its loaders for evaluation.
TRAINING_OPTIONS = ("shuffle", "remainder", "min_batch_size", "sample_weights", "epochs")
_STAGES = ("read", "decode", "shuffle", "compute")


def _option(name: str) -> Any:
    return property(lambda loader: getattr(loader._options, name), doc=f"The option `{name}`.")


class Loader(Watched):
    """This rank's share of each epoch of a `Dataset`, a `Mix` or a `Chain`, in batches.

    An iteration starts, at its first `next()`, from the loader's mark. Only `set_epoch`,
    `load_state_dict`, `skip`, `set_weights` and finishing an epoch move the mark.

        loader = Loader(ds, global_batch_size=1024, shuffle=True, format="torch")
        for epoch in range(10):
            for batch in loader:
                ...

    Args:
        ds: The rows.
        batch_size: Rows a batch on this rank.
        global_batch_size: Rows a step over all ranks. A step then holds the same rows on any number
            of ranks. With `batch_size` too, a step is `accumulation` batches.
        shards: The parts of the order that ranks decode apart from each other, or "auto", which is
            the default with `global_batch_size` or `batching`.
        batching: A `Pack`, a `Budget` or `Groups`. Default: rows.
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
        format: "numpy", "torch", "arrow", "pandas" or "python".
        transform: Called with each batch, in order, on a thread ahead of the consumer. The loader
            yields its results.
        workers: Runs `transform` in this many forked processes instead. Python's, NumPy's and
            torch's generators there are seeded from `batch.seed`.
        window: The decoded data that is mixed at once: a size such as "1GiB", or an int of rows.
        spread: The places in the dataset that each window draws from. Default: from the footers.
        sample_weights: A column's name or an array. An epoch is then `len(ds)` draws with
            replacement.
        threads: Default: the cores this process may use, shared among the machine's ranks.
        timeout: Seconds to wait for a batch before a TimeoutError.
        on_change: What a loaded state does if the data is not what it knew: "error", "continue"
            to finish the epoch over what is left of the old data, or "restart" at the next epoch.
        on_error: "skip" goes on past rows that cannot be read or computed.
        max_skipped: The most rows that a rank may skip in an epoch. Default: 1% of them.
    """

    _dataset: Data
    _options: LoaderOptions
    _engine_loader: _engine.Loader
    _timings: Timings
    _rank: Rank | None  # Once it is given or fixed.
    _rank_was_found: bool  # Then it must agree with any later process group.
    _opened_as: Rank | None = None  # The rank that `_engine_loader` has.
    _part: tuple[int, int] | None  # From `_split`.
    _is_prepared: bool  # Whether `_engine_loader` has made its counting pass.
    _running: weakref.WeakKeyDictionary[
        Iteration, tuple[int, int]
    ]  # With `_moves_made`, and the end.
    _next_weights: bytes | None = None  # They wait for the step to end.
    _first_moves: list[int | str]  # Those of a pickle, until it is opened.
    _went_back = False  # Whether an earlier epoch has been set since a state was loaded.
    _fetched: tuple[_engine.Dataset, ...] = ()  # Those whose sizes have come from readers.
    _moves_made = 0
    _abandoned: tuple[int, int] | None = None  # The mark of the last abandoned iteration.
    _builder: _engine.Builder | None = None
    _adapter: Any = None  # What iterates in its place, once an accelerator has prepared it.
    _worker_mark: WorkerMark | None = None  # Set once worker processes may iterate over copies.

    @checking_names
    def __init__(
        self,
        ds: Data,
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        shards: int | Literal["auto"] | None = None,
        batching: Batching | None = None,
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
        workers: int = 0,
        window: str | int = "256MiB",
        spread: int | None = None,
        sample_weights: Any = None,
        threads: int | None = None,
        timeout: float | None = None,
        on_change: Literal["error", "continue", "restart"] = "error",
        on_error: Literal["error", "skip"] = "error",
        max_skipped: int | None = None,
    ) -> None:
        if not isinstance(ds, Data):
            raise InvalidTypeError(
                f"A Loader needs a Dataset, a Mix or a Chain, not {type(ds).__name__}. "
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
            workers=workers,
            window=window,
            spread=spread,
            sample_weights=sample_weights,
            threads=threads,
            timeout=timeout,
            global_batch_size=global_batch_size,
            shards=shards,
            batching=batching,
            on_change=on_change,
            on_error=on_error,
            max_skipped=max_skipped,
        )
        self.__setstate__((ds, options, given_rank(rank, world_size, group), False, None, []))

    global_batch_size: int | None = _option("global_batch_size")
    batching: Batching | None = _option("batching")
    on_change: str = _option("on_change")
    on_error: str = _option("on_error")
    max_skipped: int | None = _option("max_skipped")
    shuffle: bool | str = _option("shuffle")
    seed: int = _option("seed")
    remainder: str = _option("remainder")
    min_batch_size: int = _option("min_batch_size")
    epochs: int | None = _option("epochs")
    format: str = _option("format")
    transform: Callable[[Any], Any] | None = _option("transform")
    workers: int = _option("workers")
    window: str | int = _option("window")
    threads: int | None = _option("threads")
    timeout: float | None = _option("timeout")

    @property
    def dataset(self) -> Data:
        """The rows that it draws from."""
        return self._dataset

    @property
    def batch_size(self) -> int | None:
        """The rows of this rank's batches; None under a `Budget`."""
        if self._options.batch_size is not None or isinstance(self.batching, Budget):
            return self._options.batch_size
        return int(self._provisional().describe()["batch_size"])

    @property
    def accumulation(self) -> int:
        """This rank's batches in a step."""
        return int(self._provisional().describe()["accumulation"])

    @property
    def shards(self) -> int | None:
        """The number of shards, as given, chosen or adopted from a state; None without any."""
        return int(self._provisional().describe()["shards"]) or None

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
        """The rows of a window. For a `Mix` or `Chain`, a dict by name."""
        return self._by_source(0)

    @property
    def spread(self) -> Any:
        """The places that a window draws from. For a `Mix` or `Chain`, a dict by name."""
        return self._by_source(1)

    def __iter__(self) -> Iteration:
        self._notice_caller()
        return (
            Iteration(self._start, self.timeout) if self._adapter is None else iter(self._adapter)
        )

    def __len__(self) -> int:
        """The batches of a full iteration, whatever state is loaded."""
        self._notice_caller()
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
        """Totals over all iterations. The stages' seconds are summed over threads.

        The keys are `rows`, `batches`, `bytes_read`, `skipped_rows`, `wait_seconds`, which the
        consumer spent waiting, and `stage_seconds`, a dict of `read`, `decode`, `shuffle`,
        `compute` and `transform`.
        """
        info = self._engine_loader.describe()
        stages = {stage: info[f"{stage}_seconds"] for stage in _STAGES}
        return {
            "rows": info["rows_out"],
            "batches": info["batches_out"],
            "bytes_read": info["bytes_read"],
            "skipped_rows": info["skipped_rows"],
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
        """The batches of this epoch that have not been handed out."""
        return int(self._prepared().describe()["steps_left"])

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
        self._apply_weights()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: plain JSON, the same on every rank."""
        if self._worker_mark is not None:
            self._worker_mark.refuse_if_lent()
        self._apply_weights()
        return dict(json.loads(self._prepared().save(False)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves the mark to a state that any rank saved, with any world size and batch size."""
        if not isinstance(state, Mapping):
            raise InvalidTypeError(f"A state is a dict from state_dict(), not {state!r:.200}.")
        try:
            text = json.dumps(dict(state), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidError(f"The state is damaged: {error}.") from None
        self._move(text)
        self._next_weights = None  # The state has its own.
        self._moves_made += 1
        if self._worker_mark is not None:
            self._worker_mark.move(text)

    def skip(self, n: int) -> None:
        """Moves the position on by `n` batches, and reads none of them."""
        count = integer("n", n, 0)
        self._go_forward(lambda handle: handle.skip(count))

    def set_weights(self, weights: Mapping[str, float]) -> None:
        """Gives a `Mix` new weights from the next step on. Every rank calls it at the same step."""
        mix = self._dataset
        if not isinstance(mix, Mix):
            raise InvalidError("Only a loader over a Mix has weights to set.")
        checked = checked_weights(weights, list(mix.sources))
        _engine.check_mix([(name, mix.sources[name]._handle, w) for name, w in checked.items()])
        self._catch_up_with_workers()
        self._next_weights = np.array(list(checked.values())).tobytes()
        for iteration in list(self._running):
            iteration._intercept(self._apply_weights)
        self._apply_weights()

    def rows_at(self, n: int) -> Any:
        """The numbers of the valid rows in this rank's `n`-th batch of the mark's epoch.

        For a `Mix` or `Chain`, a dict by name.
        """
        pairs = np.frombuffer(self._handle().rows_at(integer("n", n, 0)), np.int64).reshape(-1, 2)
        numbers = range(len(self._sources()))
        return by_source(self._dataset, [pairs[pairs[:, 0] == i, 1] for i in numbers])

    def _go_forward(self, move: Callable[[_engine.Loader], None]) -> None:
        """Makes a move from the position after the last batch, which running iterations follow."""
        self._catch_up_with_workers()
        handle = self._handle()
        ends = {
            one: end for one, (moves, end) in self._running.items() if moves == self._moves_made
        }
        for iteration in ends:
            iteration._commit_fetched()
        move(handle)
        self._abandoned = None
        for iteration, end in ends.items():
            iteration._follow(is_over=self.epoch >= end)
        if self._worker_mark is not None:
            self._worker_mark.move(handle.save(True))

    def _apply_weights(self) -> None:
        if (weights := self._next_weights) is None:
            return
        for iteration in list(self._running):
            iteration._commit_fetched()
        if self.steps_left % self.accumulation == 0:
            self._next_weights = None
            for iteration in list(self._running):
                iteration._intercept(None)
            self._go_forward(lambda handle: handle.set_weights(weights))

    # The engine's loader is opened at once, so that bad options fail early. Until the rank is
    # fixed it is provisional: it is opened again, and the moves repeated, if the rank changes.

    def _handle(self) -> _engine.Loader:
        """The engine's loader, prepared. This fixes the rank."""
        self._fix_rank()
        return self._prepared()

    def _fix_rank(self) -> None:
        if self._rank is None:
            rank = find_rank()
            if rank != self._opened_as:
                self._open(rank)
            self._rank_was_found, self._rank = True, rank

    def _take_rank(self, rank: Rank, origin: str) -> None:
        """Becomes the rank that a framework has for this process, and keeps the mark."""
        if self._rank not in (None, rank) and not self._rank_was_found:
            raise InvalidError(
                f"The loader was given rank {self.rank} of {self.world_size}, but by {origin} it "
                f"is rank {rank[0]} of {rank[1]}. Leave out rank, world_size and group."
            )
        if rank != self._opened_as:
            self._open(rank)
        self._rank, self._rank_was_found = rank, False

    def _take_data(self, data: Data) -> None:
        """Goes over to another listing of the same data, and keeps the mark."""
        if data is not self._dataset:
            self._dataset, self._builder = data, None
            self._open(self._rank or likely_rank())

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

    def _prepared(self) -> _engine.Loader:
        """`_provisional`, once it has the sizes that its batching needs."""
        handle = self._provisional()
        if not self._is_prepared:
            self._measure(handle)
            self._is_prepared = True
        return handle

    def _measure(self, handle: _engine.Loader) -> None:
        if self.batching is None:
            return
        for source in self._sources():
            self._fetch_sizes(source)
        with Progress() as progress:
            handle.prepare(progress)

    def _fetch_sizes(self, source: Dataset) -> None:
        """Has the readers of a source make its counting pass. The dataset keeps the result."""
        if self.batching is None or source._remote is None or source._handle in self._fetched:
            return
        values = Dataset.from_arrow(source.select({"value": self.batching._measure()}))
        alone = _engine.Loader(links_for_engine(source), **self._options.for_engine())
        alone.adopt_sizes(0, [alone.measure(0, values._handle, 0, 1, 0, None)])
        self._fetched += (source._handle,)

    def _open(self, rank: Rank, moves: list[int | str] | None = None) -> None:
        options = self._options.for_engine()
        options["rank"], options["world_size"] = rank
        handle = _engine.Loader(links_for_engine(self._dataset), **options)
        if self._part is not None:
            handle.split(*self._part)
        for move in self._moves() if moves is None else moves:
            self._apply(move, handle, rank)
        self._engine_loader, self._opened_as, self._is_prepared = handle, rank, False

    def _moves(self) -> list[int | str]:
        """The state to load and the epoch to set, if any, that lead to the mark."""
        if self._opened_as is None:
            return self._first_moves
        state, epoch = self._engine_loader.moves()
        if state and epoch >= 0 and self._went_back:  # That forgot the state's history.
            return [state, max(epoch, json.loads(state)["epoch"]) + 1, epoch]
        return [*([state] if state else []), *([epoch] if epoch >= 0 else [])]

    def _apply(self, move: int | str, handle: _engine.Loader, rank: Rank) -> None:
        if isinstance(move, int):
            goes_back = move < handle.describe()["epoch"]
            handle.set_epoch(move)
            self._went_back |= goes_back
            return
        versions = json.loads(handle.earlier_versions(move))
        if '"rows_hash"' not in move and json.loads(move)["version"] == 1:
            ranks = {"rank": rank[0], "world_size": rank[1]}
            move = restate(move, self._dataset, self._options.for_engine() | ranks)
        earlier = [
            version and source._at_version(version)
            for source, version in zip(self._sources(), versions, strict=True)
        ]
        self._measure(handle)
        for source in earlier:
            if source is not None:
                self._fetch_sizes(source)
        handle.load(move, [source._handle if source is not None else None for source in earlier])
        self._went_back = False

    def _move(self, move: int | str) -> None:
        handle = self._provisional()
        self._apply(move, handle, self._opened_as or (0, 1))

    def _split(self, part: int, parts: int) -> None:
        """From now on yields only the `part`-th of `parts` shares of this rank's batches."""
        self._handle().split(part, parts)
        self._part = part, parts

    def _take_back_mark(self) -> None:
        """Goes on from where worker processes got to."""
        for move in self._worker_mark.take_back() if self._worker_mark else []:
            self._move(move)

    def _catch_up_with_workers(self) -> None:
        if self._worker_mark is not None:
            self._worker_mark.refuse_if_running()
            self._take_back_mark()

    def _share_threads(self, processes: int) -> None:
        """Leaves this loader its part of the default threads. This fixes the rank."""
        handle = self._handle()
        threads = handle.describe()["threads"]
        if self._options.threads is None and min(threads, processes) > 1:
            self._options = dataclasses.replace(self._options, threads=max(threads // processes, 1))
            self._open(self._rank or likely_rank(), [handle.save(True)])

    def _sources(self) -> list[Dataset]:
        return sources_of(self._dataset)

    def _by_source(self, which: int) -> Any:
        handle, numbers = self._prepared(), range(len(self._sources()))
        return by_source(self._dataset, [handle.window(i)[which] for i in numbers])

    # For Iteration

    def _start(self, iteration: Iteration) -> tuple[Stage, Callable[[], None]]:
        self._take_back_mark()
        handle, sources = self._checked_handle(), self._sources()
        if self._builder is None:
            self._builder = _formats.builder(handle, self.format)
        info = handle.describe()
        self._running[iteration] = self._moves_made, info["end_epoch"]
        if self._next_weights is not None:
            iteration._intercept(self._apply_weights)
        if (repeats := info["repeats"]) and iteration._handed_out == 0 and self.remainder == "keep":
            warn(
                f"The epoch repeats {repeats} row{'s' * (repeats != 1)}, so that every rank takes "
                f"the same steps with at least min_batch_size={self.min_batch_size} rows. Repeats "
                'are false in batch.valid. Use remainder="drop" to have none.'
            )
        on_abandon = functools.partial(self._note_abandoned, self._mark())
        iterator, remotes = handle.iterate(self._builder), [source._remote for source in sources]
        stage = open_stages(iterator, remotes, self.transform, self._timings, self.workers)
        return stage, on_abandon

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
        moves = self._moves() if self._rank is None else [self._prepared().save(True)]
        position = self._part, moves, self._next_weights
        return self._dataset, self._options, self._rank, self._rank_was_found, *position

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._dataset, self._options, self._rank, self._rank_was_found, *position = state
        self._part, self._first_moves, *weights = position
        self._next_weights = weights[0] if weights else None  # Release 0.1 pickled none.
        self._running = weakref.WeakKeyDictionary()
        self._timings = Timings()
        if self._rank is None:
            self._provisional()
        else:
            self._open(self._rank)


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch
