"""`data.corrected`: the one door by which masks that a person drew or checked reach weakly supervised training."""

import filecmp
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from wsod_lightning.annotation.dataset import RECORD, open_dataset
from wsod_lightning.annotation.decisions import DECISIONS, Key, apply_decisions, read_decisions
from wsod_lightning.annotation.ledger import STATE
from wsod_lightning.annotation.masks import changed_photos
from wsod_lightning.data.files import first_few
from wsod_lightning.data.folders import Sample, find_masks
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.words import word_folder
from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.records import DIGEST_LENGTH, files_digest

log = logging.getLogger(__name__)

Words = Mapping[str, tuple[str, ...]]  # of each photo
Photos = Mapping[str, Sequence[Sample]]  # the training photos that a name may mean


@dataclass(frozen=True)
class Corrections:
    """Keys name a photo as the run does. In a folder of masks their word is a subfolder or "", until `applied`."""

    masks: Mapping[Key, Sequence[Path]] = field(default_factory=dict)  # several of one word are joined
    dropped: Collection[Key] = ()
    kinds: Sequence[Key] = ()  # a photo, and what was done to one of its masks
    words: Words | None = None  # those that the photos were annotated with. None for a folder of masks

    @property
    def photos(self) -> set[str]:
        return {name for name, _ in self.masks}

    def of(self, names: Collection[str]) -> Corrections:
        return replace(
            self,
            masks={key: paths for key, paths in self.masks.items() if key[0] in names},
            dropped=[key for key in self.dropped if key[0] in names],
            kinds=[key for key in self.kinds if key[0] in names],
        )

    def applied(self, words: Words) -> tuple[Corrections, dict[str, tuple[str, ...]]]:
        """With each mask under its word, and the words that are left of each photo that has any."""
        masks = self.masks if self.words is not None else _under_words(self.masks, words)
        left = {(name, word) for name in words for word in words[name]}.difference(self.dropped).union(masks)
        if not left:
            raise WsodError("data.corrected leaves nothing to train on: each mask is rejected or empty. Mend some.")
        return replace(self, masks=masks), _by_photo(left)

    def read(self, key: Key, size: tuple[int, int], object_values: Collection[int]) -> np.ndarray:
        maps = (read_mask(path, object_values) if self.words is None else read_map(path) for path in self.masks[key])
        return np.maximum.reduce([resize(each, size) for each in maps])

    def counts(self) -> dict[str, int]:
        counted = Counter(kind for _, kind in self.kinds)
        return {kind: counted[kind] for kind in ("drawn", "accepted", "rejected", "reworded")}

    def digest(self) -> str:
        masks = sorted((key, files_digest(paths)) for key, paths in self.masks.items())
        return digest([masks, sorted(self.dropped)])[:DIGEST_LENGTH]


def find_corrections(folder: Path, photos: Photos) -> Corrections:
    """Of an annotated folder or a run, or of a plain folder of masks."""
    reviewed = any((folder / part).exists() for part in (RECORD, DECISIONS, STATE))
    if not reviewed and (folder / "run.json").exists():
        raise WsodError(f"{folder} is a run that was never reviewed. Give the masks that you corrected, by themselves.")
    return _of_review(folder, photos) if reviewed else _of_masks(folder, photos)


