"""What corrections teach: a model adapts to half of a set, whose human masks stand in for them. The rest tests."""

import argparse
import random
import shutil
from pathlib import Path

import numpy as np
from runs import print_table, score, train

from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.data.folders import find_masks, find_samples


def copied(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for path in files:
        shutil.copyfile(path, folder / path.name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset with masks")
    parser.add_argument("--init", default="ready")
    parser.add_argument("--out", type=Path, default=Path("runs/corrections"))
    parser.add_argument("--counts", type=int, nargs="+", default=[0, 10, 50])
    parser.add_argument("--draws", type=int, default=3, help="of random photos")
    parser.add_argument("--swap", action="store_true", help="adapt to the other half")
    parser.add_argument("--set", nargs="+", default=[], metavar="OVERRIDE")
    args = parser.parse_args()

    samples, masks, out = find_samples(args.data, depth=False), find_masks(args.data), args.out
    seen, unseen = samples[args.swap :: 2], samples[not args.swap :: 2]
    photos = copied([sample.image for sample in seen], out / "photos")
    copied([sample.image for sample in unseen], out / "test" / "RGB")
    copied([masks[sample.name] for sample in unseen], out / "test" / "GT")
    common = ["+experiment=rgb_fast", f"data.train='{photos}'", f"init='{args.init}'", *args.set]

    train(out / "start", *common, "trainer.max_epochs=0")
    worst_first = [entry.image for entry in open_dataset(out / "start").entries]

    def adapted(title: str, names: list[str]) -> tuple[float, float]:
        drawn = copied([masks[name] for name in names], out / f"masks-{title}")
        corrected = [f"data.corrected='{drawn}'"] if names else []
        train(out / title, *common, f"data.labels='{out / 'start' / 'labels.csv'}'", *corrected)
        return score(out / title, out / "test")

    rows = [["the model as it is", "", *score(out / "start", out / "test"), ""]]
    for count in args.counts:
        is_choice = 0 < count < len(seen)
        rows.append([count, "worst first" * is_choice, *adapted(f"worst-{count}", worst_first[:count]), ""])
        if is_choice and args.draws:
            draws = [random.Random(draw).sample(sorted(worst_first), count) for draw in range(args.draws)]
            scores = np.array([adapted(f"random-{count}-{draw}", names) for draw, names in enumerate(draws)])
            rows.append([count, "at random", *scores.mean(0), ", ".join(f"{each:.3f}" for each in scores[:, 0])])
    print_table(["corrections", "chosen", "S", "MAE", "S of each draw"], rows)


if __name__ == "__main__":
    main()
