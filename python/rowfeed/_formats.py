"""The formats of a batch. NumPy and torch are made in C, and the others here, from Arrow."""

from __future__ import annotations

import importlib
from typing import Any, Literal

import numpy as np

from rowfeed import _engine
from rowfeed._errors import InvalidError, require
from rowfeed._options import choice

Format = Literal["numpy", "torch", "arrow", "pandas", "python"]
FORMATS = ("numpy", "torch", "arrow", "pandas", "python")
DENSE_FORMATS = ("numpy", "torch")
VALID_COLUMN = "_valid"
GROUP_COLUMN = "_group"


def builder(rows: _engine.Dataset | _engine.Loader, format: Any) -> _engine.Builder:
    format = choice("format", format, FORMATS)
    if format == "numpy":
        return _engine.Builder(rows)
    if format == "torch":
        torch = require("torch", 'format="torch"', "torch")
        importlib.import_module("rowfeed.torch")  # It makes batches pytrees.
        return _engine.Builder(rows, to_tensor=torch.from_numpy)
    return _engine.Builder(rows, from_arrow=getattr(_ArrowBatches(rows.schema(), format), format))


class Rows(list[dict[str, Any]]):
    """A batch in the Python format: a dict for each row, and the members of a `Batch`."""

    num_rows: int
    valid: Any
    seed: int | None


class _Capsules:
    def __init__(self, schema: object, array: object = None) -> None:
        self._capsules = schema, array

    def __arrow_c_schema__(self) -> object:
        return self._capsules[0]

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._capsules


class _ArrowBatches:
    def __init__(self, schema: object, format: str) -> None:
        self._pyarrow = require("pyarrow", f'format="{format}"')
        self._schema = self._pyarrow.schema(_Capsules(schema))

    def _import(self, array: object) -> Any:
        return self._pyarrow.record_batch(_Capsules(self._schema.__arrow_c_schema__(), array))

    def _append(self, batch: Any, name: str, values: Any, purpose: str) -> Any:
        if name in self._schema.names:
            raise InvalidError(
                f'{purpose} are marked in a column "{name}", but the dataset has one already. '
                "Rename it with columns={...}."
            )
        return batch.append_column(name, self._pyarrow.array(values))

    def arrow(self, array: object, valid_rows: int | None, _seed: object, members: Any) -> Any:
        batch = self._import(array)
        if members and "group_offsets" in members:
            sizes = np.diff(members["group_offsets"])
            groups = np.repeat(np.arange(len(sizes)), sizes)
            batch = self._append(batch, GROUP_COLUMN, groups, "Groups")
        if valid_rows is not None:
            valid = np.arange(batch.num_rows) < valid_rows
            batch = self._append(batch, VALID_COLUMN, valid, "Repeated rows")
        return batch

    def pandas(self, *batch: Any) -> Any:
        return to_pandas(self.arrow(*batch))

    def python(self, array: object, valid_rows: int | None, seed: int | None, members: Any) -> Rows:
        rows = Rows(self._import(array).to_pylist())
        rows.num_rows, rows.seed = len(rows), seed
        rows.valid = None if valid_rows is None else np.arange(len(rows)) < valid_rows
        vars(rows).update(members or {})
        return rows


def to_pandas(rows: Any) -> Any:
    """A pyarrow table or batch as a DataFrame that owns its memory and rounds no integer."""
    pandas = require("pandas", "A DataFrame")
    pyarrow = require("pyarrow", "A DataFrame")
    exact = {}
    for index, column in enumerate(rows.columns):
        chunks = getattr(column, "chunks", [column])
        if any(_has_null_integers(pyarrow, chunk) for chunk in chunks):
            exact[index] = _nullable(pandas, pyarrow, column)
        elif isinstance(column.type, pyarrow.FixedShapeTensorType):
            exact[index] = _shaped(column)
    frame = rows.select([i for i in range(rows.num_columns) if i not in exact]).to_pandas()
    if not exact:
        return frame
    plain = (series for _, series in frame.items())
    columns = {
        name: exact[index] if index in exact else next(plain)
        for index, name in enumerate(rows.schema.names)
    }
    return pandas.DataFrame(columns, copy=True)


def _has_null_integers(pyarrow: Any, array: Any) -> bool:
    """Whether pyarrow would make floats of some integers in it, or objects of its bools."""
    if isinstance(array, pyarrow.ExtensionArray):
        return _has_null_integers(pyarrow, array.storage)
    if pyarrow.types.is_struct(array.type):
        return any(_has_null_integers(pyarrow, field) for field in array.flatten())
    if pyarrow.types.is_nested(array.type):
        return _has_null_integers(pyarrow, array.values)
    exact = pyarrow.types.is_integer(array.type) or pyarrow.types.is_boolean(array.type)
    return bool(exact and array.null_count)


def _nullable(pandas: Any, pyarrow: Any, column: Any) -> Any:
    if pyarrow.types.is_nested(column.type) or isinstance(column.type, pyarrow.BaseExtensionType):
        return pandas.arrays.ArrowExtensionArray(column)
    dtype = pandas.array(np.empty(0, column.type.to_pandas_dtype())).dtype
    return dtype.__from_arrow__(column)


def _shaped(tensors: Any) -> Any:
    """An array for each row, with the axes that the NumPy format gives it."""
    shape = tensors.type.shape
    axes = tensors.type.permutation or range(len(shape))
    rows = tensors.to_pandas()
    return rows.map(lambda cells: cells.reshape(shape).transpose(axes).copy(), na_action="ignore")
