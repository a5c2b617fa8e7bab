"""Memory follows the window, and open files the threads, whatever the data."""

import sys

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
    import itertools, resource, sys
    import numpy as np
    import rowfeed as rf

    def mebibytes(name):
        (line,) = (line for line in open("/proc/self/status") if line.startswith(name))
        return int(line.split()[1]) / 1024
"""


@pytest.fixture
def wide(write):
    return write({f"c{i}": np.arange(40_000) + i for i in range(20)}, row_group_size=5000)


def test_the_sources_of_a_mix_share_the_memory(run_python, wide):
    source = """
    mix = rf.Mix(dict.fromkeys(map(str, range(100)), rf.Dataset(sys.argv[1])))
    before = mebibytes("VmRSS")
    loader = rf.Loader(mix, 16_384, shuffle=True, window="64MiB", threads=2)
    for batch in itertools.islice(loader, 12):
        assert np.array_equal(batch.c19, batch.c0 + 19)
    print(mebibytes("VmHWM") - before)
    """
    assert float(run_python(PRELUDE + source, wide).stdout) < 320


def test_memory_does_not_grow_over_epochs_peeks_and_resumes(run_python, wide):
    source = """
    loader = rf.Loader(rf.Dataset(sys.argv[1]), 500, shuffle=True, window=9000, spread=4, threads=2)
    for epochs in (10, 60):
        for _ in range(epochs):
            next(iter(loader))
            loader.load_state_dict(loader.state_dict())
            assert sum(batch.num_rows for batch in loader) == 39_500
        print(mebibytes("VmHWM"))
    """
    early, late = map(float, run_python(PRELUDE + source, wide).stdout.split())
    assert late - early < 24  # An epoch's rows take 6.


def test_many_files_need_few_descriptors(run_python, numbered):
    source = """
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    ds = rf.Dataset(sys.argv[1])
    for shuffle, window in [(False, 900), (True, 900), ("global", 3000)]:
        loader = rf.Loader(ds, 100, shuffle=shuffle, window=window, spread=256, threads=8)
        assert sorted(np.concatenate([batch.id for batch in loader])) == list(range(3000))
    """
    run_python(PRELUDE + source, numbered(*[10] * 300))


def test_fetching_from_a_store_fits_in_three_windows(run_python, write):
    pytest.importorskip("fsspec")
    values = np.random.default_rng(0).integers(0, 1 << 16, 4_000_000)
    options = {"row_group_size": 500_000, "use_dictionary": False, "data_page_size": 1 << 16}
    path = write({f"c{i}": values for i in range(8)}, **options)
    source = """
    import time
    ds = rf.Dataset(f"local://{sys.argv[1]}")
    before = mebibytes("VmRSS")
    for batch in rf.Loader(ds, 16_384, shuffle=True, window="64MiB", spread=8, threads=2):
        assert np.array_equal(batch.c0, batch.c7)
        time.sleep(0.005)  # So that the loader gets as far ahead as it may.
    print(mebibytes("VmHWM") - before)
    """
    replies = 64 * 2  # The requests in flight, as Python holds them.
    assert float(run_python(PRELUDE + source, path).stdout) < 3 * 64 + replies
