"""From the `data` settings to files. It imports no torch, so that a mistake is reported at once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from wsod_lightning.data.files import require
from wsod_lightning.data.folders import Sample, find_child, find_masks, find_samples, find_table, mask_folder
from wsod_lightning.data.tables import read_labels
from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.ready_models import ready_model
from wsod_lightning.runs.corrections import Corrections, find_corrections
from wsod_lightning.runs.settings import CmSalGanSettings, Data, Folders, WeakSupervision

log = logging.getLogger(__name__)

_DEMO = "To see it work without a dataset, run `make demo` or `python -m wsod_lightning +experiment=demo`."
Shares = dict[Path, dict[str, Sample]]  # each folder's share of the run's images, by their names within it
_NAMESAKES = [{"dut", "dut-rgbd", "dutlf-depth"}, {"nju2k", "njud"}, {"stere", "stereo"}]  # as downloads call them


@dataclass(frozen=True)
class ScoredSet:
    samples: list[Sample]
    masks: list[Path]

    @classmethod
    def find(cls, folders: Iterable[Path], depth: bool, initial: bool = False) -> ScoredSet:
        found = cls([], [])
        for folder in folders:
            samples, masks = find_samples(folder, depth=depth, initial=initial), find_masks(folder)
            photos = {sample.name: sample.image for sample in samples}
            if masks == photos:
                raise WsodError(
                    f"{folder} has no masks to score against. Put its photos in RGB/ and their masks in GT/."
                )
            require(masks, photos, "photo", folder)
            found.samples.extend(samples)
            found.masks.extend(require(photos, masks, "mask", folder).values())
        return found


@dataclass(frozen=True)
class Datasets:
    """A run's files. With several training folders, each image's name begins with its folder's."""

    training: list[Sample]
    validation: ScoredSet | None
    tests: dict[str, ScoredSet]
    # For weak supervision, by name:
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    audit: dict[str, Path] = field(default_factory=dict)
    corrections: Corrections = field(default_factory=Corrections)
    model: Path | None = None  # to start from
    # For cmSalGAN:
    masks: list[Path] = field(default_factory=list)  # in the order of `training`
    edges: ScoredSet | None = None


def paths(folders: Folders) -> list[Path]:
    values = folders if isinstance(folders, list) else [] if folders is None else [folders]
    return [Path(str(value)).expanduser() for value in values]


def input_folders(data: Data) -> list[Path]:
    roles = "train", "val", "test", "audit", "corrected", "masks", "edges"
    return [path for role in roles for path in paths(vars(data).get(role))]


def with_splits(data: Data) -> Data:
    """With the paper's datasets below `data.root`, unless the user brings their own."""
    if data.root is not None and not data.splits:
        raise WsodError("data.root holds a paper's datasets, and this experiment names none. Use data.train=DIR.")
    if data.splits and (data.root is not None or not data.train):
        root = Path(data.root or "datasets").expanduser()
        wanted = {role: data.splits.get(role, []) for role in ("train", "val", "test") if vars(data)[role] is None}
        found = {name: _split_folder(root, name) for names in wanted.values() for name in names}
        if missing := [name for name, folder in found.items() if folder is None]:
            raise WsodError(
                f"This experiment needs {', '.join(missing)} in {root.resolve()}.\n{data.splits['source']}\n"
                "Put each in a folder of that name there, or give their parent folder as data.root=DIR, or train on "
                f"your own images with data.train=DIR.\n{_DEMO}"
            )
        splits: dict[str, Folders] = {role: [str(found[name]) for name in wanted[role]] for role in wanted}
        data = replace(data, **splits)
    if not (data.train or vars(data).get("scenes")):
        raise WsodError(f"There is nothing to train on. Give a folder of images as data.train=DIR.\n{_DEMO}")
    return data


def weakly_labelled(settings: WeakSupervision, every_initial: bool = False) -> Datasets:
    """`every_initial` is for a run of version 1, whose identity took in each initial/ folder, used or not."""
    data, initial = settings.data, every_initial or settings.initial_labels.get("use_provided", False)
    masks = find_masks(*paths(data.audit)) if data.audit else {}
    folders = _training_folders(data, data.depth, masks, initial)
    audit = {each.name: masks[name] for names in folders.values() for name, each in names.items() if name in masks}
    corrections = find_corrections(paths(data.corrected)[0], _by_any_name(folders)) if data.corrected else Corrections()
    folders = _limited(folders, data.limit, {*audit, *corrections.photos})
    chosen = {sample.name for names in folders.values() for sample in names.values()}
    audit, corrections = {name: path for name, path in audit.items() if name in chosen}, corrections.of(chosen)
    categories: dict[str, tuple[str, ...]] = {}
    for folder, names in folders.items():
        if data.labels:  # one table for all folders names each image as the run does
            categories |= read_labels(Path(data.labels).expanduser(), [sample.name for sample in names.values()])
        elif table := find_table(folder):
            categories |= {names[name].name: words for name, words in read_labels(table, list(names)).items()}
        else:
            annotated = corrections.words or {}
            categories |= {each.name: annotated[each.name] for each in names.values() if each.name in annotated}
            if not (settings.labeller or all(each.name in annotated for each in names.values())):
                raise WsodError(
                    f"{folder} has no labels.csv, and each image needs a category. Write one (image,category), "
                    f"or run `wsod label {folder} --out labels.csv` and add data.labels=labels.csv."
                )
    files = _datasets(data, data.depth, folders, every_initial)
    return replace(files, categories=categories, audit=audit, corrections=corrections, model=_model(settings))


