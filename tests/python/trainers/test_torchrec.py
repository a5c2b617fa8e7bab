"""keyed_jagged."""

import sys

import pyarrow as pa
import pytest
import torch
import torchrec

import rowfeed as rf
from rowfeed.torch import keyed_jagged, to_device
from rowfeed.torch._keyed import keyed_arguments

ROWS = {
    "history": [[1, 2, 3], [], [4]],
    "user": [7, 8, 9],
    "shares": [[0.5, 0.25, 2.0], [], [1.0]],
    "name": ["a", "b", "c"],
}
NAMES = ["user", "history", "recent"]


@pytest.fixture
def ds(write):
    columns = {name: name for name in ROWS} | {"recent": "pad(cast(history as int32), 2)"}
    return rf.Dataset(write(ROWS), columns)


@pytest.mark.parametrize("format", ["torch", "numpy"])
def test_values_and_lengths_go_key_by_key(ds, format):
    arguments = keyed_arguments(ds.take([0, 1, 2], format), NAMES)
    assert arguments["values"].tolist() == [7, 8, 9, 1, 2, 3, 4, 1, 2, 0, 0, 4, 0]
    assert arguments["lengths"].tolist() == [1, 1, 1, 3, 0, 1, 2, 2, 2]
    assert (arguments["stride"], arguments["length_per_key"]) == (3, [3, 4, 6])


def test_against_torchrec(ds):
    batch = ds.take([0, 1, 2], "torch")
    expected = {"user": [[7], [8], [9]], "history": ROWS["history"]}
    expected["recent"] = [[1, 2], [0, 0], [4, 0]]
    theirs = torchrec.KeyedJaggedTensor.from_jt_dict(
        {
            name: torchrec.JaggedTensor.from_dense([torch.tensor(row).long() for row in rows])
            for name, rows in expected.items()
        }
    )
    ours = keyed_jagged(batch, NAMES)
    assert torchrec.sparse.jagged_tensor.kjt_is_equal(ours, theirs)
    assert {name: [row.tolist() for row in ours[name].to_dense()] for name in NAMES} == expected

    table = torchrec.EmbeddingBagConfig(10, 4, name="seen", feature_names=["history"])
    bags = torchrec.EmbeddingBagCollection([table], is_weighted=True)
    pooled = bags(keyed_jagged(batch, ["history"], ["shares"]))["history"]
    vectors = bags.embedding_bags["seen"].weight
    assert torch.allclose(pooled[0], 0.5 * vectors[1] + 0.25 * vectors[2] + 2 * vectors[3])

    loader = rf.Loader(ds, 3, format="torch", transform=lambda b: (keyed_jagged(b, NAMES), b.user))
    ((sparse, _),) = to_device(loader, "meta")
    assert sparse.values().is_meta


@pytest.mark.parametrize(
    ("names", "weights", "message"),
    [
        ([], None, "at least one name"),
        (["user", "user"], None, "each once"),
        (["usr"], None, 'no column "usr"'),
        (["shares"], None, '"shares" holds torch.float64, not ids'),
        (["name"], None, r"hash\(name"),
        (["user"], ["shares"], 'one weight for each id of "user"'),
        (["user", "history"], ["shares"], "a column for each"),
    ],
)
def test_bad_columns(ds, names, weights, message):
    with pytest.raises(rf.Error, match=message):
        keyed_jagged(ds.take([0, 1, 2], "torch"), names, weights=weights)


def test_without_torchrec(ds, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchrec.sparse.jagged_tensor", None)
    with pytest.raises(ImportError, match="pip install torchrec"):
        keyed_jagged(ds.take([0], "torch"), NAMES)


@pytest.mark.parametrize("format", ["arrow", "pandas", "torch"])
def test_null_ids_are_empty_bags_and_plain_keys_weigh_one(format):
    table = {
        "user": [7, None, 9],
        "seen": [[1, None, 2], None, [3]],
        "time": [[0.5, None, 2], None, [4]],
    }
    ds = rf.Dataset.from_arrow(pa.table(table))
    if format != "arrow":  # Neither holds a null integer inside a list.
        user = "user" if format == "pandas" else "fill_null(user, -1)"
        ds = ds.select({"user": user, "seen": "fill_null(seen, -1)", "time": "time"})
    batch = next(iter(rf.Loader(ds, 3, format=format)))
    for weights in ({"seen": "time"}, [None, "time"]):
        found = keyed_arguments(batch, ["user", "seen"], weights, None if format == "arrow" else -1)
        assert found["values"].tolist() == [7, 9, 1, 2, 3]
        assert found["lengths"].tolist() == [1, 0, 1, 2, 0, 1]
        assert found["weights"].tolist() == [1, 1, 0.5, 2, 4]
        assert found["length_per_key"] == [2, 3]
    with pytest.raises(ValueError, match="not among the keys"):
        keyed_arguments(batch, ["user"], {"seen": "time"})
