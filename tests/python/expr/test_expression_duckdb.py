"""The forms that DuckDB also has give its results, on random rows with nulls."""

import datetime
import functools
import math
import random
import zoneinfo

import duckdb
import pyarrow as pa
import pytest

import rowfeed as rf

ROWS = 600


@pytest.fixture(scope="module")
def table():
    draw = random.Random(0)

    def maybe(make):
        return lambda: None if draw.random() < 0.15 else make()

    def lists(make):
        return lambda: [maybe(make)() for _ in range(draw.randrange(6))]

    def text(letters, longest):
        return lambda: "".join(draw.choices(letters, k=draw.randrange(longest)))

    def small():
        return draw.randint(-7, 7)

    def real():
        return draw.choice([draw.uniform(-300, 300), small() / 2, small() / 2, math.nan, math.inf])

    def entries():
        return [(key, maybe(draw.random)()) for key in draw.sample(["a", "b", "é", ""], 2)]

    def instant():
        return draw.randrange(-(2 * 10**15), 4 * 10**15)

    makers = {
        "i": (small, pa.int64()),
        "j": (small, pa.int32()),
        "big": (lambda: draw.randint(-(10**6), 10**6), pa.int32()),
        "f": (lambda: draw.uniform(-30, 30), pa.float64()),
        "g": (real, pa.float64()),
        "p": (lambda: draw.random() < 0.5, pa.bool_()),
        "s": (text("aAb, éÉß日\u00a0%_", 9), pa.string()),
        "ascii": (text("abAZ@[ ,", 9), pa.string()),
        "k": (text("abé", 3), pa.string()),
        "pattern": (text("%%_abé", 5), pa.string()),
        "digits": (text("0123x", 3), pa.string()),
        "x": (lists(small), pa.list_(pa.int64())),
        "y": (lists(small), pa.list_(pa.int32())),
        "words": (lists(text("abé", 3)), pa.list_(pa.string())),
        "nested": (lists(lists(small)), pa.list_(pa.list_(pa.int64()))),
        "m": (entries, pa.map_(pa.string(), pa.float64())),
        "counts": (lambda: [(1, "a"), (draw.randint(2, 4), "b")], pa.map_(pa.int32(), pa.string())),
        "r": (lambda: {"a": small()}, pa.struct({"a": pa.int64()})),
        "t": (instant, pa.timestamp("us")),
        "u": (instant, pa.timestamp("us", "UTC")),
        "ns": (lambda: instant() * 1000, pa.timestamp("ns")),
        "d": (lambda: draw.randint(-40_000, 40_000), pa.date32()),
        "clock": (lambda: draw.randrange(86_400_000), pa.time32("ms")),
        "span": (lambda: draw.randrange(10**9), pa.duration("ms")),
    }
    return pa.table(
        {
            name: pa.array([maybe(make)() for _ in range(ROWS)], kind)
            for name, (make, kind) in makers.items()
        }
    )


def ours(table, expression):
    return pa.table(rf.Dataset.from_arrow(table).select({"out": expression}))["out"]


@functools.cache
def database():
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return connection.execute("set timezone = 'UTC'")


def theirs(table, expression):
    return pa.table(database().from_arrow(table).select(f"{expression} as out"))["out"]


def nearly(value):
    if isinstance(value, list):
        return [nearly(item) for item in value]
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-13, abs=0, nan_ok=True)
    return value


