"""JPEGs of 500 x 375 to random resized crops of 224 with flips, as uint8, in one shuffled epoch."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from measure import CORES, Result, call, consume, versus

SIDE, BATCH, FILES, ROWS = 224, 64, 8, 1000
TORCHVISION = Path(__file__).resolve().parents[1] / "build/torchvision/bin/python"


def write_photos(folder):
    """Parts of scikit-learn's two sample photos, stored as Hugging Face stores images."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    rng = np.random.default_rng(0)
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for k in range(FILES):
        cells = []
        for n in range(ROWS):
            x, y, out = rng.integers(140), rng.integers(52), io.BytesIO()
            photos[n % 2].crop((x, y, x + 500, y + 375)).save(out, "JPEG", quality=90)
            cells.append({"bytes": out.getvalue(), "path": f"{k}-{n}.jpg"})
        table = pa.table({"image": cells, "label": np.arange(ROWS) % 2})
        pq.write_table(table, folder / f"{k}.parquet", row_group_size=100)


def encoded(path):
    return pq.read_table(path)["image"].combine_chunks().field("bytes")


def with_rowfeed(files):
    import rowfeed as rf

    columns = {"x": f"image(image, {SIDE}, {SIDE}, crop='random', flip=true)", "label": "label"}
    return consume(
        lambda: rf.Loader(rf.Dataset(files, columns), BATCH, shuffle=True), lambda b: len(b.x)
    )


def with_opencv(files):
    """The fastest peer. Its linear resize does not antialias, and its channels stay last."""
    import cv2

    def decode(path):
        rng, cells = np.random.default_rng(0), encoded(path)
        batch = np.empty((BATCH, SIDE, SIDE, 3), np.uint8)
        for n, row in enumerate(rng.permutation(len(cells))):
            file = np.frombuffer(cells[row].as_buffer(), np.uint8)
            image = cv2.imdecode(file, cv2.IMREAD_COLOR_RGB)
            height, width = image.shape[:2]
            area = rng.uniform(0.08, 1) * height * width
            ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
            w, h = min(width, int((area * ratio) ** 0.5)), min(height, int((area / ratio) ** 0.5))
            x, y, out = rng.integers(width - w + 1), rng.integers(height - h + 1), batch[n % BATCH]
            cv2.resize(image[y : y + h, x : x + w], (SIDE, SIDE), out)
            if rng.random() < 0.5:
                cv2.flip(out, 1, out)
        return len(cells)

    cv2.setNumThreads(1)
    with ThreadPoolExecutor(CORES) as pool:
        return consume(lambda: pool.map(decode, files), int)


def with_torchvision(files):
    """Its own decoder and its v2 transforms on uint8, in a worker process for each core."""
    import torch
    from torchvision.io import decode_jpeg
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])

    class Photos(torch.utils.data.IterableDataset):
        def __iter__(self):
            for cells in map(encoded, files[torch.utils.data.get_worker_info().id :: CORES]):
                for row in torch.randperm(len(cells)).tolist():
                    file = torch.frombuffer(bytearray(cells[row].as_buffer()), dtype=torch.uint8)
                    yield augment(decode_jpeg(file))

    return consume(lambda: torch.utils.data.DataLoader(Photos(), BATCH, num_workers=CORES), len)


def check_pixels(path):
    """Random crops differ between libraries, so centred ones are compared."""
    from PIL import Image, ImageOps

    import rowfeed as rf

    dataset = rf.Dataset(path, {"x": f"image(image, {SIDE}, {SIDE})"})
    for ours, cell in zip(dataset[:BATCH].x, encoded(path)[:BATCH], strict=True):
        theirs = ImageOps.fit(Image.open(io.BytesIO(cell.as_py())), (SIDE, SIDE), Image.BILINEAR)
        difference = np.abs(ours.transpose(1, 2, 0) - np.asarray(theirs, int)).max()
        assert difference <= 2, f"images: {difference} levels from Pillow's"


def images(bench):
    from workloads import files_in, once

    files = files_in(once(bench.data / "photos", write_photos))
    check_pixels(files[0])
    peers = {"OpenCV": call(with_opencv, files)}
    if TORCHVISION.exists():
        peers["torchvision"] = call(with_torchvision, files, python=TORCHVISION)
    else:
        print("skipped: torchvision, which `make bench` installs", file=sys.stderr)
    runs = bench.race(rowfeed=call(with_rowfeed, files), **peers)
    for peer in peers:
        pair = {name: runs[name] for name in ["rowfeed", peer]}
        yield versus("images: epoch", pair, 1.3 if peer == "OpenCV" else None)
    ours = runs["rowfeed"]
    yield Result("images: for each second of CPU time", ours["rows"] / ours["cpu_s"], "")


BENCHMARKS = {"images": images}
