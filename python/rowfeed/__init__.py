"""Parquet files to shuffled, sharded, resumable training batches.

ds = rowfeed.Dataset("logs/", columns=["label", "history"], where="country = 'DE'")
for batch in rowfeed.Loader(ds, global_batch_size=8192, shuffle=True, format="torch"):
    ...
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from rowfeed import _codecs, _engine, recipes
from rowfeed._batch import Batch, Jagged
from rowfeed._batching import Budget, Groups, Pack
from rowfeed._chain import Chain
from rowfeed._dataset import Dataset
from rowfeed._errors import Error, RowfeedWarning
from rowfeed._function import Function
from rowfeed._loader import Loader
from rowfeed._mix import Mix
from rowfeed._schema import Schema

if TYPE_CHECKING:
    from rowfeed._chat_template import chat_template
    from rowfeed._ingest import Ingest, Role
    from rowfeed._preprocessor import Preprocessor
    from rowfeed._tokenizer import tokenizer
    from rowfeed._writer import Writer
else:
    # What reading does not need is imported when it is first used.
    _LATER = {
        "Ingest": "ingest",
        "Role": "ingest",
        "Preprocessor": "preprocessor",
        "Writer": "writer",
        "chat_template": "chat_template",
        "tokenizer": "tokenizer",
    }

    def __getattr__(name: str) -> type:
        if name not in _LATER:
            raise AttributeError(f"module 'rowfeed' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"rowfeed._{_LATER[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


__all__ = [
    "Batch",
    "Budget",
    "Chain",
    "Dataset",
    "Error",
    "Function",
    "Groups",
    "Ingest",
    "Jagged",
    "Loader",
    "Mix",
    "Pack",
    "Preprocessor",
    "Role",
    "RowfeedWarning",
    "Schema",
    "Writer",
    "chat_template",
    "recipes",
    "tokenizer",
]
__version__ = _engine.version()

_codecs.register()
