"""Trains a small ResNet on JPEGs in Parquet, with random crops and flips made by the loader.

python examples/images_resnet.py FOLDER
"""

import argparse
import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import rowfeed as rf

PHOTOS, SIDE, EPOCHS, BATCH = 1200, 32, 4, 32
SHAPES = ["ellipse", "rectangle", "line"]
TRAIN = f"image(image, {SIDE}, {SIDE}, crop='random', scale=[0.6, 1], flip=true)"
VALID = f"image(image, {SIDE}, {SIDE}, zoom=1.1)"


def photo(shape, rng):
    """A light shape on a dark ground, as a JPEG of any size."""
    size = rng.integers(90, 130, 2)
    image = Image.new("RGB", tuple(size), tuple(rng.integers(0, 100, 3)))
    box = [*size * rng.uniform(0.15, 0.35, 2), *size * rng.uniform(0.65, 0.85, 2)]
    getattr(ImageDraw.Draw(image), shape)(box, fill=tuple(rng.integers(150, 256, 3)), width=8)
    file = io.BytesIO()
    image.save(file, "JPEG")
    return file.getvalue()


def write_photos(folder):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, len(SHAPES), PHOTOS)
    images = [photo(SHAPES[label], rng) for label in labels]
    with rf.Writer(folder, overwrite=True) as writer:
        writer.write({"image": images, "label": labels, "held_out": rng.random(PHOTOS) < 0.2})


def convolution(inputs, outputs, size, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """A residual block that halves the sides."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride=2)
        self.second = convolution(outputs, outputs, 3)
        self.shortcut = convolution(inputs, outputs, 1, stride=2)

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def main(folder):
    write_photos(folder)
    train = rf.Dataset(folder, {"x": TRAIN, "label": "label"}, where="not held_out")
    valid = rf.Dataset(folder, {"x": VALID, "label": "label"}, where="held_out")
    loader = rf.Loader(train, BATCH, shuffle=True, format="torch")

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    body = [convolution(3, 8, 3), nn.ReLU(), Block(8, 16), Block(16, 32), nn.AdaptiveAvgPool2d(1)]
    model = nn.Sequential(*body, nn.Flatten(), nn.Linear(32, len(SHAPES))).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * len(loader))

    def scores(batch):
        # Bytes cross to the device, and become floats there.
        return model(batch.x.to(device) / 127.5 - 1)

    for epoch in range(EPOCHS):
        model.train()
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores(batch), batch.label.to(device)).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            batches = rf.Loader(valid, 256, format="torch")
            right = sum((scores(b).argmax(1).cpu() == b.label).sum().item() for b in batches)
        print(f"epoch {epoch}: validation accuracy {right / len(valid):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the sample photos")
    main(parser.parse_args().folder)
