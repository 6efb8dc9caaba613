"""`wsod annotate`: from photos and their words to a folder of masks, confidences and exports."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.annotation.dataset import RECORD, SCORES, Dataset, open_dataset, save_dataset
from wsod_lightning.annotation.exports import write_exports
from wsod_lightning.annotation.formats import FORMATS
from wsod_lightning.annotation.ledger import STATE, open_ledger
from wsod_lightning.annotation.masks import MASKS, Masker
from wsod_lightning.data.files import first_few, pair_depth
from wsod_lightning.data.folders import Sample, depth_folder
from wsod_lightning.data.words import one_word
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.outputs import refuse_inside, remove_drafts


@dataclass(frozen=True)
class Request:
    source: Path  # a folder of photos, or a dataset
    photos: Mapping[str, Path]  # by name
    words: Mapping[str, Iterable[str]]  # likewise
    out: Path
    labels: Path | None = None  # the table that they came from
    depth: Path | None = None  # in place of the dataset's own
    model: Path | None = None  # None for the ready one
    formats: Sequence[str] = ()
    tagged: bool = True  # each word is known to be in its photo
    overwrite: bool = False


class Outcome(NamedTuple):
    dataset: Dataset
    kept: int  # photos that an earlier command had done
    problems: list[str]  # one for each photo that was left out


def annotate(predictor: Predictor, request: Request) -> Outcome:
    out = request.out
    words = {name: sorted(set(map(one_word, given))) for name, given in request.words.items()}
    if not predictor.hears_words and (not request.tagged or any(len(own) > 1 for own in words.values())):
        raise WsodError(f"{request.model} cannot hear a word. Leave out --model, or tag each photo with one word only.")
    maps = _depth_folder(request, predictor.uses_depth)
    depths = pair_depth(request.photos, maps) if maps else {}
    samples = {name: Sample(name, photo, depths.get(name)) for name, photo in request.photos.items()}
    earlier = open_dataset(out) if (out / STATE).is_dir() and (out / RECORD).exists() else Dataset(out, [], {})
    formats = list(dict.fromkeys([*earlier.formats, *request.formats])) or ["coco"]
    for name in formats:
        FORMATS[name].check(samples, sorted({word for own in words.values() for word in own}))
    parts = [RECORD, SCORES, MASKS, *(part for name in formats for part in FORMATS[name].PARTS)]
    inputs = [path for path in (request.source, maps, request.labels) if path]
    _refuse_overlap(out, parts, inputs, [*request.photos.values(), *depths.values()])
    _refuse_other_photos(request, earlier)

    with open_ledger(out, request.overwrite) as ledger:
        ledger.refuse_foreign(part for part in parts if not part.endswith("/"))
        remove_drafts(folder for part in [f"{STATE}/", *parts] for folder in _folders(out, part))
        masker = Masker(predictor, request.model, words, request.tagged, ledger)
        masker.settle_decisions(samples)
        entries, kept, problems = masker.draw(samples)
        if not entries:
            raise WsodError("\n  ".join(["No photo could be annotated:", *problems]))
        dataset = Dataset(out, entries, {each.image: samples[each.image] for each in entries}, request.model, formats)
        save_dataset(dataset, ledger.replacing)
        ledger.remove_others({entry.mask for entry in entries}, (MASKS,))
        write_exports(dataset, ledger, "Exporting")
    return Outcome(dataset, kept, problems)


def _depth_folder(request: Request, uses_depth: bool) -> Path | None:
    if not uses_depth:
        if request.depth:
            raise WsodError(f"This is an RGB model, and it would ignore {request.depth}. Leave out --depth.")
        return None
    if not (maps := request.depth or depth_folder(request.source)):
        raise WsodError(f"This is an RGB-D model, and {request.source} comes without depth. Give it with --depth.")
    return maps


def _refuse_overlap(out: Path, parts: Sequence[str], inputs: Sequence[Path], files: Sequence[Path]) -> None:
    """A link among the inputs may lead anywhere, so each file's own folder counts too."""
    outputs = [out / part for part in parts]
    refuse_inside([out, *outputs], [*inputs, *{path.parent for path in files}], "Choose another --out.")
    own = {path.resolve() for path in outputs}
    if inside := next((path for path in files if not own.isdisjoint(path.resolve().parents)), None):
        raise WsodError(f"{inside} lies where {out} has its own files. Choose another --out.")


def _refuse_other_photos(request: Request, earlier: Dataset) -> None:
    """Whoever annotates a second folder into the same dataset hardly means to lose the first."""
    others = [each.image for name, each in earlier.samples.items() if name not in request.words]
    if not request.overwrite and (others := [photo for photo in others if photo.exists()]):
        raise WsodError(
            f"{request.out} has masks for photos that are not among these: {first_few(others, 2)}. Put all the photos "
            "in one folder, choose another --out, or add --overwrite to drop those masks."
        )


def _folders(out: Path, part: str) -> list[Path]:
    """Those in which a part's files lie."""
    return [Path(folder) for folder, _, _ in os.walk(out / part)] if part.endswith("/") else [(out / part).parent]
