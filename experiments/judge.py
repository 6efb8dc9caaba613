"""How often does each judge prefer the better of two masks? The masks are made by spoiling human ones."""

import argparse
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F
from runs import configure, print_table

from wsod_lightning.caching import cache_folder
from wsod_lightning.caching.image_set import TrainingSet, unit_range
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.tables import read_labels
from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency
from wsod_lightning.pseudo_labels.judges import MaskedImageJudge
from wsod_lightning.runs.components import build


def spoilt(truth: torch.Tensor, other: torch.Tensor) -> dict[str, torch.Tensor]:
    columns = truth.sum(2, keepdim=True).cumsum(3)
    grown = F.max_pool2d(F.max_pool2d(truth, (1, 61), 1, (0, 30)), (61, 1), 1, (30, 0))
    return {
        "half the object": truth * (columns < columns.max() / 2),
        "its complement": 1 - truth,
        "no mask": torch.ones_like(truth),
        "30 px of background added": grown,
        "another image's mask": other,
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a dataset with labels.csv")
    parser.add_argument("audit", type=Path, help="masks of some of its images")
    parser.add_argument("--every", type=int, default=3, help="use every Nth audited image")
    args = parser.parse_args()

    cfg, masks = configure("+experiment=rgb_fast", "csel.size=224"), find_masks(args.audit)
    samples = [sample for sample in find_samples(args.train, depth=False) if sample.name in masks][:: args.every]
    words = read_labels(args.train / "labels.csv", [sample.name for sample in samples])
    images = TrainingSet(samples, [word for (word,) in words.values()], cfg.data.size, cache_folder())
    csel = build(cfg.csel, categories=images.category_names, context_tokens=4).eval()
    # Zero-shot, as before the first epoch, and with a real sentence in place of the random context.
    csel.prompts.context.copy_(csel.clip.token_embedding(open_clip.tokenize("a photo of a")[0, 1:5]))
    found = build(cfg.discovery)(images, torch.device("cpu"))
    snapshot = Snapshot(images, None, None, csel, lambda: found, torch.device("cpu"))
    judges = {"Eq. 20 as printed": MaskedImageJudge(), "word map": build(cfg.judge)}
    truths = [resize(read_mask(masks[sample.name]), (images.size, images.size)) for sample in samples]

    def as_mask(pixels):
        return unit_range(torch.from_numpy(pixels))[None, None]

    wins: dict[str, list[list[bool]]] = {}
    for index, pixels in enumerate(truths):
        evidence, truth = Evidence(snapshot, [index]), as_mask(pixels)
        worse = spoilt(truth, as_mask(truths[(index + len(truths) // 2) % len(truths)]))
        worse["the handcrafted map"] = as_mask(handcrafted_saliency(*images.pixels(index)))
        best = [judge(evidence, truth) for judge in judges.values()]
        for kind, mask in worse.items():
            outcome = [bool(score > judge(evidence, mask)) for score, judge in zip(best, judges.values(), strict=True)]
            for row in kind, "all":
                wins.setdefault(row, []).append(outcome)
    rows = [[kind, *torch.tensor(wins[kind]).float().mean(0).tolist()] for kind in [*worse, "all"]]
    print_table(["the human mask against", *judges], rows)


if __name__ == "__main__":
    main()
