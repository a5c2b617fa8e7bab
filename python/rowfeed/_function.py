"""The user's own functions in expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from rowfeed import _engine
from rowfeed._convert import to_array
from rowfeed._errors import InvalidError, InvalidTypeError, require
from rowfeed._formats import _Capsules
from rowfeed._function_errors import as_row_error
from rowfeed._options import checking_names, choice
from rowfeed._stages import name_of
from rowfeed._type_text import parse_type

_FORMATS = ("python", "numpy", "arrow")


class Function:
    """Your own code, for expressions to call.

        words = Function(lambda texts: [len(text.split()) for text in texts], "int32")
        ds = Dataset(paths, {"words": "words(text)"}, functions={"words": words})

    It runs on the engine's threads, several at once, on runs of rows of any length. So a row's
    result must follow from that row alone.

    Args:
        fn: Gets a column for each argument, and returns a column with an entry for each row: a
            list, an array, a tensor, a `Jagged`, Arrow data or, for a struct, a dict of these.
        returns: The type of an entry, such as "list<int32>", or a pyarrow type.
        format: What a column is: "python" for a list, "numpy" for what a batch holds, or "arrow"
            for a pyarrow array.
        key: Text that changes whenever the results would, such as "clean-v2". Without it, no index
            or cache keeps them.
    """

    @checking_names
    def __init__(
        self,
        fn: Callable[..., Any],
        returns: Any,
        format: Literal["python", "numpy", "arrow"] = "python",
        key: str | None = None,
    ) -> None:
        if not callable(fn):
            raise InvalidTypeError(f"A Function needs something to call, not {fn!r:.200}.")
        if not isinstance(key, str | None):
            raise InvalidTypeError(f"A Function's key must be a str or None, not {key!r:.200}.")
        format = choice("format", format, _FORMATS)
        self._arguments = fn, returns, format, key
        call = _Call(fn, returns, format)
        self._handle = _engine.Function(call, _schema_of(returns), format == "numpy", key)

    @property
    def fn(self) -> Callable[..., Any]:
        """What it calls."""
        return self._arguments[0]

    @property
    def returns(self) -> Any:
        """The type of an entry, as it was given."""
        return self._arguments[1]

    @property
    def format(self) -> str:
        """What `fn` gets for a column."""
        return str(self._arguments[2])

    @property
    def key(self) -> str | None:
        """What its results are kept under."""
        return self._arguments[3]

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, self._arguments

    def __repr__(self) -> str:
        return f"<rowfeed.Function {name_of(self.fn)} -> {self.returns}, key={self.key!r}>"


def checked_functions(functions: Any) -> dict[str, Function]:
    """The argument `functions`."""
    if not isinstance(functions, Mapping) or not all(isinstance(name, str) for name in functions):
        raise InvalidTypeError("functions must be a dict from name to rf.Function.")
    for name, function in functions.items():
        if not isinstance(function, Function):
            raise InvalidTypeError(
                f'The function "{name}" must be an rf.Function, not {function!r:.200}. Use '
                'rf.Function(fn, returns="float32"), or rf.tokenizer(t) for a tokenizer.'
            )
    if len({name.lower() for name in functions}) < len(functions):
        raise InvalidError(f"Names of functions must differ in more than case: {list(functions)}.")
    return dict(functions)


def _schema_of(returns: Any) -> object:
    if isinstance(returns, str):
        return parse_type(returns).__arrow_c_array__()[0]
    if hasattr(returns, "__arrow_c_schema__"):
        return returns.__arrow_c_schema__()
    raise InvalidTypeError(
        f'returns must be a type such as "list<int32>", or a pyarrow type, not {returns!r:.200}.'
    )


class _Call:
    """What the engine's threads call. It holds no `Function`, since the engine holds it."""

    def __init__(self, fn: Callable[..., Any], returns: Any, format: str) -> None:
        self._fn, self._format = fn, format
        self._map_type = None
        if format != "numpy":
            self._pyarrow = require("pyarrow", f'A Function with format="{format}"', "arrow")
            if "map<" in str(returns):  # Pairs and dicts do not show that they are a map.
                self._map_type = self._pyarrow.field(_Capsules(_schema_of(returns))).type

    def __call__(self, arguments: Any) -> _engine.Array:
        try:
            result = self._fn(*self._columns(arguments))
            if isinstance(result, Iterator):
                result = list(result)
            elif hasattr(result, "toarray"):  # Sparse, as from scikit-learn's encoders.
                result = result.toarray()
            if self._map_type is not None and isinstance(result, list):
                result = self._pyarrow.array(result, self._map_type)
        except MemoryError:
            raise
        except Exception as error:
            raise as_row_error(error) from None
        return to_array(result, "result")

    def _columns(self, arguments: Any) -> list[Any]:
        if self._format == "numpy":
            return list(arguments.values())
        columns = self._pyarrow.record_batch(_Capsules(*arguments)).columns
        return list(columns) if self._format == "arrow" else [one.to_pylist() for one in columns]
