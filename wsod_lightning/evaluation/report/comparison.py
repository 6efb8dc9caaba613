"""What a report compares: methods, datasets, and each seed's maps and figures on each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wsod_lightning.data.files import walk
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.datasets import Dataset, NamedFolder, add_masks, add_test_set, give_titles
from wsod_lightning.evaluation.report.names import distinct, name_recipes, one_line, shortest_tails
from wsod_lightning.evaluation.report.runs import CORRECTIONS, Run, find_runs, run_folders
from wsod_lightning.evaluation.report.saved_maps import match_maps, named_as


@dataclass(eq=False)
class Trial:
    """One seed of a method on one dataset."""

    method: str
    dataset: Dataset
    seed: int
    folder: Path  # of its maps
    metrics: dict[str, float] = field(default_factory=dict)
    maps: dict[str, Path] = field(default_factory=dict)  # empty unless they were measured and can be shown
    scores: dict[str, tuple[float, float]] = field(default_factory=dict)  # each image's S and MAE
    curves: np.ndarray = field(default_factory=lambda: np.empty(0))  # [precision, recall and F; threshold]


@dataclass
class Comparison:
    methods: dict[str, list[Run]] = field(default_factory=dict)  # saved maps have no runs
    datasets: list[Dataset] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)  # by method, from its lowest seed
    notes: list[str] = field(default_factory=list)  # what a reader must know: what was left out, and why

    @property
    def seeds(self) -> Counter[str]:
        """How many each method has."""
        of_runs = {(method, run.seed) for method, runs in self.methods.items() for run in runs}
        return Counter(method for method, _ in of_runs | {(trial.method, trial.seed) for trial in self.trials})

    def folders(self) -> list[Path]:
        """All that is read. Links may put it outside the folders that the user gave."""
        runs = [run.folder for runs in self.methods.values() for run in runs]
        return [*runs, *(trial.folder for trial in self.trials), *(dataset.folder for dataset in self.datasets)]

    def measured(self) -> dict[Dataset, dict[str, list[Trial]]]:
        """The trials that have curves and pictures, by dataset and method."""
        found: dict[Dataset, dict[str, list[Trial]]] = {dataset: {} for dataset in self.datasets}
        for trial in (trial for trial in self.trials if trial.maps):
            found[trial.dataset].setdefault(trial.method, []).append(trial)
        return {dataset: methods for dataset, methods in found.items() if methods}


def compare(
    folders: Sequence[NamedFolder], masks: Sequence[NamedFolder] = (), object_values: Sequence[int] = ()
) -> Comparison:
    """Methods are in the order of `folders`, each of which holds runs or saved maps."""
    comparison = Comparison()
    datasets, trials, notes = comparison.datasets, comparison.trials, comparison.notes
    found = _find(folders, notes)
    runs = [each for each in found if isinstance(each, Run)]
    test_sets = {(run, test.name): add_test_set(datasets, run, test) for run in runs for test in run.tests}
    for given in masks:
        add_masks(datasets, given)
    for dataset in datasets:
        dataset.object_values = dataset.object_values or object_values
    give_titles(datasets)

    for method, members in _group(found, datasets).items():
        comparison.methods[method] = sorted((run for run in runs if run in members), key=lambda run: run.seed)
        first: dict[tuple[Dataset, int], Run] = {}
        for run in comparison.methods[method]:
            for test in run.tests:
                dataset, maps = test_sets[run, test.name], run.folder / "predictions" / test.name
                if (twin := first.setdefault((dataset, run.seed), run)) is run:
                    trials.append(Trial(method, dataset, run.seed, maps, test.metrics))
                else:
                    notes.append(f"{run.folder} is left out on {test.name}: {twin.folder} has its settings and seed.")
        for saved in (member for member in members if member not in runs):
            for dataset, maps in match_maps(saved.folder, datasets, notes).items():
                seed = sum(trial.method == method and trial.dataset is dataset for trial in trials)
                trials.append(Trial(method, dataset, seed, maps))

    for unused in [dataset for dataset in datasets if all(trial.dataset is not dataset for trial in trials)]:
        notes.append(f"No method has maps for all the masks in {unused.folder}, so it has no column.")
        datasets.remove(unused)
    give_titles(datasets)
    notes += _caveats(comparison)
    return comparison


def _find(folders: Sequence[NamedFolder], notes: list[str]) -> list[Run | NamedFolder]:
    """Each run and each folder of maps, once however often it was given."""
    found: list[Run | NamedFolder] = []
    for folder, label in folders:
        if run_folders(folder):
            found += find_runs(folder, label, notes)
        elif any(walk(folder)):
            found.append(NamedFolder(folder, label))
        else:
            raise WsodError(f"{folder} holds neither a run nor maps. Give a run_dir, or a folder of maps.")
    if not found:
        raise WsodError("\n  ".join(["There is no finished run to report.", *notes]))
    return list({(each.folder.resolve(), each.label): each for each in found}.values())


def _group(found: Sequence[Run | NamedFolder], datasets: Sequence[Dataset]) -> dict[str, list[Run | NamedFolder]]:
    """Under each method's name, its seeds: the runs of one recipe, or the folders of maps that have one name."""
    names = name_recipes(each for each in found if isinstance(each, Run))
    # In DSS/ECSSD, it is the parent that names the method.
    saved = [each.folder for each in found if isinstance(each, NamedFolder)]
    tails = shortest_tails([folder.parent if named_as(folder, datasets) else folder for folder in saved])
    groups = defaultdict(list)
    for each in found:
        groups[each.recipe if isinstance(each, Run) else each.label or tails[saved.index(each.folder)]].append(each)
    return dict(zip(distinct(names.get(key, key) for key in groups), groups.values(), strict=True))


def _caveats(comparison: Comparison) -> Iterator[str]:
    for (method, dataset), count in Counter((trial.method, trial.dataset) for trial in comparison.trials).items():
        if count < (seeds := comparison.seeds[method]):
            yield f"{method} has only {count} of its {seeds} seeds on {dataset.title}."
    for method, runs in comparison.methods.items():
        if runs and (
            counts := [f"{count} {CORRECTIONS[kind]}" for kind, count in runs[0].corrections.items() if count]
        ):
            yield f"{method} had corrections besides its words. Masks: {', '.join(counts)}."
    for dataset in comparison.datasets:
        if not dataset.masks:
            yield (
                f"The masks of {dataset.title} have moved or changed since the runs were tested (they were in "
                f"{dataset.folder}). The runs' figures stand, but there are no curves or pictures. Give the dataset "
                "with --masks."
            )
    if namesakes := [dataset.title for dataset in comparison.datasets if dataset.title != one_line(dataset.name)]:
        yield f"Different datasets share a name, so each has its own columns: {', '.join(namesakes)}."
    tested = {trial.method for trial in comparison.trials}
    if tested and (untested := [method for method in comparison.methods if method not in tested]):
        yield f"These have no figures, because they were run without data.test: {'; '.join(untested)}."
    audits = defaultdict(list)
    for method, runs in comparison.methods.items():
        for audit in {run.audit_digest for run in runs if run.rounds and run.audit_digest}:
            audits[audit].append(method)
    for methods in sorted(audits.values(), key=len)[:-1]:
        yield f"The pseudo labels of {'; '.join(methods)} were measured on other audit masks than the rest."
