"""The wheel, the sdist and a git URL each install into a new environment and do the main job."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paths import ROOT
from pictures import decode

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
IMAGE_JOB = """
import numpy as np
import rowfeed as rf

np.save("pixels.npy", rf.Dataset("photos.parquet", {"x": "image(x, 9, 8)"})[:].x)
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

    def install_and_use(requirement, *options, **variables):
        python, rowfeed = tmp_path / "env/bin/python", tmp_path / "env/bin/rowfeed"
        run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
        pip = [sys.executable, "-m", "pip", "--python", python]
        run(
            *pip,
            "install",
            "--no-compile",
            requirement,
            *options,
            cwd=tmp_path,
            **QUICK,
            **variables,
        )
        run(python, "-c", MAIN_JOB, "data", cwd=tmp_path)
        for compression in ["zstd", "snappy"]:
            assert pq.read_table(tmp_path / compression).num_rows == len(CODECS) * ROWS
        for command in ["inspect", "head", "scan", "plan", "check"]:  # None needs pyarrow.
            assert run(rowfeed, command, "data", cwd=tmp_path)
        return run(rowfeed, "--version", cwd=tmp_path)

    return install_and_use


@pytest.fixture
def photos(write):
    files = [path.read_bytes() for path in sorted(ROOT.glob("tests/data/images/*"))]
    write({"x": files}, "photos.parquet")
    return files


def test_the_wheel_bundles_its_libraries_and_needs_only_numpy(
    dist, install_and_use, photos, tmp_path
):
    (wheel,) = dist.glob("rowfeed-*-cp311-abi3-manylinux*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"rowfeed/py.typed", "rowfeed/_engine.pyi", "rowfeed/_engine.abi3.so"} <= set(names)
    for library in ["snappy", "zstd", "lz4", "brotlidec", "jpeg", "spng", "webp"]:
        assert any(name.startswith(f"rowfeed.libs/lib{library}") for name in names)
    assert f"native codecs: {', '.join(CODECS)}\n" in install_and_use(wheel, "numpy", "--no-deps")
    run(tmp_path / "env/bin/python", "-c", IMAGE_JOB, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "pixels.npy"), decode(photos, "9, 8"))


def test_the_wheel_has_the_licences_of_what_it_bundles(dist):
    (path,) = dist.glob("*.whl")
    wheel = zipfile.ZipFile(path)
    (record,) = (name for name in wheel.namelist() if name.endswith(".dist-info/RECORD"))
    recorded = [line.partition(",")[0] for line in wheel.read(record).decode().splitlines()]
    texts = {name: wheel.read(name) for name in recorded if ".dist-info/licenses/" in name}
    assert (ROOT / "LICENSE").read_bytes() in texts.values()
    for library in ["snappy", "zstd", "lz4", "brotli", "jpeg", "spng", "webp"]:
        assert any(library in name and b"Copyright" in text for name, text in texts.items())


def test_the_sdist_needs_no_libraries_and_no_avx2(dist, install_and_use, photos, tmp_path):
    (sdist,) = dist.glob("rowfeed-*.tar.gz")
    without = "ROWFEED_CODECS=OFF;ROWFEED_IMAGES=OFF;ROWFEED_AVX2=OFF"
    version = install_and_use(sdist, SKBUILD_CMAKE_DEFINE=without, PIP_NO_CACHE_DIR="1")
    with pytest.raises(AssertionError, match="apt-get install libjpeg-dev libspng-dev libwebp-dev"):
        run(tmp_path / "env/bin/python", "-c", IMAGE_JOB, cwd=tmp_path)
    assert "JPEG 37x35" in run(tmp_path / "env/bin/rowfeed", "head", "photos.parquet", cwd=tmp_path)
    assert "vector instructions: none\n" in version
    assert f"through cramjam: {', '.join(CODECS)}\n" in version
    tests = ["tfrecord", "parquet/test_parquet_pages.py::test_rows_continue_across_pages"]
    options = ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}"]
    run(tmp_path / "env/bin/python", "-c", PYTEST, *options, *tests, cwd=ROOT / "tests/python")


def test_a_git_url(dist, install_and_use, tmp_path):
    """The repository is made here, so that uncommitted changes are tested too."""
    (sdist,) = dist.glob("rowfeed-*.tar.gz")
    (tmp_path / "source").mkdir()
    run("tar", "-xf", sdist, cwd=tmp_path / "source")
    (repository,) = (tmp_path / "source").iterdir()
    (repository / "PKG-INFO").unlink()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]]:
        run(*git, *command, cwd=repository)
    assert install_and_use(f"git+{repository.as_uri()}").startswith("rowfeed ")
