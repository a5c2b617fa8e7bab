"""The released order and states under StatefulDataLoader, whose workers each save their own."""

import json

import pytest

import released_workers as released
from paths import GOLDEN

RECORDED = json.loads((GOLDEN / "workers-v1.json").read_text())["workers"]

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:'set_vital' is deprecated"
)


@pytest.mark.parametrize("name", RECORDED)
def test_the_order_is_unchanged(name):
    assert released.summary(released.batches_of(name)) == RECORDED[name]["order"]


@pytest.mark.parametrize("name", RECORDED)
def test_saved_states_resume_as_they_did(name):
    assert released.after(name, RECORDED[name]["state"]) == RECORDED[name]["rest"]
