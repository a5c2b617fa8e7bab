"""Writing one rank's rows into a folder of Parquet files."""

from __future__ import annotations

import numbers
import os
import sys
import uuid
import warnings
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from rowfeed import _convert, _engine, _options
from rowfeed._batch import Batch
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._loader import Loader
from rowfeed._ranks import find_rank
from rowfeed._store import store_for


class Writer:
    """Writes this rank's rows to `folder` as `part-{rank:05}.parquet`, whole or not at all.

    The part appears on a clean close, and `_SUCCESS` once every rank of the run has closed.
    Leaving a `with` block by an exception discards the part.

        with Writer("scores/") as writer:
            for batch in loader:
                writer.write({"id": batch.id, "score": model(batch)}, valid=batch.valid)

    Args:
        folder: A local folder or an fsspec URL. It is made if need be.
        rank, world_size: Both or neither. Default: torch.distributed's, else the environment's.
        compression: "zstd", "snappy" or "none".
        overwrite: Whether to remove earlier output, instead of refusing the folder.
        run_id: The same on every rank, and new for each run. Overwriting on several ranks needs
            one; by default the ranks then agree on it through torch.distributed.
        storage_options: Given to fsspec.
        resume: The loader whose batches are being written. What was written is then committed with
            its position, as numbered parts, and a writer that is opened after a kill moves the
            loader there. Write a batch's rows before taking the next.
        commit_every: The seconds between commits.
    """

    _handle: _engine.Writer | None = None

    @_options.checking_names
    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        rank: int | None = None,
        world_size: int | None = None,
        compression: str | None = "zstd",
        overwrite: bool = False,
        run_id: str | int | uuid.UUID | None = None,
        storage_options: Mapping[str, Any] | None = None,
        resume: Loader | None = None,
        commit_every: float = 60,
    ) -> None:
        path = _options.to_path("folder", folder)
        if resume is not None:
            _check_resume(resume, commit_every)
            if rank is None and world_size is None:
                resume._fix_rank()
                rank, world_size = resume.rank, resume.world_size
        self.rank, self.world_size = find_rank(rank, world_size)
        options = engine_options(
            path, self.rank, self.world_size, compression, overwrite, run_id, storage_options
        )
        if resume is not None:
            options |= {"resume": resume._checked_handle(), "commit_every": float(commit_every)}
            resume._moves_made += 1
        self._folder, self._process = path, os.getpid()
        self._handle = _engine.Writer(path, **options)

    def write(self, columns: Any, valid: Any = None) -> None:
        """Appends a batch, Arrow data, or a dict of arrays, tensors, `Jagged`s and lists.

        Rows that are false in `valid` are left out. It defaults to the batch's own.

        Masked entries, NaT and None are null, and NaN stays NaN. Times in seconds are stored in
        milliseconds. A pandas index is written only if it has a name. The first batch with rows
        fixes the schema, but a list of only None or empty lists takes its type from other batches.
        One value may take 1 GiB. Unions, structs without fields and decimals with a negative scale
        are refused.
        """
        if self._handle is None:
            raise InvalidError("The writer is closed.")
        if valid is None and isinstance(columns, Batch):
            valid = columns.valid
        pieces = _convert.record_batches(_without_index(columns))
        if valid is None:
            for piece in pieces:
                self._handle.write(piece)
            return
        mask, held = _convert.to_mask(valid), list(pieces)
        if len(mask) != (rows := sum(map(len, held))):
            raise InvalidError(f"valid has {len(mask)} entries, but there are {rows} rows.")
        for piece in held:
            self._handle.write(piece, mask[: len(piece)])
            mask = mask[len(piece) :]

    def close(self) -> None:
        """Makes the part visible. Closing again does nothing."""
        try:
            if self._handle is not None:
                self._handle.finish()
        finally:
            self.discard()

    def discard(self) -> None:
        """Drops what is not committed, so the run gets no `_SUCCESS`. Does nothing once closed."""
        handle, self._handle = self._handle, None
        if handle is not None:
            handle.close()

    def __repr__(self) -> str:
        state = "closed" if self._handle is None else "open"
        folder = self._folder.rpartition("@")[2].partition("?")[0]  # A URL may hold secrets.
        return f"<rowfeed.Writer of {folder}, rank {self.rank} of {self.world_size}, {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()
        else:
            self.discard()

    def __del__(self) -> None:
        if self._handle is not None and self._process == os.getpid():
            self.discard()
            warnings.warn(
                "A rowfeed.Writer was never closed, so its rows were discarded. "
                "Use it in a with block, or call close().",
                RuntimeWarning,
                stacklevel=2,
            )


def engine_options(
    path: str,
    rank: int,
    world_size: int,
    compression: Any = "zstd",
    overwrite: Any = False,
    run_id: Any = None,
    storage_options: Any = None,
) -> dict[str, Any]:
    """Checks a writer's options. To overwrite on several ranks, every rank must call it."""
    compression = "none" if compression is None else compression
    compression = _options.choice("compression", compression, ("zstd", "snappy", "none"))
    overwrite = _options.choice("overwrite", overwrite, (False, True))
    if not isinstance(run_id, str | int | uuid.UUID | None):
        raise InvalidTypeError(f"run_id must be a string, not {run_id!r:.200}.")
    if not isinstance(storage_options, Mapping | None):
        raise InvalidTypeError("storage_options must be a dict.")
    if run_id is None and overwrite and world_size > 1:
        run_id = _agree_on_run_id(world_size)
    return {
        "rank": rank,
        "world_size": world_size,
        "compression": compression,
        "overwrite": overwrite,
        "run_id": None if run_id is None else str(run_id),
        "store": store_for([path], storage_options),
    }


def _check_resume(loader: Any, commit_every: Any) -> None:
    if not isinstance(loader, Loader):
        raise InvalidTypeError(
            f"resume must be the rf.Loader whose batches are written, not {loader!r:.200}."
        )
    if isinstance(commit_every, bool) or not isinstance(commit_every, numbers.Real):
        raise InvalidTypeError(f"commit_every must be in seconds, not {commit_every!r:.200}.")


def _without_index(columns: Any) -> Any:
    """A pandas frame with its named index levels as columns, and the others dropped.

    Arrow exports an index unless it is evenly spaced, so filtered frames would differ in schema.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(columns, pandas.DataFrame):
        return columns
    named = [name for name in columns.index.names if name is not None and name not in columns]
    return (columns.reset_index(named) if named else columns).reset_index(drop=True)


def _agree_on_run_id(world_size: int) -> str | None:
    """Rank 0's random name, if torch.distributed joins exactly these ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return None
    if distributed.get_world_size() != world_size:
        return None
    # Gathering, unlike a broadcast, holds each rank until all have left the run before.
    names: list[str | None] = [None] * world_size
    distributed.all_gather_object(names, uuid.uuid4().hex)
    return names[0]
