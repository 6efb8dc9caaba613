"""A folder under review: its masks, least confident first, and the decision that each action leads to."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsod_lightning.annotation.dataset import Dataset, Entry
from wsod_lightning.annotation.decisions import (
    Decision,
    Key,
    decide,
    forget_old_masks,
    keep_mask,
    read_decisions,
    standing,
)
from wsod_lightning.annotation.review.changes import Action, Change, Click, Plain, Rename, Stroke
from wsod_lightning.annotation.review.exporter import Exporter
from wsod_lightning.annotation.review.lookahead import Lookahead
from wsod_lightning.annotation.review.pictures import stroked
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import image_size
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.words import one_word
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.predictor import Predictor


class Item(NamedTuple):
    sample: Sample
    word: str
    mask: Path  # before any decision
    entry: Entry | None  # None for a mask that only a decision still holds

    @property
    def key(self) -> Key:
        return self.sample.name, self.word


class Session:
    """`load` gives the model whose features the clicks use."""

    def __init__(self, dataset: Dataset, load: Callable[[], Predictor]) -> None:
        self.dataset, self.folder = dataset, dataset.folder
        decisions = read_decisions(self.folder)
        entries = {(entry.image, entry.word): entry for entry in dataset.entries}
        masks = standing({key: dataset.mask(entry) for key, entry in entries.items()}, decisions)
        self.items = [Item(dataset.samples[key[0]], key[1], mask, entries.get(key)) for key, mask in masks.items()]
        self.lookahead, self.exporter = Lookahead(load), Exporter(dataset)
        self._versions = {item.mask: _version(item.mask) for item in self.items}

    def change(self, item: Item, change: Change) -> Decision | None:
        """It is on disk when this returns."""
        seen, start = (each.decision(self.folder) if each else None for each in (change.seen, change.start))
        if not (start and start.mask) and _version(item.mask) != self._versions[item.mask]:
            raise WsodError("This mask was drawn again, and the page may show the old one. Start `wsod review` anew.")
        decision = self._outcome(item, start, change.action)
        if decision:
            decision = replace(decision, word=one_word(decision.word))
            if decision.mask and not decision.mask.is_file():
                raise WsodError(f"{decision.mask} is gone, so this cannot be done. Go back to the model's mask.")
        decide(self.folder, item.key, decision, replaces=seen)
        self.exporter.notice_change()
        return decision

    def close(self) -> None:
        self.lookahead.close()
        self.exporter.close()
        forget_old_masks(self.folder)

    def _outcome(self, item: Item, start: Decision | None, action: Action) -> Decision | None:
        word, mask, drawn = (start.word, start.mask, start.drawn) if start else (item.word, None, False)
        match action:
            case Plain(kind="restore"):
                return start
            case Plain(kind="reject"):
                return Decision("rejected", word, mask, drawn)
            case Plain(kind="accept") | Rename():
                word = action.word if isinstance(action, Rename) else word
                return Decision("accepted", word, mask or keep_mask(self.folder, read_map(item.mask)), drawn)
        before = object_in(mask or item.mask, item.sample)
        match action:
            case Click():
                after = self.lookahead.selector(item.sample).toggled(before, action.point, action.reach, action.earlier)
            case Stroke():
                after = stroked(before, action.points, action.width, action.erase)
            case _:
                after = np.zeros_like(before)
        if np.array_equal(before, after):  # which must not count as a drawn mask
            return start
        return Decision("accepted", word, keep_mask(self.folder, after * np.uint8(255)), drawn=True)


def _version(mask: Path) -> int | None:
    try:
        return mask.stat().st_mtime_ns
    except OSError:  # reported when it is shown
        return None


def object_in(mask: Path, sample: Sample) -> np.ndarray:
    """Boolean, at the photo's size."""
    return resize(read_map(mask), image_size(sample.image)) >= SOLID
