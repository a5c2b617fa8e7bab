"""Fine-tunes a language model on chats with Hugging Face's Trainer. Only the answers count.

python examples/finetune_chats.py FOLDER
python examples/finetune_chats.py FOLDER --model HuggingFaceTB/SmolLM2-135M-Instruct

Without --model it makes a tiny one, so that it needs no download. Stop it, and it goes on.
"""

import argparse
import random
from pathlib import Path

import pyarrow as pa
import tokenizers
import transformers
from transformers.trainer_utils import get_last_checkpoint

import rowfeed as rf
from rowfeed.transformers import Trainer

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi", "Peru": "Lima"}
QUESTIONS = ["What is the capital of {} ?", "Name the capital of {} .", "Where is {} ruled from ?"]
TEMPLATE = (
    "{% for message in messages %}{{ message.role }} : {{ message.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}assistant : {% endif %}"
)


def write_chats(folder):
    draw, chats = random.Random(0), []
    for _ in range(1200):
        chats.append([])
        for country in draw.sample(sorted(CAPITALS), draw.randint(1, 3)):
            chats[-1] += [
                {"role": "user", "content": draw.choice(QUESTIONS).format(country)},
                {"role": "assistant", "content": f"It is {CAPITALS[country]} ."},
            ]
    with rf.Writer(folder) as writer:
        writer.write(pa.table({"messages": chats}))


def tiny_model():
    text = " ".join(["<end> user assistant : It is", *QUESTIONS, *CAPITALS, *CAPITALS.values()])
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(text.split()))}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<end>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(vocabulary), num_attention_heads=4, bos_token_id=0, eos_token_id=0, **sizes
    )
    transformers.set_seed(0)
    return transformers.LlamaForCausalLM(config), tokenizer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="a name on the Hugging Face Hub, or a folder")
    arguments = parser.parse_args()
    folder, name = arguments.folder, arguments.model
    if name is None:
        model, tokenizer = tiny_model()
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if not (folder / "chats/_SUCCESS").exists():
        write_chats(folder / "chats")

    chats = rf.Dataset(
        folder / "chats",
        {"input_ids": "chat(messages).input_ids", "labels": "chat(messages).labels"},
        functions={"chat": rf.chat_template(tokenizer)},
    )
    splits = chats.split({"train": 0.95, "val": 0.05})
    trainer = Trainer(
        model,
        transformers.TrainingArguments(
            str(folder / "run"),
            per_device_train_batch_size=4,
            num_train_epochs=2,
            learning_rate=5e-5 if name else 3e-3,
            eval_strategy="epoch",
            save_strategy="epoch",
            report_to="none",
        ),
        train_dataset=splits["train"],
        eval_dataset=splits["val"],
        loader_options={"batching": rf.Pack(["input_ids", "labels"], 128, method="fit")},
    )
    trainer.train(get_last_checkpoint(folder / "run"))

    for country in CAPITALS:
        question = [{"role": "user", "content": QUESTIONS[0].format(country)}]
        prompt = tokenizer.apply_chat_template(
            question, add_generation_prompt=True, return_tensors="pt"
        ).to(model.device)
        answer = model.generate(**prompt, max_new_tokens=8)[0, prompt["input_ids"].shape[1] :]
        print(f"{country}: {tokenizer.decode(answer, skip_special_tokens=True)}")


if __name__ == "__main__":
    main()
