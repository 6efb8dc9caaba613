"""What the user gives: runs, folders of saved maps and masks, gathered into one table and each dataset's files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.data.files import first_few, list_files, pair_depth, walk
from wsod_lightning.data.folders import MASK_FOLDERS, PHOTO_FOLDERS, depth_folder, find_child, find_masks, mask_folder
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.names import distinct, shortest_tails
from wsod_lightning.evaluation.report.runs import Run, find_runs, run_folders, subfolders
from wsod_lightning.evaluation.report.table import Dataset, Method, Table, Trial, tabulate
from wsod_lightning.records import files_digest


class Source(NamedTuple):
    label: str
    folder: Path

    @classmethod
    def parse(cls, argument: str | Path) -> "Source":
        """PATH or NAME=PATH. Either may hold `=`: the longest reading that is a folder wins."""
        text = str(argument)
        for start in [0, *(at + 1 for at, character in enumerate(text) if character == "=")]:
            if os.path.isdir(path := os.path.expanduser(text[start:])):  # noqa: PTH111, PTH112 (these never raise)
                return cls(text[: max(start - 1, 0)].strip(), Path(os.path.abspath(path)))  # noqa: PTH100 (keeps links)
        raise WsodError(f"{text} is not a folder. Give a folder as PATH or NAME=PATH.")


@dataclass
class Files:
    """A dataset's files by name."""

    folder: Path
    masks: dict[str, Path]
    photos: dict[str, Path] = field(default_factory=dict)
    depths: dict[str, Path] = field(default_factory=dict)
    given: bool = False  # by --masks


def gather(sources: Sequence[Source], masks: Sequence[Source]) -> tuple[Table, dict[Dataset, Files]]:
    """Rows are in the order of `sources`. The trials of saved maps have no metrics yet."""
    notes: list[str] = []
    runs: list[Run] = []
    saved: list[Source] = []
    order: dict[Path, int] = {}
    for source in dict.fromkeys(sources):
        if run_folders(source.folder):
            runs += (found := find_runs(source.folder, notes, source.label))
            folders = [run.folder for run in found]
        elif any(walk(source.folder)):
            saved.append(source)
            folders = [source.folder]
        else:
            raise WsodError(f"{source.folder} holds neither a run nor maps. Give a run_dir, or a folder of maps.")
        for folder in folders:
            order.setdefault(folder, len(order))
    if not runs and not saved:
        raise WsodError("\n  ".join(["There is no finished run to report.", *notes]))

    table = tabulate(runs)
    table.notes = notes + table.notes
    files = _find_files(table, masks)
    places = {method: min(order[run.folder] for run in method.runs) for method in table.methods}
    places |= {method: order[folder] for method, folder in _saved_methods(saved, files, table.notes).items()}
    table.methods = sorted(places, key=places.__getitem__)
    for method, name in zip(table.methods, distinct([method.name for method in table.methods]), strict=True):
        method.name = name

    for dataset in [each for each in files if not any(each in method.trials for method in table.methods)]:
        table.notes.append(f"No method has maps for all the masks in {files.pop(dataset).folder}, so it has no column.")
        table.datasets.remove(dataset)
    table.title_datasets()
    table.notes += table.caveats()
    if table.datasets and (untested := [method.name for method in table.methods if not method.trials]):
        table.notes.append(f"These have no figures, because they were run without data.test: {'; '.join(untested)}.")
    return table, files


def _find_files(table: Table, masks: Sequence[Source]) -> dict[Dataset, Files]:
    """A run's test set is known by its masks' content, wherever it lies now. Other masks become new datasets."""
    files: dict[Dataset, Files] = {}
    for label, (name, folder, found) in ((each.label, dataset) for each in masks for dataset in _given_datasets(each)):
        content = files_digest(found.values())
        same = [dataset for dataset in table.datasets if dataset.masks_digest == content]
        same = [each for each in same if folder in each.folders] or [each for each in same if each.name == name] or same
        if not (dataset := next((each for each in same if each not in files or each.name == name), None)):
            table.datasets.append(dataset := Dataset(name, content, [folder]))
        dataset.name = label or dataset.name
        files[dataset] = Files(folder, found, given=True)
    table.title_datasets()
    for dataset in table.datasets:
        if dataset not in files and (own := _own_files(dataset)):
            files[dataset] = own
        if dataset in files:
            table.notes += _add_pictures(files[dataset])
        else:
            table.notes.append(
                f"The masks of {dataset.title} have moved or changed since the runs were tested"
                f"{f' (they were in {first_few(dataset.folders)})' if dataset.folders else ''}. The runs' figures "
                "stand, but there are no curves or pictures. Give the dataset with --masks."
            )
    return {dataset: files[dataset] for dataset in table.datasets if dataset in files}


