"""Python objects from one process to another, through memory that both have.

Arrays and tensors are not pickled: their bytes are copied in, and out again. The second copy makes
a batch private memory, so a caller may keep any number of them while the slot is used again.
"""

from __future__ import annotations

import io
import os
import pickle
import sys
import tempfile
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed._batch import is_tensor

_BUFFER_BYTES = 1 << 16


class Slot:
    """Holds one object, of any size. A forked child shares it, and the two must take turns.

    It has no name, so nothing is left after a kill, and the size of /dev/shm does not limit it.
    """

    def __init__(self) -> None:
        self._descriptor = _anonymous_file()
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self.close.atexit = False  # A thread may still be using it.

    def put(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        pickled = io.BytesIO()
        _Pickler(pickled, 5, buffer_callback=buffers.append).dump(value)
        parts = [pickled.getbuffer(), *(buffer.raw() for buffer in buffers)]
        with open(self._descriptor, "wb", _BUFFER_BYTES, closefd=False) as memory:
            memory.seek(0)
            pickle.dump([len(part) for part in parts], memory)
            memory.writelines(parts)

    def get(self) -> Any:
        with io.BufferedReader(io.FileIO(self._descriptor, closefd=False), _BUFFER_BYTES) as memory:
            memory.seek(0)
            parts = [np.empty(size, np.uint8).data for size in pickle.load(memory)]
            for part in parts:
                memory.readinto(part)
        return pickle.loads(parts[0], buffers=parts[1:])


def _anonymous_file() -> int:
    if sys.platform == "linux":
        return os.memfd_create("rowfeed")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy and pyarrow hand their bytes to pickle as they are. torch would serialize them."""
        if not is_tensor(value):
            return NotImplemented
        torch = sys.modules["torch"]
        is_plain = type(value) is torch.Tensor and value.layout == torch.strided and value.is_cpu
        if not is_plain or value.requires_grad or value.is_quantized or value.is_nested:
            return NotImplemented
        flat = torch.empty(0, dtype=value.dtype) if value.numel() == 0 else value.reshape(-1)
        if flat.stride() != (1,) or flat.is_conj() or flat.is_neg():
            flat = torch.empty(len(flat), dtype=flat.dtype).copy_(flat)
        return _tensor, (flat.view(torch.uint8).numpy(), value.dtype, tuple(value.shape))


def _tensor(data: NDArray[np.uint8], dtype: Any, shape: tuple[int, ...]) -> Any:
    torch = sys.modules["torch"]
    if data.size == 0:
        return torch.empty(shape, dtype=dtype)
    return torch.from_numpy(data).view(dtype).reshape(shape)
