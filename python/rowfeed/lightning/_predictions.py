"""Writing predictions beside the columns they were made from."""

from __future__ import annotations

import collections
import copy
import dataclasses
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from rowfeed._batch import Batch
from rowfeed._dataset import Dataset
from rowfeed._errors import ColumnError, InvalidError
from rowfeed._formats import VALID_COLUMN
from rowfeed._loader import Loader
from rowfeed._options import choice, to_path
from rowfeed._writer import Writer
from rowfeed.torch._together import gather, on_every_rank


class PredictLoader:
    """A loader that has, in `last`, the `wanted` columns of its last batch as they were read.

    They are read a second time, as Arrow. Tensors cannot hold decimals, zones or null lists, and by
    the time a callback sees a batch, a transform or a step may have replaced it or changed it in
    place, and a precision such as "bf16-true" has rounded it. Its other members are the loader's.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.wanted: set[str] = set()
        self.last = Batch()
        self._paired: Loader | None = None

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        paired, self._paired = self.upcoming(), None
        names = [name for name in self.loader.dataset.schema.names if name in self.wanted]
        inputs: Iterator[Any] = iter(
            _twin(paired, names, format="arrow", transform=None) if names else ()
        )
        for read, batch in paired:
            if names:
                exact = next(inputs)
                read.update({name: exact[name] for name in names})
            self.last = read
            yield batch

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("loader", "sampler"):
            raise AttributeError(name)
        return getattr(self.loader, name)

    def upcoming(self) -> Loader:
        """The copy of the loader that the next iteration will run."""
        if self._paired is None:
            transform = self.loader.transform or (lambda batch: batch)
            self._paired = _twin(
                self.loader, None, transform=lambda batch: (_shape_of(batch), transform(batch))
            )
        return self._paired


def _twin(loader: Loader, names: list[str] | None, **changes: Any) -> Loader:
    """A loader of the same rows in the same order, since it adopts the window with the mark."""
    loader._handle()
    ds, options, *position = loader.__getstate__()
    if names and isinstance(ds, Dataset) and options.sample_weights is None:
        ds = ds.select(names)
    twin = Loader.__new__(Loader)
    twin.__setstate__((ds, dataclasses.replace(options, **changes), *position))
    return twin


def _shape_of(batch: Any) -> Batch:
    """A batch's `num_rows` and `valid`, without its columns."""
    read = _as_batch(batch)
    return Batch(num_rows=read.num_rows, valid=copy.deepcopy(read.valid))


