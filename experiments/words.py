"""How well a model finds what a word names, each word given alone, at threshold 128.

The dataset has `labels.csv`, with every category in each photo, and masks in `by-word/<category>/`.
A photo is encoded once for all its words, and once more for the map that ignores them.
"""

import argparse
import random
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from runs import print_table
from safetensors import safe_open

from wsod_lightning import Predictor
from wsod_lightning.data.files import list_files
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.tables import read_labels
from wsod_lightning.inference.metadata import read_header
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.ready_models import ready_model
from wsod_lightning.threads import in_threads


class Trial(NamedTuple):
    word: str
    iou: float | None  # None for a word that is absent
    ignoring: float | None  # the IoU of the map without a word
    marked: float  # the share of the photo


class Question(NamedTuple):
    photo: Path
    masks: dict[str, Path]
    absent: list[str]


def questions(dataset: Path, absent: int) -> list[Question]:
    masks = {folder.name: list_files(folder) for folder in sorted((dataset / "by-word").iterdir())}
    samples = find_samples(dataset, depth=False)
    present = read_labels(dataset / "labels.csv", [sample.name for sample in samples])
    return [
        Question(
            sample.image,
            {word: files[sample.name] for word, files in masks.items() if sample.name in files},
            random.Random(sample.name).sample([word for word in masks if word not in present[sample.name]], absent),
        )
        for sample in samples
    ]


def answer(predictor: Predictor, question: Question) -> list[Trial]:
    shot, words = predictor.read(question.photo), [*question.masks, *question.absent]
    unprompted = predictor.alpha(shot, predictor.logits([shot.network_input])[0]) >= SOLID
    trials = []
    for word, logits in zip(words, predictor.word_logits([shot.network_input], [words])[0], strict=True):
        found = predictor.alpha(shot, logits) >= SOLID
        truth = read_mask(question.masks[word]) >= SOLID if word in question.masks else None
        trials.append(Trial(word, iou(found, truth), iou(unprompted, truth), found.mean()))
    return trials


def iou(found: np.ndarray, truth: np.ndarray | None) -> float | None:
    return None if truth is None else (found & truth).sum() / (found | truth).sum()


def row(title: str, trials: list[Trial]) -> list[object]:
    def mean(values: list, form: str) -> str:
        return format(fmean(values), form) if values else "-"

    pairs, absent = ([trial for trial in trials if (trial.iou is None) == kind] for kind in (False, True))
    return [
        *(title, len(pairs), mean([pair.iou for pair in pairs], ".3f"), mean([pair.ignoring for pair in pairs], ".3f")),
        *(len(absent), mean([trial.marked < 0.01 for trial in absent], ".1%")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path, help="a .safetensors file (default: the ready model)")
    parser.add_argument("--absent", type=int, default=5, help="words drawn for each photo from those that it lacks")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth photo")
    parser.add_argument("--exact", action="store_true")
    args = parser.parse_args()

    with safe_open(model := args.model or ready_model(), framework="numpy") as file:
        vocabulary = set(read_header(file.metadata(), model)["network"]["csel"]["vocabulary"])
    work = partial(answer, Predictor.load(model, exact=args.exact))
    answers = in_threads(work, questions(args.dataset, args.absent)[:: args.every], "Asking", most=1)
    trials = [trial for each in answers for trial in each]
    print_table(
        ["words", "pairs", "mean IoU", "ignoring the word", "absent words", "of them, under 1% marked"],
        [
            row("all", trials),
            row("in the training vocabulary", [trial for trial in trials if trial.word in vocabulary]),
            row("outside it", [trial for trial in trials if trial.word not in vocabulary]),
        ],
    )


if __name__ == "__main__":
    main()
