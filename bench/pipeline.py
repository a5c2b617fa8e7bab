"""How the loader's threads scale, keep ahead of a consumer, and rest."""

import time

import jobs
import peers
import rowfeed as rf
from measure import Result, call, consume
from workloads import files_in, repeated, write

STEP_SECONDS = 0.01


def threads(bench):
    folder = repeated(write("clicks", bench.data), 2)
    runs = bench.race(
        one=call(jobs.epoch, "clicks", folder, threads=1),
        two=call(jobs.epoch, "clicks", folder, threads=2),
    )
    one, two = runs["one"], runs["two"]
    yield Result("two threads against one", one["wall_s"] / two["wall_s"], at_least=1.7, runs=runs)
    yield Result(
        "CPU time on the consumer's thread", 100 * two["consumer_cpu_s"] / two["cpu_s"], "%"
    )


def one_column(bench):
    folder = write("one-column", bench.data)
    for words, options in [("in order", {}), ("in one stream", {"shuffle": True, "spread": 1})]:
        runs = bench.race(
            one=call(column_epochs, folder, threads=1, **options),
            two=call(column_epochs, folder, threads=2, **options),
        )
        ratio = runs["one"]["wall_s"] / runs["two"]["wall_s"]
        what = f"one row group of one column, {words}: two threads against one"
        yield Result(what, ratio, at_least=1.5, runs=runs)


def column_epochs(folder, **options):
    return consume(lambda: rf.Loader(rf.Dataset(folder), 256, epochs=3, **options))


def scaling(bench):
    folder = write("spectra", bench.data)
    runs = bench.race(
        once=call(jobs.epoch, "spectra", repeated(folder, 4), window="64MiB"),
        tenfold=call(jobs.epoch, "spectra", repeated(folder, 40), window="64MiB"),
    )
    ratio = runs["tenfold"]["wall_s"] / runs["once"]["wall_s"]
    yield Result("time for ten times the rows", ratio, at_most=10, runs=runs)


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def waiting(name, folder, holds_gil):
    """The share of two epochs, after the first batch, that a consumer spends in next().

    Beside being blocked, that includes making the batch's arrays and freeing them.
    """
    files = files_in(folder)[:2]
    if name == "rowfeed":
        loader = jobs.loader("clicks", files, epochs=2)
        batches, blocked = iter(loader), lambda: loader.stats()["wait_seconds"]
    else:
        batches, blocked = peers.opener(name, "clicks", files * 2)(), lambda: 0
    next(batches)
    before = blocked()
    start, waited, more = time.perf_counter(), 0, True
    while more:
        (spin if holds_gil else time.sleep)(STEP_SECONDS)
        asked = time.perf_counter()
        more = next(batches, None) is not None
        waited += (time.perf_counter() - asked) * more
    percent = (time.perf_counter() - start) / 100
    return {"in_next": waited / percent, "blocked": (blocked() - before) / percent}


def consumers(bench):
    folder = write("clicks", bench.data)
    for holds_gil, kind in [(False, "sleeps"), (True, "holds the GIL")]:
        runs = {name: call(waiting, name, folder, holds_gil)() for name in ["rowfeed", "polars"]}
        for key, words in [("blocked", "waiting for rows"), ("in_next", "in next()")]:
            what = f"a consumer that {kind} 10 ms a step: {words}"
            yield Result(what, runs["rowfeed"][key], "%", at_most=1, runs=runs)


def idle_cpu(folder):
    batches = iter(jobs.loader("clicks", folder))
    next(batches)
    time.sleep(3)  # The threads first work ahead.
    before = time.process_time()
    time.sleep(1)
    return time.process_time() - before


def idle(bench):
    seconds = call(idle_cpu, write("clicks", bench.data))()
    yield Result("CPU used while nothing is consumed", 100 * seconds, "%", at_most=0.1)


BENCHMARKS = {
    "threads": threads,
    "one-column": one_column,
    "scaling": scaling,
    "consumers": consumers,
    "idle": idle,
}
