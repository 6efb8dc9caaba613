"""The model's masks in an annotated folder. Each is drawn once for its photo, words and model."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from wsod_lightning.annotation.confidence import confidence, confidence_of_absence
from wsod_lightning.annotation.dataset import Entry
from wsod_lightning.annotation.decisions import decide, read_decisions
from wsod_lightning.annotation.ledger import STATE, Journal, Ledger
from wsod_lightning.data.files import first_few
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import Photo, read_photo
from wsod_lightning.data.words import word_folder
from wsod_lightning.digests import digest, file_digest
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.pictures import encode
from wsod_lightning.inference.pipeline import Task, predict_each
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.inference.ready_models import ready_model
from wsod_lightning.inference.shots import Shot
from wsod_lightning.threads import in_threads

MASKS = "masks/"
_JOURNAL = f"{STATE}/photos.jsonl"


class _Done(NamedTuple):
    """What is remembered of a photo."""

    recipe: str
    pixels: str  # a digest that outlasts a change of the file's tags
    file: str
    scores: dict[str, tuple[float, bool]]  # by word: the confidence, and whether it was found


class Masker:
    """`words` is by photo, and they are `tagged` if each is known to be in its photo."""

    def __init__(
        self, predictor: Predictor, model: Path | None, words: Mapping[str, Sequence[str]], tagged: bool, ledger: Ledger
    ) -> None:
        self.predictor, self.words, self.tagged, self.ledger = predictor, words, tagged, ledger
        self.settings = file_digest(model or ready_model(predictor.uses_depth)), bool(predictor.refiner), tagged
        self.journal = Journal(ledger.folder / _JOURNAL)

    def settle_decisions(self, samples: Mapping[str, Sample]) -> None:
        decisions = read_decisions(self.ledger.folder)
        changed = changed_photos(self.ledger.folder, {name: samples[name] for name, _ in decisions if name in samples})
        if changed and not self.ledger.overwrite:
            raise WsodError(
                f"These photos have changed since they were reviewed: {first_few(changed)}. "
                "Put them back as they were, or add --overwrite to withdraw the decisions on them."
            )
        for key, decision in decisions.items():
            if key[0] in changed:
                decide(self.ledger.folder, key, None, decision)

    def draw(self, samples: Mapping[str, Sample]) -> tuple[list[Entry], int, list[str]]:
        """The entries, the number of photos that were already done, and why any photo is left out."""
        problems: dict[str, str] = {}
        needed: dict[str, tuple[str, str]] = {}  # the recipe, and the digest of the file

        def look_at(sample: Sample) -> None:
            try:
                file = file_digest(sample.image)
                recipe = digest(
                    [self.settings, file, sample.depth and file_digest(sample.depth), self.words[sample.name]]
                )
            except WsodError as error:
                problems[sample.name] = str(error)
                return
            done, paths = self._done(sample.name), self._paths(sample.name).values()
            if not (done and done.recipe == recipe and all(self.ledger.is_current(path, recipe) for path in paths)):
                needed[sample.name] = recipe, file

        def write(number: int, shot: Shot, logits: np.ndarray) -> None:
            recipe, file = needed[name := names[number]]
            scores = self._write(name, recipe, shot, logits)
            self.journal.put(name, _Done(recipe, _pixels(shot.photo), file, scores))

        list(in_threads(look_at, list(samples.values()), "Checking photos"))
        names = sorted(needed)
        self.ledger.refuse_foreign(path for name in names for path in self._paths(name).values())
        heard = self.words if self.predictor.hears_words else {}
        tasks = [Task(samples[name].image, samples[name].depth, heard.get(name, ())) for name in names]
        unread = predict_each(self.predictor, tasks, write)
        problems |= {names[number]: problem for number, problem in unread.items()}
        entries = [entry for name in samples if name not in problems for entry in self._entries(name)]
        return entries, len(samples.keys() - needed - problems.keys()), sorted(problems.values())

    def _write(self, name: str, recipe: str, shot: Shot, logits: np.ndarray) -> dict[str, tuple[float, bool]]:
        scores, masks = {}, self.predictor.alphas(shot, logits)
        for (word, path), mask, own in zip(self._paths(name).items(), masks, logits, strict=True):
            peak = int(mask.max())
            found = peak >= SOLID
            scores[word] = confidence(mask, own) if found or self.tagged else confidence_of_absence(own), found
            with self.ledger.replacing(self.ledger.folder / path, recipe) as draft:
                # A map of nothing but 0 and 1 would be read as black and white.
                draft.write_bytes(encode(Image.fromarray(mask if peak > 1 else np.zeros_like(mask)), draft))
        return scores

    def _entries(self, name: str) -> list[Entry]:
        paths, scores = self._paths(name), _Done(*self.journal.rows[name]).scores
        return [Entry(name, word, score, paths[word], found) for word, (score, found) in scores.items()]

    def _done(self, name: str) -> _Done | None:
        return _Done(*row) if (row := self.journal.rows.get(name)) else None

    def _paths(self, name: str) -> dict[str, str]:
        return {word: f"{MASKS}{word_folder(word)}/{name}.png" for word in self.words[name]}


def changed_photos(folder: Path, samples: Mapping[str, Sample]) -> list[str]:
    """The names that were annotated with other pixels. A decision is about the picture that was shown."""
    rows = Journal(folder / _JOURNAL).rows

    def differs(done: _Done, photo: Path) -> bool:
        try:
            return done.file != file_digest(photo) and done.pixels != _pixels(read_photo(photo))
        except WsodError:  # reported when its turn comes
            return False

    return sorted(name for name, each in samples.items() if name in rows and differs(_Done(*rows[name]), each.image))


def _pixels(photo: Photo) -> str:
    return hashlib.sha256(photo.colour.data).hexdigest()[:32]
