"""to_device. Its CUDA logic also runs against a device that copies as late as CUDA may."""

import collections
import contextlib
import itertools
import threading
import time
from unittest import mock

import numpy as np
import pytest
import torch

import rowfeed as rf
from rowfeed.torch import DeviceLoader, IterableDataset, to_device
from rowfeed.torch._link import Cuda, StagedLink

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


class LateDevice:
    """Its copies happen only once they are waited for, so a buffer reused too soon shows."""

    def __init__(self):
        self.buffers, self.lent, self.moved = [], [], []
        self._queue, self._started, self._done = collections.deque(), 0, 0
        self._lock = threading.Lock()

    def sending(self):
        return contextlib.nullcontext()

    def pinned(self, size):
        self.buffers.append(torch.empty(size, dtype=torch.uint8))
        return self.buffers[-1]

    def start_copy(self, source):
        pinned = {buffer.data_ptr() for buffer in self.buffers}
        assert source.numel() == 0 or source.untyped_storage().data_ptr() in pinned
        target = torch.zeros_like(source)
        self._queue.append((target, source))
        self._started += 1
        return target

    def copies_so_far(self):
        count = self._started
        return collections.namedtuple("Event", "synchronize")(lambda: self._finish(count))

    def make_consumer_wait(self, event):
        event.synchronize()

    def lend_to_consumer(self, value):
        self.lent.append(value)

    def move_for_consumer(self, value):
        self.moved.append(value)
        return value.to("cpu")

    def _finish(self, count):
        with self._lock:
            while self._done < count:
                target, source = self._queue.popleft()
                target.copy_(source)
                self._done += 1


@pytest.fixture
def make(write):
    rows = np.arange(205)
    columns = {"id": rows, "odd": rows % 2 == 1, "x": rows.astype(np.float16)}
    columns |= {"list": [list(range(i % 7)) for i in rows], "name": [f"n{i}" for i in rows]}
    ds = rf.Dataset(write(columns))
    defaults = {"shuffle": True, "format": "torch", "remainder": "pad"}
    return lambda batch_size=10, **options: rf.Loader(ds, batch_size, **defaults | options)


@pytest.fixture(params=["cpu", "late", pytest.param("cuda", marks=needs_cuda)])
def move(request, monkeypatch):
    if request.param == "late":
        monkeypatch.setattr(DeviceLoader, "_link", lambda _: StagedLink(LateDevice()))
    return lambda loader: to_device(loader, request.param.replace("late", "cpu"))


def plain(batch):
    columns = {name: getattr(c, "tolist", lambda c=c: c)() for name, c in batch.items()}
    return columns, batch.valid.tolist(), batch.seed, batch.x.dtype


def test_batches_are_the_loaders_in_every_epoch(make, move):
    moved, reference = move(make()), make()
    assert len(moved) == 21
    for _ in range(2):
        assert [plain(batch) for batch in list(moved)] == [plain(batch) for batch in reference]
    moved.set_epoch(7), reference.set_epoch(7)
    assert plain(next(iter(moved))) == plain(next(iter(reference)))


@pytest.mark.parametrize("batch_size", [50, 300])
def test_batches_held_ahead_do_not_count(make, move, batch_size):
    fetched = []
    moved = move(make(batch_size, transform=lambda batch: fetched.append(1) or batch))
    reference = make(batch_size)
    for step, _ in enumerate(zip(reference, moved, strict=True), 1):
        while len(fetched) < min(step + 2, len(reference)):
            time.sleep(0.001)
        assert moved.state_dict() == reference.state_dict()
    assert moved.epoch == reference.epoch == 1


def test_a_break_resumes_and_stops_the_thread(make, move):
    moved, earlier = move(make()), set(threading.enumerate())
    first = [plain(batch) for batch in itertools.islice(moved, 4)]
    resumed = move(make())
    resumed.load_state_dict(moved.state_dict())
    assert first + [plain(batch) for batch in resumed] == [plain(batch) for batch in make()]
    for thread in set(threading.enumerate()) - earlier:
        if thread.name == "rowfeed-prefetch":
            thread.join(60)
            assert not thread.is_alive()


def test_an_error_comes_after_the_batches_before_it(make, move):
    steps = itertools.count()
    moved = move(make(transform=lambda batch: [batch, 1 / (3 - next(steps))][0]))
    batches = iter(moved)
    assert len(list(itertools.islice(batches, 3))) == 3
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            next(batches)
    assert moved.state_dict()["step"] == 3


def test_a_timeout_may_be_waited_out(make, move):
    go = threading.Event()
    batches = iter(move(make(timeout=0.05, transform=lambda batch: go.wait() and batch)))
    with pytest.raises(TimeoutError):
        next(batches)
    go.set()
    while True:
        with contextlib.suppress(TimeoutError):
            assert plain(next(batches)) == plain(next(iter(make())))
            break


