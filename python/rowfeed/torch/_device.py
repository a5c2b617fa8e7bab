"""A loader whose batches are on a device by the time they are asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from rowfeed import _engine
from rowfeed._callers import Watched
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._iteration import Iteration
from rowfeed._loader import Loader
from rowfeed._stages import END, Prefetcher, Stage, StageError
from rowfeed.torch._link import Cuda, PlainLink, StagedLink


def to_device(loader: Iterable[Any], device: torch.device | str | int) -> DeviceLoader:
    """`loader`, with its batches on `device`. For CUDA they are copied ahead, on a side stream.

    The batches that are held ahead do not count in a `Loader`'s state. Any other iterable of
    batches, such as a DataLoader, will do too, but then there is no state.

    Tensors are moved inside batches, dicts, lists and tuples, and so are objects with a `to`
    method. Those are copied ahead only if they have `record_stream` too. Batches that are held
    ahead do not count in the state. A `DataLoader` can be wrapped as well, but then `state_dict()`
    is an error.
    """
    if not isinstance(loader, Iterable):
        raise InvalidTypeError(f"to_device needs a Loader, not {type(loader).__name__}.")
    if isinstance(loader, Loader) and loader.format != "torch" and loader.transform is None:
        raise InvalidError(f'to_device moves tensors: use format="torch", not "{loader.format}".')
    try:
        target = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InvalidError(f"{device!r} is not a device: {error}") from None
    if target.type == "cuda" and not torch.cuda.is_available():
        raise InvalidError(f'The device is "{target}", but this PyTorch finds no CUDA device.')
    return DeviceLoader(loader, target)


class DeviceLoader(Watched):
    """What `to_device` returns. Its other members, such as `set_epoch`, are the loader's."""

    def __init__(self, loader: Any, device: torch.device) -> None:
        self.loader = loader
        self.device = device
        self._cuda: Cuda | None = None

    def __iter__(self) -> Iterator[Any]:
        loader = self.loader
        if isinstance(loader, Loader):
            iteration = iter(loader)
        else:
            iteration = Iteration(lambda _: (_IterableStage(loader), None))
        return self._send(iteration)

    def _send(self, iteration: Iteration) -> Iteration:
        return iteration._then(functools.partial(_DeviceStage, link=self._link()))

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceLoader, (self.loader, self.device)

    def __repr__(self) -> str:
        return f"to_device({self.loader!r}, '{self.device}')"

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out."""
        if not isinstance(self.loader, Loader):
            raise InvalidError(
                f"The state of a {type(self.loader).__name__} would count the batches that "
                "to_device holds ahead. Give it pin_memory=True, and call "
                "batch.to(device, non_blocking=True) instead."
            )
        return self.loader.state_dict()

    def _link(self) -> StagedLink | PlainLink:
        if self.device.type != "cuda":
            return PlainLink(self.device)
        if self._cuda is None:  # One stream for good, since torch caches memory by stream.
            index = torch.cuda.current_device() if self.device.index is None else self.device.index
            self._cuda = Cuda(torch.device("cuda", index))
        return StagedLink(self._cuda)


class _IterableStage:
    """The batches of anything but a `Loader`. Only a `Prefetcher`'s thread peeks at them."""

    iterator: _engine.Iterator | None = None

    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = iter(batches)
        self._next: list[Any] = []
        self.pop: tuple[Callable[[], object], ...] = (self._next.clear,)

    def peek(self, timeout: float | None) -> Any:
        try:
            if not self._next:
                self._next.append(next(self._batches, END))
        except Exception as error:
            raise StageError(error) from None
        return self._next[0]

    def close(self) -> None:
        pass


class _DeviceStage:
    """Sends batches ahead, and receives each on the consumer's thread and stream."""

    def __init__(self, upstream: Stage, link: StagedLink | PlainLink) -> None:
        self._sent = Prefetcher(upstream, link.send)
        self._link = link
        self.iterator, self.pop = self._sent.iterator, self._sent.pop

    def peek(self, timeout: float | None) -> Any:
        sent = self._sent.peek(timeout)
        return END if sent is END else self._link.receive(sent)

    def close(self) -> None:
        self._sent.close()
