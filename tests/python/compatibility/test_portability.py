"""Without AVX2, and on Arm, the batches are the same bit for bit.

`make test-python` builds tests/c/digest.c for both CPUs.
"""

import subprocess

import numpy as np
import pyarrow as pa
import pytest

from paths import ROOT

BUILD = ROOT / "build"
EXPRESSIONS = [
    "row",
    "hash(name, 1000)",
    "log1p(fill_null(stack(count, weight), 0))",
    "log(weight) * weight + sqrt(weight) / 3",
    "bucketize(weight, [0.5, 1, 2])",
    "small < 0",
    "cast(small as int64) * 3",
    "pad(last(items, 5), 5)",
    "bin(items, items / max(items), 50, 20)",
]


def columns(seed, rows=12_000):
    rng = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, 9, rows))]).astype(np.int32)
    return {
        "row": np.arange(rows) + seed * rows,
        "name": rng.choice(["äpfel", "pear", ""], rows),
        "count": pa.array(rng.poisson(20, rows).astype(np.float32), mask=rng.random(rows) < 0.2),
        "weight": rng.lognormal(size=rows).astype(np.float32),
        "small": rng.integers(-128, 128, rows, np.int8),
        "items": pa.ListArray.from_arrays(offsets, rng.integers(1, 1000, offsets[-1])),
    }


def digest(build, runner, folder):
    program = BUILD / build / "digest"
    if not program.exists():
        pytest.skip(f"`make test-python` has not built build/{build}")
    return subprocess.check_output([*runner, program, folder, *EXPRESSIONS], timeout=120).split()


@pytest.mark.parametrize(
    ("build", "runner"), [("release", ["env", "ROWFEED_NO_SIMD=1"]), ("aarch64", ["qemu-aarch64"])]
)
def test_same_batches_as_the_release_build(build, runner, write, tmp_path):
    encodings = {
        "row": "DELTA_BINARY_PACKED",
        "weight": "BYTE_STREAM_SPLIT",
        "name": "DELTA_BYTE_ARRAY",
    }
    layouts = [
        {},
        {"data_page_version": "2.0", "row_group_size": 2500, "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": encodings, "write_page_index": True},
    ]
    for seed, layout in enumerate(layouts):
        write(columns(seed), f"{seed}.parquet", compression="none", **layout)
    expected = digest("release", [], tmp_path)
    assert len(set(expected)) == 36
    assert digest(build, runner, tmp_path) == expected


def test_the_neon_kernels_give_the_scalar_bits():
    program = BUILD / "aarch64" / "twins"
    if not program.exists():
        pytest.skip("`make test-python` has not built build/aarch64")
    command = ["env", "-u", "ROWFEED_NO_SIMD", "qemu-aarch64", program]
    assert subprocess.check_output(command, timeout=120) == b"neon\n"
