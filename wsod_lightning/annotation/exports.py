"""A dataset's masks, as its review has left them, in each of its formats. Only what has changed is written again."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wsod_lightning.annotation.dataset import Dataset, open_dataset
from wsod_lightning.annotation.decisions import apply_decisions, read_decisions
from wsod_lightning.annotation.formats import FORMATS
from wsod_lightning.annotation.ledger import Ledger, open_ledger
from wsod_lightning.data.images import image_size, read_image
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.pictures import read_layout
from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.threads import PHOTO_THREADS, in_threads

_WIDELY_READ = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def export(dataset: Dataset) -> None:
    """Bring the exports up to date with the folder as it now is. A run has none."""
    if dataset.formats:
        with open_ledger(dataset.folder) as ledger:
            write_exports(open_dataset(dataset.folder), ledger)


def write_exports(dataset: Dataset, ledger: Ledger, title: str | None = None) -> None:
    """With a `title`, behind a progress bar. A photo whose masks were all rejected is left out."""
    listed = {(entry.image, entry.word): dataset.mask(entry) for entry in dataset.entries}
    kept = apply_decisions(listed, read_decisions(dataset.folder))
    # A review's new words come last, so that it changes no number of the others.
    words = {word for _, word in listed}
    classes = sorted(words) + sorted({word for _, word in kept} - words)
    numbers = {word: number for number, word in enumerate(classes)}
    photos: dict[str, dict[int, list[Path]]] = defaultdict(dict)
    for (name, word), masks in sorted(kept.items()):
        photos[name][numbers[word]] = sorted(masks)
    files = {name: name + _copy_suffix(dataset.samples[name].image) for name in photos}
    formats = [FORMATS[name] for name in dataset.formats]
    for each in formats:
        each.check(photos, classes)
    wanted = {path for each in formats for name, file in files.items() for path in each.paths(name, file)}
    ledger.remove_others(wanted, tuple(part for each in formats for part in each.PARTS if part.endswith("/")))

    def write_photo(name: str) -> str:
        photo, sources = dataset.samples[name].image, photos[name]
        stamp = _stamp(photo)
        recipe = digest([stamp, {number: [[at.name, _stamp(at)] for at in paths] for number, paths in sources.items()}])
        masks = cache(lambda: _read_masks(sources, photo))
        for each in formats:
            copy, label = each.paths(name, files[name])
            if not ledger.is_current(label, recipe):
                with ledger.replacing(dataset.folder / label, recipe) as draft:
                    draft.write_bytes(each.label(masks()))
            if not ledger.is_current(copy, stamp):
                with ledger.replacing(dataset.folder / copy, stamp) as draft:
                    _copy_upright(photo, draft)
        return recipe

    recipe = digest([files, classes, list(in_threads(write_photo, list(photos), title, PHOTO_THREADS))])
    for each in formats:
        for path, pieces in each.lists(dataset.folder, files, classes).items():
            if not ledger.is_current(path, recipe):
                with ledger.replacing(dataset.folder / path, recipe) as draft, draft.open("wb") as file:
                    file.writelines(piece.encode(errors="surrogateescape") for piece in pieces)


def _stamp(path: Path) -> str:
    try:
        stat = path.stat()
    except OSError as error:
        raise WsodError(f"Cannot read {path}: {error.strerror}. Put it back, or run `wsod annotate` again.") from error
    return f"{stat.st_size} {stat.st_mtime_ns}"


def _read_masks(sources: Mapping[int, Sequence[Path]], photo: Path) -> dict[int, np.ndarray]:
    size = image_size(photo)
    masks = {number: np.zeros(size, bool) for number in sources}
    for number, paths in sources.items():
        for path in paths:
            if (mask := read_map(path)).shape != size:
                raise WsodError(
                    f"{path} is not of the size of {photo}. If that has changed, run `wsod annotate` again."
                )
            masks[number] |= mask >= SOLID
    return masks


def _copy_suffix(photo: Path) -> str:
    return photo.suffix if photo.suffix.lower() in _WIDELY_READ else ".jpg"


def _copy_upright(photo: Path, copy: Path) -> None:
    """Some trainers heed an EXIF rotation and some do not. Some mend a photo in place, so a link would not be safe."""
    same_kind = len({Image.registered_extensions().get(path.suffix.lower()) for path in (photo, copy)}) == 1
    if same_kind and read_layout(photo).orientation in (None, 1):
        shutil.copyfile(photo, copy)
    else:
        quality: dict[str, Any] = {} if copy.suffix.lower().startswith(".tif") else {"quality": 95}
        Image.fromarray(read_image(photo)).save(copy, **quality)
