"""Preprocessors: expressions whose fitted forms learn their arguments from a dataset."""

from __future__ import annotations

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from rowfeed import _engine
from rowfeed._dataset import Dataset
from rowfeed._errors import Error, InvalidError, InvalidTypeError
from rowfeed._options import INT32_MAX, integer


class Preprocessor:
    """Columns that are computed with statistics of the training data.

        prep = Preprocessor({"age": "standardize(impute(age))", "city": "encode(city)"}).fit(train)
        train, val = prep.transform(train), prep.transform(val)

    Args:
        columns: A dict from output name to expression. Each sees the dataset's columns and tables,
            and may use the fitted forms: standardize, min_max, max_abs, robust, impute, encode,
            one_hot and quantile_bins.
    """

    _json: str | None = None
    _fitted_by_ingest = False  # Another Ingest then fits it again, to its own dataset.

    def __init__(self, columns: Mapping[str, str]) -> None:
        if not isinstance(columns, Mapping) or not all(
            isinstance(text, str) for pair in columns.items() for text in pair
        ):
            raise InvalidTypeError(
                f"A Preprocessor needs a dict from name to expression, not {columns!r:.200}."
            )
        for name, expression in columns.items():
            try:
                _engine.check_expression(expression)
            except Error as error:
                raise type(error)(f'column "{name}": {error}') from None
        self._columns = dict(columns)

    @property
    def columns(self) -> Mapping[str, str]:
        """The expressions as they were given."""
        return MappingProxyType(self._columns)

    @property
    def is_fitted(self) -> bool:
        """Whether it has been fitted or loaded, and so can transform."""
        return self._json is not None

    def fit(self, ds: Dataset, *, threads: int | None = None) -> Preprocessor:
        """Learns from every row of `ds`, forgets an earlier fit, and returns itself.

        After an error or Ctrl-C, the earlier fit stays. A divisor of zero counts as 1, and a column
        with no values gets center 0, scale 1 and an empty vocabulary. A dataset without rows is an
        error, and so is an infinite center or scale.

        `min_count` and `max_size` choose from up to 134,217,728 distinct values. `quantile_bins`
        makes up to 4,096 bins. A matrix may have 65,536 columns, or 1,024 for `robust` and for
        imputing the median or the most frequent value.
        """
        count = 0 if threads is None else integer("threads", threads, 1, INT32_MAX)
        self._json = _dataset(ds, "fit")._fit_preprocessor(self._columns, count)
        self._fitted_by_ingest = False
        return self

    def transform(self, ds: Dataset) -> Dataset:
        """`ds` with these columns replaced or added. No row is read until it is asked for."""
        return _dataset(ds, "transform")._preprocessed(self.to_json())

    def fit_transform(self, ds: Dataset) -> Dataset:
        """Fits to `ds`, and transforms it."""
        return self.fit(ds).transform(ds)

    def vocabulary(self, name: str) -> list[Any]:
        """The values that `encode` learned. The one at index i has the id i + 1, and 0 is unknown.

        Args:
            name: As in `encode(x, vocabulary='name')`, or a column with one `encode` or `one_hot`.
        """
        if not isinstance(name, str):
            raise InvalidTypeError(f"vocabulary needs a name, not {name!r:.200}.")
        values = _engine.vocabulary(self.to_json(), name)
        return list(json.loads(values, object_hook=lambda value: bytes.fromhex(value["hex"])))

    def to_json(self) -> str:
        """The expressions and all that they learned.

        For each column it has the `name`, the `expression` as given, and the `fitted` one, such as
        "encode(city, values=['Lima', 'Oslo'])". That is an ordinary expression, which works in any
        dataset. Edited JSON is refused. `tables` and functions are not saved.
        """
        if self._json is None:
            raise InvalidError(
                "The preprocessor is not fitted. Call fit(ds) first, or load a fitted one with "
                "Preprocessor.from_json."
            )
        return self._json

    @classmethod
    def from_json(cls, text: str | bytes) -> Preprocessor:
        """The fitted preprocessor that `to_json` gave, in this or an earlier release."""
        if isinstance(text, bytes):
            text = text.decode(errors="replace")  # The checksum notices a replacement.
        if not isinstance(text, str):
            raise InvalidTypeError(f"from_json needs the text from to_json(), not {text!r:.200}.")
        _engine.check_preprocessor(text)
        columns = json.loads(text)["columns"]
        preprocessor = cls({column["name"]: column["expression"] for column in columns})
        preprocessor._json = text
        return preprocessor

    def __repr__(self) -> str:
        names = list(self._columns)
        shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        return f"<rowfeed.Preprocessor, {'' if self.is_fitted else 'not '}fitted: {shown}>"


def _dataset(ds: object, action: str) -> Dataset:
    if not isinstance(ds, Dataset):
        raise InvalidTypeError(
            f"{action} needs a Dataset, not {type(ds).__name__}. "
            "Make one with rf.Dataset(paths) or rf.Dataset.from_arrow(data)."
        )
    return ds
