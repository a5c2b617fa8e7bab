"""Past one machine: a store that takes 20 ms a request, a real S3 server, and remote readers."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

import jobs
import peers
import rowfeed as rf
from measure import Result, call, consume, versus
from shards import bytes_of_all_ranks, linked
from throughput import long_epoch
from values import check_values
from workloads import clicks, files_in, once, write

LATENCY, LISTING_PAGE, MANY = 0.02, 1000, 5000
RANKS, RANK_ROWS_PER_S = 1024, 100_000


class Distant(LocalFileSystem):
    """Local files behind a delay for each request. Without ETags, each read costs two."""

    protocol = "distant"
    fetched = []  # noqa: RUF012 (the size of each read, from every instance)

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("distant://") if isinstance(path, str) else path

    def ls(self, path, detail=True, **options):
        listing = [LocalFileSystem.info(self, entry.path) for entry in os.scandir(path)]
        time.sleep(LATENCY * (1 + len(listing) // LISTING_PAGE))
        return listing

    def info(self, path, **options):
        time.sleep(LATENCY)
        return super().info(path)

    def cat_file(self, path, start=None, end=None, **options):
        time.sleep(LATENCY)
        self.fetched.append(end - start)
        with Path(path).open("rb", buffering=0) as file:
            return os.pread(file.fileno(), end - start, start)


fsspec.register_implementation("distant", Distant, clobber=True)


def epoch(paths):
    figures = jobs.epoch("clicks", paths)
    return figures | {"fetched_bytes": sum(Distant.fetched), "reads": len(Distant.fetched)}


def size_of(folder):
    return sum(path.stat().st_size for path in files_in(folder))


def store(bench):
    folder, longer = write("clicks", bench.data), long_epoch("clicks", bench)[1]
    check_values(
        "clicks", {path: jobs.loader("clicks", path) for path in (folder, f"distant://{folder}")}
    )
    for files in (folder, longer):
        runs = bench.race(local=call(epoch, files), store=call(epoch, f"distant://{files}"))
        what = f"clicks, {len(files_in(files))} files at 20 ms a request"
        fetched = runs["store"]["fetched_bytes"] / size_of(files)
        yield Result(f"{what}: bytes fetched, over the files'", fetched, at_most=1.15)
        speed = runs["local"]["wall_s"] / runs["store"]["wall_s"]
        yield Result(f"{what}: speed, over local", speed, at_least=0.85, runs=runs)
        yield Result(f"{what}: memory added", runs["store"]["added_mib"], "MiB")


def read_once(bench):
    folder = linked(bench.data, "thousand-files", 1000, lambda rng: pa.table(clicks(rng, 50_000)))
    for ranks in [1, 8, 64, 1024]:
        ratio = bytes_of_all_ranks(f"distant://{folder}", ranks) / size_of(folder)
        what = f"1,000 files in a store on {ranks:,} ranks: bytes fetched over the data's"
        yield Result(what, ratio, at_most=2)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@contextlib.contextmanager
def seaweedfs(folder):
    """A server on loopback whose bucket "bench" holds a folder's files. Gives its URL."""
    assert shutil.which("weed"), "this needs SeaweedFS's `weed`, which conda-forge has as seaweedfs"
    parts = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with tempfile.TemporaryDirectory() as home:
        command = ["weed", "server", "-s3", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += [
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=256",
        ]
        command += ["-volume.max=64", *(f"-{name}={port}" for name, port in ports.items())]
        command += [f"-{part}.localSocket={home}/{part}.sock" for part in ("s3", "filer")]
        keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
        settings = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        os.environ.update(settings)
        server = subprocess.Popen(
            command,
            cwd=home,
            env=os.environ | keys,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            wait_for(server, ports["s3.port"])
            fs = fsspec.filesystem("s3", **s3_options(endpoint))
            fs.mkdir("bench")
            for path in files_in(folder):
                fs.put_file(str(path), f"bench/{path.name}")
            yield endpoint
        finally:
            server.kill()
            server.wait()


def wait_for(server, port):
    for _ in range(600):
        assert server.poll() is None, "SeaweedFS did not start"
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError("SeaweedFS does not listen")


def s3_options(endpoint):
    return {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}


def from_s3(reader, endpoint, names):
    """Imports the reader, and gives a function that starts its epoch of clicks."""
    job = jobs.JOBS["clicks"]
    if reader == "rowfeed":
        import s3fs  # noqa: F401 (imports are not timed)

        return lambda: rf.Loader(
            rf.Dataset("s3://bench", job.columns, storage_options=s3_options(endpoint)),
            job.batch_size,
            shuffle=True,
        )
    import polars as pl

    options = {"aws_endpoint_url": endpoint, "aws_allow_http": "true", "aws_region": "us-east-1"}
    options |= {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}

    def read_shuffled(name):
        scan = pl.scan_parquet(
            f"s3://bench/{name}", storage_options=options, credential_provider=None
        )
        return scan.collect().sample(fraction=1.0, shuffle=True, seed=0).to_arrow()

    return lambda: peers.batches(read_shuffled, job, names, job.batch_size)


def s3_epoch(reader, endpoint, names):
    return consume(from_s3(reader, endpoint, names))


def s3(bench):
    """The server takes its share of the same cores."""
    folder = write("clicks", bench.data)
    names = [path.name for path in files_in(folder)]
    with seaweedfs(folder) as endpoint:
        check_values(
            "clicks", {name: from_s3(name, endpoint, names)() for name in ("polars", "rowfeed")}
        )
        runs = bench.race(
            rowfeed=call(s3_epoch, "rowfeed", endpoint, names),
            polars=call(s3_epoch, "polars", endpoint, names),
        )
    yield versus("clicks from SeaweedFS through s3fs: speed", runs, at_least=None)
    yield versus("clicks from SeaweedFS through s3fs: CPU time", runs, at_least=None, key="cpu_s")


def write_many(folder):
    first = folder / "part-00000.parquet"
    pq.write_table(pa.table({f"c{k}": np.arange(100) for k in range(40)}), first)
    for k in range(1, MANY):
        shutil.copyfile(first, folder / f"part-{k:05}.parquet")


def opening(url):
    start = time.perf_counter()
    assert len(rf.Dataset(url).files) == MANY
    return {"wall_s": time.perf_counter() - start, "reads": len(Distant.fetched)}


def many_files(bench):
    runs = bench.race(
        store=call(opening, f"distant://{once(bench.data / 'many-files', write_many)}")
    )
    what = "opening 5,000 files at 20 ms a request"
    yield Result(what, runs["store"]["wall_s"], "s", at_most=10, runs=runs)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def through_a_reader(folder):
    import rowfeed.flight.client  # noqa: F401 (imports are not timed)

    job, folder = jobs.JOBS["clicks"], Path(folder)
    command = [sys.executable, "-m", "rowfeed", "serve", folder.parent, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
        try:
            address = reader.stdout.readline().strip()
            idle = cpu_seconds(reader)
            dataset = rf.Dataset(folder.name, job.columns, readers=[address])
            figures = consume(lambda: rf.Loader(dataset, job.batch_size, shuffle=True))
            return figures | {"reader_cpu_s": cpu_seconds(reader) - idle}
        finally:
            reader.terminate()


def readers(bench):
    folder = write("clicks", bench.data)
    runs = bench.race(local=call(epoch, folder), readers=call(through_a_reader, folder))
    local, remote = runs["local"], runs["readers"]
    assert remote["rows"] == local["rows"]
    ratio = remote["cpu_s"] / local["cpu_s"]
    yield Result("clicks through a reader: trainer's CPU, over decoding locally", ratio, runs=runs)
    rate = remote["rows"] / remote["reader_cpu_s"]
    yield Result("clicks through a reader: rows for a second of its CPU", rate / 1e6, "M")
    cores = RANKS * RANK_ROWS_PER_S / rate
    yield Result("readers' cores for 1,024 ranks of 100,000 rows a second", cores, "")


BENCHMARKS = {
    "store": store,
    "store-read-once": read_once,
    "many-files": many_files,
    "readers": readers,
}
ON_REQUEST = {"s3": s3}
