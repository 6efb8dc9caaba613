"""Does the word choose the object? Trains on pairs of audited photos, side by side, each labelled as one of its two."""

import argparse
import random
from pathlib import Path

import numpy as np
from PIL import Image
from runs import print_table, train

from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image, write_png
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.tables import Label, read_labels, write_labels

HEIGHT = 300
MARGIN = 0.2


def write_pairs(photos: dict[str, Path], masks: dict[str, Path], words: dict[str, str], out: Path, count: int) -> dict:
    """Returns, for each pair, the name of the photo that it is labelled as."""
    rng, named = random.Random(1), {}
    (out / "pairs").mkdir(parents=True, exist_ok=True)
    while len(named) < count:
        chosen, other = rng.sample(sorted(masks), 2)
        if words[chosen] == words[other]:
            continue
        name, order = f"{len(named):03}", (chosen, other) if len(named) % 2 else (other, chosen)
        images = [read_image(photos[photo]) for photo in order]
        sizes = [(HEIGHT, round(HEIGHT * image.shape[1] / image.shape[0])) for image in images]
        pair = np.hstack(list(map(resize, images, sizes, strict=True)))
        Image.fromarray(pair).save(out / "pairs" / f"{name}.jpg", quality=95)
        halves = [resize(read_mask(masks[photo]), size) for photo, size in zip(order, sizes, strict=True)]
        for role, photo in ("named", chosen), ("other", other):
            parts = [half * (shown == photo) for shown, half in zip(order, halves, strict=True)]
            write_png(out / role / f"{name}.png", np.hstack(parts))
        named[name] = chosen
    return named


def chosen_rightly(pseudo_labels: Path, out: Path) -> float:
    def mean_over(role: str, label: Path) -> float:
        return read_map(label)[read_mask(out / role / label.name) > 128].mean() / 255

    return float(np.mean([mean_over("named", at) - mean_over("other", at) > MARGIN for at in pseudo_labels.iterdir()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a dataset with labels.csv")
    parser.add_argument("audit", type=Path, help="masks of some of its images")
    parser.add_argument("--out", type=Path, default=Path("runs/category"))
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=["true", "shuffled", "model-made", "off"])
    parser.add_argument("--no-ordinary", action="store_true", help="skip the runs on the audited photos themselves")
    parser.add_argument("--set", nargs="+", default=[], metavar="OVERRIDE")
    args = parser.parse_args()

    masks, out = find_masks(args.audit), args.out
    samples = [sample for sample in find_samples(args.train, depth=False) if sample.name in masks]
    true = {name: word for name, (word,) in read_labels(args.train / "labels.csv", list(masks)).items()}
    named = write_pairs({sample.name: sample.image for sample in samples}, masks, true, out, args.pairs)

    rows = []
    for kind in args.only:
        words = true
        if kind == "shuffled":
            words = dict(zip(true, random.Random(0).sample(list(true.values()), len(true)), strict=True))
        elif kind == "model-made":  # from the single photo, since a pair does not show which half is meant
            from wsod_lightning.labelling.zero_shot import ZeroShotLabeller

            words = {label.image: label.category for label in ZeroShotLabeller()(samples)}
        table = out / f"{kind}.csv"
        everything = words | {pair: words[photo] for pair, photo in named.items()}
        write_labels(table, [Label(name, word, None, kind) for name, word in everything.items()])
        common = [
            "+experiment=rgb_fast",
            f"data.labels='{table}'",
            f"discovery.use_category={kind != 'off'}",
            *args.set,
        ]
        train(out / f"pairs-{kind}", *common, f"data.train='{out / 'pairs'}'")
        row = [kind, chosen_rightly(out / f"pairs-{kind}" / "pseudo_labels", out), "", ""]
        if not args.no_ordinary:
            data = [f"data.train='{args.train}'", f"data.audit='{args.audit}'", f"data.limit={len(masks)}"]
            final = train(out / f"ordinary-{kind}", *common, *data)["pseudo_labels"][-1]
            row[2:] = final["s_measure"], final["mae"]
        rows.append(row)
    print_table(["labels", "pairs chosen rightly", "ordinary photos: S", "MAE"], rows)


if __name__ == "__main__":
    main()
