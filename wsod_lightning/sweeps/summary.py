"""How a sweep ends: one table, on the screen and in W&B, and what went wrong."""

import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from wsod_lightning.evaluation.metrics import HEADINGS
from wsod_lightning.evaluation.report.runs import Run, run_folders
from wsod_lightning.evaluation.report.table import Cell, Table, tabulate
from wsod_lightning.sweeps.plan import Sweep
from wsod_lightning.training.dashboard import log_table

_SHOWN = "s_measure", "mae"


def summarise(sweep: Sweep, failures: Sequence[str | None]) -> None:
    """`failures` has for each job why it failed, or None."""
    finished = [Run.read(job.folder) for job, failure in zip(sweep.jobs, failures, strict=True) if failure is None]
    if finished:
        table = tabulate(finished)
        _print(sweep, table, [run.folder for run in finished])
        _log(sweep, table, list(next((scores for run in finished for scores in run.results["test"].values()), [])))
    titles = defaultdict(list)
    for job, failure in zip(sweep.jobs, failures, strict=True):
        if failure is not None:
            titles[failure].append(job.title)
    for failure, several in titles.items():
        print("", *(f"Failed: {title}" for title in several), failure, sep="\n", file=sys.stderr)


def _rows(table: Table, metrics: Sequence[str]) -> Iterator[tuple[str, str, int, list[Cell]]]:
    """Variant, dataset, seeds and figures. Datasets go down and not across, so that five of them fit a terminal."""
    for dataset in table.datasets:
        columns = [table.column(dataset, metric) for metric in metrics]
        for method, *cells in zip(table.methods, *columns, strict=True):
            if trials := method.trials.get(dataset):
                yield method.name, dataset.title, len(trials), cells
    yield from ((method.name, "no test set", method.seeds, []) for method in table.methods if not method.trials)


def _print(sweep: Sweep, table: Table, finished: list[Path]) -> None:
    names = [Column(name, overflow="fold") for name in ("variant", "dataset")]
    shown = Grid(
        *names, "seeds", *(Column(HEADINGS[metric], no_wrap=True) for metric in _SHOWN), title=sweep.wandb.group
    )
    for variant, dataset, seeds, cells in _rows(table, _SHOWN):
        shown.add_row(variant, dataset, str(seeds), *(Text(str(cell), "bold" if cell.best else "") for cell in cells))
    alone = set(run_folders(sweep.folder)) == set(finished)  # or the report would take in other runs too
    folders = map(str, [sweep.folder] if alone else finished)
    command = shlex.join(["wsod", "report", *folders, "--out", f"report-{sweep.folder.resolve().name}"])
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(shown)
    console.print(
        *table.notes, *table.caveats(), f"For tables, curves and pictures: {command}", sep="\n", soft_wrap=True
    )


def _log(sweep: Sweep, table: Table, metrics: list[str]) -> None:
    columns = ["variant", "dataset", "seeds", *metrics, *(f"{metric}_deviation" for metric in metrics)]
    rows = [
        [variant, dataset, seeds, *(c and c.mean for c in cells), *(c and c.deviation for c in cells)]
        for variant, dataset, seeds, cells in _rows(table, metrics)
        if cells
    ]
    if rows:
        log_table(sweep.wandb, sweep.folder, columns, rows)
