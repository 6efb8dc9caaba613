"""A finished run's figures, as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wsod_lightning.evaluation.metrics import HEADINGS
from wsod_lightning.runs.run_dir import RunDir

_TEST_COLUMNS = {key: HEADINGS[key] for key in ("s_measure", "mae", "max_f", "weighted_f", "max_e", "boundary_iou")}
_ROUND_COLUMNS = {"epoch": "epoch", **HEADINGS, "confidence_mean": "weight of the new map"}


def print_results(results: Mapping[str, Any], run_dir: RunDir) -> None:
    console, rounds = Console(highlight=False, markup=False), results["pseudo_labels"]
    if rounds and "s_measure" in rounds[0]:
        console.print(_table("Pseudo labels", "round", [(str(row["round"]), row) for row in rounds], _ROUND_COLUMNS))
    if results["test"]:
        console.print(_table("Test results", "dataset", list(results["test"].items()), _TEST_COLUMNS))
    console.print(f"Model: {run_dir.model}", soft_wrap=True)
    if rounds:
        console.print(f"How the labels evolved: {run_dir.panel(len(rounds) - 1)}", soft_wrap=True)
    if provided := results.get("provided_labels"):
        console.print(f"The first labels of {provided} images came with the dataset.")
    if counts := [f"{count} {kind}" for kind, count in results.get("corrections", {}).items() if count]:
        console.print(f"Masks that a person had a say in: {', '.join(counts)}.", soft_wrap=True)
    if results["model_labelled"]:
        console.print(
            f"The categories of {results['model_labelled']} images are model-labelled. You can correct them in "
            f"{run_dir.labels}, then train again with that file as data.labels, in a new run_dir.",
            soft_wrap=True,
        )


def _table(title: str, key: str, rows: Sequence[tuple[str, Mapping[str, float]]], columns: Mapping[str, str]) -> Table:
    shown = [column for column in columns if any(column in row for _, row in rows)]
    table = Table(key, *(columns[column] for column in shown), title=title)
    for name, row in rows:
        cells = (row.get(column, "") for column in shown)
        table.add_row(Text(name), *(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells))
    return table
