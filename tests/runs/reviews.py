"""An annotated folder `dataset` of the scenes in `photos`, and decisions on it, without a model or a page."""

from pathlib import Path

import numpy as np

from wsod_lightning.annotation.dataset import Dataset, Entry, save_dataset
from wsod_lightning.annotation.decisions import Decision, decide, keep_mask
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.images import write_png
from wsod_lightning.data.masks import read_map

FOLDER = Path("dataset")


def stripe(number):
    mask = np.zeros((96, 96), np.uint8)
    mask[:, 32 * number : 32 * number + 32] = 255
    return mask


def annotate(words, unseen=()):
    """A photo's first word gets the first stripe, and so on."""
    entries = []
    for name in words:
        for number, word in enumerate(words[name]):
            entries.append(Entry(name, word, 0.5, f"masks/{word}/{name}.png", name not in unseen))
            write_png(FOLDER / entries[-1].mask, stripe(number) * (name not in unseen))
    save_dataset(Dataset(FOLDER, entries, {sample.name: sample for sample in find_samples("photos", depth=False)}))


def review(name, listed, verdict, word=None, drawn=None):
    mask = keep_mask(FOLDER, read_map(FOLDER / f"masks/{listed}/{name}.png") if drawn is None else drawn)
    decide(FOLDER, (name, listed), Decision(verdict, word or listed, mask, drawn is not None))
