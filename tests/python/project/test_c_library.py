"""The installed C library, as an outside program sees it."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest

import rowfeed as rf
from paths import ROOT

BUILD = ROOT / "build" / "release"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
# Compiled programs hold these structs, so within a soname no size may change.
SIZES = {
    "rf_batch": 152, "rf_bytes": 16, "rf_dataset_options": 304, "rf_error": 2048,
    "rf_loader_info": 176, "rf_loader_options": 256, "rf_mix_source": 24, "rf_output": 16,
    "rf_query": 40, "rf_store": 136, "rf_stretch": 120, "rf_table": 24, "rf_work": 24,
    "rf_writer_options": 176, "rf_batching": 128, "rf_batch_members": 48, "rf_chain_link": 72,
    "rf_location": 16, "rf_write_options": 272, "rf_udf_call": 24, "rf_udf_options": 112,
    "rf_named_udf": 16,
}  # fmt: skip


def headers_in(folder):
    return "".join(path.read_text() for path in folder.glob("rowfeed*.h"))


def run(*command, **environment):
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree, which has since been moved."""
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("`make build` has not made build/release")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--build", BUILD, "--target", "rowfeed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (path,) = prefix.rglob("librowfeed.so")
    return path


def compile_and_run(compiler, source, library, *arguments):
    search = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "rowfeed", **search))
    program = source.with_suffix("")
    run(*compiler, *STRICT, source, *flags, "-o", program)
    return run(program, *arguments, LD_LIBRARY_PATH=str(library.parent))


def test_exports_are_the_headers_functions(prefix, library):
    header = headers_in(prefix / "include")
    declared = set(re.findall(r"^RF_API [^(]*?(\w+)\(", header, re.MULTILINE))
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert set(exported) == declared
    assert all(name.startswith("rf_") for name in declared)
    assert "[librowfeed.so.0]" in run("readelf", "--dynamic", library)


def test_structs_keep_their_sizes(tmp_path):
    header = ROOT / "include" / "rowfeed.h"
    assert set(re.findall(r"typedef struct (\w+) {", headers_in(header.parent))) == set(SIZES)
    checks = [
        f'_Static_assert(sizeof({name}) == {size}, "{name}");' for name, size in SIZES.items()
    ]
    (tmp_path / "sizes.c").write_text("\n".join(checks))
    run("cc", "-fsyntax-only", "-include", header, tmp_path / "sizes.c")


@pytest.mark.parametrize(
    ("compiler", "name"), [(["cc", "-std=c11"], "count.c"), (["c++", "-std=c++11"], "count.cc")]
)
def test_the_manuals_program_builds_with_pkg_config(compiler, name, library, numbered, tmp_path):
    manual = (ROOT / "docs" / "c-library.md").read_text()
    source = tmp_path / name
    source.write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1])
    output = compile_and_run(compiler, source, library, numbered(700, 800))
    assert output == f"rowfeed {rf.__version__} read 1500 rows\n"


def test_the_example_learns_and_resumes_exactly(prefix, write, tmp_path):
    build = tmp_path / "build"
    run("cmake", "-S", ROOT / "examples" / "c", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    rng = np.random.default_rng(0)
    counts = {f"i{k}": rng.lognormal(2, 1, 30_000).astype(np.float32) for k in range(4)}
    data = write({"label": (counts["i0"] > counts["i1"]).astype(np.int32), **counts})

    whole = run(build / "train", data, tmp_path / "whole")
    stops = [["70"], ["70"], []]
    pieces = [run(build / "train", data, tmp_path / "pieces", *steps) for steps in stops]
    assert all(pieces)
    assert "".join(pieces) == whole
    assert (tmp_path / "pieces").read_bytes()[:20] == (tmp_path / "whole").read_bytes()[:20]
    losses = [float(line.split()[-1]) for line in whole.splitlines()]
    assert losses[-1] < 0.6 * losses[0]
