"""Writes the images that the C tests read, and that the fuzzer starts from."""

from pathlib import Path

from PIL import Image

ramp = Image.linear_gradient("L").resize((37, 35))
image = Image.merge("RGBA", [ramp, ramp.rotate(90), ramp.rotate(45), ramp.rotate(180)])
SAMPLES = {
    "baseline.jpg": (image.convert("RGB"), {"restart_marker_rows": 1}),
    "progressive.jpg": (image.convert("RGB"), {"progressive": True}),
    "cmyk.jpg": (image.convert("CMYK"), {}),
    "alpha.png": (image, {}),
    "palette.png": (image.quantize(16), {}),
    "lossy.webp": (image, {}),
    "lossless.webp": (image, {"lossless": True}),
    "animated.webp": (image, {"save_all": True, "append_images": [image.rotate(90)]}),
}

folder = Path(__file__).parent / "images"
folder.mkdir(exist_ok=True)
for orientation, (name, (sample, options)) in enumerate(SAMPLES.items(), 1):
    exif = Image.Exif()
    exif[0x112] = orientation
    sample.save(folder / name, exif=exif, **options)
