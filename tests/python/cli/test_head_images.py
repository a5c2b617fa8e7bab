"""`rowfeed head` on images."""

import json

import numpy as np
import pytest
from PIL import Image

import rowfeed as rf
from pictures import encode, noise
from rowfeed.cli import _images, main

FILES = [encode(noise(50, 30), "JPEG", 6), encode(noise(7, 9), "PNG"), encode(noise(8, 5), "WEBP")]
CROP = "image(photo, 12, 10, crop='random', flip=true)"


@pytest.fixture
def photos(write):
    cells = [{"bytes": file, "path": "a.jpg"} for file in FILES]
    return str(write({"photo": cells, "plain": [*FILES[:2], b"\xff\xd8"], "label": ["$a^$"] * 3}))


@pytest.fixture
def drawn(monkeypatch):
    """The captions and the pixels of the panels that are saved."""
    panels = []

    def save(figure, path, save=_images.save):
        panels.extend((a.get_title(), np.asarray(a.images[0].get_array())) for a in figure.axes)
        save(figure, path)

    monkeypatch.setattr(_images, "save", save)
    return panels


def test_the_table_has_formats_and_upright_sizes_and_json_has_the_bytes(photos, capsys):
    assert main(["head", photos]) == 0
    _, jpeg, png, webp = capsys.readouterr().out.splitlines()
    assert "{bytes: JPEG 30x50, path: a.jpg}" in jpeg
    assert png.count("PNG 7x9") == 2
    assert "WebP 8x5" in webp and "0xffd8" in webp
    assert main(["head", photos, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["plain"] == "0x" + FILES[0].hex()


def test_the_plot_has_the_pixels_of_the_first_batch(photos, drawn, tmp_path):
    path = tmp_path / "batch.png"
    assert main(["head", photos, "-c", f"label, x={CROP}", "--plot", str(path)]) == 0
    (batch,) = rf.Loader(rf.Dataset(photos, {"x": CROP}), 3)
    for row, (caption, pixels) in enumerate(drawn):
        assert caption == f"row {row}, x\nlabel: $a^$"
        np.testing.assert_allclose(pixels * 255, batch.x[row].transpose(1, 2, 0), atol=0.01)
    assert len(drawn) == 3 and Image.open(path).format == "PNG"


def test_encoded_grey_and_normalised_images_are_drawn_too(photos, drawn, tmp_path):
    columns = "photo, x=image(photo, 4, 6, channels=1) / 64 - 2"
    assert main(["head", photos, "-n", "1", "-c", columns, "--plot", str(tmp_path / "a.png")]) == 0
    (_, encoded), (_, grey) = drawn
    assert (encoded.shape, grey.shape) == ((224, 224, 3), (4, 6, 3))
    assert (grey.min(), grey.max()) == (0, 1)


def test_a_plot_needs_images(photos, capsys, tmp_path):
    assert main(["head", photos, "-c", "label", "--plot", str(tmp_path / "a.png")]) == 1
    assert "these rows have none" in capsys.readouterr().err
