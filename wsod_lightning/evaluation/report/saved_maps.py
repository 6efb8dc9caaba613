"""Which datasets another method's folder of maps belongs to."""

from collections.abc import Sequence
from pathlib import Path

from wsod_lightning.data.files import first_few, list_files, walk
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.datasets import Dataset
from wsod_lightning.evaluation.report.runs import subfolders


def match_maps(folder: Path, datasets: Sequence[Dataset], notes: list[str]) -> dict[Dataset, Path]:
    """The folder of maps for each dataset that has all its maps in `folder`."""
    if not (datasets := [dataset for dataset in datasets if dataset.masks]):
        raise WsodError(f"There are no masks to score the maps in {folder} against. Give them with --masks.")
    # Benchmarks number their files alike, so only a lone folder is matched by its files' names.
    candidates = {child: named_as(child, datasets) for child in subfolders(folder) if any(walk(child))}
    if not any(candidates.values()):
        candidates = {folder: named_as(folder, datasets) or datasets}
    matched, problems = {}, []
    for maps in candidates:
        try:
            matched[_choose(maps, candidates[maps])] = maps
        except WsodError as error:
            problems.append(str(error))
    if not matched:
        raise WsodError("\n  ".join(problems))
    notes += problems
    return matched


def named_as(folder: Path, datasets: Sequence[Dataset]) -> list[Dataset]:
    name = folder.name.casefold()
    by_name = [dataset for dataset in datasets if dataset.name.casefold() == name]
    return by_name or [dataset for dataset in datasets if dataset.folder.name.casefold() == name]


def _choose(folder: Path, candidates: Sequence[Dataset]) -> Dataset:
    if not candidates:
        raise WsodError(f"{folder} is not scored: no dataset has that name. Give it as --masks {folder.name}=DIR.")
    maps = list_files(folder)
    missing = {dataset: [name for name in dataset.masks if name not in maps] for dataset in candidates}
    if not (complete := [dataset for dataset in candidates if not missing[dataset]]):
        closest = min(candidates, key=lambda dataset: len(missing[dataset]) / len(dataset.masks))
        raise WsodError(
            f"{folder} is not scored: it has no map for {len(missing[closest])} of the {len(closest.masks)} masks of "
            f"{closest.title} ({first_few(missing[closest])}). Add them, each named as its mask, or give the maps' own "
            "dataset with --masks."
        )
    if namesakes := len({dataset.name for dataset in complete}) == 1:
        complete = [dataset for dataset in complete if dataset.given] or complete
    if len(complete) > 1:
        remedy = "Give the right one with --masks" if namesakes else "Name their folder as the right one"
        raise WsodError(f"{folder} is not scored: its maps fit {first_few(each.title for each in complete)}. {remedy}.")
    return complete[0]
