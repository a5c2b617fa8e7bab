import functools

import pytest


@pytest.fixture(scope="session")
def from_hub():
    """`from_hub(model)` gives the path of its tokenizer.json, or skips the test."""
    hub = pytest.importorskip("huggingface_hub")

    @functools.cache
    def download(model):
        try:
            return hub.hf_hub_download(model, "tokenizer.json")
        except Exception as error:
            return error

    def from_hub(model):
        if isinstance(path := download(model), Exception):
            pytest.skip(f"No hub gave {model}: {type(path).__name__}")
        return path

    return from_hub
