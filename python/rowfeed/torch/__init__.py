"""PyTorch: DataLoader workers, copies to a device, opening on many ranks, and TorchRec."""

from rowfeed._errors import require

require("torch", "rowfeed.torch", "torch")

from rowfeed.torch import _containers  # noqa: E402
from rowfeed.torch._device import DeviceLoader, to_device  # noqa: E402
from rowfeed.torch._iterable import IterableDataset  # noqa: E402
from rowfeed.torch._keyed import keyed_jagged  # noqa: E402
from rowfeed.torch._together import measure_together, open_together  # noqa: E402

__all__ = [
    "DeviceLoader",
    "IterableDataset",
    "keyed_jagged",
    "measure_together",
    "open_together",
    "to_device",
]

_containers.register()