def with_corrections(files: Datasets) -> Datasets:
    """Once each image has its words: less what was rejected, and with the words as they were corrected."""
    corrections, categories = files.corrections.applied(files.categories)
    training = [sample for sample in files.training if sample.name in categories]
    return replace(files, training=training, categories=categories, corrections=corrections)


def with_masks(settings: CmSalGanSettings, every_initial: bool = False) -> Datasets:
    """`data.masks` names each image as a run's pseudo_labels/ does."""
    data, gan = settings.data, settings.cmsalgan
    folders = _limited(_training_folders(data, gan.streams != "rgb", initial=every_initial), data.limit)
    masks: list[Path] = []
    for folder, names in folders.items():
        if data.masks:
            (given,) = paths(data.masks)
            masks += require((sample.name for sample in names.values()), find_masks(given), "mask", given).values()
        elif mask_folder(folder):
            masks += require(names, find_masks(folder), "mask", folder).values()
        else:
            raise WsodError(
                f"{folder} has no masks, and cmSalGAN learns from them. Put its photos in RGB/ and their masks in "
                "GT/, or give a folder of maps, such as another run's pseudo_labels/, as data.masks=DIR."
            )
    if data.edges and not gan.edge:  # no error, so that one command can sweep over cmsalgan.edge
        log.warning(f"With cmsalgan.edge=false, {data.edges} is not used.")
    edges = (
        ScoredSet.find(paths(data.edges), gan.streams == "depth", every_initial) if data.edges and gan.edge else None
    )
    return replace(_datasets(data, gan.streams != "rgb", folders, every_initial), masks=masks, edges=edges)


def by_name(folders: Folders) -> dict[str, Path]:
    named = [(path.name if path.name not in ("", "..") else path.resolve().name, path) for path in paths(folders)]
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise WsodError(
                f"{count} of the folders are called {name}, so their results would mix. Rename or link one."
            )
    return dict(named)


def _model(settings: WeakSupervision) -> Path | None:
    if settings.init == "ready":
        return ready_model(settings.data.depth)
    for path in paths(settings.init):
        if not (path.is_file() and path.suffix.lower() == ".safetensors"):
            raise WsodError(f"init={path} is no .safetensors file. Give a run's model.safetensors, or init=ready.")
        return path
    return None


def _datasets(data: Data, depth: bool, folders: Shares, initial: bool) -> Datasets:
    return Datasets(
        [sample for names in folders.values() for sample in names.values()],
        ScoredSet.find(paths(data.val), depth, initial) if data.val else None,
        {name: ScoredSet.find([folder], depth, initial) for name, folder in by_name(data.test).items()},
    )


def _training_folders(data: Data, depth: bool, audited: Collection[str] = (), initial: bool = False) -> Shares:
    named = by_name(data.train)
    found = [(label, each) for label in named for each in find_samples(named[label], depth=depth, initial=initial)]
    require(audited, {sample.name: sample.image for _, sample in found}, "training image", paths(data.train)[0])
    counts = Counter(sample.name for _, sample in found if sample.name in audited)
    if twins := [name for name, count in counts.items() if count > 1]:
        raise WsodError(f"The audit mask {twins[0]} fits images in several training folders. Rename one image.")
    folders: Shares = {folder: {} for folder in named.values()}
    for label, sample in found:
        folders[named[label]][sample.name] = (
            replace(sample, name=f"{label}/{sample.name}") if len(named) > 1 else sample
        )
    return folders


def _limited(folders: Shares, limit: int | None, first: Collection[str] = ()) -> Shares:
    # Ordered by a hash, so that a part of a set sorted by category still has many categories.
    ranks = {each.name: (each.name not in first, digest(name)) for at in folders.values() for name, each in at.items()}
    chosen = set(sorted(ranks, key=ranks.__getitem__)[:limit])
    return {at: {name: each for name, each in names.items() if each.name in chosen} for at, names in folders.items()}


def _by_any_name(folders: Shares) -> dict[str, list[Sample]]:
    """By the name within its folder, and by the run's."""
    photos = defaultdict(list)
    for names in folders.values():
        for name, sample in names.items():
            for alias in {name, sample.name}:
                photos[alias].append(sample)
    return dict(photos)


def _split_folder(root: Path, name: str) -> Path | None:
    if (root / name).is_dir() or not root.is_dir():
        return root / name if root.is_dir() else None
    return find_child(root, next((names for names in _NAMESAKES if name.lower() in names), {name.lower()}))
