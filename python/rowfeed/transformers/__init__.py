"""Hugging Face transformers: a `Trainer` over a Dataset, Mix or Chain, and a mixin for others."""

from rowfeed._errors import require

require("transformers", "rowfeed.transformers", "transformers")
require("accelerate", "rowfeed.transformers", "transformers")

from rowfeed.transformers._trainer import Trainer, TrainerMixin  # noqa: E402

__all__ = ["Trainer", "TrainerMixin"]
