"""The columns of a report: the runs' test sets, which are known by their content, and those of `--masks`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.data.files import list_files, walk
from wsod_lightning.data.folders import MASK_FOLDERS, PHOTO_FOLDERS, find_child, find_masks
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.names import distinct, shortest_tails
from wsod_lightning.evaluation.report.runs import RecordedTest, Run, subfolders
from wsod_lightning.records import DIGEST_LENGTH, files_digest


class NamedFolder(NamedTuple):
    folder: Path
    label: str = ""

    @classmethod
    def parse(cls, argument: str | Path) -> NamedFolder:
        """PATH or NAME=PATH. Either may hold `=`: the longest reading that is a folder wins."""
        text = str(argument)
        for start in [0, *(at + 1 for at, character in enumerate(text) if character == "=")]:
            if os.path.isdir(path := os.path.expanduser(text[start:])):  # noqa: PTH111, PTH112 (these never raise)
                return cls(Path(os.path.abspath(path)), text[: max(start - 1, 0)].strip())  # noqa: PTH100 (keeps links)
        raise WsodError(f"{text} is not a folder. Give a folder as PATH or NAME=PATH.")


@dataclass(eq=False)
class Dataset:
    name: str
    folder: Path
    masks_digest: str
    object_values: Sequence[int] = ()
    masks: dict[str, Path] = field(default_factory=dict)  # empty if they have moved or changed
    inputs_digests: dict[bool, str] = field(default_factory=dict)  # of what runs without and with depth have read
    given: bool = False  # by --masks
    title: str = ""  # its name, with more if another dataset has that name too


def add_test_set(datasets: list[Dataset], run: Run, test: RecordedTest) -> Dataset:
    """The run's test set among `datasets`, which gain it if it is new. RGB and RGB-D runs share one."""
    inputs, masks = test.files_digest[:-DIGEST_LENGTH], test.files_digest[-DIGEST_LENGTH:]
    for dataset in datasets:
        same_masks = (dataset.name, dataset.masks_digest, dataset.object_values) == (
            test.name,
            masks,
            run.object_values,
        )
        if same_masks and dataset.inputs_digests.setdefault(run.reads_depth, inputs) == inputs:
            break
    else:
        dataset = Dataset(test.name, test.folder, masks, run.object_values, inputs_digests={run.reads_depth: inputs})
        datasets.append(dataset)
    with suppress(WsodError):  # another run, or --masks, may know where they are now
        if not dataset.masks and files_digest((found := find_masks(test.folder)).values()) == masks:
            dataset.folder, dataset.masks = test.folder, found
    return dataset


def add_masks(datasets: list[Dataset], given: NamedFolder) -> None:
    """Those of `--masks`: a test set that is among `datasets`, wherever it lies now, or else a new one."""
    for name, folder, masks in _find_datasets(given):
        name, content = given.label or name, files_digest(masks.values())
        same = [each for each in datasets if each.masks_digest == content and (each.name == name or not each.given)]
        if not same:
            datasets += (same := [Dataset(name, folder, content)])
        dataset = min(same, key=lambda each: (each.folder != folder, each.name != name))
        dataset.name, dataset.folder, dataset.masks, dataset.given = given.label or dataset.name, folder, masks, True


def give_titles(datasets: Sequence[Dataset]) -> None:
    tails = shortest_tails([dataset.folder.parent / dataset.name for dataset in datasets])
    for dataset, title in zip(datasets, distinct(tails), strict=True):
        dataset.title = title


def _find_datasets(given: NamedFolder) -> list[tuple[str, Path, dict[str, Path]]]:
    """(name, folder, masks) of a dataset, a plain folder of masks, or each subfolder of a folder of these."""
    folder, named_as_masks = given.folder, given.folder.name.lower() in MASK_FOLDERS
    if find_child(folder, MASK_FOLDERS) or find_child(folder, PHOTO_FOLDERS):
        return [(folder.name, folder, find_masks(folder))]
    if named_as_masks and find_child(folder.parent, PHOTO_FOLDERS):
        return [(folder.parent.name, folder.parent, list_files(folder))]
    if given.label or not subfolders(folder) or any(path.parent == folder for path in walk(folder)):
        return [((folder.parent if named_as_masks else folder).name, folder, find_masks(folder))]
    return [(child.name, child, find_masks(child)) for child in subfolders(folder)]
