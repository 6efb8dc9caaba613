"""From the `data` settings to files. It imports no torch, so that a mistake is reported at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig

from wsod_lightning.cache import digest
from wsod_lightning.data.folders import Sample, find_masks, find_samples, find_table, require
from wsod_lightning.data.tables import read_labels
from wsod_lightning.errors import WsodError

_DEMO = "To see it work without a dataset, run `make demo` or `python -m wsod_lightning +experiment=demo`."


@dataclass(frozen=True)
class Folders:
    train: list[Path]
    test: list[Path]
    val: Path | None = None
    audit: Path | None = None
    labels: Path | None = None

    @classmethod
    def from_settings(cls, data: DictConfig) -> "Folders":
        train, test = _paths(data.train), _paths(data.test)
        if data.splits and (data.root is not None or not train):
            root = Path(str(data.root or "datasets")).expanduser()
            wanted = {role: [root / name for name in data.splits[role]] for role in ("train", "test")}
            train, test = train or wanted["train"], test if data.test is not None else wanted["test"]
            if missing := [path for path in train + test if path.parent == root and not path.is_dir()]:
                raise WsodError(
                    f"This experiment needs {', '.join(path.name for path in missing)} in {root.resolve()}.\n"
                    f"{data.splits.source}\nPut each in a folder of that name there, or give their parent folder as "
                    f"data.root=DIR, or train on your own images with data.train=DIR.\n{_DEMO}"
                )
        single = {key: Path(str(data[key])).expanduser() for key in ("val", "audit", "labels") if data[key] is not None}
        return cls(train, test, **single)

    def refuse_as_output(self, *outputs: Path) -> None:
        for folder in [*self.train, *self.test, *filter(None, [self.val, self.audit])]:
            for output in outputs:
                if output.resolve().is_relative_to(folder.resolve()):
                    raise WsodError(
                        f"The run would write {output} inside its input {folder}. "
                        "Set run_dir and cache_dir to folders outside the data."
                    )


@dataclass(frozen=True)
class ScoredSet:
    samples: list[Sample]
    masks: list[Path]

    @classmethod
    def find(cls, folder: Path, depth: bool) -> "ScoredSet":
        samples, masks = find_samples(folder, depth=depth), find_masks(folder)
        if masks == {sample.name: sample.image for sample in samples}:
            raise WsodError(f"{folder} has no masks to score against. Put its photos in RGB/ and their masks in GT/.")
        require(masks, {sample.name: sample.image for sample in samples}, "photo", folder)
        return cls(samples, list(require([sample.name for sample in samples], masks, "mask", folder).values()))


@dataclass(frozen=True)
class Sources:
    training: list[Sample]
    categories: dict[str, str]  # by name, for the training images that have a table
    audit: dict[str, Path]
    validation: ScoredSet | None
    tests: dict[str, ScoredSet]
    prefixed: bool  # with several training folders, each name begins with its folder's

    def own_name(self, sample: Sample) -> str:
        return sample.name.partition("/")[2] if self.prefixed else sample.name

    @classmethod
    def find(cls, folders: Folders, depth: bool, limit: int | None, need_table: bool) -> "Sources":
        if not folders.train:
            raise WsodError(f"There is nothing to train on. Give a folder of images as data.train=DIR.\n{_DEMO}")
        if limit is not None and (not isinstance(limit, int) or limit < 1):
            raise WsodError(f"data.limit is a number of images, 1 or more, not {limit}.")
        masks = find_masks(folders.audit) if folders.audit else {}
        found = [
            (label, folder, sample)
            for label, folder in _by_name(folders.train).items()
            for sample in find_samples(folder, depth=depth)
        ]
        if folders.audit:
            require(masks, {sample.name: sample.image for *_, sample in found}, "training image", folders.train[0])
        audited = Counter(sample.name for *_, sample in found if sample.name in masks)
        if twins := [name for name, count in audited.items() if count > 1]:
            raise WsodError(f"The audit mask {twins[0]} fits images in several training folders. Rename one image.")
        # Ordered by a hash, so that a part of a set sorted by category still has many categories.
        ranked = sorted(found, key=lambda entry: (entry[2].name not in masks, digest(entry[2].name)))
        chosen = set(ranked[:limit])

        training: list[Sample] = []
        categories: dict[str, str] = {}
        audit: dict[str, Path] = {}
        for label, folder in _by_name(folders.train).items():
            samples = [entry[2] for entry in found if entry[1] == folder and entry in chosen]
            prefix = f"{label}/" if len(folders.train) > 1 else ""
            training += [replace(sample, name=prefix + sample.name) for sample in samples]
            audit |= {prefix + sample.name: masks[sample.name] for sample in samples if sample.name in masks}
            if table := folders.labels or find_table(folder):
                names = [sample.name for sample in samples]
                categories |= _read_categories(table, names, prefix, spans_folders=folders.labels is not None)
            elif need_table:
                raise WsodError(
                    f"{folder} has no labels.csv, and each image needs a category. Write one (image,category), or run "
                    f"`wsod label {folder} --out labels.csv` and add data.labels=labels.csv."
                )
        validation = ScoredSet.find(folders.val, depth) if folders.val else None
        tests = {name: ScoredSet.find(folder, depth) for name, folder in _by_name(folders.test).items()}
        return cls(training, categories, audit, validation, tests, prefixed=len(folders.train) > 1)


def _read_categories(table: Path, names: Sequence[str], prefix: str, spans_folders: bool) -> dict[str, str]:
    """One table for several folders names each image as the run does, with its folder first."""
    if spans_folders:
        return read_labels(table, [prefix + name for name in names])
    return {prefix + name: category for name, category in read_labels(table, names).items()}


def _paths(value: Any) -> list[Path]:
    values = value if isinstance(value, ListConfig | list) else [] if value is None else [value]
    return [Path(str(item)).expanduser() for item in values]


def _by_name(folders: Iterable[Path]) -> dict[str, Path]:
    named = [(folder.name if folder.name not in ("", "..") else folder.resolve().name, folder) for folder in folders]
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise WsodError(
                f"{count} of the folders are called {name}, so their results would mix. Rename or link one."
            )
    return dict(named)
