"""Run by test_same_steps.py under torchrun: FOLDER BATCH_SIZE FATAL_STEP, or imported by it."""

import json
import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from torch import nn

import rowfeed as rf
from rowfeed._recipe import Files
from rowfeed.torch import measure_together, open_together
from rowfeed.torch._together import agree_on

SAVE_EVERY = 3


def train(folder, batch_size, fatal_step=None):
    """Two epochs of steps of 16 rows. Gives the loss of every step, also from before a resume."""
    ds = open_together(folder / "data", {"x": "stack(a, b + random())", "y": "y"})
    loader = rf.Loader(ds, batch_size, global_batch_size=16, shuffle=True, epochs=2, format="torch")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.05), []
    parts, path = [model, optimizer, loader], folder / "checkpoint.pt"
    if path.exists():
        losses, states = torch.load(path)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    totals = torch.zeros(2, dtype=torch.float64)
    for count, batch in enumerate(loader, 1):
        errors = (parallel(batch.x.double())[:, 0] - batch.y).square()
        errors = errors if batch.valid is None else errors[batch.valid]
        errors.sum().backward()
        totals += torch.tensor([errors.sum().item(), len(errors)], dtype=torch.float64)
        if count % loader.accumulation:
            continue
        if dist.is_initialized():
            dist.all_reduce(totals)
        for parameter in model.parameters():
            parameter.grad *= loader.world_size / totals[1]
        optimizer.step()
        optimizer.zero_grad()
        losses.append((totals[0] / totals[1]).item())
        totals.zero_()
        if fatal_step and len(losses) % SAVE_EVERY == 0 and loader.rank == 1:
            torch.save((losses, [part.state_dict() for part in parts]), path)
        if len(losses) == fatal_step:
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
    return losses


def measure(folder):
    """How many rows this rank's function sees before the loader has a length."""
    seen = []
    repeat = rf.Function(lambda ns: seen.extend(ns) or [[1] * n for n in ns], "list<int32>")
    ds = rf.Dataset(folder / "data", {"tokens": "repeat_one(n)"}, functions={"repeat_one": repeat})
    loader = rf.Loader(ds, global_batch_size=4, batching=rf.Pack("tokens", 10))
    return len(measure_together(loader)), len(seen)


def open_while_growing(folder):
    """Each rank adds a file whenever it is about to list the folder."""
    growing, open_files = folder / "growing", Files.for_engine

    def add_file():
        name = f"{dist.get_rank()}-{len(list(growing.iterdir()))}.parquet"
        pq.write_table(pa.table({"id": [dist.get_rank(), None]}), growing / f".{name}")
        (growing / f".{name}").rename(growing / name)

    Files.for_engine = lambda *arguments, **options: add_file() or open_files(*arguments, **options)
    together = open_together(growing, where="id >= 0")
    Files.for_engine = open_files
    assert len(open_together(growing, where="id < 0")) == 0
    for rank in range(dist.get_world_size()):
        if rank == dist.get_rank():
            add_file()
            alone = rf.Mix({"a": rf.Dataset(growing)})
        dist.barrier()
    return together.files, together.column("id").tolist(), len(alone), len(agree_on(alone))


if __name__ == "__main__":
    folder, batch_size, fatal_step = Path(sys.argv[1]), *map(int, sys.argv[2:])
    dist.init_process_group("gloo")
    if dist.get_world_size() == 4:
        report = {"measured": measure(folder), "opened": open_while_growing(folder)}
        (folder / f"report-{dist.get_rank()}.json").write_text(json.dumps(report))
    train(folder, batch_size, fatal_step)
