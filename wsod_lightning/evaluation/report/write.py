"""`wsod report`: everything is read and drawn before the first file is written."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.metrics import METRICS
from wsod_lightning.evaluation.report import figures, tables
from wsod_lightning.evaluation.report.comparison import compare
from wsod_lightning.evaluation.report.datasets import NamedFolder
from wsod_lightning.evaluation.report.measuring import measure_maps
from wsod_lightning.evaluation.report.names import one_line
from wsod_lightning.evaluation.report.pictures import Tiles, named_examples, typical_examples
from wsod_lightning.evaluation.report.saving import PAGE, save
from wsod_lightning.evaluation.report.texts import render
from wsod_lightning.outputs import refuse_inside

DEFAULT_METRICS = ("s_measure", "max_f", "max_e", "mae", "boundary_iou")


class Report(NamedTuple):
    files: list[Path]
    notes: list[str]


def write_report(
    runs: Sequence[str | Path],
    out: Path,
    masks: Sequence[str | Path] = (),
    metrics: Sequence[str] = (),
    show: Sequence[str] = (),
    object_values: Sequence[int] = (),
    overwrite: bool = False,
) -> Report:
    """`runs` and `masks` hold PATH or NAME=PATH. `show` names the images of the side-by-side figure."""
    metrics = list(dict.fromkeys(metrics or DEFAULT_METRICS))
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise WsodError(f"There is no metric called {unknown[0]}. Choose from {', '.join(METRICS)}.")
    folders, mask_folders = [NamedFolder.parse(each) for each in runs], [NamedFolder.parse(each) for each in masks]
    comparison = compare(folders, mask_folders, object_values)
    inputs = [each.folder for each in (*folders, *mask_folders)] + comparison.folders()
    refuse_inside([out], inputs, "Give --out a folder outside it.")
    chosen, rounds = named_examples(show, comparison.datasets), tables.round_cells(comparison)
    if not comparison.datasets and rounds.empty:
        problem = "There is nothing to report: no run has data.test or data.audit. Run them again with data.test=DIR."
        raise WsodError("\n  ".join([problem, *comparison.notes]))

    measure_maps(comparison)
    tiles = Tiles(comparison.datasets)
    examples, cells = chosen or typical_examples(comparison), tables.score_cells(comparison)
    notes = [one_line(note) for note in dict.fromkeys(comparison.notes + tiles.notes)]
    files, font_notes = figures.draw(comparison, rounds, examples, tiles)
    table = {"comparison": comparison, "cells": cells.to_dict("index"), "metrics": metrics, "notes": notes}
    table |= {"costs": tables.cost_texts(comparison), "settings": tables.settings(comparison)}
    texts = {}
    if comparison.datasets:
        texts = {name: render(name, **table) for name in ("table.md", "table.tex")}
        texts["table.csv"] = tables.scores_csv(comparison, cells)
    if not rounds.empty:
        texts["pseudo_labels.csv"] = tables.rounds_csv(rounds)
    pictures = {"examples": examples, "chosen": chosen, "tiles": tiles}
    texts[PAGE] = render(PAGE, **table, **pictures, rounds=rounds, files=files | texts)
    files |= {name: text.encode() for name, text in texts.items()}

    notes += [*font_notes, *map(one_line, tiles.notes), *save(files, out, overwrite)]
    return Report([out / name for name in files], list(dict.fromkeys(notes)))