def _given_datasets(source: Source) -> Iterator[tuple[str, Path, dict[str, Path]]]:
    """(name, folder, masks) of a dataset, a plain folder of masks, or each subfolder of a folder of these."""
    label, folder = source
    named_as_masks = folder.name.lower() in MASK_FOLDERS
    plain = any(path.parent == folder for path in walk(folder)) or not subfolders(folder)
    if mask_folder(folder) or find_child(folder, PHOTO_FOLDERS):
        yield label or folder.name, folder, find_masks(folder)
    elif named_as_masks and find_child(folder.parent, PHOTO_FOLDERS):
        yield label or folder.parent.name, folder.parent, list_files(folder)
    elif plain or label:
        yield label or (folder.parent if named_as_masks else folder).name, folder, find_masks(folder)
    else:
        for child in subfolders(folder):
            yield child.name, child, find_masks(child)


def _own_files(dataset: Dataset) -> Files | None:
    for folder in dataset.folders:
        try:
            if files_digest((masks := find_masks(folder)).values()) == dataset.masks_digest:
                return Files(folder, masks)
        except WsodError:
            continue  # another run may know where it is now
    return None


def _add_pictures(files: Files) -> Iterator[str]:
    """Photos and depth only illustrate, so a report goes on without them."""
    try:
        if photos := find_child(files.folder, PHOTO_FOLDERS):
            files.photos = list_files(photos)
        if depths := depth_folder(files.folder):
            files.depths = pair_depth(files.masks, depths)
    except WsodError as error:
        yield f"Some photos or depth maps are not shown. {error}"


def _saved_methods(saved: Sequence[Source], files: dict[Dataset, Files], notes: list[str]) -> dict[Method, Path]:
    """Each method with its first folder. Folders that were given one name are its seeds."""
    datasets = {dataset.name.casefold() for dataset in files}
    # In DSS/ECSSD, it is the parent that names the method.
    homes = [folder.parent if folder.name.casefold() in datasets else folder for _, folder in saved]
    folders = defaultdict(list)
    for (label, folder), tail in zip(saved, shortest_tails(homes), strict=True):
        folders[label or tail].append(folder)
    methods = {}
    for name, seeds in folders.items():
        methods[method := Method(name)] = seeds[0]
        for folder in seeds:
            for dataset, maps in _match(folder, files, notes).items():
                method.trials.setdefault(dataset, []).append(Trial(maps, {}))
    return methods


def _match(folder: Path, files: dict[Dataset, Files], notes: list[str]) -> dict[Dataset, Path]:
    """The folder of maps for each dataset that has all its maps in `folder`."""
    if not files:
        raise WsodError(f"There are no masks to score the maps in {folder} against. Give them with --masks.")

    def called(path: Path) -> list[Dataset]:
        name = path.name.casefold()
        return [each for each in files if name == each.name.casefold()] or [
            each for each in files if name == files[each].folder.name.casefold()
        ]

    # Benchmarks number their files alike, so only a lone folder is matched by its files' names.
    parts = {child: called(child) for child in subfolders(folder) if any(walk(child))}
    if not any(parts.values()):
        parts = {folder: called(folder) or list(files)}
    matched, problems = {}, []
    for part, candidates in parts.items():
        try:
            matched[_choose(part, {dataset: files[dataset] for dataset in candidates})] = part
        except WsodError as error:
            problems.append(str(error))
    if not matched:
        raise WsodError("\n  ".join(problems))
    notes += problems
    return matched


def _choose(folder: Path, candidates: dict[Dataset, Files]) -> Dataset:
    if not candidates:
        raise WsodError(f"{folder} is not scored: no dataset has that name. Give it as --masks {folder.name}=DIR.")
    maps = list_files(folder)
    missing = {dataset: [name for name in files.masks if name not in maps] for dataset, files in candidates.items()}
    complete = [dataset for dataset in candidates if not missing[dataset]]
    if len(namesakes := {dataset.name for dataset in complete}) == 1:
        complete = [dataset for dataset in complete if candidates[dataset].given] or complete
    if len(complete) == 1:
        return complete[0]
    if complete:
        remedy = "Give the right one with --masks" if len(namesakes) == 1 else "Name their folder as the right one"
        raise WsodError(f"{folder} is not scored: its maps fit {first_few(each.title for each in complete)}. {remedy}.")
    closest = min(candidates, key=lambda dataset: len(missing[dataset]) / len(candidates[dataset].masks))
    raise WsodError(
        f"{folder} is not scored: it has no map for {len(missing[closest])} of the {len(candidates[closest].masks)} "
        f"masks of {closest.title} ({first_few(missing[closest])}). Add them, each named as its mask, or give the "
        "maps' own dataset with --masks."
    )
