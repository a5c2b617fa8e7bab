"""The base of what adapters make of a loader."""

from __future__ import annotations

from typing import Any

from rowfeed._callers import Watched
from rowfeed._loader import Loader


class LoaderWrapper(Watched):
    """Iterates in a way of its own. Every other public member is the loader's."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)
