"""Finished runs, as they are found on disk."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wsod_lightning.data.files import entries, walk
from wsod_lightning.data.source import reading
from wsod_lightning.errors import WsodError
from wsod_lightning.records import CIRCUMSTANCES, DATA_PATHS, read_record, settings_without

_RESULTS = {"test", "pseudo_labels", "seed", "config", "extent"}
# Under each setting that names data, the digest of its content in run.json.
CONTENT = {
    "data.train": "training files",
    "data.val": "validation files",
    "data.labels": "categories",
    "data.masks": "training masks",
    "data.edges": "edge files",
}


@dataclass
class Run:
    folder: Path
    results: dict[str, Any]
    content: dict[str, Any]  # run.json's digests of the data. Empty if results.json came alone
    label: str = ""  # a name from the user

    @classmethod
    def read(cls, folder: Path, label: str = "") -> "Run":
        remedy, path = "The run is left out.", folder / "results.json"
        if not path.exists():
            raise WsodError(f"{folder} is unfinished, and is left out. Run its command again to finish it.")
        results = read_record(path, remedy)
        if missing := _RESULTS - results.keys():
            raise WsodError(f"{path} has no {', '.join(sorted(missing))}. {remedy}")
        record = read_record(folder / "run.json", remedy) if (folder / "run.json").exists() else {}
        return cls(folder, results, record.get("identity", {}) | {"categories": record.get("categories")}, label)

    @property
    def seed(self) -> int:
        return self.results["seed"]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that the run's model depends on, but for the seed. Data counts by its content."""
        settings = settings_without(self.results["config"], (*CIRCUMSTANCES, *DATA_PATHS, "seed"))
        return settings | {key: self.content.get(kind) or self.path_of(key) for key, kind in CONTENT.items()}

    @property
    def reads_depth(self) -> bool:
        return self.settings["data.depth"] and self.settings.get("cmsalgan.streams") != "rgb"

    def path_of(self, key: str) -> Any:
        return self.results["config"]["data"].get(key.removeprefix("data."))


def run_folders(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """`folder` if it is a run, finished or not, or else the runs at any level below it."""
    names = {entry.name for entry in entries(folder)}
    if "run.json" in names:
        return [folder]
    if "results.json" in names:  # copied without its run, or else another method's file beside its maps
        with reading(folder / "results.json"):
            if b'"format_version"' in (folder / "results.json").read_bytes():
                return [folder]
    if (real := folder.resolve()) in above:
        return []
    return [run for child in subfolders(folder) for run in run_folders(child, (*above, real))]


def subfolders(folder: Path) -> list[Path]:
    """Sorted so that tau-2 comes before tau-10."""

    def order(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    return sorted((folder / entry.name for entry in entries(folder) if entry.is_dir()), key=order)


def find_runs(folder: Path, notes: list[str], label: str = "") -> list[Run]:
    """The finished runs at or below `folder`. What is left out is added to `notes`."""
    folders, runs = run_folders(folder), []
    for path in folders:
        try:
            runs.append(Run.read(path, label))
        except WsodError as error:
            notes.append(str(error))
    for child in subfolders(folder) if folders != [folder] else []:
        if any(path.is_relative_to(child) for path in folders):
            continue
        if not entries(child):
            notes.append(f"{child} is empty, and is left out. If it is a run, it stopped before it began to train.")
        elif any(walk(child)):
            notes.append(f"{child} holds pictures but no run, and is left out. Give it by itself if they are maps.")
    return runs
