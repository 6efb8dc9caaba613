"""How a sweep ends: one table, on the screen and in W&B, and what went wrong."""

import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.metrics import METRICS
from wsod_lightning.evaluation.report.comparison import compare
from wsod_lightning.evaluation.report.datasets import NamedFolder
from wsod_lightning.evaluation.report.measuring import measure_maps
from wsod_lightning.evaluation.report.runs import run_folders
from wsod_lightning.evaluation.report.tables import score_cells
from wsod_lightning.runs.dashboard import log_table
from wsod_lightning.runs.sweep import Sweep


def summarise(sweep: Sweep, failures: Sequence[str | None]) -> None:
    """`failures` has for each job why it failed, or None."""
    outcomes = defaultdict(list)
    for job, failure in zip(sweep.jobs, failures, strict=True):
        outcomes[failure].append(job)
    if finished := outcomes.pop(None, None):
        _show_results(sweep, [job.folder for job in finished])
    for failure, jobs in outcomes.items():
        print("", *(f"Failed: {job.title}" for job in jobs), failure, sep="\n", file=sys.stderr)


def _show_results(sweep: Sweep, finished: list[Path]) -> None:
    comparison = compare([NamedFolder(folder) for folder in finished])
    if any(trial.metrics.keys() < set(METRICS) for trial in comparison.trials):  # from an earlier release
        try:
            measure_maps(comparison)
        except WsodError as error:
            comparison.notes.append(f"Metrics that the runs did not record are left out. {error}")

    # Datasets go down and not across, so that five of them fit a terminal.
    names = Column("variant", overflow="fold"), Column("dataset", overflow="fold")
    table = Table(*names, "seeds", Column("S", no_wrap=True), Column("MAE", no_wrap=True), title=sweep.wandb.group)
    logged = []
    for (variant, dataset), cells in score_cells(comparison).groupby(["method", "dataset"], sort=False):
        cells, seeds = cells.droplevel(["method", "dataset"]), int(cells["seeds"].max())
        shown = (Text(cell.text, "bold" if cell.best else "") for cell in cells.loc[["s_measure", "mae"]].itertuples())
        table.add_row(variant, dataset, str(seeds), *shown)
        figures = (cells[kind].dropna().get(metric) for kind in ("mean", "deviation") for metric in METRICS)
        logged.append([variant, dataset, seeds, *figures])
    for variant in (method for method, runs in comparison.methods.items() if not any(run.tests for run in runs)):
        table.add_row(variant, "no test set", str(comparison.seeds[variant]))

    alone = set(run_folders(sweep.folder)) == set(finished)  # or the report would take in other runs too
    folders = map(str, [sweep.folder] if alone else finished)
    command = shlex.join(["wsod", "report", *folders, "--out", f"report-{sweep.folder.resolve().name}"])
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(table)
    console.print(*comparison.notes, f"For tables, curves and pictures: {command}", sep="\n", soft_wrap=True)
    if logged:
        columns = ["variant", "dataset", "seeds", *METRICS, *(f"{metric}_deviation" for metric in METRICS)]
        log_table(sweep.wandb, sweep.folder, columns, logged)
