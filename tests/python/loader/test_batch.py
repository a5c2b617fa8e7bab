"""Batch and Jagged as containers, and in torch's and Lightning's hands."""

import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from lightning.fabric.utilities import move_data_to_device
from torch.utils.data import default_convert
from torch.utils.data._utils.pin_memory import pin_memory

import rowfeed as rf


@pytest.fixture
def last_batch(write):
    columns = {
        "id": [0, 1, 2],
        "items": [[1, 2], [], [3]],
        "user": [{"age": 3.0}] * 3,
        "name": ["a", "b", "c"],
        "seed": [7, 8, 9],
    }
    ds = rf.Dataset(write(columns))
    return lambda format="numpy": next(iter(rf.Loader(ds, 4, remainder="pad", format=format)))


def assert_same_members(batch, original):
    assert type(batch) is rf.Batch and batch is not original
    assert list(batch) == list(original)
    assert (batch.num_rows, batch.seed) == (4, original.seed)
    assert batch.valid.shape == (4,)


def test_a_batch_is_a_mutable_mapping(last_batch):
    batch = last_batch()
    assert list(batch) == ["id", "items", "user", "name", "seed"]
    assert batch.id is batch["id"]
    batch["twice"] = batch.id * 2
    batch.thrice = batch.id * 3
    del batch["user"], batch.name
    assert list(batch.as_dict()) == ["id", "items", "seed", "twice", "thrice"]
    assert type(batch.as_dict()) is dict and len(batch) == 5
    assert "twice" in dir(batch) and "int64[4]" in repr(batch)
    with pytest.raises(AttributeError, match="user"):
        _ = batch.user
    with pytest.raises(KeyError, match="user"):
        _ = batch["user"]
    with pytest.raises(rf.Error, match="no column 'user'"):
        del batch["user"]


def test_members_win_over_columns(last_batch):
    batch = last_batch()
    assert isinstance(batch.seed, int) and batch["seed"][:3].tolist() == [7, 8, 9]
    assert callable(batch.items) and isinstance(batch["items"], rf.Jagged)
    batch.valid = None
    assert batch.valid is None and "valid" not in batch


@pytest.mark.parametrize("format", ["numpy", "torch"])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))]
)
def test_copies_keep_the_members(last_batch, format, clone):
    batch = last_batch(format)
    other = clone(batch)
    assert_same_members(other, batch)
    assert other.valid.tolist() == [True, True, True, False]
    assert other["items"].tolist() == batch["items"].tolist()
    del other["id"]
    assert "id" in batch


@pytest.mark.parametrize("move", [rf.Batch.to, move_data_to_device])
def test_moving_reaches_every_tensor(last_batch, move):
    batch = last_batch("torch")
    moved = move(batch, torch.device("meta"))
    assert_same_members(moved, batch)
    items = moved["items"]
    tensors = [moved.id, moved.valid, moved.user["age"], items.values, items.offsets, items.lengths]
    assert all(tensor.is_meta for tensor in tensors)
    assert moved.name == batch.name and batch.id.is_cpu


def test_default_convert_keeps_the_members(last_batch):
    batch = last_batch()
    converted = default_convert(batch)
    assert_same_members(converted, batch)
    assert torch.is_tensor(converted.id) and isinstance(converted["items"], rf.Jagged)


def test_the_data_loader_pins_every_column(last_batch, monkeypatch):
    # Real pinning needs an accelerator.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor.to("meta"))
    batch = last_batch("torch")
    pinned = pin_memory(batch)
    assert_same_members(pinned, batch)
    assert pinned.id.is_meta and pinned["items"].values.is_meta and pinned.user["age"].is_meta


def test_record_stream_reaches_every_tensor_on_a_device(last_batch, monkeypatch):
    streams = []
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, stream: streams.append(stream))
    last_batch("torch").record_stream("ignored")
    last_batch("torch").to("meta").record_stream("side")
    assert streams == ["side"] * 6


def test_jagged_rows_and_slices():
    jagged = rf.Jagged(rf.Jagged(np.arange(5), [0, 2, 2, 5]), [0, 1, 1, 3])
    rows = [[[0, 1]], [], [[], [2, 3, 4]]]
    assert jagged.tolist() == [row.tolist() for row in jagged] == rows
    assert jagged[-1].tolist() == rows[-1]
    for cut in (slice(1, None), slice(0, 2), slice(2, 1)):
        assert jagged[cut].tolist() == rows[cut]
        assert jagged[cut].offsets[0] == 0
    with pytest.raises(IndexError):
        jagged[3]


def test_an_absent_column_is_an_error_that_lists_the_others():
    batch = rf.Batch({"label": np.zeros(2)})
    with pytest.raises(rf.Error, match=r"'lable'. It has \['label'\]"):
        batch["lable"]
    assert batch.get("lable") is None and not hasattr(batch, "lable")


def test_a_subclass_member_wins_over_a_column():
    class Labelled(rf.Batch):
        label = "member"

    batch = Labelled({"label": [1], "other": [2]})
    assert (batch.label, batch["label"], batch.other) == ("member", [1], [2])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("bits", [16, 32, 64])
def test_unsigned_tensors_survive_copies_and_pickles(clone, bits):
    most, kind = 2**bits - 1, pa.type_for_alias(f"uint{bits}")
    table = pa.table({
        "id": pa.array([most], kind),
        "ids": pa.array([[most]], pa.list_(kind)),
        "user": pa.array([{"id": most}], pa.struct({"id": kind})),
    })  # fmt: skip
    original = rf.Dataset.from_arrow(table).take([0], format="torch")
    batch = clone(original)
    for tensor in [batch.id, batch.ids.values, batch.user["id"], clone(original.ids).values]:
        assert (str(tensor.dtype), tensor.tolist()) == (f"torch.uint{bits}", [most])
