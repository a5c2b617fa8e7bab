"""Conversations as token ids, with labels for the assistant's turns.

The whole conversation is rendered and tokenized once, so its ids are those that the model sees in
use. The assistant's turns are found as spans of that text, and tokens are labelled by offset.
"""

from __future__ import annotations

import copy
import datetime
import itertools
import json
import os
import re
from typing import Any

import numpy as np

from rowfeed._errors import InvalidError, InvalidTypeError, NotFoundError, require
from rowfeed._function import Function
from rowfeed._options import to_path
from rowfeed._tokenizer import digest, encoder_for

_RETURNS = "struct<input_ids: list<int32>, labels: list<int32>>"
_IGNORED = -100  # By torch's cross entropy.
_MARKS_TURNS = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_OTHER_ROLES = {"system", "developer", "user", "tool"}
_STAND_IN = "\U0010fffd"  # For a turn's content. No conversation has it.

Message = dict[str, Any]


def chat_template(t: Any) -> Function:
    """A `Function` from a list of messages to a struct of `input_ids` and `labels`.

    A message is a struct with a `role` and a `content`. A label is its token's id within the
    assistant's turns, and -100 elsewhere. A second argument may give each conversation's tools.

    Args:
        t: A `transformers` tokenizer that has a chat template, or a model's name or folder.
    """
    if isinstance(t, str | os.PathLike):
        t = _load(to_path("The tokenizer", t))
    if not hasattr(t, "apply_chat_template") or not getattr(t, "is_fast", False):
        raise InvalidTypeError(
            "chat_template needs a fast tokenizer of transformers, or a model's name or folder, "
            f"not {type(t).__name__}."
        )
    if not t.chat_template:
        raise InvalidError(
            f"The tokenizer {t.name_or_path} has no chat template. Use that of an "
            "instruction-tuned model, or set its chat_template."
        )
    today = "strftime_now" in str(t.chat_template) and str(datetime.date.today())
    specials = sorted(t.special_tokens_map.items())
    key = digest(t.chat_template, specials, today, encoder_for(t, False).describe())
    return Function(_ApplyTemplate(t), _RETURNS, key=f"chat-{key}")


def _load(name: str) -> Any:
    transformers = require("transformers", "A chat template", "text")
    try:
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise NotFoundError(f'transformers found no tokenizer "{name}": {error}') from error


class _ApplyTemplate:
    def __init__(self, t: Any) -> None:
        self._tokenizer = copy.deepcopy(t)
        self._tokenizer("")  # The first call changes settings, which threads must not do at once.
        added = t.added_tokens_decoder.values()
        specials = sorted((one.content for one in added if one.special), key=len, reverse=True)
        self._end_of_turn = re.compile(rf"(\s*({'|'.join(map(re.escape, specials))}))?")

    def __call__(self, chats: list[Any], tools: list[Any] | None = None) -> list[Any]:
        return [
            None if chat is None else self._encode(_messages(chat), _tools(offered))
            for chat, offered in zip(chats, tools or [None] * len(chats), strict=True)
        ]

    def _encode(self, messages: list[Message], tools: Any) -> dict[str, Any]:
        t = self._tokenizer
        if _MARKS_TURNS.search(t.get_chat_template(None, tools)):
            tokens = t.apply_chat_template(
                messages, tools=tools, return_dict=True, return_assistant_tokens_mask=True
            )
            labelled = np.array(tokens["assistant_masks"], bool)
        else:
            text = self._render(messages, tools)
            tokens = t(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            starts, ends = np.array(tokens["offset_mapping"]).reshape(-1, 2).T
            labelled = np.zeros(len(starts), bool)
            for turn, message in enumerate(messages):
                if message["role"] == "assistant":
                    start, end = self._span(messages, tools, turn, text)
                    labelled |= (ends > start) & (starts < end)
        ids = np.array(tokens["input_ids"], np.int32)
        return {"input_ids": ids, "labels": np.where(labelled, ids, _IGNORED)}

    def _render(self, messages: list[Message], tools: Any, prompts: bool = False) -> str:
        text: str = self._tokenizer.apply_chat_template(
            messages, tools=tools, tokenize=False, add_generation_prompt=prompts
        )
        return text

    def _span(self, messages: list[Message], tools: Any, turn: int, text: str) -> tuple[int, int]:
        """What the model would have written for this turn, after its prompt."""
        if turn > 0:
            before = self._render(messages[:turn], tools, prompts=True)
            after = text if turn + 1 == len(messages) else self._render(messages[: turn + 1], tools)
            if after.startswith(before) and text.startswith(after):
                return len(before), len(after)
        return self._span_of_content(messages, tools, turn, text)

    def _span_of_content(
        self, messages: list[Message], tools: Any, turn: int, text: str
    ) -> tuple[int, int]:
        """For templates that render a last turn otherwise, as by keeping its reasoning."""
        marked = [*messages[:turn], {"role": "assistant", "content": _STAND_IN}]
        head, found, tail = self._render(marked + messages[turn + 1 :], tools).partition(_STAND_IN)
        start = len(os.path.commonprefix([head, text]))  # noqa: RUF071
        # Some templates show a tool's reply only within the turn that called for it.
        replies = itertools.takewhile(lambda one: one["role"] == "tool", messages[turn + 1 :])
        texts = [str(reply.get("content", "")).strip() for reply in replies]
        holds_reply = any(one in text[start:] and one not in tail for one in texts)
        if not found or not text[start:].endswith(tail) or holds_reply:
            raise ValueError(
                f"the chat template does not show where message {turn} lies; mark the assistant's "
                "turns in it with {% generation %} and {% endgeneration %}"
            )
        end = self._end_of_turn.match(text, len(text) - len(tail))
        assert end is not None
        return start, end.end()


def _parsed(value: Any) -> Any:
    """Data sets often keep as JSON what differs from row to row: a whole list, or each item."""
    if isinstance(value, list):
        return list(map(_parsed, value))
    is_json = isinstance(value, str) and value.lstrip()[:1] in ("[", "{")
    return json.loads(value) if is_json else _without_nulls(value)


def _without_nulls(value: Any) -> Any:
    """A struct has every field in every row, but templates ask whether a message has one."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _tools(offered: Any) -> Any:
    tools = json.loads(offered or "null") if isinstance(offered, str) else _parsed(offered)
    return tools or None


def _messages(chat: Any) -> list[Message]:
    messages = _parsed(chat)
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and "role" in message for message in messages
    ):
        raise TypeError(f"messages must be a list of structs of role and content, not {chat!r:.99}")
    roles = {message["role"] for message in messages}
    if "assistant" not in roles and roles - _OTHER_ROLES:
        raise ValueError(f'no message has the role "assistant", only {sorted(roles)}')
    return messages
