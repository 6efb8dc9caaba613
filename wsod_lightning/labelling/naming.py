"""Categories for a folder with no table: from file names, else from folder names, else from a model."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from wsod_lightning.data.folders import Sample
from wsod_lightning.data.tables import Label

if TYPE_CHECKING:
    from timm.data import ImageNetInfo

Labeller = Callable[[Sequence[Sample]], list[Label]]

_WORDNET_ID = re.compile(r"n\d{8}(?!\d)")
_DATE = re.compile(r"(?<!\d)(19|20)\d\d|\d{6}|\d\d?[-_.]\d\d?[-_.]\d\d")
_CAMERA_FOLDER = re.compile(r"[1-9]\d\d[A-Z\d_]{5}")  # 100APPLE, 101_FUJI
_PHONE_FOLDER = re.compile(r"\bDCIM/Camera\b", re.IGNORECASE)  # elsewhere a camera is a category
_NUMBERING = re.compile(r"^\d+[-_. ]+")  # 012.zebra
# A name made of these words, numbers and single letters says how photos are filed, not what they show.
_FILING_WORD = re.compile(
    r"""[a-z] | (train|test)(ing|set|val)? | val(id|idation)? | eval | dev | un(sorted|labell?ed|known|titled)
    | (image|img|photo|picture|pic|frame|file|sample|screenshot|download|upload|export|import|original|other)s?
    | (data)?sets? | data | batch | part | split | fold(er)? | class | category | group | scene | session | shoot | day
    | dcim | camera\ (roll|uploads) | album | backup | copy | raw | rgb | colou?r | jpe?g | png | jpegimages
    | new | old | my | all | misc | te?mp | inputs? | holidays? | vacation | trip
    | january | february | march | april | may | june | july | august | september | october | november | december""",
    re.VERBOSE,
)


def name_samples(samples: Sequence[Sample], labeller: Labeller) -> list[Label]:
    """One label for each sample, in order. `labeller` sees only those that their paths do not name."""
    labels = [label_from_path(sample.name) for sample in samples]
    unnamed = [sample for sample, label in zip(samples, labels, strict=True) if label is None]
    guesses = iter(labeller(unnamed) if unnamed else [])
    return [label or next(guesses) for label in labels]


def label_from_path(name: str) -> Label | None:
    *folders, file_name = _PHONE_FOLDER.sub("DCIM", name).split("/")
    if category := _wordnet_lemma(file_name):
        return Label(name, category, None, "file name")
    if category := next(filter(None, map(_folder_category, folders)), None):
        return Label(name, category, None, "folder")
    return None


def _folder_category(folder: str) -> str | None:
    if _WORDNET_ID.match(folder):
        return _wordnet_lemma(folder)
    if _DATE.search(folder) or _CAMERA_FOLDER.fullmatch(folder):
        return None
    category = " ".join(_NUMBERING.sub("", folder).replace("_", " ").lower().split())
    words = re.findall(r"[^\W\d]+", category)
    names_nothing = _FILING_WORD.fullmatch(category) or all(map(_FILING_WORD.fullmatch, words))
    return None if names_nothing else category


def _wordnet_lemma(text: str) -> str | None:
    if not (found := _WORDNET_ID.match(text)):
        return None
    try:
        return _imagenet().label_name_to_description(found[0]).split(",")[0].lower()
    except KeyError:  # it only looks like an id
        return None


@cache
def _imagenet() -> ImageNetInfo:
    from timm.data import ImageNetInfo  # it imports torch

    return ImageNetInfo("imagenet-22k")
