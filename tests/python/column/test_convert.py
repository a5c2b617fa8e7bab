"""Python's data on its way into the engine, seen through the writer."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf

GRID = np.arange(24, dtype=np.int32).reshape(4, 3, 2)
NOON = dt.datetime(2024, 1, 2, 12)


@pytest.fixture
def written(tmp_path):
    def written(columns):
        with rf.Writer(tmp_path / "out") as writer:
            writer.write(columns)
        return pq.read_table(tmp_path / "out")

    return written


@pytest.mark.parametrize(
    "array",
    [
        GRID,
        GRID.T,
        GRID[::-2, 1],
        GRID.astype(">f8"),
        GRID[:, 0, 0] % 4 == 0,
        np.broadcast_to(np.uint8(3), (4, 2)),
        np.frombuffer(bytes(range(17)), np.int64, offset=1),
        np.array(["a", "żó"]),
        np.array(["a", None], object),
        np.array([b"a", b"bc"]),
        np.array([["a", "b"]]),
        np.array(["2024-02-29", "NaT"], "M8[D]"),
        np.array(["2024-02", "1960-01"], "M8[M]"),
        np.array(["2024-02-29T10", "NaT"], "M8[h]"),
        np.array([1, "NaT"], "m8[us]"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        torch.arange(6.0, requires_grad=True).reshape(3, 2).T,
        torch.tensor([1.5, -2], dtype=torch.bfloat16),
        rf.Jagged(torch.arange(3), torch.tensor([0, 2, 2, 3])),
        rf.Jagged(rf.Jagged(["a", "b"], [0, 0, 2]), [0, 2]),
        rf.Jagged({"k": np.arange(3), "v": ["a", "b", None]}, [1, 2, 3]),
        pd.Series([1.5, 2.5]),
    ],
)
def test_arrays(written, array):
    assert written({"x": array})["x"].to_pylist() == array.tolist()


@pytest.mark.parametrize(
    "values",
    [
        [1, None, -(2**63)],
        [1, 2**64 - 1],
        [1.5, None, 2],
        [True, None, False],
        ["a", None, ""],
        [b"\0", None],
        [None, None],
        [[1, None], None, []],
        [[["a"]], [[], None]],
        [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}],
        [NOON, None],
        [NOON.date(), None],
        [NOON.replace(tzinfo=dt.UTC)],
        [dt.timedelta(days=1), None],
        [Decimal("1.50"), None],
    ],
)
def test_lists(written, values):
    assert written({"x": values})["x"].to_pylist() == values


def test_lists_of_arrays_and_tensors(written):
    columns = {
        "arrays": [np.arange(2), None, np.array([])],
        "tensors": [torch.ones(1), torch.zeros(2), None],
        "scalars": [torch.tensor(1), None, torch.tensor(3)],
    }
    table = written(columns)
    assert table.to_pydict() == {
        "arrays": [[0, 1], None, []],
        "tensors": [[1.0], [0.0, 0.0], None],
        "scalars": [1, None, 3],
    }
    assert table["arrays"].type.value_type == pa.int64()


def test_nullable_integers_of_pandas_stay_exact(written):
    values = [2**62 + 1, None]
    columns = {"array": pd.array(values, "Int64"), "series": pd.Series(values, dtype="Int64")}
    assert written(columns).to_pydict() == {"array": values, "series": values}


def test_a_frame_without_an_arrow_form_is_refused(written):
    with pytest.raises(rf.Error, match="no Arrow form.*mixed"):
        written(pd.DataFrame({"mixed": ["a", 1]}))


def test_arrow_columns(written):
    columns = {
        "array": pa.array([0, 1, None, 3])[1:],
        "chunked": pa.chunked_array([["a"], ["b", "c"]]),
        "polars": pl.concat([pl.Series([1]), pl.Series([None, 3])], rechunk=False),
        "pandas": pd.Series([1, None, 3], dtype="Int64"),
    }
    gapped = [1, None, 3]
    assert written(columns).to_pydict() == {
        "array": gapped,
        "chunked": ["a", "b", "c"],
        "polars": gapped,
        "pandas": gapped,
    }


def test_a_table_without_rows_keeps_its_schema(written):
    schema = pa.schema({"a": pa.list_(pa.string()), "b": pa.struct({"c": pa.int8()})})
    assert written(pa.Table.from_batches([], schema)).schema.names == ["a", "b"]


@pytest.mark.parametrize(
    "column",
    [
        3,
        "text",
        np.float32(1),
        np.ones(2, complex),
        [1, "a"],
        [-1, 2**63],
        ["\udcff", "a"],
        [object(), object()],
        [np.ones((1, 2)), np.ones((1, 3))],
        rf.Jagged(np.arange(3), [0, 2, 4]),
        rf.Jagged(np.arange(3), [0, 3, 2]),
        [1, 2, 3],
    ],
)
def test_what_cannot_be_a_column_is_named(written, column):
    with pytest.raises(rf.Error, match='"bad"'):
        written({"good": [1, 2], "bad": column})


def test_no_pyarrow_is_needed(run_python, tmp_path):
    script = """
        import sys
        sys.modules["pyarrow"] = None
        import numpy as np, rowfeed as rf

        with rf.Writer(sys.argv[1]) as writer:
            writer.write({"id": np.arange(3), "name": ["a", "b", "c"], "tags": [["x"], [], ["y"]]})
        columns = {"v": "lookup(id, t)", "name": "name"}
        ds = rf.Dataset(sys.argv[1], columns, tables={"t": [5, 6, 7]})
        assert [batch.v.tolist() for batch in rf.Loader(ds, 2)] == [[5, 6], [7]]
        assert ds.find("name", ["c", "a"]).tolist() == [2, 0]
        assert not {"torch", "pandas", "fsspec", "tqdm"} & set(sys.modules)
        try:
            ds.take([0], "arrow")
        except rf.Error as error:
            print(error)
    """
    assert "pip install pyarrow" in run_python(script, tmp_path / "out").stdout
