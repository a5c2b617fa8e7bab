"""Work that the ranks share through torch.distributed."""

from __future__ import annotations

import functools
import hashlib
import pickle
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch.distributed

from rowfeed import _engine
from rowfeed._chain import Data, sources_of
from rowfeed._dataset import Columns, Dataset, PathLike, Where
from rowfeed._errors import Error, InvalidError, InvalidTypeError
from rowfeed._loader import Loader
from rowfeed._options import to_files
from rowfeed._progress import Progress
from rowfeed._ranks import process_group
from rowfeed._recipe import Files

_T = TypeVar("_T")
_Data = TypeVar("_Data", bound=Data)


def open_together(
    paths: PathLike | Iterable[PathLike],
    columns: Columns | None = None,
    where: Where | None = None,
    *,
    group: Any = None,
    **options: Any,
) -> Dataset:
    """`rf.Dataset(...)`, for which each rank reads a share of the footers and of the filter.

    Every rank of `group` (default: all) must call it with the same arguments. An error on one is
    raised on all. If files come or go meanwhile, all get the first rank's listing, or its version
    of a table. Without a process group it is just `rf.Dataset(...)`.

    Every rank of `group` must call it, and an error on one is raised on all. If the data changes
    meanwhile, all take the first rank's listing. With NCCL, call `torch.cuda.set_device` first.
    Without a process group it is `rf.Dataset`.
    """
    group = None if group is None else process_group(group)
    rank, ranks = rank_in(group)
    if ranks == 1:
        return Dataset(paths, columns, where, **options)
    source = on_every_rank(lambda: to_files(paths, columns, where, **options).planned(), group)
    surveys: list[bytes] = []
    if source.readers is None:
        for _ in range(1 if source.query.where is None else 2):  # Footers, then the filter.
            surveys += gather(functools.partial(_survey, source, surveys, rank, ranks), group)
    dataset = on_every_rank(lambda: Dataset._from_files(source, surveys=surveys), group)
    return agree_on(dataset, group)


def agree_on(data: _Data, group: Any = None) -> _Data:
    """`data`, or the first rank's if they listed a changing folder or table at other moments."""
    rank, ranks = rank_in(group)
    if ranks == 1:
        return data
    digests = gather(lambda: hashlib.sha256(repr(_identity(data)).encode()).digest(), group)
    other = next((number for number, one in enumerate(digests) if one != digests[0]), None)
    if other is None:
        return data
    sizes, arguments = zip(*gather(lambda: (_size(data), _arguments(data)), group), strict=True)
    difference = (
        f"The ranks opened different data: rank 0 has {sizes[0][0]} files and {sizes[0][1]} rows, "
        f"and rank {other} has {sizes[other][0]} and {sizes[other][1]}."
    )
    if not arguments[0] or any(one != arguments[0] for one in arguments):
        raise InvalidError(f"{difference} Give all the same arguments.")
    try:
        first = gather(lambda: pickle.dumps(data) if rank == 0 else b"", group)[0]
        return on_every_rank(lambda: pickle.loads(first) if rank else data, group)
    except Exception as error:
        raise InvalidError(f"{difference} They cannot all take rank 0's: {error}") from error


def measure_together(loader: Loader, group: Any = None) -> Loader:
    """Shares the counting pass of `loader`'s batching among the ranks, and returns the loader.

    Every rank of `group` (default: all) must call it, with a loader over the same data, before that
    loader's first `len`, `next` or state. An error on one is raised on all. Without a batching or a
    process group it does nothing.

    Every rank must call it, before the loader's first `len`, `next` or state.
    """
    if not isinstance(loader, Loader):
        raise InvalidTypeError(f"measure_together needs a Loader, not {type(loader).__name__}.")
    group = None if group is None else process_group(group)
    rank, ranks = rank_in(group)
    if ranks == 1 or loader.batching is None:
        return loader
    handle = loader._provisional()
    shares = gather(lambda: _measure(loader, rank, ranks), group)
    for number, sizes in enumerate(zip(*shares, strict=True)):
        if sizes[0] is not None:
            handle.adopt_sizes(number, sizes)
    return loader


def _measure(loader: Loader, rank: int, ranks: int) -> list[Any]:
    """A share of each source's sizes. For a source on readers, they do the work."""
    handle, threads = loader._provisional(), loader._provisional().describe()["threads"]
    with Progress() as progress:
        return [
            None if source._remote else handle.measure(number, None, rank, ranks, threads, progress)
            for number, source in enumerate(loader._sources())
        ]


def rank_in(group: Any = None) -> tuple[int, int]:
    """This process's rank and the number of ranks; 0 of 1 without a process group."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return 0, 1
    rank = torch.distributed.get_rank(group)
    if rank < 0:
        raise InvalidError("This process is not in the group that was given.")
    return rank, torch.distributed.get_world_size(group)


def gather(work: Callable[[], _T], group: Any = None) -> list[_T]:
    """What `work` returned on each rank. If it raised on any, all raise, so that none waits."""
    ranks = rank_in(group)[1]
    if ranks == 1:
        return [work()]
    outcomes: list[Any] = [None] * ranks
    try:
        result = work()
    except Exception as error:
        torch.distributed.all_gather_object(outcomes, (None, _portable(error)), group)
        raise
    torch.distributed.all_gather_object(outcomes, (result, None), group)
    for rank, (_, failure) in enumerate(outcomes):
        if failure is not None:
            failure.add_note(f"This happened on rank {rank} of {ranks}.")
            raise failure
    return [result for result, _ in outcomes]


def on_every_rank(work: Callable[[], _T], group: Any = None) -> _T:
    """`gather`, for a result that stays on its rank."""
    results: list[_T] = []
    gather(lambda: results.append(work()), group)
    return results[0]


def _portable(error: Exception) -> Exception:
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return Error(f"{type(error).__name__}: {error}")
    return copy


def _survey(source: Files, known: list[bytes], rank: int, ranks: int) -> bytes:
    with Progress() as progress:
        return source.for_engine(surveys=known, progress=progress).survey(rank, ranks)


def _identity(data: Data) -> list[Any]:
    """What a state would know of each source, whatever format its columns need."""
    return [
        len(source) and _engine.Loader(source._handle, batch_size=1).save(False)
        for source in sources_of(data)
    ]


def _arguments(data: Data) -> set[Any]:
    files = filter(None, (source._source for source in sources_of(data)))
    return {(one.paths, one.limit_files, one.query.where) for one in files}


def _size(data: Data) -> tuple[int, int]:
    return sum(len(source.files) for source in sources_of(data)), len(data)
