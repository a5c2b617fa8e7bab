"""The released order where `window` and `spread` are left to the estimates of a row's cost."""

import json

import pytest

import released_defaults as released
from paths import GOLDEN

RECORDED = json.loads((GOLDEN / "defaults-v1.json").read_text())


@pytest.mark.parametrize("name", RECORDED["choices"])
def test_the_same_window_and_spread_are_chosen(name):
    assert released.choices(name) == RECORDED["choices"][name]


@pytest.mark.parametrize("name", RECORDED["orders"])
def test_the_order_is_unchanged(name):
    assert released.observe(name, released.loader_of(name)) == RECORDED["orders"][name]["order"]


@pytest.mark.parametrize("name", RECORDED["orders"])
def test_saved_states_resume_as_they_did(name):
    for resume in RECORDED["orders"][name]["resumes"]:
        loader = released.resumed(name, resume["state"], resume["changes"])
        assert released.observe(name, loader) == resume["rest"]


@pytest.mark.parametrize("name", released.LARGE)
def test_the_default_window_decides_the_order_of_the_large_tables(name):
    ds = released.DATASETS[name]()
    window_rows, _ = RECORDED["choices"][name]["default"]
    if name == "mix":
        ds, window_rows = ds.sources["text"], window_rows["text"]
    assert window_rows < len(ds)


def test_the_shards_of_a_split_fn_keep_their_order_and_states():
    recorded, loader = RECORDED["split_fn"], released.shard_loader(1)
    assert released.summary(released.shard_loader(1)) == recorded["order"]
    loader.load_state_dict(recorded["state"])
    assert released.summary(loader) == recorded["rest"]
