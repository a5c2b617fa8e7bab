"""Tensors and other extension types, against NumPy and pyarrow."""

import itertools
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

CELLS = np.arange(5 * 24).reshape(5, 2, 4, 3)


def tensors(cells=CELLS, permutation=None, mask=None):
    flat = pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), cells[0].size, mask=mask)
    kind = pa.fixed_shape_tensor(flat.type.value_type, cells.shape[1:], permutation=permutation)
    return pa.ExtensionArray.from_storage(kind, flat)


def annotated(name, metadata, array):
    """A table as a library that is not imported here would write it."""
    keys = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table([array], pa.schema([pa.field("x", array.type, metadata=keys)]))


@pytest.mark.parametrize("permutation", [None, *itertools.permutations(range(3))])
@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_a_tensor_has_its_logical_shape(write, permutation, dtype):
    cells = (CELLS % 7).astype(dtype)
    table = pa.table({"x": tensors(cells, permutation)})
    expected = cells.transpose(0, *(1 + axis for axis in permutation or range(3)))
    for ds in rf.Dataset(write(table)), rf.Dataset.from_arrow(table):
        found = np.concatenate([batch.x for batch in rf.Loader(ds, 2)])
        np.testing.assert_array_equal(found, expected, strict=True)
        np.testing.assert_array_equal(ds[3]["x"], expected[3], strict=True)
        assert ds[:0].x.shape == (0, *expected.shape[1:])
        assert pa.table(ds).equals(table)
        for frame in ds.to_pandas(), next(iter(rf.Loader(ds, 5, format="pandas"))):
            np.testing.assert_array_equal(np.stack(frame["x"]), expected, strict=True)


def test_a_tensor_keeps_its_shape_wherever_it_goes_as_it_is(write, tmp_path):
    x = tensors()
    lists = pa.ListArray.from_arrays([0, 2, 2, 3, 4, 5], x)
    ds = rf.Dataset(write({"x": x, "s": pa.StructArray.from_arrays([x], "t"), "l": lists}))
    with rf.Writer(tmp_path / "out") as writer:
        writer.write(ds.take(range(5), format="arrow"))
    assert pq.read_table(tmp_path / "out")["x"].type == x.type
    indexed = [rf.Dataset(ds.files, index=tmp_path / "index") for _ in range(2)][1]
    copies = ds.cache(tmp_path / "cache"), pickle.loads(pickle.dumps(ds)), indexed
    for copy in (ds, rf.Dataset(tmp_path / "out"), *copies):
        batch = copy.select({"renamed": "x", "field": "s.t", "l": "l"})[:]
        for found in batch.renamed, batch.field, batch.l.values:
            np.testing.assert_array_equal(found, CELLS, strict=True)
    assert ds.to_pandas()["x"][1].tolist() == CELLS[1].tolist()


@pytest.mark.parametrize("expression", ["x + 0", "cast(x as int64)", "fill_null(x, 0)"])
def test_an_expression_sees_a_tensor_as_it_is_stored(write, expression):
    ds = rf.Dataset(write({"x": tensors(permutation=[2, 0, 1])}), {"y": expression})
    np.testing.assert_array_equal(ds[:].y, CELLS.reshape(5, 24), strict=True)


def test_a_null_tensor_is_nan_or_an_error_that_names_its_row(write):
    mask = pa.array([False, False, True, False, False])
    found = rf.Dataset.from_arrow(pa.table({"x": tensors(CELLS / 2, [1, 0, 2], mask)}))[:].x
    assert np.isnan(found).all(axis=(1, 2, 3)).tolist() == mask.to_pylist()
    with pytest.raises(ValueError, match=r"has nulls.*row 2\b"):
        rf.Dataset.from_arrow(pa.table({"x": tensors(mask=mask)}))[:]


def test_files_may_differ_in_the_cells_type_but_not_in_their_places(write):
    first = write({"x": tensors()}, "a.parquet")
    narrow = write({"x": tensors(CELLS.astype("int8"))}, "b.parquet")
    assert rf.Dataset([first, narrow])[:].x.shape == (10, 2, 4, 3)
    for other in tensors(permutation=[1, 0, 2]), tensors(CELLS.reshape(5, 4, 6)):
        with pytest.raises(rf.Error, match=r"shape=\[2, 4, 3\]"):
            rf.Dataset([first, write({"x": other}, "c.parquet")])


