"""From the `data` settings to files. It imports no torch, so that a mistake is reported at once."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig

from wsod_lightning.cache import digest
from wsod_lightning.data.files import require
from wsod_lightning.data.folders import Sample, find_masks, find_samples, find_table, mask_folder
from wsod_lightning.data.tables import read_labels
from wsod_lightning.errors import WsodError

_DEMO = "To see it work without a dataset, run `make demo` or `python -m wsod_lightning +experiment=demo`."


@dataclass(frozen=True)
class Folders:
    train: list[Path]
    test: list[Path]
    val: list[Path] = field(default_factory=list)
    audit: Path | None = None
    labels: Path | None = None
    masks: Path | None = None
    edges: Path | None = None

    @classmethod
    def from_settings(cls, data: DictConfig) -> "Folders":
        lists = {role: _paths(data[role]) for role in ("train", "val", "test")}
        if data.root is not None and not data.splits:
            raise WsodError("data.root holds a paper's datasets, and this experiment names none. Use data.train=DIR.")
        if data.splits and (data.root is not None or not lists["train"]):
            root = Path(str(data.root or "datasets")).expanduser()
            wanted = {role: [root / name for name in data.splits.get(role, [])] for role in lists}
            lists |= {role: wanted[role] for role in lists if data[role] is None}
            if missing := [path for path in chain(*lists.values()) if path.parent == root and not path.is_dir()]:
                raise WsodError(
                    f"This experiment needs {', '.join(path.name for path in missing)} in {root.resolve()}.\n"
                    f"{data.splits.source}\nPut each in a folder of that name there, or give their parent folder as "
                    f"data.root=DIR, or train on your own images with data.train=DIR.\n{_DEMO}"
                )
        singles = [key for key in ("audit", "labels", "masks", "edges") if data[key] is not None]
        return cls(**lists, **{key: Path(str(data[key])).expanduser() for key in singles})  # type: ignore[arg-type]

    def refuse_as_output(self, *outputs: Path) -> None:
        for folder in [*self.train, *self.val, *self.test, *filter(None, [self.audit, self.masks, self.edges])]:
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

    @classmethod
    def joined(cls, folders: Sequence[Path], depth: bool) -> "ScoredSet | None":
        parts = [cls.find(folder, depth) for folder in folders]
        samples, masks = chain(*(part.samples for part in parts)), chain(*(part.masks for part in parts))
        return cls(list(samples), list(masks)) if parts else None


@dataclass(frozen=True)
class Sources:
    training: list[Sample]
    validation: ScoredSet | None
    tests: dict[str, ScoredSet]
    prefixed: bool  # with several training folders, each name begins with its folder's
    # For weak supervision, by name:
    categories: dict[str, str] = field(default_factory=dict)
    audit: dict[str, Path] = field(default_factory=dict)
    # For cmSalGAN:
    masks: list[Path] = field(default_factory=list)  # in the order of `training`
    edges: ScoredSet | None = None

    def own_name(self, sample: Sample) -> str:
        return sample.name.partition("/")[2] if self.prefixed else sample.name

    @classmethod
    def find(cls, folders: Folders, depth: bool, limit: int | None, need_table: bool) -> "Sources":
        """For weak supervision. A table may be missing unless `need_table`."""
        masks = find_masks(folders.audit) if folders.audit else {}
        parts = _training_parts(folders.train, depth, limit, audited=masks)
        categories: dict[str, str] = {}
        audit: dict[str, Path] = {}
        for part in parts:
            audit |= {part.prefix + name: masks[name] for name in part.names if name in masks}
            if table := folders.labels or find_table(part.folder):
                categories |= _read_categories(table, part.names, part.prefix, spans_folders=folders.labels is not None)
            elif need_table:
                raise WsodError(
                    f"{part.folder} has no labels.csv, and each image needs a category. Write one (image,category), "
                    f"or run `wsod label {part.folder} --out labels.csv` and add data.labels=labels.csv."
                )
        return cls._of(parts, folders, depth, categories=categories, audit=audit)

    @classmethod
    def find_supervised(cls, folders: Folders, depth: bool, limit: int | None, edge_depth: bool) -> "Sources":
        """`folders.masks` names each image as a run's pseudo_labels/ does, so with its folder if there are several."""
        parts = _training_parts(folders.train, depth, limit)
        if folders.masks:
            names = [part.prefix + name for part in parts for name in part.names]
            masks = list(require(names, find_masks(folders.masks), "mask", folders.masks).values())
        else:
            masks = [mask for part in parts for mask in part.own_masks()]
        edges = ScoredSet.find(folders.edges, edge_depth) if folders.edges else None
        return cls._of(parts, folders, depth, masks=masks, edges=edges)

    @classmethod
    def _of(cls, parts: Sequence["_Part"], folders: Folders, depth: bool, **supervision: Any) -> "Sources":
        training = [replace(sample, name=part.prefix + sample.name) for part in parts for sample in part.samples]
        validation = ScoredSet.joined(folders.val, depth)
        tests = {name: ScoredSet.find(folder, depth) for name, folder in _by_name(folders.test).items()}
        return cls(training, validation, tests, prefixed=len(parts) > 1, **supervision)


@dataclass(frozen=True)
class _Part:
    """One training folder's share of the run's images."""

    folder: Path
    prefix: str
    samples: list[Sample]

    @property
    def names(self) -> list[str]:
        return [sample.name for sample in self.samples]

    def own_masks(self) -> Iterable[Path]:
        if not mask_folder(self.folder):
            raise WsodError(
                f"{self.folder} has no masks, and cmSalGAN learns from them. Put its photos in RGB/ and their masks in "
                "GT/, or give a folder of maps, such as another run's pseudo_labels/, as data.masks=DIR."
            )
        return require(self.names, find_masks(self.folder), "mask", self.folder).values()


def _training_parts(
    folders: Sequence[Path], depth: bool, limit: int | None, audited: Collection[str] = ()
) -> list[_Part]:
    if not folders:
        raise WsodError(f"There is nothing to train on. Give a folder of images as data.train=DIR.\n{_DEMO}")
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise WsodError(f"data.limit is a number of images, 1 or more, not {limit}.")
    named = _by_name(folders)
    found = [(label, sample) for label, folder in named.items() for sample in find_samples(folder, depth=depth)]
    require(audited, {sample.name: sample.image for _, sample in found}, "training image", folders[0])
    counts = Counter(sample.name for _, sample in found if sample.name in audited)
    if twins := [name for name, count in counts.items() if count > 1]:
        raise WsodError(f"The audit mask {twins[0]} fits images in several training folders. Rename one image.")
    # Ordered by a hash, so that a part of a set sorted by category still has many categories.
    chosen = set(sorted(found, key=lambda entry: (entry[1].name not in audited, digest(entry[1].name)))[:limit])
    kept = [entry for entry in found if entry in chosen]
    return [
        _Part(folder, f"{label}/" if len(named) > 1 else "", [sample for owner, sample in kept if owner == label])
        for label, folder in named.items()
    ]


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
