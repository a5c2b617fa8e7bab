"""The wheel, the sdist and a git URL each install into a new environment and do the main job."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paths import ROOT

CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4"]
ROWS = 5000
# What is tested here is the packaging, so these builds save time on optimising.
QUICK = {"SKBUILD_CMAKE_ARGS": "-DCMAKE_C_FLAGS_RELEASE=-O0"}
MAIN_JOB = f"""
import sys
import numpy as np
import rowfeed as rf

assert rf.__file__.startswith(sys.prefix), rf.__file__
ds = rf.Dataset(sys.argv[1], columns={{"id": "id", "x": "log1p(fill_null(stack(a, a), 0))"}})
batches = list(rf.Loader(ds, 512, shuffle=True))
ids, x = (np.concatenate([batch[name] for batch in batches]) for name in ["id", "x"])
assert sorted(ids) == list(range({len(CODECS) * ROWS})) != list(ids)
assert np.allclose(x[:, 1], np.log1p(ids * (ids % 7 != 0)))
for compression in ["zstd", "snappy"]:
    with rf.Writer(compression, compression=compression) as writer:
        writer.write({{"id": ids}})
"""
# Runs tests on a new environment's rowfeed, with this one's pytest and pyarrow.
PYTEST = f"""
import sys, rowfeed
sys.path += {[path for path in sys.path if path.endswith("-packages")]!r}
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "tools" / "package.py", folder, cwd=folder, **QUICK)
    return folder


@pytest.fixture
def install_and_use(write, tmp_path):
    """Installs a requirement, does the main job on every codec, and gives `rowfeed --version`."""
    for k, codec in enumerate(CODECS):
        ids = np.arange(k * ROWS, (k + 1) * ROWS)
        columns = {"id": ids, "a": pa.array(ids.astype(np.float32), mask=ids % 7 == 0)}
        write(columns, f"data/{codec}.parquet", compression=codec)

    def install_and_use(requirement, **variables):
        python, rowfeed = tmp_path / "env/bin/python", tmp_path / "env/bin/rowfeed"
        run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
        pip = [sys.executable, "-m", "pip", "--python", python]
        run(*pip, "install", "--no-compile", requirement, cwd=tmp_path, **QUICK, **variables)
        run(python, "-c", MAIN_JOB, "data", cwd=tmp_path)
        for compression in ["zstd", "snappy"]:
            assert pq.read_table(tmp_path / compression).num_rows == len(CODECS) * ROWS
        for command in ["inspect", "head", "scan", "plan", "check"]:  # None needs pyarrow.
            assert run(rowfeed, command, "data", cwd=tmp_path)
        return run(rowfeed, "--version", cwd=tmp_path)

    return install_and_use


def test_the_wheel_is_abi3_and_bundles_its_codecs(dist, install_and_use):
    (wheel,) = dist.glob("rowfeed-*-cp311-abi3-manylinux*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"rowfeed/py.typed", "rowfeed/_engine.pyi", "rowfeed/_engine.abi3.so"} <= set(names)
    for library in ["snappy", "zstd", "lz4", "brotlidec"]:
        assert any(name.startswith(f"rowfeed.libs/lib{library}") for name in names)
    assert f"native codecs: {', '.join(CODECS)}\n" in install_and_use(wheel)


def test_the_wheel_has_the_licences_of_what_it_bundles(dist):
    (path,) = dist.glob("*.whl")
    wheel = zipfile.ZipFile(path)
    (record,) = (name for name in wheel.namelist() if name.endswith(".dist-info/RECORD"))
    recorded = [line.partition(",")[0] for line in wheel.read(record).decode().splitlines()]
    texts = {name: wheel.read(name) for name in recorded if ".dist-info/licenses/" in name}
    assert (ROOT / "LICENSE").read_bytes() in texts.values()
    for library in ["snappy", "zstd", "lz4", "brotli"]:
        assert any(library in name and b"Copyright" in text for name, text in texts.items())


def test_the_sdist_needs_no_codec_headers_and_no_avx2(dist, install_and_use, tmp_path):
    (sdist,) = dist.glob("rowfeed-*.tar.gz")
    version = install_and_use(
        sdist, SKBUILD_CMAKE_DEFINE="ROWFEED_CODECS=OFF;ROWFEED_AVX2=OFF", PIP_NO_CACHE_DIR="1"
    )
    assert "vector instructions: none\n" in version
    assert f"through cramjam: {', '.join(CODECS)}\n" in version
    tests = ["tfrecord", "parquet/test_parquet_pages.py::test_rows_continue_across_pages"]
    options = ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}"]
    run(tmp_path / "env/bin/python", "-c", PYTEST, *options, *tests, cwd=ROOT / "tests/python")


def test_a_git_url(dist, install_and_use, tmp_path):
    """The repository is made here, so that uncommitted changes are tested too."""
    (sdist,) = dist.glob("rowfeed-*.tar.gz")
    shutil.unpack_archive(sdist, tmp_path / "source", filter="data")
    (repository,) = (tmp_path / "source").iterdir()
    (repository / "PKG-INFO").unlink()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]]:
        run(*git, *command, cwd=repository)
    assert install_and_use(f"git+{repository.as_uri()}").startswith("rowfeed ")
