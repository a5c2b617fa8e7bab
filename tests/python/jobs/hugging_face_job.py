"""Run by test_hugging_face_ranks.py on two ranks: FOLDER. It ends by being killed in mid-epoch."""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from accelerate import Accelerator
from tiny_models import Line, losses, make_trainer, train
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.accelerate import prepare
from rowfeed.torch import IterableDataset

FOLDER = Path(sys.argv[1])
DATA = FOLDER / "data.parquet"
DS = rf.Dataset(DATA, ["id", "labels"])
REPORT = {}


def resume():
    for name, data in [("line", DATA), ("gpt", FOLDER / "tokens.parquet")]:
        checkpoint = FOLDER / f"{name}-alone/checkpoint-2"
        trainer = train(name, data, FOLDER / f"{name}-resumed", 2, 2, checkpoint)
        REPORT[name] = losses(trainer)


def evaluate():
    metrics = lambda result: {"ids": result.predictions.tolist()}  # noqa: E731
    trainer = make_trainer(Line(), FOLDER / "evaluated", 4, compute_metrics=metrics)
    REPORT["metrics"] = trainer.evaluate(DS)
    REPORT["predictions"] = trainer.predict(DS).predictions.tolist()


def accelerate():
    def ids(batches):
        return [row for b in batches for row in accelerator.gather_for_metrics(b["id"]).tolist()]

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
    options = {"shuffle": True, "format": "torch"}
    REPORT["gathered"] = [
        ids(prepare(accelerator, rf.Loader(DS, 3, **options, remainder="pad", transform=dict))),
        ids(prepare(accelerator, rf.Loader(DS, 1, global_batch_size=8, **options))),
        ids(prepare(accelerator, rf.Loader(DS, batching=rf.Budget("id + 1", 90), **options))),
        ids(accelerator.prepare(rf.Loader(DS, 3, remainder="pad", **options))),
        [
            row["id"]
            for rows in prepare(accelerator, rf.Loader(DS, 3, remainder="pad", format="python"))
            for row in accelerator.gather_for_metrics(rows)
        ],
    ]
    REPORT["resumed"], REPORT["syncs"] = [], []
    for make in (prepare, Accelerator.prepare):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
        loader = make(accelerator, rf.Loader(DS, 3, **options))
        for _ in loader:
            with accelerator.accumulate():
                REPORT["syncs"].append(accelerator.sync_gradients)
        before = ids(itertools.islice(loader, 2))
        accelerator.save_state(FOLDER / "state")
        accelerator.wait_for_everyone()
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
        loader = make(accelerator, rf.Loader(DS, 3, **options))
        accelerator.load_state(FOLDER / "state")
        REPORT["resumed"].append([loader.epoch, before + ids(loader)])


def without_adapters():
    class Evaluates(transformers.Trainer):
        def get_eval_dataloader(self, _):
            return rf.Loader(DS, 4, remainder="pad", format="torch")

    class Own(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from rf.Loader(DS, 4, format="torch")

    accelerator = Accelerator(cpu=True)
    accelerator.dataloader_config.dispatch_batches = False
    dataset = IterableDataset(rf.Loader(DS, 4, format="torch"))
    for attempt in [
        lambda: Accelerator(cpu=True).prepare(DataLoader(dataset, batch_size=None)),
        lambda: list(accelerator.prepare(DataLoader(Own()))),
        lambda: make_trainer(Line(), FOLDER / "plain", 4, Evaluates).evaluate(),
    ]:
        try:
            attempt()
        except rf.Error as error:
            REPORT.setdefault("refusals", []).append(str(error))


class Die(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == 9:
            REPORT["seen"] = model.seen
            (FOLDER / f"report-{dist.get_rank()}.json").write_text(json.dumps(REPORT))
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for part in (resume, evaluate, accelerate, without_adapters):
        part()
    train("line", DATA, FOLDER / "killed", 4, 1, callbacks=[Die()])
