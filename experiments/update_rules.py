"""Does the paper's claim hold? The jobs of +sweep=supervision, and rgb_fast with shuffled words and with none.

They run in one process, and are scored from cached features.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from omegaconf import OmegaConf
from runs import print_table, score, train

from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.tables import Label, read_labels, write_labels


def shuffled_table(dataset: Path, path: Path) -> Path:
    words = read_labels(dataset / "labels.csv", [sample.name for sample in find_samples(dataset, depth=False)])
    others = zip(words, random.Random(0).sample(list(words.values()), len(words)), strict=True)
    write_labels(path, [Label(name, word, None, "shuffled") for name, own in others for word in own])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path, help="a dataset with labels.csv")
    parser.add_argument("audit", type=Path, help="masks of some of its images")
    parser.add_argument("validation", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/supervision"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="OVERRIDE")
    args = parser.parse_args()

    rules = OmegaConf.load(Path(__file__).with_name("sweep") / "supervision.yaml").hydra.sweeper.params["update"]
    variants = {rule: [f"update={rule}"] for rule in rules.split(",")}
    variants["shuffled words"] = [f"data.labels='{shuffled_table(args.train, args.out / 'shuffled.csv')}'"]
    variants["no words"] = ["discovery.use_category=false", "words=none", "update=self"]  # its judge would be blind

    common = ["+experiment=rgb_fast", f"data.train='{args.train}'", f"data.audit='{args.audit}'", *args.set]
    rows = []
    for name, overrides in variants.items():
        figures = []
        for seed in args.seeds:
            results = train(run := args.out / f"{name.replace(' ', '-')}_{seed}", *common, *overrides, f"seed={seed}")
            rounds = results["pseudo_labels"]
            figures.append([rounds[0]["s_measure"], rounds[-1]["s_measure"], *score(run, args.validation)])
        spread = np.std(figures, 0, ddof=len(figures) > 1)
        rows.append([name, *map("{:.3f} ± {:.3f}".format, np.mean(figures, 0), spread, strict=True)])
    print_table(["variant", "first labels: S", "last labels: S", "model: S", "MAE"], rows)


if __name__ == "__main__":
    main()
