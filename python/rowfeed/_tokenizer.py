"""Other libraries' tokenizers as functions. Each is called in its way that frees the GIL."""

from __future__ import annotations

import copy
import hashlib
import itertools
import json
import os
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rowfeed import _engine
from rowfeed._batch import Jagged
from rowfeed._convert import _lists, _offsets
from rowfeed._errors import InvalidError, InvalidTypeError, NotFoundError, require
from rowfeed._function import Function
from rowfeed._options import choice, to_path

# Where a library does not show all of its rules, its ids for this text stand for them in a key.
_PROBE = "It's  1234567 O'Clock!\n\n\tCafé ﬁn, ПРИВЕТ 世界 🙂 <b>x_y</b> "
# Many a saved tokenizer cuts or pads to the length that its last user asked for.
_UNLIMITED = {"truncation": None, "padding": None}

Config = dict[str, Any]  # A tokenizer.json.


def tokenizer(t: Any, special_tokens: bool = True) -> Function:
    """A `Function` from text to a list of int32 ids. Its key follows from the vocabulary.

    Args:
        t: A tokenizer of `tokenizers`, `transformers`, `tiktoken` or `gigatoken`, the path of a
            tokenizer.json or of its folder, or a model's name on the Hugging Face Hub.
        special_tokens: Adds what the model expects round a text, such as [CLS] and [SEP]. tiktoken
            adds none; there it says whether "<|endoftext|>" in a text is the special token.
    """
    special_tokens = choice("special_tokens", special_tokens, (True, False))
    encoder = encoder_for(t, special_tokens)
    key = digest(type(encoder).__name__, special_tokens, encoder.describe())
    return Function(_Tokenize(encoder), "list<int32>", "numpy", f"tokenizer-{key}")


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


class Encoder(Protocol):
    """It pickles, and later changes to the user's tokenizer do not reach it."""

    def encode(self, texts: list[str]) -> Jagged:
        """Any number of threads may call it at once."""

    def describe(self) -> object:
        """All that decides the ids, as values whose repr is the same in every process."""


def encoder_for(t: Any, special_tokens: bool) -> Encoder:
    if isinstance(t, str | os.PathLike):
        return _Tokenizers(_load(to_path("The tokenizer", t)) | _UNLIMITED, special_tokens)
    libraries = {kind.__module__.partition(".")[0] for kind in type(t).__mro__}
    if "transformers" in libraries and hasattr(t, "get_vocab"):
        if not _only_wraps_backend(t):
            return _Transformers(t, special_tokens)
        config = _config_of(t.backend_tokenizer) | _UNLIMITED
        return _Tokenizers(config, special_tokens, t.split_special_tokens)
    if "tokenizers" in libraries:
        splits = getattr(t, "encode_special_tokens", False)
        return _Tokenizers(_config_of(t), special_tokens, splits)
    if "tiktoken" in libraries:
        return _Tiktoken(t, special_tokens)
    if "gigatoken" in libraries:
        return _Gigatoken(getattr(t, "tokenizer", t), special_tokens)
    raise InvalidTypeError(
        "A tokenizer must be one of tokenizers, transformers, tiktoken or gigatoken, a path or "
        f"a model's name, not {type(t).__name__}. Wrap any other in an rf.Function."
    )


class _Tokenize:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def __call__(self, *columns: Any) -> _engine.Array:
        if len(columns) != 1:
            raise TypeError(f"a tokenizer takes one column of text, not {len(columns)}")
        texts = columns[0].tolist() if isinstance(columns[0], np.ndarray) else [columns[0]]
        if others := set(map(type, texts)) - {str, type(None)}:
            hint = "; use cast(x as string)" if others == {bytes} else ""
            raise TypeError(f"a tokenizer needs text, not {others.pop().__name__}{hint}")
        present = np.array([text is not None for text in texts])
        ids = self._encoder.encode(list(itertools.compress(texts, present)))
        offsets = ids.offsets[np.concatenate([[0], np.cumsum(present)])]
        return _lists(ids.values, offsets, "ids", present, 0)


def _join_lists(rows: list[list[int]]) -> Jagged:
    offsets = _offsets(rows)
    return Jagged(np.fromiter(itertools.chain.from_iterable(rows), np.int32, offsets[-1]), offsets)


def _join_arrays(rows: list[NDArray[Any]]) -> Jagged:
    return Jagged(np.concatenate(rows) if rows else np.empty(0, np.int32), _offsets(rows))


# tokenizers


def _load(name: str) -> Config:
    path = os.path.join(name, "tokenizer.json") if os.path.isdir(name) else name
    if not os.path.exists(path) and not (path.endswith(".json") or name.startswith(("/", "."))):
        hub = require("huggingface_hub", "Loading a tokenizer by name", "text")
        try:
            path = hub.hf_hub_download(name, "tokenizer.json")
        except Exception as error:
            raise NotFoundError(
                f'"{name}" is no file, and the Hugging Face Hub gave no tokenizer.json for a model '
                f"of that name: {error}"
            ) from error
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = json.load(file)
        if isinstance(config, dict) and isinstance(config.get("model"), dict):
            return config
    except FileNotFoundError:
        raise NotFoundError(f"{path}: there is no such file.") from None
    except ValueError:
        pass
    raise InvalidError(f"{path} is not a tokenizer.json, as the library tokenizers saves one.")


def _config_of(t: Any) -> Config:
    try:
        compiled = type(t).__name__ == "CompiledTokenizer"  # It shows its JSON only to pickle.
        return dict(json.loads(t.__reduce__()[1][0] if compiled else t.to_str()))
    except Exception as error:
        raise InvalidError(
            f"This {type(t).__name__} cannot be copied ({error}). Wrap it in an rf.Function."
        ) from error


