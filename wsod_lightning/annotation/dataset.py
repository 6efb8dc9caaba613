"""Photos with a mask for each of their words: an annotated folder, or a run with its pseudo labels."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.data.folders import Sample
from wsod_lightning.data.tables import escape_formula
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing
from wsod_lightning.records import read_record, write_record

RECORD = "dataset.json"
SCORES = "scores.csv"


class Entry(NamedTuple):
    image: str  # the photo's name: its path below the folder of photos, without the extension
    word: str
    confidence: float
    mask: str  # the model's 8-bit mask, below the dataset's folder
    found: bool = True  # False if that mask is empty


@dataclass(frozen=True)
class Dataset:
    folder: Path
    entries: Sequence[Entry]
    samples: Mapping[str, Sample]  # by name
    model: Path | None = None  # None for the ready model
    formats: Sequence[str] = ()  # those that it is exported in

    def photo(self, entry: Entry) -> Path:
        return self.samples[entry.image].image

    def depth(self, entry: Entry) -> Path | None:
        return self.samples[entry.image].depth

    def mask(self, entry: Entry) -> Path:
        return self.folder / entry.mask


def open_dataset(folder: str | Path) -> Dataset:
    """Its entries come least confident first."""
    folder = Path(folder)
    if not (folder / RECORD).is_file():
        raise WsodError(
            f"{folder} has no {RECORD}. Give the --out of `wsod annotate`, or a run. If that command was interrupted, "
            "run it again. For an older run, annotate its photos with --model."
        )
    remedy = "Delete it, and annotate again."
    record = read_record(folder / RECORD, remedy)
    try:
        return Dataset(
            folder,
            [Entry(*entry) for entry in record["entries"]],
            {name: Sample(name, folder / photo, depth and folder / depth) for name, photo, depth in record["photos"]},
            record["model"] and folder / record["model"],
            record["formats"],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise WsodError(f"{folder / RECORD} is damaged. {remedy}") from error


def save_dataset(dataset: Dataset, replacing: Callable[[Path], AbstractContextManager[Path]] = replacing) -> None:
    """Write the record that `open_dataset` reads, and scores.csv for people."""
    home = dataset.folder.resolve()

    def stored(path: Path | None) -> str | None:
        """What lies inside the folder moves with it."""
        if path is None:
            return None
        path = path.parent.resolve() / path.name  # a linked photo keeps its own extension
        return str(path.relative_to(home) if path.is_relative_to(home) else path)

    entries = sorted(dataset.entries, key=lambda entry: (entry.confidence, entry))
    photos = [(name, stored(each.image), stored(each.depth)) for name, each in dataset.samples.items()]
    with replacing(dataset.folder / RECORD) as draft:
        record = {"model": stored(dataset.model), "formats": list(dataset.formats), "photos": photos}
        write_record(draft, record | {"entries": entries})
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["image", "category", "confidence"])
    for entry in entries:
        image = dataset.samples[entry.image].file_name
        writer.writerow([escape_formula(image), escape_formula(entry.word), f"{entry.confidence:.4f}"])
    text = table.getvalue()
    with replacing(dataset.folder / SCORES) as draft:  # without a BOM, Excel shows accented names garbled
        draft.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))
