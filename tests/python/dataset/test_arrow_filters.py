"""A pyarrow.compute expression as `where` keeps the rows that pyarrow keeps."""

import datetime
import decimal
import functools
import math
import operator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

TABLE = pa.table(
    {
        "row": range(6),
        "n": [1, -7, None, 4, 5, 0],
        "f": pa.array([0.1, math.nan, None, 2, -1, 0], pa.float32()),
        'the "s"': ["it's", "É%", None, "", "b{}", "ab"],
        "t": [datetime.datetime(2024, month, 1, month) for month in range(1, 7)],
        "user": [{"id": n} for n in range(6)],
    }
)
n, f, s, t = map(pc.field, ["n", "f", 'the "s"', "t"])
FILTERS = [
    (n > 0) & ~(f <= 1) | (s == "it's"),
    f > 0.1,
    ~n.isin([1, 4]),
    n.isin([5, None]),
    n.isin(range(3, 5000)),
    f.isin([math.nan, 2]),
    ~s.isin(pa.array([], pa.string())),
    f.is_null(nan_is_null=True),
    n.is_valid() & ~f.is_nan(),
    n / 2 == -3,
    n / pc.scalar(decimal.Decimal(2)) == decimal.Decimal("2.5"),
    n == decimal.Decimal(4),
    pc.negate(n) * 2 + 1 < n - 3,
    n.cast("float64") / 2 == 2.5,
    t >= datetime.datetime(2024, 3, 1, 3),
    pc.month(t) == pc.field("user", "id") + 1,
    pc.starts_with(s, "é", ignore_case=True) | pc.match_substring(s, "{}"),
    pc.match_like(s, "_\\%"),
    pc.utf8_length(s) == 2,
    functools.reduce(operator.or_, (n == value for value in range(2, 300))),
    pc.scalar(True),
]


@pytest.mark.parametrize("index", range(len(FILTERS)))
def test_the_rows_are_pyarrows(tmp_path, index):
    pq.write_table(TABLE, tmp_path / "t.parquet", row_group_size=2)
    expected = TABLE.filter(FILTERS[index])["row"].to_pylist()
    assert rf.Dataset(tmp_path, ["row"], FILTERS[index]).column("row").tolist() == expected != []
    assert rf.Dataset(tmp_path).where(FILTERS[index]).column("row").tolist() == expected


@pytest.mark.parametrize("where", [pc.match_substring_regex(s, "a+"), pc.field(0) > 1])
def test_what_has_no_twin_shows_our_spelling(where):
    with pytest.raises(ValueError, match='Write it as text, such as "price > 10'):
        rf.Dataset.from_arrow(TABLE).where(where)
