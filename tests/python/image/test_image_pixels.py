"""`image` gives Pillow's pixels, for each kind of file and each crop."""

import struct

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from pictures import (
    centre_crop,
    decode,
    distance,
    encode,
    handmade_png,
    noise,
    planes,
    png_chunk,
    upright,
)

WIDTH, HEIGHT = 101, 75
RGB, RGBA = noise(WIDTH, HEIGHT), noise(WIDTH, HEIGHT, 4)
# For each pass of an interlaced PNG: its first pixel, and its steps.
ADAM7 = [map(int, step) for step in ["0088", "4088", "0448", "2044", "0224", "1022", "0112"]]


def deep_png(colour, channels):
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (HEIGHT, WIDTH, channels)).astype(">u2")
    return handmade_png(WIDTH, HEIGHT, 16, colour, [row.tobytes() for row in pixels]), pixels


def interlaced_png():
    rows = [row.tobytes() for x, y, dx, dy in ADAM7 for row in np.asarray(RGB)[y::dy, x::dx]]
    return handmade_png(WIDTH, HEIGHT, 8, 2, rows, interlaced=True)


def inserted(file, at, extra):
    return file[:at] + extra + file[at:]


JPEG, PNG = encode(RGB, "JPEG"), encode(RGB, "PNG")
FILES = {
    "jpeg 4:2:0": JPEG,
    "jpeg 4:2:2": encode(RGB, "JPEG", subsampling=1),
    "jpeg 4:4:4": encode(RGB, "JPEG", subsampling=0, quality=100),
    "jpeg rgb": encode(RGB, "JPEG", keep_rgb=True),
    "jpeg grey": encode(RGB.convert("L"), "JPEG"),
    "jpeg cmyk": encode(Image.frombytes("CMYK", RGBA.size, RGBA.tobytes()), "JPEG"),
    "jpeg progressive": encode(RGB, "JPEG", progressive=True),
    "jpeg restarts": encode(RGB, "JPEG", restart_marker_blocks=3),
    "jpeg with a video after it": JPEG + b"\0\0\0\x18ftypmp42" * 99,
    "jpeg with stray bytes": inserted(JPEG, JPEG.index(b"\xff\xdb"), b"\0\1\xff\xff"),
    "jpeg of two pictures": encode(RGB, "MPO", save_all=True, append_images=[noise(9, 9)]),
    "png": PNG,
    "png alpha": encode(RGBA, "PNG"),
    "png grey": encode(RGB.convert("L"), "PNG"),
    "png grey alpha": encode(RGBA.convert("LA"), "PNG"),
    "png 1-bit": encode(RGB.convert("1"), "PNG"),
    "png palette": encode(RGB.quantize(200), "PNG"),
    "png 4-bit palette alpha": encode(RGB.quantize(16), "PNG", bits=4, transparency=3),
    "png 16-bit": deep_png(2, 3)[0],
    "png 16-bit alpha": deep_png(6, 4)[0],
    "png interlaced": interlaced_png(),
    "png gamma": inserted(PNG, 33, png_chunk(b"gAMA", struct.pack(">I", 100_000))),
    "png animated": encode(RGB, "PNG", save_all=True, append_images=[RGB.rotate(9)]),
    "webp": encode(RGB, "WEBP"),
    "webp lossless": encode(RGB, "WEBP", lossless=True),
    "webp alpha": encode(RGBA, "WEBP"),
    "webp animated": encode(RGB, "WEBP", save_all=True, append_images=[RGB.rotate(9)]),
    **{
        f"{format} orientation {value}": encode(RGB, format, value)
        for format in ["jpeg", "png", "webp"]
        for value in (range(10) if format == "jpeg" else [6])
    },
}


def boxes(count, width, height, arguments, **options):
    """What `crop='random'` draws for each row: (left, top, right, bottom), and whether it flips.

    They are read off an image whose colours are its coordinates, enlarged so that its edges stay.
    """
    x, y = np.meshgrid(np.arange(width, dtype=np.uint8), np.arange(height, dtype=np.uint8))
    file = encode(Image.fromarray(np.dstack([x, y, x])), "PNG")
    for x, y, _ in decode([file] * count, arguments, **options).astype(int):
        yield (x.min(), y.min(), x.max() + 1, y.max() + 1), x[0, 0] > x[0, -1]


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file(name):
    file, image = FILES[name], upright(FILES[name])
    (whole,) = decode([file], f"{image.height}, {image.width}")
    assert distance(whole, planes(image)) <= ("cmyk" in name)
    assert distance(decode([file], "20, 33, zoom=1.7")[0], centre_crop(image, 20, 33, 1.7)) <= 2
    grey = upright(file, "L").resize((30, 41), Image.BILINEAR)
    assert distance(decode([file], "41, 30, crop='none', channels=1")[0], planes(grey)) <= 2

    arguments = "104, 110, crop='random', flip=true, scale=[0.001, 1]"
    drawn = boxes(24, *image.size, arguments)
    for ours, (box, flips) in zip(decode([file] * 24, arguments), drawn, strict=True):
        theirs = planes(image.crop(box).resize((110, 104), Image.BILINEAR))
        assert distance(ours, theirs[..., ::-1] if flips else theirs) <= 2, box


def test_16_bit_grey_is_scaled_where_pillow_would_clip():
    file, pixels = deep_png(0, 1)
    assert distance(decode([file], f"{HEIGHT}, {WIDTH}, channels=1")[0], planes(pixels >> 8)) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_any_size_to_any_size(format):
    rng = np.random.default_rng(1)
    sizes = [(1, 1), (2, 3), (4, 40), (3000, 2), (1, 3000), *rng.integers(1, 200, (12, 2))]
    files = [encode(noise(*size), format, int(rng.integers(1, 9))) for size in sizes]
    for height, width, zoom in [(1, 1, 1), (3, 250, 1), (64, 64, 256 / 224), (47, 9, 30)]:
        cropped = decode(files, f"{height}, {width}, zoom={zoom}")
        stretched = decode(files, f"{height}, {width}, crop='none'")
        for k, image in enumerate(map(upright, files)):
            assert distance(cropped[k], centre_crop(image, height, width, zoom)) <= 2
            whole = image.resize((width, height), Image.BILINEAR)
            assert distance(stretched[k], planes(whole)) <= 2


def test_random_crops_are_distributed_as_torchvisions():
    rng, width, height, count = np.random.default_rng(0), 60, 40, 2000

    def their_box():
        for _ in range(10):
            area = width * height * rng.uniform(0.08, 1)
            ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
            w, h = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if 0 < w <= width and 0 < h <= height:
                x, y = rng.integers(width - w + 1), rng.integers(height - h + 1)
                return x, y, x + w, y + h
        return 3, 0, 56, 40

    def measures(found):
        left, top, right, bottom = np.transpose(found)
        w, h = right - left, bottom - top
        return left, top, right, bottom, w * h, w / h

    ours, flips = zip(*boxes(count, width, height, "40, 60, crop='random', flip=true"), strict=True)
    for a, b in zip(measures(ours), measures([their_box() for _ in range(count)]), strict=True):
        assert stats.ks_2samp(a, b).pvalue > 0.001
    assert 0.45 < np.mean(flips) < 0.55


def test_a_crop_that_never_fits_falls_back_to_the_middle():
    arguments = "200, 200, crop='random', scale=[0.9, 1], ratio=[0.5, 2]"
    assert set(boxes(5, 200, 10, arguments)) == {((90, 0, 110, 10), False)}
    assert set(boxes(5, 10, 200, arguments)) == {((0, 90, 10, 110), False)}