def test_pinned_buffers_are_reused_but_not_too_soon(make):
    device = LateDevice()
    link = StagedLink(device)
    sent = [link.send(batch) for batch in make()]
    assert sent[-1][0].id.value.count_nonzero() == 0  # Sending does not wait for its own copies.
    received = [link.receive(one) for one in sent]
    assert [plain(batch) for batch in received] == [plain(batch) for batch in make()]
    assert len(device.buffers) == 3
    lent = {id(value) for value in device.lent}
    assert all({id(b.id), id(b.valid), id(b.list.values)} <= lent for b in received)


def test_staging_grows_and_takes_any_tensor():
    link = StagedLink(LateDevice())
    for size in (0, 1, 5000, 3, 90_000):
        tensors = [torch.arange(size * 6).reshape(size, 6).T, torch.tensor(2.5).bfloat16()]
        for got, expected in zip(link.receive(link.send(tensors)), tensors, strict=True):
            assert got.dtype == expected.dtype and torch.equal(got, expected)


def test_what_cannot_be_lent_stays_off_the_side_stream():
    """Without `record_stream`, its memory would be reused while the consumer still reads it."""
    device, module, sparse = LateDevice(), torch.nn.Identity(), torch.eye(2).to_sparse()
    link = StagedLink(device)
    sent = link.send({"object": module, "sparse": sparse, "names": ["a"]})
    assert device.moved == []
    got = link.receive(sent)
    assert got["object"] is module and got["sparse"] is sparse and got["names"] == ["a"]
    assert len(device.moved) == 2 and device.lent == []


def test_the_calls_to_cuda_come_in_order(monkeypatch):
    cuda, order = mock.MagicMock(), mock.Mock()
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(Cuda, "pinned", lambda _, size: torch.empty(size, dtype=torch.uint8))
    side, consumer = cuda.Stream.return_value, cuda.current_stream.return_value
    cuda.stream.return_value.__enter__.side_effect = order.enter
    side.record_event, consumer.wait_event = order.record_event, order.wait_event
    value = mock.Mock(spec=["to", "record_stream"], to=order.to)
    order.to.return_value.record_stream = order.record_stream
    link = StagedLink(Cuda("device"))
    assert link.receive(link.send([value])) == [order.to.return_value]
    cuda.stream.assert_called_once_with(side)
    assert order.method_calls == [
        mock.call.enter(),
        mock.call.to("device", non_blocking=True),
        mock.call.record_event(),
        mock.call.wait_event(order.record_event.return_value),
        mock.call.record_stream(consumer),
    ]


def test_a_batch_that_the_device_had_no_room_for_comes_again(make):
    def crowded(batch):
        return batch.id, mock.Mock(spec=["to"], to=to)

    to = mock.Mock(side_effect=itertools.chain([0, MemoryError], itertools.repeat(0)))
    moved = to_device(make(transform=crowded), "cpu")
    batches = iter(moved)
    first = next(batches)
    with pytest.raises(MemoryError):
        next(batches)
    assert [ids.tolist() for ids, _ in [first, *batches]] == [b.id.tolist() for b in make()]
    assert moved.epoch == 1


def test_what_a_transform_returns_is_moved(make):
    pair = collections.namedtuple("Pair", "name x")

    class Movable:
        def to(self, device):
            return device

    loader = make(transform=lambda b: ("text", pair(b.name, b.x), {"a": [b.id]}, Movable()))
    text, named, nested, other = next(iter(to_device(loader, "meta")))
    assert (text, len(named.name), other.type) == ("text", 10, "meta")
    assert named.x.is_meta and nested["a"][0].is_meta


def test_a_data_loader_is_moved_but_has_no_state(make, move):
    moved = move(torch.utils.data.DataLoader(IterableDataset(make()), batch_size=None))
    assert [plain(batch) for batch in moved] == [plain(batch) for batch in make()]
    with pytest.raises(rf.Error, match="holds ahead"):
        moved.state_dict()


def test_bad_arguments(make):
    with pytest.raises(rf.Error, match='format="torch"'):
        to_device(make(format="numpy"), "cpu")
    with pytest.raises(rf.Error, match="'gpu' is not a device"):
        to_device(make(), "gpu")
    if not torch.cuda.is_available():
        with pytest.raises(rf.Error, match="no CUDA device"):
            to_device(make(), "cuda")


def test_a_packed_sequence_keeps_its_batch_sizes_on_the_host():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(1), torch.ones(3)], enforce_sorted=False)
    (moved,) = to_device([packed], "meta")
    assert [item.device for item in moved] == [item.device for item in packed.to("meta")]
    link = StagedLink(LateDevice())
    staged = link.receive(link.send(packed))
    assert staged.batch_sizes is packed.batch_sizes and torch.equal(staged.data, packed.data)


@pytest.mark.parametrize("first", [None, "name", b"bytes"])
def test_a_list_that_begins_like_a_column_of_text_is_moved(first):
    ((same, tensor),) = to_device([[first, torch.ones(2)]], "meta")
    assert same == first and tensor.is_meta


def test_staging_keeps_the_memory_format():
    images = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    tensors = [torch.ones(3), images, images[:, :, ::2], images[0, 0].T, torch.ones(2).expand(3, 2)]
    link = StagedLink(LateDevice())
    for got, given in zip(link.receive(link.send(tensors)), tensors, strict=True):
        assert torch.equal(got, given) and got.stride() == given.clone().stride()
