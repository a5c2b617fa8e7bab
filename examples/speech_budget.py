"""Learns to transcribe with CTC, from FLAC clips in batches that hold equal amounts of sound.

pip install soundfile
python examples/speech_budget.py FOLDER
"""

import argparse
import io
from pathlib import Path

import numpy as np
import soundfile
import torch

import rowfeed as rf

RATE, FRAME = 8000, 160  # Samples in a second, and in a frame of the spectrogram.
CLIPS, EPOCHS, BATCH_SECONDS = 400, 3, 8
VOWELS = {"a": (730, 1090), "e": (530, 1840), "i": (270, 2290), "o": (570, 840), "u": (300, 870)}
LETTERS = "-" + "".join(VOWELS)  # CTC's blank comes first.


def write_clips(folder):
    """Made-up speech: each vowel is its two formants, at a speaker's own pitch and pace."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(CLIPS):
        text, pitch = "".join(rng.choice(list(VOWELS), rng.integers(2, 12))), rng.normal(1, 0.01)
        sounds = []
        for vowel in text:
            seconds = np.arange(rng.integers(500, 900)) / RATE
            sounds += [np.sin(2 * np.pi * pitch * np.outer(VOWELS[vowel], seconds)).sum(0) / 4]
            sounds += [np.zeros(2 * FRAME)]
        samples, file = np.concatenate(sounds), io.BytesIO()
        soundfile.write(file, samples + rng.normal(0, 0.01, len(samples)), RATE, format="FLAC")
        rows.append(({"bytes": file.getvalue()}, len(samples) / RATE, text))
    with rf.Writer(folder, overwrite=True) as writer:
        writer.write(dict(zip(["audio", "seconds", "text"], zip(*rows, strict=True), strict=True)))


def decode(files):
    return [soundfile.read(io.BytesIO(file), dtype="float32")[0] for file in files]


def spell(texts):
    return [[LETTERS.index(letter) for letter in text] for text in texts]


def log_probabilities(model, samples):
    """From [clips, samples] to [frames, clips, letters]."""
    spectra = torch.fft.rfft(samples.unfold(1, FRAME, FRAME) * torch.hann_window(FRAME)).abs()
    return model(spectra.log1p().transpose(1, 2)).permute(2, 0, 1).log_softmax(2)


def accuracy(model, loader):
    """The share of clips that are transcribed without a mistake."""
    right = 0
    for batch in loader:
        best = log_probabilities(model, batch.samples).argmax(2).T
        for frames, length, text in zip(best, batch.length // FRAME, batch.text, strict=True):
            heard = "".join(LETTERS[i] for i in frames[:length].unique_consecutive() if i)
            right += heard == text
    return right / len(loader.dataset)


def main(folder):
    write_clips(folder / "clips")
    clips = rf.Dataset(
        folder / "clips",
        {
            "samples": "pad(decode(audio.bytes))",  # To the batch's longest.
            "length": "len(decode(audio.bytes))",  # A clip is still decoded only once.
            "letters": "spell(text)",
            "text": "text",
            "seconds": "seconds",
        },
        functions={
            "decode": rf.Function(decode, "list<float32>", format="numpy"),
            "spell": rf.Function(spell, "list<int64>", format="numpy"),
        },
    )
    # The budget reads only the column `seconds` to plan its batches.
    train, test = (
        rf.Loader(part, batching=rf.Budget("seconds", BATCH_SECONDS), shuffle=True, format="torch")
        for part in clips.split({"train": 0.8, "test": 0.2}).values()
    )

    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv1d(FRAME // 2 + 1, 32, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv1d(32, len(LETTERS), 1),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    print(f"untrained: accuracy {accuracy(model, test):.3f}")
    for epoch in range(EPOCHS):
        for batch in train:
            scores, letters = log_probabilities(model, batch.samples), batch.letters
            loss = torch.nn.functional.ctc_loss(
                scores, letters.values, batch.length // FRAME, letters.lengths
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: accuracy {accuracy(model, test):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the sample clips")
    main(parser.parse_args().folder)
