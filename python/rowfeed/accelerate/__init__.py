"""Accelerate: a loader on an accelerator's device and data-parallel ranks."""

from rowfeed._errors import require

require("accelerate", "rowfeed.accelerate", "accelerate")

from rowfeed.accelerate._prepare import PreparedLoader, prepare  # noqa: E402

__all__ = ["PreparedLoader", "prepare"]
