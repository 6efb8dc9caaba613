"""What a report needs of a finished run, and where runs lie."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wsod_lightning import records
from wsod_lightning.data.files import entries, walk
from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError

# The settings that name data, and what run.json calls the digest of each one's content.
DATA = {
    "data.train": "training files",
    "data.val": "validation files",
    "data.labels": "categories",
    "data.masks": "training masks",
    "data.edges": "edge files",
    "data.corrected": "corrections",
}
# The kinds of correction that results.json counts, as a report calls them.
CORRECTIONS = {
    "drawn": "drawn or mended",
    "accepted": "accepted as they were",
    "rejected": "rejected",
    "inherited": "learned by the model that it started from",
}


class RecordedTest(NamedTuple):
    name: str
    folder: Path
    files_digest: str  # of the inputs, and then of the masks
    metrics: dict[str, float]


class Run:
    def __init__(self, folder: Path, label: str = "") -> None:
        remedy = "The run is left out."
        if not (folder / "results.json").exists():
            raise WsodError(f"{folder} is unfinished, and is left out. Run its command again to finish it.")
        results = records.read_record(folder / "results.json", remedy)
        record = records.read_record(folder / "run.json", remedy) if (folder / "run.json").exists() else {}
        try:
            config, test_digests = records.in_version_1_terms(results["config"]), results["test_files"]
            self.seed: int = results["seed"]
            self.choices: dict[str, str | None] = results["choices"]  # the option of each config group
            self.rounds: list[dict[str, float]] = [row for row in results["pseudo_labels"] if "s_measure" in row]
            self.tests = [
                RecordedTest(name, Path(results["test_folders"][name]), test_digests[name], metrics)
                for name, metrics in results["test"].items()
            ]
        except KeyError as error:
            raise WsodError(f"{folder / 'results.json'} has no {error}. {remedy}") from error

        self.folder, self.label = folder, label
        self.parameters: int | None = results.get("parameters")
        self.seconds = sum(spent for stage, spent in results.get("seconds", {}).items() if stage != "testing") or None
        self.corrections: dict[str, int] = {kind: results.get("corrections", {}).get(kind, 0) for kind in CORRECTIONS}
        self.settings = records.settings_without(config, (*records.MACHINE_SETTINGS, *records.DATA_PATHS, "seed"))
        self.object_values: list[int] = sorted(config["data"].get("object_values") or [])
        self.reads_depth: bool = config["data"]["depth"] and self.settings.get("cmsalgan.streams") != "rgb"

        digests = record.get("identity", {}) | {"categories": record.get("categories")}
        self.audit_digest: str | None = digests.get("audit masks")
        paths = {key: config["data"].get(key.removeprefix("data.")) for key in DATA}
        self.data_paths = {key: "+".join(map(str, at)) if isinstance(at, list) else at for key, at in paths.items()}
        self.data_digests = {key: digests.get(kind) or self.data_paths[key] for key, kind in DATA.items()}
        # What a row's seeds share. A setting that is null is as good as one that an earlier release lacked.
        given = {key: value for key, value in self.settings.items() if value is not None}
        self.recipe = digest([label, given, self.data_digests])


def find_runs(folder: Path, label: str, notes: list[str]) -> list[Run]:
    """The finished runs at or below `folder`. What is left out is added to `notes`."""
    folders, runs = run_folders(folder), []
    for path in folders:
        try:
            runs.append(Run(path, label))
        except WsodError as error:
            notes.append(str(error))
    for child in subfolders(folder):
        if folders == [folder] or any(path.is_relative_to(child) for path in folders):
            continue
        if not entries(child):
            notes.append(f"{child} is empty, and is left out. If it is a run, it stopped before it began to train.")
        elif any(walk(child)):
            notes.append(f"{child} holds pictures but no run, and is left out. Give it by itself if they are maps.")
    return runs


def run_folders(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """`folder` if it is a run, finished or not, or else the runs at any level below it."""
    if any(entry.name == "run.json" for entry in entries(folder)):
        return [folder]
    with suppress(OSError):  # a results.json without its run may also be another method's, beside its maps
        if b'"format_version"' in (folder / "results.json").read_bytes():
            return [folder]
    if (real := folder.resolve()) in above:
        return []
    return [run for child in subfolders(folder) for run in run_folders(child, (*above, real))]


def subfolders(folder: Path) -> list[Path]:
    """Sorted so that tau-2 comes before tau-10."""
    children = [Path(entry) for entry in entries(folder) if entry.is_dir()]
    return sorted(children, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))
