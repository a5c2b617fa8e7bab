"""Run by test_ray.py, in a namespace without a network: an example, restarts, then readers."""

import json
import os
import pickle
import runpy
import signal
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import ray
import ray.train
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.train.v2.api import data_parallel_trainer

import rowfeed as rf
import rowfeed.ray

FOLDER = Path(sys.argv[1])
SAVE_EVERY, FATAL_STEPS = 3, {0: 5, 3: 8}  # By the step that a run starts from.


class NoRayData(WorkerGroupCallback):
    def __init__(self, **_):
        pass

    def before_init_train_context(self, workers):
        return {"dataset_shard_provider": [None] * len(workers)}


def work(config):
    """Each rank's checkpoint has the rows it has seen, as its part of a model would."""
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    loader = rowfeed.ray.shard(config["ingest"], "train", global_batch_size=20)
    step, seen = 0, []
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = [json.loads(path.read_text()) for path in sorted(Path(folder).glob("*.json"))]
        step, seen = saved[0]["step"], [row for one in saved[rank::size] for row in one["seen"]]
        loader.load_state_dict(saved[0]["data"])
    start = step
    val = rowfeed.ray.shard(config["ingest"], "val", batch_size=10)
    for batch in loader:
        step += 1
        seen += zip(batch.id.tolist(), batch.x.tolist(), strict=True)
        if step == FATAL_STEPS.get(start) and rank == 1:
            ray.train.get_all_reported_checkpoints()  # Waits until the last one is on record.
            os.kill(os.getpid(), signal.SIGKILL)
        if step % SAVE_EVERY == 0 or loader.epoch == 1:
            with tempfile.TemporaryDirectory() as folder:
                part = {"step": step, "seen": seen, "data": loader.state_dict()}
                Path(folder, f"{rank}.json").write_text(json.dumps(part))
                ray.train.report({}, ray.train.Checkpoint.from_directory(folder))
    result = {"start": start, "end": step, "seen": seen, "val": [b.id.tolist() for b in val]}
    (FOLDER / f"worker-{rank}.json").write_text(json.dumps(result))


def fit(ingest, workers):
    return data_parallel_trainer.DataParallelTrainer(
        work,
        train_loop_config={"ingest": ingest},
        scaling_config=ray.train.ScalingConfig(num_workers=workers),
        run_config=ray.train.RunConfig(
            name="job",
            storage_path=str(FOLDER / "runs"),
            failure_config=ray.train.FailureConfig(max_failures=1),
        ),
    ).fit()


def failure_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def example(script):
    """On the cluster that is running, instead of one of its own."""
    arguments = [script, str(FOLDER / "example"), "--workers", "1"]
    with mock.patch.object(sys, "argv", arguments), mock.patch.object(ray, "init"):
        runpy.run_path(script, run_name="__main__")


def train(report):
    datasets = {"train": FOLDER / "data", "val": FOLDER / "data/001.parquet"}
    ingest = rf.Ingest(datasets, rf.Preprocessor({"x": "max_abs(id)"}))
    report["outside"] = failure_of(rowfeed.ray.shard, ingest, "train", batch_size=1)
    report["two workers"] = failure_of(fit, ingest, 2)
    fit(ingest, 1)


def read(report):
    def ids(ds):
        return [batch.id.tolist() for batch in rf.Loader(ds, 16, shuffle=True, window=50)]

    start = rowfeed.ray.start_readers
    with start(FOLDER, 2) as readers:
        ds = rf.Dataset("data", readers=readers)
        report["addresses"] = list(readers)
        report["local"], report["remote"] = ids(rf.Dataset(FOLDER / "data")), ids(ds)
        report["pickled"] = ids(pickle.loads(pickle.dumps(ds)))
        bare = ",".join(readers)
        report["without token"] = failure_of(rf.Dataset, "data", readers=bare)
        actor = readers.actors[0]
        first = ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))
        os.kill(first, signal.SIGKILL)
        report["restarted"] = ids(rf.Dataset("data", readers=readers[:1]))
    report["no root"] = failure_of(start, FOLDER / "absent", 1)
    report["no room"] = failure_of(start, FOLDER, 5, timeout=0.2)
    while ray.available_resources().get("CPU") != 4:
        time.sleep(0.1)


if __name__ == "__main__":
    ray.init(num_cpus=4, include_dashboard=False, object_store_memory=80 * 2**20)
    # These two would start eight more processes, for Ray Data and for a controller that dies.
    data_parallel_trainer.DatasetsCallback = NoRayData
    data_parallel_trainer.PlacementGroupCleanerCallback = WorkerGroupCallback
    report = {}
    example(sys.argv[2])
    train(report)
    read(report)
    (FOLDER / "report.json").write_text(json.dumps(report))
    ray.shutdown()
