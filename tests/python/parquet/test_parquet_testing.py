"""Apache's parquet-testing files, which many writers made, from the folder PARQUET_TESTING."""

import os
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

FOLDER = Path(os.environ.get("PARQUET_TESTING", "unset"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="PARQUET_TESTING names no folder")

REFUSED = {
    "datapage_v1-corrupt-checksum.parquet": r'column "[ab]".*page at byte \d+.*checksum',
    "uniform_encryption.parquet.encrypted": "is encrypted",
    "encrypt_columns_plaintext_footer.parquet.encrypted": "is encrypted",
    "int96_from_spark.parquet": "INT96.*overflows nanoseconds",
    "large_string_map.brotli.parquet": "limit.*512 MiB",
}
ONLY_DUCKDB = "incorrect_map_schema.parquet"
READABLE = sorted({path.name for path in FOLDER.glob("*.parquet")} - {*REFUSED, ONLY_DUCKDB})


def read(dataset: rf.Dataset) -> Any:
    return pa.Table.from_batches(rf.Loader(dataset, 1000, format="arrow"))


def rows(table: Any) -> list[str]:
    """As text, in which NaN equals NaN and -0 differs from 0."""
    table.validate(full=True)
    return [repr(row) for row in table.to_pylist()]


@pytest.mark.parametrize("name", READABLE)
def test_reads_what_pyarrow_does(name: str) -> None:
    expected = pq.ParquetFile(FOLDER / name).read()
    dataset = rf.Dataset(FOLDER / name)
    assert len(dataset) == expected.num_rows
    if expected.num_rows == 0:
        return
    assert rows(read(dataset)) == rows(expected)
    for row in expected.num_rows - 1, expected.num_rows // 3:
        assert rows(dataset.take([row], format="arrow")) == rows(expected.slice(row, 1))


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_with_the_cause(name: str) -> None:
    with pytest.raises(rf.Error, match=f"{name}.*{REFUSED[name]}"):
        read(rf.Dataset(FOLDER / name))


def test_reads_a_map_with_optional_keys() -> None:
    expected = duckdb.read_parquet(str(FOLDER / ONLY_DUCKDB)).to_arrow_table()
    assert rows(read(rf.Dataset(FOLDER / ONLY_DUCKDB))) == rows(expected)


def test_reads_plain_columns_beside_encrypted_ones() -> None:
    path = FOLDER / "encrypt_columns_plaintext_footer.parquet.encrypted"
    columns = ["boolean_field", "int64_field"]
    assert rows(read(rf.Dataset(path, columns))) == rows(pq.ParquetFile(path).read(columns))