PARTS = ["year", "month", "day", "hour", "minute", "dayofweek"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
SAME = [
    *"""
    case when i > 2 then f when p then 1 else j end; case when p then s end
    case i when 1 then 'one' when j then k else 'other' end; if(p, i, 0.5); if(i = 1, x, y)
    if(p, x, []); if(p, null, words); if(p, r, null); if(p, t, d); if(p, m, null)['a']
    if(digits like '%x%' or digits = '', -1, cast(digits as int))
    case when digits = '' then 0 when 'x' in digits then 1 when cast(digits as int) > 9 then 2 end
    coalesce(i, j, 0); coalesce(s, k); coalesce(x, y, [1]); coalesce(null, g, f); nullif(i, j)
    nullif(k, ''); greatest(i, j, 0); least(i, j); greatest(f, g); least(g, f, 1); least(s, k)
    greatest(t, d); m['a']; m['']; m['none']; m[k]; counts[j]; counts[1]; r['a']; x[1]; x[-1]
    x[j]; words[i]; nested[1][-1]; [10, 20, 30][i]; x[2:]; x[:-2]; x[i:j]; words[-3:2]; x[0:2]
    nested[2:3]; s[2]; s[-1]; s[i:j]; ascii[i:j]; i in x; j not in x; 3 in y; k in words; k in m
    k in s; f in x; contains(x, j); contains(s, k); list_avg(x); list_reverse(words)
    list_reverse(nested); list_concat(x, y); list_concat(x, [1], null, y); x || y; concat(x, y)
    lower(s); upper(s); lower(ascii); upper(ascii); trim(s); trim(s, k); length(s); length(x)
    substr(s, i); substr(s, i, j); substr(ascii, i, j); substr(s, 2, 3); split(s, ','); split(s, k)
    split(s, ',')[-1]; replace(s, k, ascii); replace(s, 'a', ''); concat(s, '-', i, k); concat(k)
    s || k || 'z'; k || i + 1 = 'a2'; s like pattern; k like pattern; s not like 'a%'
    s like '%!%_%' escape '!'; s ilike '%É_'; starts_with(s, k); ends_with(s, k); floor(g); ceil(g)
    floor(i); round(g); round(f, 2); round(g, -1); round(big, -2); round(i, 1); exp(f); pow(f, j)
    pow(i, 2); sin(f); cos(f); sign(g); sign(i); isnan(g); isnan(i); big // 7; big // nullif(i, 0)
    f // 2; i // 2.0; epoch(t); epoch(u); epoch(d); epoch(clock); epoch(span); epoch(t - ns)
    hour(clock); minute(clock); date_trunc('MONTH', d)
    """.replace("\n", ";").split(";"),
    *(f"{part}({column})" for part in PARTS for column in ("t", "u", "ns", "d")),
    *(f"date_trunc('{unit}', t)" for unit in UNITS),
]
SPELLED_OTHERWISE = {
    "list_where(x, x > 0)": "list_filter(x, lambda v: v > 0)",
    "length(words)": "list_transform(words, lambda w: length(w))",
    "upper(words) || k": "list_transform(words, lambda w: upper(w) || k)",
    "if(x > 0, x, j)": "list_transform(x, lambda v: if(v > 0, v, j))",
    "greatest(x, j)": "list_transform(x, lambda v: greatest(v, j))",
    "coalesce(x, 0)": "list_transform(x, lambda v: coalesce(v, 0))",
    "nullif(x, 1)": "list_transform(x, lambda v: nullif(v, 1))",
    "y in x": "list_transform(y, lambda v: v in x)",
    "x[y]": "list_transform(y, lambda v: x[v])",
    "m[words]": "list_transform(words, lambda w: m[w])",
    "stack(x, x * 2, i)": "list_transform(x, lambda v: [v, v * 2, i])",
    "if(x between 0 and 2, lookup(x, [5, 6, 7]), -1)": (
        "list_transform(x, lambda v: if(v between 0 and 2, v + 5, -1))"
    ),
    "(t - ns) / cast('1h' as duration)": "(epoch_us(t) - epoch_us(ns)) / 3600e6",
    "span // '1m'": "epoch_ms(span) // 60000",
    "i // j": "i // nullif(j, 0)",
}


@pytest.mark.parametrize(
    ("expression", "sql"),
    [*((text.strip(),) * 2 for text in SAME if text.strip()), *SPELLED_OTHERWISE.items()],
)
def test_results_are_duckdbs(table, expression, sql):
    assert ours(table, expression).to_pylist() == nearly(theirs(table, sql).to_pylist())


def test_every_character_changes_case_as_in_duckdb():
    # Later releases of Unicode gave a few more letters a second case.
    codes = [*range(1, 0x180), *range(0x370, 0x590), *range(0x1E00, 0x2000), *range(66560, 66640)]
    table = pa.table({"s": list(map(chr, codes))})
    for expression in ("lower(s)", "upper(s)", "trim(s)"):
        assert ours(table, expression).to_pylist() == theirs(table, expression).to_pylist()


@pytest.mark.parametrize(
    "name",
    [
        "America/New_York",
        "Europe/Dublin",
        "Australia/Lord_Howe",
        "Asia/Kolkata",
        "America/Santiago",
    ],
)
def test_zones_are_zoneinfos(name):
    zone, draw = zoneinfo.ZoneInfo(name), random.Random(1)
    seconds = [draw.randrange(-(3 * 10**9), 5 * 10**10) for _ in range(500)]
    seconds += range(1_704_067_200, 1_735_689_600, 1800 * 7)
    local = [datetime.datetime.fromtimestamp(second, zone) for second in seconds]
    table = pa.table({"t": pa.array(seconds, pa.timestamp("s"))})
    table = table.append_column("own", table["t"].cast(pa.timestamp("s", name)))
    for part in PARTS:
        expected = [getattr(time, part, time.isoweekday() % 7) for time in local]
        assert ours(table, f"{part}(t, '{name}')").to_pylist() == expected
        assert ours(table, f"{part}(own)").to_pylist() == expected
    days = ours(table, f"epoch(date_trunc('day', t, zone='{name}'))").to_pylist()
    assert days == [time.replace(hour=0, minute=0, second=0, fold=0).timestamp() for time in local]
    assert ours(table, "hour(own, '-03:30')").to_pylist() == [
        (second - 12_600) // 3600 % 24 for second in seconds
    ]
