"""A table of methods by datasets: `tabulate(find_runs(folder, notes))`."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.cache import digest
from wsod_lightning.evaluation.report.names import Recipe, differences, distinct, shortest_tails
from wsod_lightning.evaluation.report.runs import CONTENT, Run
from wsod_lightning.records import DIGEST_LENGTH

LOWER_IS_BETTER = {"mae"}
DECIMALS = 3


@dataclass(eq=False)
class Dataset:
    name: str  # its folder's
    masks_digest: str
    folders: list[Path] = field(default_factory=list)  # where it may be
    title: str = ""  # its name, with more if another dataset has that name too
    inputs_digests: dict[bool, str] = field(default_factory=dict)  # of what runs without and with depth have read


@dataclass(eq=False)
class Trial:
    """One seed of a method on one dataset."""

    maps: Path
    metrics: dict[str, float]
    run: Run | None = None  # None for another method's saved maps


@dataclass(eq=False)
class Method:
    name: str
    runs: list[Run] = field(default_factory=list)
    trials: dict[Dataset, list[Trial]] = field(default_factory=dict)

    @property
    def seeds(self) -> int:
        return max([len({run.seed for run in self.runs}), *map(len, self.trials.values())])


class Cell(NamedTuple):
    mean: float
    deviation: float | None  # the sample standard deviation; None with one seed
    best: bool = False

    @classmethod
    def of(cls, seeds: Sequence[float], best: float | None = None) -> "Cell":
        mean = statistics.fmean(seeds)
        return cls(mean, statistics.stdev(seeds) if len(seeds) > 1 else None, round(mean, DECIMALS) == best)

    def __str__(self) -> str:
        return " ± ".join(f"{value:.{DECIMALS}f}" for value in (self.mean, self.deviation) if value is not None)


@dataclass
class Table:
    methods: list[Method] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what a reader must know: what was left out, and why

    def column(self, dataset: Dataset, metric: str) -> list[Cell | None]:
        """A cell for each method that has a figure. All that tie as printed are the best; a lone one is not."""
        samples = [[trial.metrics.get(metric) for trial in method.trials.get(dataset, [])] for method in self.methods]
        samples = [[] if None in values else values for values in samples]
        printed = [round(statistics.fmean(values), DECIMALS) for values in samples if values]
        best = (min if metric in LOWER_IS_BETTER else max)(printed) if len(printed) > 1 else None
        return [Cell.of(values, best) if values else None for values in samples]

    def rows(self, metrics: Sequence[str]) -> list[tuple[Method, list[Cell | None]]]:
        """Each method's cells: every metric of the first dataset, then of the second, and so on."""
        columns = [self.column(dataset, metric) for dataset in self.datasets for metric in metrics]
        return [(method, [column[row] for column in columns]) for row, method in enumerate(self.methods)]

    def title_datasets(self) -> None:
        places = [
            (dataset.folders[0].parent if dataset.folders else Path()) / dataset.name for dataset in self.datasets
        ]
        for dataset, title in zip(self.datasets, distinct(shortest_tails(places)), strict=True):
            dataset.title = title

    def caveats(self) -> list[str]:
        """Notes on cells that lack seeds, and on datasets that share a name."""
        short = [
            f"{method.name} has only {len(trials)} of its {method.seeds} seeds on {dataset.title}."
            for method in self.methods
            for dataset, trials in method.trials.items()
            if len(trials) < method.seeds
        ]
        titles = defaultdict(list)
        for dataset in self.datasets:
            titles[dataset.name].append(dataset.title)
        return short + [
            f"Datasets with different files are called {name}, so each has its own columns: {', '.join(several)}."
            for name, several in titles.items()
            if len(several) > 1
        ]


def tabulate(runs: Iterable[Run]) -> Table:
    """Runs that differ only by seed make one row. Rows keep the order of their first runs."""
    table, seeds = Table(), defaultdict(list)
    for run in {(run.folder.resolve(), run.label): run for run in runs}.values():
        seeds[run.label, digest(run.settings)].append(run)
    table.methods = [Method("", sorted(group, key=lambda run: run.seed)) for group in seeds.values()]
    _name_methods(table.methods)
    for method in table.methods:
        table.notes += _add_trials(method, table.datasets)
    table.title_datasets()
    return table


def _add_trials(method: Method, datasets: list[Dataset]) -> Iterator[str]:
    for run in method.runs:
        for name, metrics in run.results["test"].items():
            trials = method.trials.setdefault(_dataset(run, name, datasets), [])
            if twin := next((trial.run for trial in trials if trial.run and trial.run.seed == run.seed), None):
                yield f"{run.folder} has the settings and seed of {twin.folder}, so its figures on {name} are left out."
            else:
                trials.append(Trial(run.folder / "predictions" / name, metrics, run))


def _dataset(run: Run, name: str, datasets: list[Dataset]) -> Dataset:
    """The run's test set among `datasets`, to which it is added if it is new. RGB and RGB-D runs share one."""
    content, depth = run.results["extent"]["test_files"][name], run.reads_depth
    inputs, masks = content[:-DIGEST_LENGTH], content[-DIGEST_LENGTH:]
    for dataset in datasets:
        if (dataset.name, dataset.masks_digest, dataset.inputs_digests.get(depth, inputs)) == (name, masks, inputs):
            break
    else:
        datasets.append(dataset := Dataset(name, masks))
    dataset.inputs_digests[depth] = inputs
    if (folder := run.results.get("test_folders", {}).get(name)) and Path(folder) not in dataset.folders:
        dataset.folders.append(Path(folder))
    return dataset


def _name_methods(methods: Sequence[Method]) -> None:
    """By the user's name or the experiment's, where there are several, and by what differs within it."""
    families = defaultdict(list)
    for method in methods:
        families[method.runs[0].label or str(method.runs[0].settings["name"])].append(method)
    for family, members in families.items():
        runs = [method.runs[0] for method in members]
        for method, difference in zip(members, differences(_recipes(runs)), strict=True):
            implied = difference and len(families) == 1 and not runs[0].label
            method.name = difference if implied else ": ".join(filter(None, [family, difference]))
    for method, name in zip(methods, distinct([method.name for method in methods]), strict=True):
        method.name = name


def _recipes(runs: Sequence[Run]) -> list[Recipe]:
    """With data named by its path. Digests show only where nothing else tells two runs apart."""
    settings = [{key: value for key, value in run.settings.items() if key not in CONTENT} for run in runs]
    for key in CONTENT:
        paths = [run.path_of(key) for run in runs]
        texts = ["+".join(map(str, path)) if isinstance(path, list) else str(path or "null") for path in paths]
        if len({digest(run.settings[key]) for run in runs}) > 1:
            for row, tail in zip(settings, shortest_tails([Path(text) for text in texts]), strict=True):
                row[key] = tail
    for key in CONTENT:
        alike = defaultdict(list)
        for row, run in zip(settings, runs, strict=True):
            alike[digest(row)].append((row, str(run.settings[key])[:6]))
        for rows in alike.values():
            if len({content for _, content in rows}) > 1:
                for row, content in rows:
                    row[CONTENT[key]] = content
    return [Recipe(run.results.get("choices", {}), row) for run, row in zip(runs, settings, strict=True)]