class _Tokenizers:
    def __init__(self, config: Config, adds_specials: bool, splits_specials: bool = False) -> None:
        # Padding to the longest would make a row depend on those that are encoded with it.
        if (config.get("padding") or {}).get("strategy") == "BatchLongest":
            config["padding"] = None
        if config["model"].get("dropout"):
            raise InvalidError(
                "This tokenizer has BPE dropout, so a text's ids would differ from call to call. "
                "Set its model's dropout to None, or call it in the loader's transform."
            )
        self._arguments = json.dumps(config), adds_specials, splits_specials
        tokenizers = require("tokenizers", "This tokenizer", "text")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(self._arguments[0])
        except Exception as error:
            raise InvalidError(f"tokenizers cannot load this tokenizer: {error}") from error
        self._is_compiled = hasattr(self._tokenizer, "compile")  # From version 1 on.
        if self._is_compiled:
            self._tokenizer = self._tokenizer.compile()
        else:
            self._tokenizer.encode_special_tokens = splits_specials

    def encode(self, texts: list[str]) -> Jagged:
        _, adds, splits = self._arguments
        if not self._is_compiled:
            rows = self._tokenizer.encode_batch_fast(texts, add_special_tokens=adds)
            return _join_lists([row.ids for row in rows])
        rows = self._tokenizer.encode_batch(
            texts, add_special_tokens=adds, encode_special_tokens=splits
        )
        return _join_arrays([np.from_dlpack(row.ids_dlpack) for row in rows])

    def describe(self) -> object:
        return self._arguments

    def __reduce__(self) -> tuple[Any, ...]:
        text, *options = self._arguments
        return _Tokenizers, (json.loads(text), *options)


# transformers


def _only_wraps_backend(t: Any) -> bool:
    """Some models' classes change the text or the ids in Python."""
    steps = {"__call__", "_encode_plus", "_batch_encode_plus", "_switch_to_input_mode"}
    return hasattr(t, "backend_tokenizer") and all(
        kind.__module__.startswith("transformers.tokenization_utils") or not steps & set(vars(kind))
        for kind in type(t).__mro__
    )


class _Transformers:
    def __init__(self, t: Any, adds_specials: bool) -> None:
        self._tokenizer, self._adds_specials = copy.deepcopy(t), adds_specials
        self._probe = self.encode([_PROBE]).tolist()  # The first call changes settings.

    def encode(self, texts: list[str]) -> Jagged:
        options = {"add_special_tokens": self._adds_specials, "verbose": False}
        return _join_lists(self._tokenizer(texts, **options)["input_ids"] if texts else [])

    def describe(self) -> object:
        t = self._tokenizer
        return type(t).__name__, sorted(t.get_vocab().items()), t.split_special_tokens, self._probe


# tiktoken


class _Tiktoken:
    def __init__(self, encoding: Any, reads_specials: bool) -> None:
        self._encoding = encoding
        self._allowed = encoding.special_tokens_set if reads_specials else set()

    def encode(self, texts: list[str]) -> Jagged:
        options = {"allowed_special": self._allowed, "disallowed_special": ()}
        return _join_arrays([self._encoding.encode_to_numpy(text, **options) for text in texts])

    def describe(self) -> object:
        t = self._encoding
        return t._pat_str, sorted(t._mergeable_ranks.items()), sorted(t._special_tokens.items())


# gigatoken


class _Gigatoken:
    def __init__(self, t: Any, adds_specials: bool) -> None:
        gigatoken = require("gigatoken", "This tokenizer")
        is_json = isinstance(t, str | bytes)
        self._tokenizer = gigatoken.Tokenizer.from_json(t) if is_json else gigatoken.Tokenizer(t)
        self._json, self._adds_specials = self._tokenizer._hf_json, adds_specials
        self._prefix, self._suffix = self._specials() if adds_specials and self._json else ([], [])

    def _specials(self) -> tuple[Sequence[int], Sequence[int]]:
        """Only its slower, transformers-like face adds them."""
        try:
            whole = self._tokenizer.as_hf().encode(_PROBE)
        except ValueError as error:
            raise InvalidError(
                f"gigatoken does not know this model's special tokens ({error}). Give "
                "special_tokens=False, and add them with prepend and append."
            ) from error
        plain = self._tokenizer.encode(_PROBE).tolist()
        start = next(i for i in range(len(whole)) if whole[i : i + len(plain)] == plain)
        return whole[:start], whole[start + len(plain) :]

    def encode(self, texts: list[str]) -> Jagged:
        if not texts:
            return _join_arrays([])
        rows = self._tokenizer.encode_batch(texts).layout
        values, offsets = rows.content.data.view(np.int32), rows.offsets.data
        if added := len(self._prefix) + len(self._suffix):
            edges = np.column_stack([offsets[:-1], offsets[1:]])
            places = np.repeat(edges, [len(self._prefix), len(self._suffix)], axis=1)
            specials = np.tile([*self._prefix, *self._suffix], len(texts))
            values = np.insert(values, places.ravel(), specials)
            offsets = offsets + added * np.arange(len(offsets))
        return Jagged(values, offsets)

    def describe(self) -> object:
        t = self._tokenizer
        return self._json or (t.vocab, t.merges, t.encode(_PROBE).tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._json:
            raise InvalidError("Only a gigatoken tokenizer from a tokenizer.json can be pickled.")
        return _Gigatoken, (self._json, self._adds_specials)
