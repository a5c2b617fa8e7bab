"""Labels cover the assistant's turns, whatever the template."""

import copy
import itertools
import json
import pickle

import pyarrow as pa
import pytest

import rowfeed as rf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COLUMNS = {"input_ids": "chat(messages).input_ids", "labels": "chat(messages).labels"}
CHAT = [
    {"role": "user", "content": "Say Привет 🙂"},
    {"role": "assistant", "content": "Привет 🙂"},
    {"role": "user", "content": "assistant"},
    {"role": "assistant", "content": "assistant"},
]
TURN = "<|im_start|>{{ m.role }}\n%s<|im_end|>\n"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


@pytest.fixture(scope="module")
def smol(from_hub):
    from transformers import AutoTokenizer

    from_hub(MODEL)
    return AutoTokenizer.from_pretrained(MODEL)


def with_template(t, turn, end=PROMPT):
    t = copy.copy(t)
    t.chat_template = "{% for m in messages %}" + turn + "{% endfor %}" + end
    return t


def encode(function, *chats):
    ds = rf.Dataset.from_arrow(pa.table({"messages": list(chats)}))
    return ds.select(COLUMNS, functions={"chat": function}).take(range(len(chats)), "python")


def learned(t, row):
    """The text of each run of labels."""
    assert all(b in (a, -100) for a, b in zip(row["input_ids"], row["labels"], strict=True))
    runs = itertools.groupby(row["labels"], lambda label: label >= 0)
    return [t.decode(list(run)) for labelled, run in runs if labelled]


def test_a_real_model(smol):
    function = pickle.loads(pickle.dumps(rf.chat_template(MODEL)))
    row, null, unanswered = encode(function, CHAT, None, CHAT[:1])
    assert row["input_ids"] == smol.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert learned(smol, row) == ["Привет 🙂<|im_end|>\n", "assistant<|im_end|>\n"]
    assert null == {"input_ids": None, "labels": None} and learned(smol, unanswered) == []
    assert encode(function, json.dumps(CHAT)) == [row]
    assert learned(smol, *encode(function, CHAT[1:2])) == ["Привет 🙂<|im_end|>"]
    assert function.key == rf.chat_template(smol).key

    ds = rf.Dataset.from_arrow(pa.table({"messages": [CHAT]}))
    pack = rf.Pack(list(COLUMNS), 128, method="fit", fill={"labels": -100})
    (batch,) = rf.Loader(ds.select(COLUMNS, functions={"chat": function}), 1, batching=pack)
    assert batch.labels[0].tolist() == row["labels"] + [-100] * (128 - len(row["labels"]))

    for chat, message in [
        ([{"from": "gpt", "value": "Hi"}], "role and content"),
        ([{"role": "gpt", "content": "Hi"}], 'role "assistant"'),
        ("Hi", "role and content"),
    ]:
        with pytest.raises(rf.Error, match=message):
            encode(function, chat)


@pytest.mark.parametrize(
    ("turn", "end", "expected"),
    [
        pytest.param(
            TURN % "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
            "{% endgeneration %}{% else %}{{ m.content }}{% endif %}",
            PROMPT,
            ["Привет 🙂", "assistant"],
            id="marks its turns",
        ),
        pytest.param(
            TURN % "{{ '<think></think>' if loop.last and m.role == 'assistant' }}{{ m.content }}",
            PROMPT,
            ["Привет 🙂<|im_end|>", "<think></think>assistant<|im_end|>\n"],
            id="thinks in the last turn",
        ),
        pytest.param(
            TURN % "{{ m.content }}",
            PROMPT + "{{ '<|endoftext|>' if not add_generation_prompt }}",
            ["Привет 🙂<|im_end|>", "assistant<|im_end|>\n<|endoftext|>"],
            id="closes the conversation",
        ),
    ],
)
def test_other_templates(smol, turn, end, expected):
    t = with_template(smol, turn, end)
    (row,) = encode(rf.chat_template(t), CHAT)
    assert row["input_ids"] == t.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert learned(t, row) == expected


def test_tools_and_fields_that_only_some_messages_have(smol):
    t = with_template(smol, TURN % "{{ m.call if 'call' in m else m.content }}{{ tools[0].name }}")
    chat = [CHAT[0], {"role": "assistant", "call": "look()"}]
    ds = rf.Dataset.from_arrow(pa.table({"messages": [chat], "tools": ['[{"name": "!"}]']}))
    ds = ds.select({"c": "chat(messages, tools)"}, functions={"chat": rf.chat_template(t)})
    row = ds.take([0], "python")[0]["c"]
    assert learned(t, row) == ["look()!<|im_end|>\n"] and "🙂!" in t.decode(row["input_ids"])

    t.chat_template = None
    with pytest.raises(rf.Error, match="has no chat template"):
        rf.chat_template(t)


def test_each_message_and_tool_may_be_json(smol):
    t = with_template(smol, TURN % "{{ m.content }}{{ tools[0].name }}")
    tools = [{"name": "!"}]
    table = pa.table(
        {
            name: pa.array([list(map(json.dumps, items))]).cast(pa.list_(pa.json_()))
            for name, items in {"messages": CHAT, "tools": tools}.items()
        }
    )
    functions = {"chat": rf.chat_template(t)}
    ds = rf.Dataset.from_arrow(table).select({"c": "chat(messages, tools)"}, functions=functions)
    theirs = t.apply_chat_template(CHAT, tools=tools, return_dict=True)
    assert ds.take([0], "python")[0]["c"]["input_ids"] == theirs["input_ids"]


def test_a_reply_that_is_folded_into_the_calling_turn_is_not_learned(smol):
    turn = TURN % "{{ m.content }}{{ m.call ~ loop.nextitem.content if 'call' in m }}"
    t = with_template(smol, "{% if m.role != 'tool' %}" + turn + "{% endif %}")
    t.chat_template = t.chat_template.replace("'call' in m", "'call' in m and not loop.last")
    chat = [
        {"role": "user", "content": "Weather?", "call": None},
        {"role": "assistant", "content": "", "call": "look()"},
        {"role": "tool", "content": "Rain", "call": None},
    ]
    with pytest.raises(rf.Error, match="does not show where message 1 lies"):
        encode(rf.chat_template(t), chat)
