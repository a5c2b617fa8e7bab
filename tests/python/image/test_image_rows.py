"""`image` in datasets and loaders: draws, nulls, broken files and refused arguments."""

import pickle
import struct

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from pictures import centre_crop, decode, distance, encode, handmade_png, noise, upright

JPEG, PNG, WEBP = (encode(noise(64, 48), format) for format in ["JPEG", "PNG", "WEBP"])
AUGMENTED = {"id": "id", "x": "image(image, 16, 16, crop='random', flip=true)"}


@pytest.fixture
def photos(write):
    """As Hugging Face stores them. Every name says JPEG, whatever the bytes are."""

    def photos(files, name="photos.parquet"):
        cells = [{"bytes": file, "path": f"{k}.jpg"} for k, file in enumerate(files)]
        return write({"id": range(len(files)), "image": cells}, name, row_group_size=7)

    return photos


def by_id(*loaders):
    return {
        int(k): x.tobytes()
        for loader in loaders
        for batch in loader
        for k, x in zip(batch.id, batch.x, strict=True)
    }


def test_the_format_is_told_from_the_bytes(photos):
    files = [JPEG, PNG, WEBP]
    (batch,) = rf.Loader(rf.Dataset(photos(files), {"x": "image(image, 24, 20)"}), 3)
    assert (batch.x.dtype, batch.x.shape) == (np.uint8, (3, 3, 24, 20))
    for ours, file in zip(batch.x, files, strict=True):
        assert distance(ours, centre_crop(upright(file), 24, 20)) <= 2


def test_draws_follow_the_seed_and_the_epoch_alone(photos):
    ds = rf.Dataset(photos([JPEG] * 40), AUGMENTED)
    loader = rf.Loader(ds, 40, threads=1)
    first = by_id(loader)
    assert len(set(first.values())) == 40
    assert by_id(rf.Loader(pickle.loads(pickle.dumps(ds)), 9, shuffle=True, threads=3)) == first
    assert by_id(*(rf.Loader(ds, 5, rank=rank, world_size=2) for rank in range(2))) == first
    loader.set_epoch(1)
    for other in [by_id(loader), by_id(rf.Loader(ds, 40, seed=1))]:
        assert not set(other.values()) & set(first.values())


def test_arithmetic_keeps_the_shape(photos):
    columns = {"x": "image(image, 6, 8)", "unit": "cast(image(image, 6, 8) as float32) / 255"}
    (batch,) = rf.Loader(rf.Dataset(photos([JPEG, PNG]), columns), 2)
    np.testing.assert_array_equal(batch.unit, batch.x.astype(np.float32) / 255, strict=True)


def test_a_list_of_three_applies_to_the_channels(photos):
    columns = {"x": "image(image, 3, 3)", "y": "image(image, 3, 3) / 255 - [0.1, 0.2, 0.3]"}
    (batch,) = rf.Loader(rf.Dataset(photos([JPEG, PNG, WEBP]), columns), 3)
    np.testing.assert_allclose(batch.y, batch.x / 255 - np.reshape([0.1, 0.2, 0.3], (3, 1, 1)))


def test_one_image_of_a_list(write):
    ds = rf.Dataset(write({"all": [[JPEG, PNG], [PNG, WEBP]]}), {"x": "image(all[2], 5, 4)"})
    np.testing.assert_array_equal(ds[:].x, decode([PNG, WEBP], "5, 4"))


def test_decoded_images_can_be_cached(photos, tmp_path):
    ds = rf.Dataset(photos([JPEG, PNG, WEBP] * 4))
    fixed = ds.select({"id": "id", "x": "image(image, 6, 8)"})
    assert by_id(rf.Loader(fixed.cache(tmp_path / "a"), 5)) == by_id(rf.Loader(fixed, 5))


def test_a_null_is_a_null(write):
    cells = [{"bytes": JPEG, "path": None}, None, {"bytes": None, "path": None}, {"bytes": PNG}]
    ds = rf.Dataset(write({"image": cells}))
    rows = pa.table(ds.select({"x": "image(image, 2, 2)"}))["x"].to_pylist()
    assert rows[1:3] == [None, None]
    assert [rows[0], rows[3]] == decode([JPEG, PNG], "2, 2").tolist()
    with pytest.raises(rf.Error, match=r"fill_null.*row 1\b"):
        list(rf.Loader(ds.select({"x": "image(image, 2, 2)"}), 4))
    (batch,) = rf.Loader(ds.select({"x": "fill_null(image(image, 2, 2), 7)"}), 4)
    assert (batch.x[1:3] == 7).all() and batch.x[3].tolist() == rows[3]


