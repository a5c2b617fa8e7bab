"""The commands with shards and batchings, and the loader's warnings in them."""

import json

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.cli import main

LENGTHS = np.random.default_rng(0).integers(1, 90, 600)


@pytest.fixture
def cli(capsys, write):
    columns = {"ids": [[7] * n for n in LENGTHS], "query": np.arange(600) // 4}
    path = write(columns, row_group_size=100)

    def cli(command, *flags, status=0, path=path):
        assert main([command, str(path), *map(str, flags)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in flags else out + err

    cli.ds = rf.Dataset(path)
    return cli


def test_global_batches(cli):
    flags = ["--global-batch-size", 60, "-b", 10, "--shards", 6, "--world-size", 3, "--shuffle"]
    plan = cli("plan", *flags, "--json")
    assert [plan[key] for key in ["steps", "accumulation", "shards", "dropped_rows"]] == [
        10,
        2,
        6,
        0,
    ]
    assert [rank["rows"] for rank in plan["ranks"]] == [200] * 3
    assert "10 steps of up to 60 rows" in cli("plan", *flags)
    assert cli("scan", *flags).startswith("200 rows in 10 steps")
    assert cli("scan", "-g", 60, "--json")["batches"] == 10
    assert "Nothing was found" in cli("inspect", "-c", "ids", *flags[:-1])


@pytest.mark.parametrize(
    "options", [{}, {"method": "fit"}, {"method": "fit", "too_long": "truncate"}]
)
def test_a_packs_fill_is_that_of_its_batches(cli, options):
    loader = rf.Loader(cli.ds, 4, batching=rf.Pack("ids", 64, **options))
    held = np.concatenate([batch.segment_ids > 0 for batch in loader])
    flags = ["--pack", "ids", 64, "-b", 4]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    for command in ("plan", "scan"):
        result = cli(command, *flags, "--json")
        assert (result["size"], result["fill"]) == (held.sum(), pytest.approx(held.mean()))
        assert f"tokens fill {held.mean():.2%} of {len(held)} sequences" in cli(command, *flags)
    assert cli("plan", *flags, "--json")["dropped_rows"] == 0


def test_a_budgets_fill_is_that_of_its_batches(cli):
    loader = rf.Loader(cli.ds, batching=rf.Budget("len(ids)", 500), shuffle=True)
    padded = [batch.num_rows * np.diff(batch.ids.offsets).max() for batch in loader]
    flags = ["--budget", "len(ids)", 500, "--shuffle"]
    for command in ("plan", "scan"):
        result = cli(command, *flags, "--json")
        assert result["fill"] == pytest.approx(LENGTHS.sum() / 500 / len(padded))
        assert result["padding"] == pytest.approx(1 - LENGTHS.sum() / sum(padded))
        assert "of the limit" in cli(command, *flags)


def test_groups(cli, tmp_path):
    text = cli("plan", "--groups", "query", "-g", 10, "--plot", tmp_path / "plan.png")
    assert "15 steps of up to 10 groups" in text
    assert "150 groups average 4.0 rows" in text
    assert cli("scan", "--groups", "query", "-b", 10).startswith("600 rows in 15 steps")


def test_check_finds_rows_that_a_batching_refuses(cli):
    assert "every page decodes" in cli("check", "--pack", "ids", 64, "--shards", "auto")
    assert "row" in cli("check", "--budget", "len(ids)", 50, status=1)
    assert "need --pack" in cli("check", "--method", "fit", status=1)
    assert "LENGTH" in cli("scan", "--pack", "64", "ids", status=1)


def test_inspect_and_plan_give_the_loaders_warnings(cli, write):
    rows = np.arange(40_000)
    path = write({"id": rows, "label": rows // 100}, "sorted.parquet", row_group_size=1000)
    options = {"window": 10_000, "spread": 8}
    loader = rf.Loader(rf.Dataset(path), 10, shuffle=True, rank=0, world_size=64, **options)
    with pytest.warns(UserWarning, match="read the data|sorted by") as caught:
        next(iter(loader))
    expected = [str(found.message) for found in caught]
    flags = ["-b", 10, "--world-size", 64, "--window", 10_000, "--spread", 8]
    assert len(expected) == 2
    assert cli("plan", *flags, "--shuffle", "--json", path=path)["warnings"] == expected
    assert f"warning: {expected[0]}" in cli("plan", *flags, "--shuffle", path=path)
    findings = cli("inspect", *flags, "--json", path=path)["findings"]
    assert sorted(f["message"] for f in findings if f["kind"] in ("sorted", "loader")) == sorted(
        expected
    )
