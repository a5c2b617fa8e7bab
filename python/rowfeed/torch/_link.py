"""Copies to a device that run ahead of the work on it.

One thread sends a batch: it copies the tensors into a pinned buffer, and from there to the device
on a side stream. The consumer receives it: its own stream, and not the host, waits for the copies.
What cannot be kept alive for that stream with `record_stream` is moved by the consumer instead.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from rowfeed._batch import map_tensors

_BUFFERS = 3  # One is being filled while the copies out of the others run.
_ALIGNMENT = 256


class Cuda:
    """All that a `StagedLink` asks of CUDA."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        # A new thread starts on device 0, where pinning would make a context.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            yield

    def pinned(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)

    def start_copy(self, value: Any) -> Any:
        return value.to(self._device, non_blocking=True)

    def copies_so_far(self) -> Any:
        """An event, whose `synchronize` blocks until they are done."""
        return self._stream.record_event()

    def make_consumer_wait(self, event: Any) -> None:
        torch.cuda.current_stream(self._device).wait_event(event)

    def lend_to_consumer(self, value: Any) -> None:
        """Memory from the side stream must not be reused while the consumer's stream reads it."""
        value.record_stream(torch.cuda.current_stream(self._device))

    def move_for_consumer(self, value: Any) -> Any:
        return value.to(self._device)


@dataclass
class _Buffer:
    memory: torch.Tensor | None = None
    in_use_until: Any = None  # An event.


@dataclass
class _Sent:
    value: Any


@dataclass
class _Kept:
    value: Any


class StagedLink:
    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda
        self._buffers = collections.deque(_Buffer() for _ in range(_BUFFERS))

    def send(self, batch: Any) -> Any:
        self._buffers.rotate()
        buffer = self._buffers[0]
        if buffer.in_use_until is not None:
            buffer.in_use_until.synchronize()
        with self._cuda.sending():
            free = self._reserve(buffer, batch)

            def copy(tensor: torch.Tensor) -> Any:
                nonlocal free
                if not _is_plain(tensor):
                    return _Kept(tensor)
                if size := _staged_size(tensor):
                    tensor, free = _stage(tensor, free), free[size:]
                # A copy each: views of one allocation would share autograd's version counter.
                return _Sent(self._cuda.start_copy(tensor))

            moved = map_tensors(copy, batch, self._send_other)
            buffer.in_use_until = self._cuda.copies_so_far()
        return moved, buffer.in_use_until

    def receive(self, sent: Any) -> Any:
        batch, copied = sent
        self._cuda.make_consumer_wait(copied)
        return map_tensors(self._take, batch, self._take)

    def _send_other(self, value: Any) -> Any:
        if not _is_movable(value):
            return value
        lendable = hasattr(value, "record_stream")
        return _Sent(self._cuda.start_copy(value)) if lendable else _Kept(value)

    def _take(self, item: Any) -> Any:
        if isinstance(item, _Sent):
            self._cuda.lend_to_consumer(item.value)
            return item.value
        return self._cuda.move_for_consumer(item.value) if isinstance(item, _Kept) else item

    def _reserve(self, buffer: _Buffer, batch: Any) -> torch.Tensor:
        sizes: list[int] = []
        map_tensors(lambda tensor: sizes.append(_staged_size(tensor)), batch)
        size = sum(sizes)
        if buffer.memory is None or len(buffer.memory) < size:
            buffer.memory = self._cuda.pinned(size + size // 4)  # Lists vary from batch to batch.
        return buffer.memory


class PlainLink:
    """For devices other than CUDA's: the consumer copies."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def send(self, batch: Any) -> Any:
        return batch

    def receive(self, batch: Any) -> Any:
        return map_tensors(self._move, batch, self._move)

    def _move(self, value: Any) -> Any:
        return value.to(self._device) if _is_movable(value) else value


def _is_movable(value: Any) -> bool:
    """Such as TorchRec's tensors and batches."""
    return callable(getattr(value, "to", None))


def _stage(tensor: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
    """A copy of `tensor` at the start of `memory`, laid out as `tensor.to` would lay it out."""
    strides = (
        tensor if tensor.is_contiguous() else torch.empty_like(tensor, device="meta")
    ).stride()
    return (
        memory[: tensor.nbytes].view(tensor.dtype).as_strided(tensor.shape, strides).copy_(tensor)
    )


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is one dense run of host memory, and no more than that."""
    special = tensor.is_nested or tensor.is_quantized or tensor.requires_grad
    return tensor.is_cpu and tensor.layout == torch.strided and not special


def _staged_size(tensor: torch.Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT if _is_plain(tensor) else 0
