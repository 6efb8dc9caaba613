"""Does depth help, and is bad depth harmless? rgbd_fast against rgb_fast, and against itself without depth."""

import argparse
import sys
from pathlib import Path

import numpy as np
from runs import print_table, score, train

from wsod_lightning.data.folders import find_samples, image_folder
from wsod_lightning.data.images import image_size, write_png
from wsod_lightning.pseudo_labels.settings import DiscoverySettings

CUT = DiscoverySettings.cut + DiscoverySettings.depth_cut  # it suits NLPR without depth too
ROWS = {
    "rgbd_fast": ["+experiment=rgbd_fast"],
    "rgb_fast": ["+experiment=rgb_fast"],
    "without_depth": ["+experiment=rgbd_fast", "data.depth=false", f"+discovery.settings.cut={CUT}"],
}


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
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING", help="such as words=none")
    args = parser.parse_args()

    sys.path.append(str(Path(__file__).parents[1]))
    from tests.tiny import draw_camouflaged

    camouflaged = draw_camouflaged(args.out / "camouflaged", 20, seed=0)
    bad = [with_bad_depth(args.validation, kind, args.out) for kind in ("flat", "noise")]
    rows = []
    for row in args.rows:
        figures = []
        for seed in args.seeds:
            run, data = args.out / f"{row}_{seed}", [f"data.train='{args.train}'", f"data.labels='{args.labels}'"]
            train(run, *ROWS[row], f"seed={seed}", *data, *args.set)
            real = score(run, args.validation)
            spoilt = [score(run, test) if row == "rgbd_fast" else real for test in bad]
            figures.append([real, *spoilt, score(run, camouflaged)])
        each = ", ".join(f"{own[0][0]:.3f}" for own in figures)
        rows.append([row, *(f"{s:.3f} / {mae:.3f}" for s, mae in np.mean(figures, 0)), each])
    print_table(["S / MAE", "real depth", "flat depth", "noise", "camouflaged", "S by seed"], rows)


if __name__ == "__main__":
    main()
