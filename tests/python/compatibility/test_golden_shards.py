"""The orders and states of shards, batchings, chains and changing data, at default options."""

import itertools
import json

import pytest

import sharded_defaults as recorder
from paths import GOLDEN

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.RowfeedWarning")

RECORDED = json.loads((GOLDEN / "defaults-v2.json").read_text())["orders"]


@pytest.mark.parametrize("name", RECORDED)
def test_the_choices_order_and_state_are_unchanged(name):
    assert recorder.choices(name) == RECORDED[name]["choices"]
    assert recorder.observe(name, recorder.loader_of(name)) == RECORDED[name]["runs"][0]


@pytest.mark.parametrize("name", RECORDED)
def test_saved_states_resume_as_they_did(name):
    for before, after in itertools.pairwise(RECORDED[name]["runs"]):
        assert before["state"]["version"] == 2
        assert recorder.observe(name, recorder.loader_of(name, before["state"])) == after
