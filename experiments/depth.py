"""Does depth help, and is bad depth harmless? rgbd_fast against rgb_fast, trained on the same images."""

import argparse
from pathlib import Path

import numpy as np
from runs import print_table, score, train

from wsod_lightning.data.folders import find_samples, image_folder
from wsod_lightning.data.images import image_size, write_png


def with_bad_depth(folder: Path, kind: str, out: Path) -> Path:
    """The same dataset, with flat depth or with noise for depth."""
    copy, rng = out / f"{folder.name}-{kind}", np.random.default_rng(0)
    if not copy.exists():
        for sample in find_samples(folder, depth=False):
            size = image_size(sample.image)
            depth = rng.integers(0, 256, size, np.uint8) if kind == "noise" else np.full(size, 128, np.uint8)
            write_png(copy / "depth" / f"{sample.name}.png", depth)
        (copy / "RGB").symlink_to(image_folder(folder).resolve())
        if (folder / "GT").exists():
            (copy / "GT").symlink_to((folder / "GT").resolve())
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("validation", type=Path)
    parser.add_argument("labels", type=Path, help="the training images' categories")
    parser.add_argument("--out", type=Path, default=Path("runs/depth"))
    parser.add_argument("--rows", nargs="+", default=["rgb", "real"], help="train on rgb, real, flat or noise")
    args = parser.parse_args()

    tests = [args.validation, *(with_bad_depth(args.validation, kind, args.out) for kind in ("flat", "noise"))]
    rows = []
    for kind in args.rows:
        folder = args.train if kind in ("rgb", "real") else with_bad_depth(args.train, kind, args.out)
        recipe = "rgb_fast" if kind == "rgb" else "rgbd_fast"
        train(args.out / kind, f"+experiment={recipe}", f"data.train='{folder}'", f"data.labels='{args.labels}'")
        rows.append([kind, *(" / ".join(f"{x:.3f}" for x in score(args.out / kind, test)) for test in tests)])
    print_table(["trained on", "S / MAE, real depth", "flat depth", "noise"], rows)


if __name__ == "__main__":
    main()