def test_hugging_faces_arrays(tmp_path):
    datasets = pytest.importorskip("datasets")
    ragged = [CELLS[: n + 1, 0, 0] for n in range(5)]
    features = datasets.Features(
        a=datasets.Array2D((4, 3), "int32"),
        b=datasets.Array5D((2, 2, 2, 1, 3), "float32"),
        c=datasets.Array2D((None, 3), "int64"),
    )
    rows = {"a": CELLS[:, 0], "b": CELLS.reshape(5, 2, 2, 2, 1, 3), "c": ragged}
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "a.parquet")
    ds = rf.Dataset(tmp_path / "a.parquet")
    batch = next(iter(rf.Loader(ds, 5)))
    np.testing.assert_array_equal(batch.a, rows["a"].astype("int32"), strict=True)
    np.testing.assert_array_equal(batch.b, rows["b"].astype("float32"), strict=True)
    np.testing.assert_array_equal(batch.c[3], ragged[3], strict=True)
    assert pa.table(ds).equals(pq.read_table(tmp_path / "a.parquet"))
    assert isinstance(ds.select({"a": "a + 1"})[:].a, rf.Jagged)


def test_tensors_keep_their_shape_in_every_kind_of_loader(write):
    ds = rf.Dataset(write({"x": tensors(), "ids": [[1]] * 5, "key": range(5)}))
    for source in rf.Mix({"a": ds}), rf.Chain({"a": ds}):
        np.testing.assert_array_equal(next(iter(rf.Loader(source, 5))).x, CELLS, strict=True)
    grouped = next(iter(rf.Loader(ds, 5, batching=rf.Groups("key"))))
    np.testing.assert_array_equal(grouped.x, CELLS, strict=True)
    packed = next(iter(rf.Loader(ds, 1, batching=rf.Pack("ids", 5))))
    np.testing.assert_array_equal(packed.x.values, CELLS, strict=True)


def test_a_frame_does_not_round_a_tensor_that_has_nulls():
    cells = pa.array([[2**60 + 1, None]], pa.list_(pa.int64(), 2))
    column = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int64(), [2]), cells)
    assert rf.Dataset.from_arrow(pa.table({"x": column})).to_pandas()["x"][0] == [2**60 + 1, None]


def test_an_array_that_lacks_its_shape_is_an_error(write):
    name, rows = "datasets.other.Array2DExtensionType", pa.array([[[1, 2]], [[3]]])
    ds = rf.Dataset(write(annotated(name, json.dumps([[1, 2], "int64"]), rows)))
    with pytest.raises(ValueError, match=r'column "x".*cannot hold a list of 1'):
        ds[:]


@pytest.mark.parametrize("metadata", ["", "{", '{"shape":[5]}', '{"shape":[2],"permutation":[1]}'])
def test_a_tensor_whose_shape_does_not_fit_is_a_plain_matrix(tmp_path, metadata):
    rows = pa.array([[1, 2]], pa.list_(pa.int8(), 2))
    pq.write_table(annotated("arrow.fixed_shape_tensor", metadata, rows), tmp_path / "a.parquet")
    ds = rf.Dataset(tmp_path / "a.parquet")
    assert ds[:].x.tolist() == [[1, 2]] and pa.table(ds)["x"].type == rows.type


@pytest.mark.parametrize(
    "kind, values",
    [
        (pa.bool8(), [1, 0, None]),
        (pa.uuid(), [bytes(16)]),
        (pa.json_(), ["{}"]),
        (pa.opaque(pa.struct({"a": pa.list_(pa.string())}), "point", "gis"), [{"a": ["b"]}]),
    ],
)
def test_the_arrow_format_keeps_extension_types(write, kind, values):
    table = pa.table(
        {"x": pa.ExtensionArray.from_storage(kind, pa.array(values, kind.storage_type))}
    )
    for ds in rf.Dataset(write(table)), rf.Dataset.from_arrow(table):
        batch = next(iter(rf.Loader(ds, 8, format="arrow")))
        assert batch["x"].type.extension_name == kind.extension_name
        assert batch.to_pylist() == table.to_pylist()


def test_an_unknown_extension_is_passed_on_only_with_its_storage_type(write):
    for open_table in (lambda table: rf.Dataset(write(table))), rf.Dataset.from_arrow:
        kept = annotated("my.type", b"\0\xff", pa.array([1], pa.int16()))
        assert pa.table(open_table(kept)).schema.field("x").metadata == kept.schema[0].metadata
        changed = annotated("my.type", "", pa.array([0], pa.date64()))
        assert not pa.table(open_table(changed)).schema.field("x").metadata
