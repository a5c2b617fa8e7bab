"""`gather_for_metrics` for batches of unequal sizes, with repeats on any rank and at any step.

Accelerate's own needs equal sizes, and can only cut the tail off an epoch's last step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from accelerate.utils import gather_object
from torch.utils import _pytree as pytree


def data_rank(accelerator: Any) -> tuple[int, int]:
    """Processes that hold parts of one model are one rank of the data."""
    peers = _peers(accelerator)
    return accelerator.process_index // peers, accelerator.num_processes // peers


def gather_rows(
    accelerator: Any, data: Any, valid_part: Callable[[Any], Any], as_objects: bool = False
) -> Any:
    """Joins, in the order of the ranks, the `valid_part` of each tensor in `data`, or of a list."""
    counts = accelerator.process_index % _peers(accelerator) == 0  # Peers have the same rows.
    if as_objects or not all(map(torch.is_tensor, pytree.tree_leaves(data))):
        return gather_object(valid_part(data) if counts else [])

    def gather(tensor: torch.Tensor) -> Any:
        if tensor.ndim == 0:
            return accelerator.gather(tensor)
        return _concatenate(accelerator, valid_part(tensor) if counts else tensor[:0])

    return pytree.tree_map(gather, data)


def valid_part(values: Any, rows: int, valid_rows: int) -> Any:
    """Of what has a value for each row of a batch, all but the repeats. They come last."""
    has_rows = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    return values[:valid_rows] if has_rows and len(values) == rows else values


def _concatenate(accelerator: Any, tensor: torch.Tensor) -> torch.Tensor:
    if accelerator.num_processes == 1:
        return tensor
    sizes = accelerator.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    if max(sizes) == 0:
        return tensor
    padded = torch.cat([tensor, tensor.new_zeros(max(sizes) - len(tensor), *tensor.shape[1:])])
    parts = accelerator.gather(padded).split(max(sizes))
    return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])


def _peers(accelerator: Any) -> int:
    mesh = getattr(accelerator.state, "ds_device_mesh", None) or accelerator.torch_device_mesh
    names = () if mesh is None else mesh.mesh_dim_names
    return math.prod(mesh[name].size() for name in names if name in ("tp", "cp"))