def flipped(file, at):
    return file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :]


def jpeg_that_claims(width, height):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", height, width) + JPEG[at + 4 :]


def jpeg_of_many_scans():
    file = encode(noise(8, 8).convert("L"), "JPEG", progressive=True)
    start = file.index(b"\xff\xda")
    scan = bytearray(file[start : file.index(b"\xff\xc4", start)])
    scan[9] = 0  # It gives every bit of its coefficients, and so may come again.
    return file[:start] + scan * 600 + b"\xff\xd9"


BROKEN = {
    "empty": (b"", "bytes are empty"),
    "a web page": (b"<html>404</html>", "bytes are HTML"),
    "a gif": (encode(noise(4, 4), "GIF"), "bytes are a GIF"),
    "only a path": (None, "path .*11.jpg.* but no bytes"),
    "jpeg without its last rows": (JPEG[:-20], "JPEG image is truncated"),
    "jpeg without a size": (JPEG[:30], "JPEG image is truncated"),
    "jpeg without its middle": (JPEG[:700] + JPEG[-9:], "JPEG image is damaged: .*premature"),
    "jpeg of many scans": (jpeg_of_many_scans(), "limit of 500 scans"),
    "jpeg too large": (jpeg_that_claims(60_000, 60_000), "60000 x 60000 is past the limit"),
    "png cut short": (PNG[:-20], "PNG image is truncated"),
    "png with a wrong bit": (flipped(PNG, len(PNG) - 100), "PNG image is damaged"),
    "png with a wrong checksum": (flipped(PNG, len(PNG) - 13), "PNG image is damaged"),
    "png too large": (handmade_png(1 << 14, 8193, 8, 0, []), "limit of 134217728 pixels"),
    "png too long": (handmade_png(1 << 16, 1, 8, 0, []), "65535 on a side"),
    "webp cut short": (WEBP[:-20], "WebP image is truncated"),
    "webp without its signature": (flipped(WEBP, 23), "WebP image is damaged"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_image_is_named_or_skipped(name, photos):
    file, cause = BROKEN[name]
    ds = rf.Dataset(photos([JPEG] * 11 + [file] + [PNG] * 4), AUGMENTED)
    with pytest.raises(rf.Error, match=rf'photos.parquet: column "x".*{cause}.*row 11\b'):
        list(rf.Loader(ds, 8, shuffle=True))

    loader = rf.Loader(ds, 8, on_error="skip", max_skipped=1)
    with pytest.warns(match=cause):
        kept = by_id(loader)
    sound = by_id(rf.Loader(rf.Dataset(photos([JPEG] * 12 + [PNG] * 4, "b.parquet"), AUGMENTED), 8))
    assert kept == {k: x for k, x in sound.items() if k != 11}
    assert loader.stats()["skipped_rows"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("id, 8, 8", "binary values"),
        ("image.path, 8, 8", "does not open paths"),
        ("image, 8", "lacks its argument width"),
        ("image, 0, 8", "height to be a constant integer"),
        ("image, 8, id", "width to be a constant integer"),
        ("image, 9000, 9000", "output size limit"),
        ("image, 8, 8, crop='centre'", "'center' or 'random' or 'none'"),
        ("image, 8, 8, zoom=0.5", "zoom to be 1 or more"),
        ("image, 8, 8, flip=0.5", "true or false"),
        ("image, 8, 8, channels=2", "1 or 3"),
        ("image, 8, 8, channels=4", "1 or 3"),
        ("image, 8, 8, crop='random', scale=[1, 0.5]", "scale to be"),
        ("image, 8, 8, crop='random', scale=[8, 100]", "scale to be"),
        ("image, 8, 8, crop='random', scale=[null, 1]", "scale to be"),
        ("image, 8, 8, crop='random', ratio=1", "ratio to be"),
        ("image, 8, 8, crop='random', zoom=2", "crop='center' for a zoom"),
        ("image, 8, 8, scale=[0.5, 1]", "crop='random' for a scale"),
        ("image, 8, 8, crop='none', ratio=[1, 1]", "crop='random' for a ratio"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, message, photos):
    with pytest.raises(rf.Error, match=message):
        rf.Dataset(photos([JPEG]), {"x": f"image({arguments})"})
