"""What each part of rgb_fast contributes: the recipe with one part taken out, on a part of the training set."""

import argparse
from pathlib import Path

from runs import print_table, score, train

VARIANTS = {
    "the whole recipe": [],
    "handcrafted first labels": ["initial_labels=handcrafted"],
    "no CLIP: no word, scenery, people or judge": ["discovery.use_category=false", "words=none"],
    "no label updates": ["update=none"],
    "no judge (a plain average)": ["pseudo_labels.temperature=1e6"],
    "the paper's decoder": ["decoder=pyramid"],
    "the paper's loss": ["loss=pixel_position_aware"],
    "no bilateral filter": ["decoder.even_out=false"],
    "no refiner": ["refiner=none"],
    "the CRF on the labels, and no refiner": ["refiner=none", "crf=quick"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("audit", type=Path)
    parser.add_argument("validation", type=Path, nargs="+", help="sets with masks that may be tuned on")
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    parser.add_argument("--limit", type=int, default=400)
    parser.add_argument("--only", nargs="+", type=int, default=range(len(VARIANTS)), metavar="ROW")
    parser.add_argument("--set", nargs="+", default=[], metavar="OVERRIDE", help="for every row")
    args = parser.parse_args()

    rows = []
    for number in args.only:
        name, overrides = list(VARIANTS.items())[number]
        data = [f"data.train='{args.train}'", f"data.audit='{args.audit}'", f"data.limit={args.limit}"]
        results = train(args.out / f"{number:02}", "+experiment=rgb_fast", *data, *args.set, *overrides)
        rows.append([name, results["pseudo_labels"][-1]["s_measure"]])
        rows[-1] += [figure for folder in args.validation for figure in score(args.out / f"{number:02}", folder)]
    columns = [f"{folder.name} {metric}" for folder in args.validation for metric in ("S", "MAE")]
    print_table(["variant", "final labels S", *columns], rows)


if __name__ == "__main__":
    main()
