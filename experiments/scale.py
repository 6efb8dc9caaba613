"""How time, memory, the checkpoint and the cache grow with the number of images, with a tiny network.

Each run has two epochs, round 0 and one refresh, on drawn discs that come with first labels.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from commands import cost
from runs import print_table

TINY = "+experiment=rgb_small", "backbone.name=test_resnet", "backbone.pretrained=false", "decoder.width=4"
SHORT = "update=self", "trainer.max_epochs=2", "data.batch_size=64", "trainer.enable_progress_bar=false"


def draw(folder: Path, count: int, size: int) -> Path:
    rng = np.random.default_rng(0)
    for part in "RGB", "initial":
        (folder / part).mkdir(parents=True)
    for number in range(count):
        disc = np.zeros((size, size), np.uint8)
        cv2.circle(disc, rng.integers(size // 4, 3 * size // 4, 2).tolist(), size // 5, 255, -1)
        photo = np.where(disc[..., None], *rng.integers(0, 240, (2, 3))) + rng.integers(0, 16, (size, size, 3))
        cv2.imwrite(str(folder / "RGB" / f"{number}.jpg"), photo.astype(np.uint8))
        cv2.imwrite(str(folder / "initial" / f"{number}.png"), cv2.blur(disc, (5, 5)))
    (folder / "labels.csv").write_text("image,category\n" + "".join(f"{at},disc {at % 100}\n" for at in range(count)))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[2200, 22000])
    parser.add_argument("--size", type=int, default=32)
    args = parser.parse_args()

    rows = []
    for count in args.images:
        with tempfile.TemporaryDirectory() as scratch:
            run, cache = Path(scratch, "run"), Path(scratch, "cache")
            data = [f"data.train='{draw(Path(scratch, 'discs'), count, args.size)}'", f"data.size={args.size}"]
            places = [f"run_dir='{run}'", f"cache_dir='{cache}'"]
            spent = cost(sys.executable, "-m", "wsod_lightning", *TINY, *SHORT, *data, *places)
            seconds = json.loads((run / "results.json").read_text())["seconds"]
            each = [f"{1000 * part / count:.1f}" for part in (spent.seconds, seconds["training"], seconds["refresh"])]
            sizes = (run / "last.ckpt").stat().st_size, sum(path.stat().st_size for path in cache.rglob("*.npy"))
            saving = f"{seconds['checkpoints'] / 2:.2f}"
            rows.append([count, *each, round(spent.megabytes), saving, *(f"{size / 1e6:.1f}" for size in sizes)])
    header = ["ms an image: all", "training", "refresh", "peak MB", "s a checkpoint", "its MB", "cache MB"]
    print_table(["images", *header], rows)


if __name__ == "__main__":
    main()
