"""Hugging Face streaming and Ray Data on the clicks job: `make bench-frameworks`.

Each is tried with a few settings, and its best counts. They run without a network, in a namespace
of their own, because they would otherwise look for hubs and cloud metadata.
"""

import functools
import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jobs
from measure import CORES, call, consume, versus
from workloads import files_in, write

BATCH = jobs.JOBS["clicks"].batch_size


def torch_loader(dataset, workers, **options):
    from torch.utils.data import DataLoader

    return DataLoader(dataset, num_workers=workers, **options)


def hugging_face(files, workers):
    """Files are shuffled, then chunks of rows as Arrow: the buffer of single rows is far slower."""
    import datasets
    import torch.utils.data

    def shuffled(table):
        return table.take(np.random.default_rng(0).permutation(len(table)))

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info()
            mine = files[worker.id :: workers] if worker else files
            stream = datasets.load_dataset(
                "parquet", data_files=mine, split="train", streaming=True
            )
            stream = stream.with_format("arrow").map(shuffled, batched=True, batch_size=1 << 20)
            return map(jobs.clicks, stream.iter(BATCH))

    files = np.random.default_rng(0).permutation(files).tolist()
    return consume(lambda: torch_loader(Batches(), workers, batch_size=None))


def ray_data(files, in_tasks):
    """Rows are shuffled by the tasks that read them, or by the consumer's buffer."""
    import ray
    import ray.data

    def prepare(table):
        return jobs.clicks(table.take(np.random.default_rng(0).permutation(len(table))))

    def batches(paths):
        dataset = ray.data.read_parquet(paths, shuffle="files")
        step = prepare if in_tasks else jobs.clicks
        dataset = dataset.map_batches(step, batch_format="pyarrow", batch_size=None)
        buffer = None if in_tasks else 1 << 18
        return dataset.iter_batches(batch_size=BATCH, local_shuffle_buffer_size=buffer)

    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parent), os.getenv("PYTHONPATH", "")]
    )
    ray.init(num_cpus=CORES, include_dashboard=False, log_to_driver=False)
    try:
        consume(lambda: batches(files[:CORES]))  # Starting the workers is not timed.
        return consume(lambda: batches(files))
    finally:
        ray.shutdown()


# package: (function, the settings to try)
FRAMEWORKS = {
    "datasets": (hugging_face, [0, CORES]),
    "ray": (ray_data, [True, False]),
}


def offline(home):
    """A command prefix: loopback alone, a private home, and no usage reports."""
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    settings = [f"HOME={home}", "RAY_USAGE_STATS_ENABLED=0", "HF_HUB_OFFLINE=1"]
    settings += ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"]  # Ray then takes loopback as its address.
    namespace = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    return ["env", *settings, *namespace, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def framework(package, bench):
    function, settings = FRAMEWORKS[package]
    if not importlib.util.find_spec(package):
        print(f"skipped: {package} is not installed")
        return
    files = files_in(write("clicks", bench.data))
    with tempfile.TemporaryDirectory() as home:
        launcher = offline(home)
        if subprocess.run([*launcher, "true"], check=False).returncode:
            print(f"skipped {package}: no network namespace can be made here")
            return
        runs = {f"{package} ({s})": call(function, files, s, launcher=launcher)() for s in settings}
    yield versus(
        "clicks: epoch", runs | bench.race(rowfeed=call(jobs.epoch, "clicks", files)), None
    )


ON_REQUEST = {package: functools.partial(framework, package) for package in FRAMEWORKS}
