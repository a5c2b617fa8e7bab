"""Datasets: an engine handle, and the recipe by which another process gets the same one."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import importlib.util
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rowfeed import _engine, _formats
from rowfeed._batch import Jagged
from rowfeed._callers import Watched
from rowfeed._convert import stream_of, to_array, to_numpy
from rowfeed._errors import (
    ColumnError,
    InvalidError,
    InvalidTypeError,
    NotFoundError,
    OutOfRangeError,
    UnsupportedError,
    require,
)
from rowfeed._formats import Format
from rowfeed._function import Function
from rowfeed._iteration import Iteration
from rowfeed._options import (
    INT64_MAX,
    checking_names,
    choice,
    fraction_of,
    key_and_seed,
    local_folder,
    to_files,
    to_path,
    to_query,
)
from rowfeed._partitions import partitions_of
from rowfeed._progress import Progress
from rowfeed._recipe import Cache, Files, Join, Preprocess, Step
from rowfeed._schema import Schema
from rowfeed._stages import open_stages
from rowfeed._subsets import Sample, Split

PathLike = str | bytes | os.PathLike[Any]
Columns = Iterable[str] | Mapping[str, str]
Where = str | Sequence[Any]

# Rows decoded at a time.
_ITERATED_ROWS = 1024
_FRAME_ROWS = 16384


class Dataset(Watched):
    """An immutable list of rows: files sorted bytewise by path, rows in file order.

        ds = Dataset("logs/", {"label": "label", "age": "fill_null(age, 0)"}, where="day >= 7")

    Opening lists the files, reads their footers and evaluates `where`, so `len(ds)` is exact. Give
    the dataset to a `Loader` for batches, or index it for rows.

    In a folder, files count if they end in .parquet, .parq or .pq, are named like a task's output
    ("part-00000"), or have an unknown extension and begin as Parquet does. A file that is named
    twice counts once, and a path that matches nothing is an error. Partition values that would
    collide as integers, such as 007 and 07, stay strings, and a stored column wins over a folder of
    its name.

    Files without rows, and files in which a column is all null, cause no conflict of types. A name
    that a file lacks matches one that differs only in case, unless `missing` is "null".

    Args:
        paths: A file, folder, glob or URL; several joined by commas; or a list of these.
            `key=value` folders become columns. Or a Delta Lake or Iceberg table: its folder, or
            its object from `deltalake` or `pyiceberg`.
        columns: A list of column names, or a dict from output name to expression. Default: all.
        where: An expression, pyarrow's list of (column, operator, value), or an expression of
            `pyarrow.compute`. It sees the files' columns, selected or not.
        tables: Named arrays for `lookup` and `index_of`.
        functions: A dict from name to `Function`, which expressions may call.
        limit_files: Keep the first n files.
        missing: For a selected column that some file lacks: "error" or "null".
        storage_options: Given to fsspec.
        retries: Further tries of a remote read that failed in passing. None: for five minutes.
        index: A file that keeps what opening learned, for as long as the files are unchanged.
        readers: Flight addresses, or "env" for ROWFEED_READERS. `paths` are then relative to the
            readers' root.
        version: Of a table: a Delta version, an Iceberg snapshot, or a time. Default: the latest.
        split: In Hugging Face's layouts, the only split to read, such as "train".
        prune: Do not open files whose folders `where` rules out.
        root: The folder below which `key=value` names are columns. Default: that of the paths.
        schema: A dict from name to the type that a column or partition key is read as.
    """

    _handle: _engine.Dataset
    _root: _engine.Dataset  # What a pickle holds: the Arrow data, or the last handle over files.
    _source: Files | None  # None for Arrow data.
    _steps: tuple[Step, ...] = ()
    _remote: Any = None
    _format: Format = "numpy"  # Of indexing and iterating.

    @checking_names
    def __init__(
        self,
        paths: PathLike | Iterable[PathLike] | Any,
        columns: Columns | None = None,
        where: Where | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Function] | None = None,
        limit_files: int | None = None,
        missing: str = "error",
        storage_options: Mapping[str, Any] | None = None,
        retries: int | None = None,
        index: PathLike | None = None,
        readers: str | Sequence[str] | None = None,
        version: int | str | datetime.date | None = None,
        split: str | None = None,
        prune: bool = False,
        root: PathLike | None = None,
        schema: Any = None,
    ) -> None:
        source = to_files(
            paths,
            columns,
            where,
            tables=tables,
            functions=functions,
            limit_files=limit_files,
            missing=missing,
            storage_options=storage_options,
            retries=retries,
            index=index,
            readers=readers,
            version=version,
            split=split,
            prune=prune,
            root=root,
            schema=schema,
        )
        self._open(source)

    def _open(self, source: Files, **options: Any) -> None:
        self._source = source
        if source.readers is None:
            if "snapshot" in options:
                self._handle = self._root = source.open(**options)
            else:
                self._source, self._root = source.plan_and_open(**options)
                self._handle = self._root
            return
        require("pyarrow.flight", "A dataset with readers", "flight")
        from rowfeed.flight.client import Remote

        self._remote = Remote.open(source.readers, source.for_readers())
        self._handle = self._root = self._remote.handle

    @classmethod
    def _from_files(cls, source: Files, **options: Any) -> Dataset:
        """Opens `source` with what is known already: `surveys=` or `snapshot=`."""
        dataset = cls.__new__(cls)
        dataset._open(source, **options)
        return dataset

    @classmethod
    def from_arrow(cls, data: Any) -> Dataset:
        """A dataset in memory, over a pyarrow Table, a pandas or polars frame, or the like.

        `data` is anything with `__arrow_c_stream__`, and is read to its end. Numbers and the bytes
        of strings are shared with it, so do not change it afterwards. Dictionaries and views become
        plain values. Unions, intervals and repeated column names are refused. A pandas index other
        than a range becomes a column. A pickle of the dataset holds its rows.
        """
        if not hasattr(data, "__arrow_c_stream__"):
            raise InvalidTypeError(
                "from_arrow needs an object with __arrow_c_stream__, such as a pyarrow Table or "
                f"a pandas or polars frame, not {type(data).__name__}."
            )
        dataset = cls.__new__(cls)
        dataset._source = None
        dataset._handle = dataset._root = _engine.dataset_from_arrow(stream_of(data))
        return dataset

    # What it is

    def __len__(self) -> int:
        return self._handle.rows()

    @property
    def schema(self) -> Schema:
        """The output columns."""
        return Schema(self._handle)

    @property
    def files(self) -> list[str]:
        """The files' paths, in the dataset's order."""
        return self._handle.files() if self._remote is None else list(self._remote.files)

    @property
    def version(self) -> int | None:
        """The Delta version or Iceberg snapshot that is read; None for plain files."""
        return self._table_state()[0]

    def _table_state(self) -> tuple[int | None, int | None]:
        """The version, and Iceberg's schema id."""
        if self._remote is not None:
            return self._remote.version, self._remote.schema_id
        table = self._source and self._source.table
        return (table.version, table.schema_id) if table else (None, None)

    @property
    def bytes_read(self) -> int:
        """The bytes of footers and filter columns that opening read."""
        return self._handle.bytes_read()

    def __repr__(self) -> str:
        names, files = self.schema.names, len(self.files)
        shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        place = "memory" if self._source is None else _counted(files, "file")
        return f"<rowfeed.Dataset of {_counted(len(self), 'row')} in {place}: {shown}>"

    # New datasets

    def select(
        self,
        columns: Columns,
        *,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Function] | None = None,
    ) -> Dataset:
        """A dataset of these columns or expressions, over this one's output.

            ds.select(["label", "age"])
            ds.select({"label": "label", "age": "log1p(age)"})

        A list has plain column names; expressions need a dict. Other columns are left out. `tables`
        and `functions` are as for `Dataset`.
        """
        return self._then(to_query(columns, None, tables, functions))

    def where(
        self,
        expression: Where,
        *,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Function] | None = None,
    ) -> Dataset:
        """A dataset of the rows for which `expression`, over this one's output, is true.

            ds.where("age >= 18 and country in ('DE', 'FR')")

        It is evaluated now, once, and null counts as false. It takes the forms that `Dataset`'s
        `where` does. To filter with Python, call a `Function`.
        """
        return self._then(to_query(None, expression, tables, functions))

    def join(self, other: Any, on: str, key: str | None = None, into: str | None = None) -> Dataset:
        """Adds the columns of `other`'s row whose `key` equals `on`, or nulls if there is none.

        Args:
            other: A dataset, or what `from_arrow` takes. It is held in memory, or as its `cache`.
            on: A column or an expression. If it is a list, each of its items is looked up.
            key: A column of `other` in which no value is repeated. Default: `on`.
            into: Makes the added columns one struct of this name.
        """
        if not isinstance(other, Dataset) and not hasattr(other, "__arrow_c_stream__"):
            raise InvalidTypeError(f"join needs a Dataset or a table, not {other!r:.200}.")
        if not isinstance(other, Dataset) or other._remote is not None:
            other = Dataset.from_arrow(other)
        return self._then(Join(other, on, key, into))

    def cache(self, folder: PathLike) -> Dataset:
        """The same rows, decoded once into a file under `folder` that all processes map.

        `folder` must be local or mounted. The file holds the outputs uncompressed, and is named by
        a key that covers the files, the expressions, the tables, the filter and rowfeed's version.
        One process builds it while the others wait. A good cache is opened without writing
        anything, and a damaged one is built again. Checksums are verified at opening, unless the
        file is over 1 GiB and has its original modification time. Old caches are never removed.

        A loader gives the same batches over a dataset and its cache. But if the outputs are more
        than twice as wide as their source columns, that needs `window` in rows, or a loaded state.
        """
        path = local_folder(to_path("The cache's folder", folder))
        if "://" in path:
            raise InvalidError("A cache is memory-mapped, so its folder must be local, not a URL.")
        return self._then(Cache(os.path.abspath(path)))

    def split(
        self, fractions: Mapping[str, float], by: str | None = None, seed: int = 0
    ) -> dict[str, Dataset]:
        """Disjoint datasets that hold every row, such as {"train": 0.9, "val": 0.1}.

        Rows with equal values of the expression `by` stay together, also as data is added.
        """
        if not isinstance(fractions, Mapping) or not fractions:
            raise InvalidTypeError(
                f'split needs a dict such as {{"train": 0.9, "val": 0.1}}, not {fractions!r:.200}.'
            )
        whole = Split(tuple(map(fraction_of, fractions.values())), *key_and_seed(by, seed))
        handles = [None] * len(fractions) if self._remote else whole.parts(self._handle)
        return {
            name: self._then(dataclasses.replace(whole, part=part), handles[part])
            for part, name in enumerate(fractions)
        }

    def sample(self, fraction: float, by: str | None = None, seed: int = 0) -> Dataset:
        """A random part of the rows, in their order. `by` is as in `split`."""
        return self._then(Sample(fraction_of(fraction), *key_and_seed(by, seed)))

    def with_format(self, format: Literal["numpy", "torch", "python"] | None) -> Dataset:
        """The same dataset, whose `ds[i]` and iteration give rows in this format.

        "python" gives plain values, as Hugging Face's collators expect, and "torch" gives tensors.
        """
        result = Dataset.__new__(Dataset)
        vars(result).update(vars(self), _handle=self._handle)
        result._format = choice("format", format or "numpy", ("numpy", "torch", "python"))
        return result

    def partitions(self, key: str) -> dict[Any, Dataset]:
        """A dict from each value of a partition key, ascending, to the dataset of its rows."""
        report = (self._remote or self._handle).partitions(_column_name(key))
        return {value: self._then(step) for value, step in partitions_of(key, report).items()}

    def _at_version(self, version: str) -> Dataset | None:
        """The same query over another version of its table; None if that cannot be had."""
        if self._source is None or self.version is None:
            return None
        try:
            earlier = self._over(self._source.at_version(int(version), self._table_state()[1]))
        except (NotFoundError, ColumnError, InvalidError, UnsupportedError):
            return None
        if self._remote is not None:
            self._remote.add_earlier(earlier._remote)
        return earlier

    def _over(self, source: Files) -> Dataset:
        """The same steps over other files."""
        dataset = Dataset._from_files(source)
        for step in self._steps:
            dataset = dataset._then(step)
        return dataset

    def _preprocessed(self, json: str) -> Dataset:
        return self._then(Preprocess(json))

    def _fit_preprocessor(self, columns: Mapping[str, str], threads: int) -> str:
        if self._remote is not None:
            return str(self._remote.fit([list(output) for output in columns.items()]))
        query = to_query(columns).for_engine()
        with Progress() as progress:
            return self._handle.fit(query, threads=threads, progress=progress)

    def _then(self, step: Step, handle: _engine.Dataset | None = None) -> Dataset:
        """`handle` is the step's result, if that is at hand."""
        result = Dataset.__new__(Dataset)
        result._format = self._format
        result._source, result._root, result._steps = self._source, self._root, (*self._steps, step)
        if self._remote is None:
            result._handle = handle or step.apply(self._handle)
            if self._source is not None and not any(isinstance(s, Cache) for s in result._steps):
                result._root = result._handle
        else:
            result._remote = self._remote.derive(step.for_readers())
            result._handle = result._remote.handle
        return result

    # Rows

    def __getitem__(self, index: Any) -> Any:
        """One row as a dict; for a slice or a list of indices, a batch."""
        if isinstance(index, slice):
            return self.take(np.arange(*_bounds(index, len(self))), self._format)
        if isinstance(index, str):
            raise InvalidTypeError(f"A dataset is indexed by row. Use column({index!r}).")
        if isinstance(index, Sequence) or np.ndim(index) > 0:
            return self.take(index, self._format)
        return self.__getitems__([_row_index(index)])[0]

    def __getitems__(self, indices: Any) -> list[dict[str, Any]]:
        """The rows as dicts, read together. torch's DataLoader calls it."""
        batch = self.take(indices, self._format)
        if self._format == "python":
            return list(batch)
        return _rows_of(batch.as_dict(), batch.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = len(self)
        for start in range(0, rows, _ITERATED_ROWS):
            yield from self.__getitems__(np.arange(start, min(start + _ITERATED_ROWS, rows)))

    def take(self, indices: Any, format: Format = "numpy") -> Any:
        """A batch of these rows, in the order asked. A negative index counts from the end.

        Indices may repeat. Each page that is needed is decoded once, so one call for many rows is
        far cheaper than a call for each. After a read within one row group, the dataset keeps up to
        128 MiB of its pages, which makes neighbouring rows cheap.
        """
        rows = self._row_numbers(indices)
        if self._remote is not None:
            return Dataset.from_arrow(self._remote.take(rows))._whole(format)
        format = choice("format", format, _formats.FORMATS)
        if format not in self._builders:
            self._builders[format] = _formats.builder(self._handle, format)
        with Progress() as progress:
            return self._handle.take(rows, self._builders[format], progress=progress)

    def find(self, column: str, values: Any) -> Any:
        """For each value, the first row where `column` has it. An absent one is a KeyError.

        One value that is not in a list gives one int. Numbers are compared by value, strings
        bytewise, and a time may be given in any unit or as text. NaN finds NaN, and a null is never
        found. The first search of a column decodes it and builds a hash table, which both stay in
        memory.
        """
        column = _column_name(column)
        if getattr(values, "ndim", None) == 0:
            values = to_numpy(values)[()]
        elif isinstance(values, Iterator | Set | ValuesView):
            values = list(values)
        if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
            return int(self.find(column, [values])[0])
        if self._remote is not None:
            return self._remote.find(column, values)
        array = to_array(values, "list of values to find")
        with Progress() as progress:
            return np.frombuffer(self._handle.find(column, array, progress=progress), np.int64)

    def locate(self, rows: Any) -> Any:
        """For each row, (file, row in the file). The file is None for Arrow data."""
        if not isinstance(rows, Iterable) or getattr(rows, "ndim", None) == 0:
            return self.locate([_row_index(rows)])[0]
        pairs = (self._remote or self._handle).locate(self._row_numbers(rows))
        files = [*self.files, None]
        places = np.frombuffer(pairs, np.int64).reshape(-1, 2).tolist()
        return [(files[file], row) for file, row in places]

    def column(self, name: str, format: Format = "numpy") -> Any:
        """A whole column, as a batch would hold it."""
        alone = self.select([_column_name(name)])
        return (alone.to_pandas() if format == "pandas" else alone._whole(format))[name]

    def write(
        self,
        folder: PathLike,
        shuffle: bool = False,
        seed: int = 0,
        memory: str | int = "1GiB",
        **options: Any,
    ) -> Dataset:
        """Writes the outputs as Parquet that suits training, and returns that as a dataset.

        Every rank calls it, and writes its share. With rank=0, world_size=1 one writes alone.

        Args:
            folder: A local folder or an fsspec URL.
            shuffle: Whether to put the rows in one uniformly random order, which `seed` decides.
            memory: The most that this rank uses, as a size or in bytes.
            options: Those of `Writer`; `threads`; and `scratch`, a local folder that holds this
                rank's decoded rows during a shuffle (default: TMPDIR).
        """
        from rowfeed._write import write

        return write(self, folder, shuffle, seed, memory, options)

    def to_pandas(self) -> Any:
        """Every row, in a DataFrame. Integers with nulls get pandas' nullable types."""
        pyarrow = require("pyarrow", "to_pandas")
        schema = pyarrow.schema(self.schema)
        return _formats.to_pandas(pyarrow.Table.from_batches(self._record_batches(), schema))

    def __arrow_c_schema__(self) -> object:
        return self._handle.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Every row, in order, for pyarrow, polars, DuckDB and the like."""
        if self._remote is not None:
            return self._remote.stream().__arrow_c_stream__()
        return self._handle.stream()

    @cached_property
    def _builders(self) -> dict[Format, _engine.Builder]:
        return {}

    def _whole(self, format: Format) -> Any:
        local = self if self._remote is None else Dataset.from_arrow(self._remote.stream())
        return local.take(np.arange(len(local)), format)

    def _record_batches(self) -> list[Any]:
        """The rows of `__arrow_c_stream__`, but with rowfeed's own errors and with Ctrl-C."""
        if len(self) == 0:
            return []
        # An Arrow array of strings holds 2 GiB at most, which a window's rows stay well below.
        window_rows, _ = _engine.Loader(self._handle, batch_size=1).window(0)
        loader = _engine.Loader(self._handle, batch_size=min(_FRAME_ROWS, window_rows))
        iterator = loader.iterate(_formats.builder(self._handle, "arrow"))
        stage = open_stages(iterator, [self._remote])
        with contextlib.closing(Iteration(lambda _: (stage, None))) as batches:
            return list(batches)

    def _row_numbers(self, indices: Any) -> NDArray[np.int64]:
        if isinstance(indices, Iterator | Set | ValuesView):
            indices = list(indices)
        try:
            rows = to_numpy(indices)
        except ValueError as error:
            raise InvalidTypeError(f"Indices must be a flat list of integers: {error}") from None
        if rows.ndim == 1 and rows.size and rows.dtype.kind in "uOf":
            # Integers past int64 would wrap round, or be taken for floats or objects.
            for index in [int(rows.max())] if rows.dtype.kind == "u" else indices:
                if isinstance(index, int) and abs(index) > INT64_MAX:
                    raise OutOfRangeError(f"Index {index} is out of range for {len(self)} rows.")
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            hint = " For a mask, use numpy.flatnonzero(mask)." if rows.dtype == bool else ""
            raise InvalidTypeError(
                f"Indices must be a list of integers, not {rows.dtype}{list(rows.shape)}.{hint}"
            )
        return np.require(rows, np.int64, ["C_CONTIGUOUS", "ALIGNED"])

    # Pickling

    def __reduce__(self) -> tuple[Any, ...]:
        return *self._recipe(), {"_format": self._format}

    def _recipe(self) -> tuple[Any, ...]:
        if self._remote is not None:
            return _over_readers, (self._source, self._steps, self._remote)
        if self._source is None:
            return _restore, (_picklable_table(self._root), None, self._steps)
        return _restore, (self._source, self._root.snapshot(), self._steps)

    def __copy__(self) -> Dataset:
        return self

    def __deepcopy__(self, memo: object) -> Dataset:
        return self


def _bounds(rows: slice, length: int) -> tuple[int, int, int]:
    try:
        start, stop, step = rows.indices(length)
    except (TypeError, ValueError) as error:
        kind = InvalidTypeError if isinstance(error, TypeError) else InvalidError
        raise kind(f"Cannot take the rows {rows}: {error}.") from None
    return start, stop, max(-length - 1, min(step, length + 1))


def _row_index(index: Any) -> int:
    if not isinstance(index, bool):
        with contextlib.suppress(TypeError):
            return operator.index(index)
    raise InvalidTypeError(f"A row's index must be an integer, not {index!r:.200}.")


def _rows_of(column: Any, count: int) -> list[Any]:
    """Each row of a batch's column, as `column[row]` gives it; a struct's rows are dicts."""
    if isinstance(column, dict):
        fields = [_rows_of(field, count) for field in column.values()]
        rows = zip(*fields, strict=True) if fields else [()] * count
        return [dict(zip(column, row, strict=True)) for row in rows]
    if isinstance(column, Jagged) and isinstance(column.values, np.ndarray):
        return [column.values[a:b] for a, b in itertools.pairwise(column.offsets.tolist())]
    return [column[row] for row in range(count)] if isinstance(column, Jagged) else list(column)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _column_name(name: Any) -> str:
    if not isinstance(name, str):
        raise InvalidTypeError(f"A column is named by a str, not {name!r:.200}.")
    return name


class _Stream:
    def __init__(self, handle: _engine.Dataset) -> None:
        self._handle = handle

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._handle.stream()


def _picklable_table(handle: _engine.Dataset) -> Any:
    """The rows themselves, since what they came from may have been a stream, or have changed."""
    if not importlib.util.find_spec("pyarrow") and importlib.util.find_spec("polars"):
        return require("polars", "Pickling Arrow data").DataFrame(_Stream(handle))
    return require("pyarrow", "Pickling Arrow data").table(_Stream(handle))


def _restore(source: Any, snapshot: bytes | None, steps: tuple[Step, ...]) -> Dataset:
    if snapshot is None:
        dataset = Dataset.from_arrow(source)
    else:
        dataset = Dataset._from_files(source, snapshot=snapshot)
    for step in steps:
        dataset = dataset._then(step)
    return dataset


def _over_readers(source: Files, steps: tuple[Step, ...], remote: Any) -> Dataset:
    dataset = Dataset.__new__(Dataset)
    dataset._source, dataset._steps, dataset._remote = source, steps, remote
    dataset._handle = dataset._root = remote.handle
    return dataset
