"""Our dense CRF against a pydensecrf loop on the same images: the time, and how far the maps differ."""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.processes import keep_freed_memory
from wsod_lightning.pseudo_labels.crf import DenseCrf
from wsod_lightning.pseudo_labels.refiner_pool import refine_all
from wsod_lightning.threads import cores

CRFS = {"on": DenseCrf(), "quick": DenseCrf(154, 5, gaussian_sxy=2, bilateral_sxy=36, bilateral_srgb=8)}


def by_pydensecrf(python: str, crf: DenseCrf, photos: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "exchange.npz"), photos, maps)
        script = Path(__file__).with_name("crf_reference.py")
        subprocess.run([python, script, path, json.dumps(asdict(crf))], check=True)
        with np.load(path) as answer:
            return answer["refined"], float(answer["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="photos with masks, which are blurred to stand in for the maps")
    parser.add_argument("python", help="of an environment that has numpy and pydensecrf2")
    parser.add_argument("--images", type=int, default=200)
    args = parser.parse_args()
    keep_freed_memory()  # as in a run
    masks, samples = find_masks(args.dataset), find_samples(args.dataset, depth=False)[: args.images]

    print(f"| `crf` | pydensecrf | one thread | {cores()} threads | pixels that differ | by more than 1 | most |")
    print("|---" * 7 + "|")
    for name, crf in CRFS.items():
        size = crf.size, crf.size
        photos = np.stack([resize(read_image(sample.image), size) for sample in samples])
        maps = np.stack([resize(resize(read_mask(masks[sample.name]), (22, 22)), size) for sample in samples])
        maps = maps // 2 + 64  # unsure everywhere, so that the CRF decides every pixel
        expected, theirs = by_pydensecrf(args.python, crf, photos, maps)
        cells = [name, f"{1000 * theirs / len(samples):.1f} ms"]
        for workers in 1, cores():
            start = time.perf_counter()
            refined = list(refine_all(crf, zip(photos, maps, strict=True), workers))
            ours = time.perf_counter() - start
            cells.append(f"{1000 * ours / len(samples):.1f} ms, {theirs / ours:.1f}x")
        gap = np.abs(np.array(refined, int) - expected)
        print("|", " | ".join([*cells, f"{(gap > 0).mean():.3%}", f"{(gap > 1).mean():.3%}", str(gap.max())]), "|")


if __name__ == "__main__":
    main()