def _of_review(folder: Path, photos: Photos) -> Corrections:
    dataset, decided = open_dataset(folder), read_decisions(folder)
    by_path = {each.image.resolve(): each.name for namesakes in photos.values() for each in namesakes}
    twins = {
        name: _namesake(each, photos) or by_path.get(each.image.resolve()) for name, each in dataset.samples.items()
    }
    names = {name: twin for name, twin in twins.items() if twin}
    if not names:
        raise WsodError(f"None of the photos of {folder} is a training photo. Give their folder as data.train.")
    if strangers := sorted({name for name, _ in decided} - names.keys()):
        log.warning(f"{folder} has decisions on photos that are not in data.train: {first_few(strangers)}.")
    if changed := changed_photos(folder, {name: photos[names[name]][0] for name, _ in decided if name in names}):
        raise WsodError(
            f"These photos have changed since they were reviewed: {first_few(changed)}. Put them back as they were, "
            "or run `wsod annotate` again with --overwrite, which withdraws the decisions on them."
        )
    if not decided:
        log.warning(f"{folder} holds no decisions, so no mask is corrected. `wsod review {folder}` makes them.")

    entries = {(names[entry.image], entry.word): entry for entry in dataset.entries if entry.image in names}
    decisions = {(names[name], word): each for (name, word), each in decided.items() if name in names}
    accepted = {key: each for key, each in decisions.items() if each.verdict == "accepted"}
    reworded = [key for key, each in accepted.items() if each.word != key[1]]
    rejected = [key for key in decisions if key not in accepted]
    # The model saw nothing of these, so there is no first label. The word may well be absent, as with --prompt.
    unseen = [key for key, entry in entries.items() if not entry.found and key not in decisions]
    if unseen:
        log.info(f"{len(unseen)} empty masks of {folder} were not reviewed, and are left out.")

    masks = apply_decisions({key: dataset.mask(entry) for key, entry in entries.items()}, decisions)
    fixed = {(name, each.word) for (name, _), each in accepted.items()}
    kinds = [(name, "drawn" if each.drawn else "accepted") for (name, _), each in accepted.items()]
    kinds += [(name, "reworded") for name, _ in reworded] + [(name, "rejected") for name, _ in rejected]
    fixed_masks = {key: paths for key, paths in masks.items() if key in fixed}
    return Corrections(fixed_masks, [*rejected, *reworded, *unseen], kinds, _by_photo(entries))


def _namesake(sample: Sample, photos: Photos) -> str | None:
    """The one training photo of this name and content. Of a photo that has moved, only the name is known."""
    namesakes = photos.get(sample.name, ())
    if sample.image.exists():
        namesakes = [each for each in namesakes if filecmp.cmp(each.image, sample.image)]
    return namesakes[0].name if len(namesakes) == 1 else None


def _of_masks(folder: Path, photos: Photos) -> Corrections:
    masks, strays = defaultdict(list), []
    for name, path in find_masks(folder).items():
        subfolder, _, photo = ("", "", name) if name in photos else name.partition("/")
        if photo not in photos:
            strays.append(path.relative_to(folder))
        elif len(photos[photo]) > 1:
            raise WsodError(f"{path} fits several training photos. Put it in a subfolder named as its photo's folder.")
        else:
            masks[photos[photo][0].name, subfolder].append(path)
    if strays:
        raise WsodError(
            f"{folder} has masks that fit no training photo: {first_few(strays)}. Name each <photo>.png or "
            "<word>/<photo>.png, as its photo is named below data.train."
        )
    return Corrections(dict(masks), kinds=[(name, "drawn") for (name, _), paths in masks.items() for _ in paths])


def _under_words(masks: Mapping[Key, Sequence[Path]], words: Words) -> dict[Key, list[Path]]:
    found: dict[Key, list[Path]] = defaultdict(list)
    for (name, subfolder), paths in masks.items():
        fitting = [word for word in words[name] if subfolder.lower() in ("", word_folder(word).lower())]
        if len(fitting) != 1:
            raise WsodError(
                f"{paths[0]} must be the mask of one of its photo's words: {', '.join(words[name])}. Put it in a "
                f"subfolder named as that word, such as {word_folder(words[name][0])}/, or mend the label table."
            )
        found[name, fitting[0]] += paths
    return dict(found)


def _by_photo(keys: Collection[Key]) -> dict[str, tuple[str, ...]]:
    words: dict[str, tuple[str, ...]] = {}
    for name, word in sorted(keys):
        words[name] = (*words.get(name, ()), word)
    return words
