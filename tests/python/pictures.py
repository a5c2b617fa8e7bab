"""Encoded images for tests, and Pillow's answers for them."""

import io
import struct
import zlib

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

import rowfeed as rf


def noise(width, height, channels=3, seed=0):
    """Sharp everywhere, so that a crop which is off by a fraction of a pixel shows."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


def encode(image, format, orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x112] = orientation
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def png_chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def handmade_png(width, height, depth, colour, rows, interlaced=False):
    """For what Pillow does not write. Each row is the bytes of a scan line."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [(b"IHDR", header), (b"IDAT", data), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def upright(file, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    return image.convert("RGBA").convert("RGB").convert(mode)


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


def centre_crop(image, height, width, zoom=1):
    step = min(image.width / width, image.height / height) / zoom
    x, y = max(0, image.width - step * width) / 2, max(0, image.height - step * height) / 2
    box = (x, y, image.width - x, image.height - y)
    return planes(image.resize((width, height), Image.BILINEAR, box))


def decode(files, arguments, **options):
    """`image(x, <arguments>)` of each file, as one array."""
    table = pa.table({"x": pa.array(files, pa.binary())})
    dataset = rf.Dataset.from_arrow(table).select({"x": f"image(x, {arguments})"})
    return np.concatenate([batch.x for batch in rf.Loader(dataset, 64, **options)])


def distance(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(int) - theirs).max()