class PredictionWriter(Callback):
    """Writes what `predict_step` returns to `folder` as Parquet, a row for each input row.

    A dict gives its columns. A tensor is the column "prediction", and a tuple of them
    "prediction_0", "prediction_1" and so on. Repeated rows are left out.

    Under a `DataModule`, input columns are written as they were read and preprocessed, whatever a
    `transform` or the trainer's precision makes of them. From another loader they are written as
    the batch has them.

    Args:
        folder: A local folder or an fsspec URL. Several loaders get the folders 0, 1, ... in it.
        columns: Input columns to write before the outputs.
        resume: Whether to commit as it goes, and after a kill to go on from the last commit.
        commit_every, compression, overwrite, storage_options: As for `rf.Writer`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        columns: Iterable[str] = (),
        *,
        compression: str | None = "zstd",
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        resume: bool = False,
        commit_every: float = 60,
    ) -> None:
        self.folder = to_path("folder", folder)
        self.columns = [columns] if isinstance(columns, str) else list(columns)
        self._options: dict[str, Any] = {
            "compression": compression,
            "overwrite": overwrite,
            "storage_options": storage_options,
            "commit_every": commit_every,
        }
        self.resume = choice("resume", resume, (False, True))
        self._writers: dict[int, Writer] = {}  # By loader.

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loaders = _loaders(trainer)
        run_id = gather(lambda: uuid.uuid4().hex)[0]
        for index, loader in enumerate(loaders):
            if isinstance(loader, PredictLoader):
                loader.wanted.update(self.columns)
            folder = self.folder if len(loaders) == 1 else f"{self.folder.rstrip('/')}/{index}"
            self._open(index, folder, loader, trainer, run_id)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if (writer := self._writers.get(dataloader_idx)) is None:
            return
        loader = _loaders(trainer)[dataloader_idx]
        read = loader.last if isinstance(loader, PredictLoader) else _as_batch(batch)
        inputs = collections.ChainMap(read, _as_batch(batch))
        columns = _output_columns(outputs)
        for name in self.columns:
            if name not in inputs:
                raise ColumnError(
                    f'PredictionWriter is to write the column "{name}", but the batch has '
                    f"{', '.join(_names(loader, inputs)) or 'no named columns'}."
                )
            if name in columns:
                raise InvalidError(
                    f'"{name}" is both an output of predict_step and one of PredictionWriter\'s '
                    "columns. Rename the output, or leave the column out."
                )
        if read.num_rows and (rows := Batch(columns).num_rows) != read.num_rows:
            raise InvalidError(
                f"predict_step returned {rows} rows for a batch of {read.num_rows}. "
                "PredictionWriter needs one for each, repeats included."
            )
        writer.write({name: inputs[name] for name in self.columns} | columns, read.valid)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        on_every_rank(self._close)  # So `_SUCCESS` is there when any rank goes on.

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        while self._writers:
            self._writers.popitem()[1].discard()

    def _open(self, index: int, folder: str, loader: Any, trainer: Trainer, run_id: str) -> None:
        share = _share_of(loader, trainer)
        followed = _resumable(loader) if self.resume else None
        # Of processes that see the same rows, as under tensor parallelism, the first writes.
        first = gather(lambda: share).index(share)

        def open_writer() -> str | None:
            if first != trainer.global_rank:
                return None
            self._writers[index] = Writer(
                folder,
                rank=share[0],
                world_size=share[1],
                run_id=run_id,
                resume=followed,
                **self._options,
            )
            return followed._handle().save(True) if followed else None

        mark = gather(open_writer)[first]
        if followed and mark and first != trainer.global_rank:
            followed._move(mark)

    def _close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()


def _loaders(trainer: Trainer) -> list[Any]:
    combined = trainer.predict_loop._combined_loader
    return [] if combined is None else combined.flattened


def _resumable(loader: Any) -> Loader:
    if isinstance(loader, PredictLoader):
        return loader.upcoming()
    if isinstance(loader, Loader):
        return loader
    raise InvalidError(
        "PredictionWriter(resume=True) needs the position of a rowfeed DataModule or an rf.Loader, "
        f"but the batches come from a {type(loader).__name__}."
    )


def _names(loader: Any, inputs: Iterable[str]) -> Iterable[str]:
    read = loader.dataset.schema.names if isinstance(loader, PredictLoader) else ()
    return dict.fromkeys([*read, *inputs])


def _share_of(loader: Any, trainer: Trainer) -> tuple[int, int]:
    if isinstance(loader, Loader | PredictLoader):
        return loader.rank, loader.world_size
    return trainer.global_rank, trainer.world_size


def _as_batch(batch: Any) -> Batch:
    """Named columns and `valid`, whatever the format. `num_rows` is 0 if it is not certain."""
    if isinstance(batch, Batch):
        return batch
    if isinstance(batch, Mapping):
        return Batch(batch, num_rows=0)
    names: Any = getattr(batch, "column_names", getattr(batch, "columns", []))  # Arrow or pandas
    columns = {name: batch[name] for name in names}
    return Batch(columns, valid=columns.pop(VALID_COLUMN, None))


def _output_columns(outputs: Any) -> dict[str, Any]:
    if outputs is None:
        raise InvalidError("predict_step returned None, so PredictionWriter has nothing to write.")
    if isinstance(outputs, Mapping):
        return dict(outputs)
    if hasattr(outputs, "_asdict"):
        return dict(outputs._asdict())
    if isinstance(outputs, tuple):
        return {f"prediction_{index}": output for index, output in enumerate(outputs)}
    return {"prediction": outputs}
