"""`wsod report`: everything is read and drawn before the first file is written."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib

from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.metrics import METRICS
from wsod_lightning.evaluation.report import figures, formats
from wsod_lightning.evaluation.report.measuring import measure_dataset
from wsod_lightning.evaluation.report.names import one_line
from wsod_lightning.evaluation.report.page import page
from wsod_lightning.evaluation.report.pictures import Comparison, Results, Tiles, named_examples, typical_examples
from wsod_lightning.evaluation.report.rounds import Rounds, label_quality
from wsod_lightning.evaluation.report.sources import Source, gather
from wsod_lightning.evaluation.report.table import Table
from wsod_lightning.outputs import replacing

PAGE = "report.html"
DEFAULT_METRICS = ("s_measure", "max_f", "max_e", "mae", "boundary_iou")

_FIGURES = ("pr_curves", "f_curves", "pseudo_labels", "comparison")
_OPTIONAL = (
    *("table.md", "table.csv", "table.tex", "pseudo_labels.csv"),
    *(f"{name}.{suffix}" for name in _FIGURES for suffix in ("pdf", "png")),
)


class Report(NamedTuple):
    table: Table
    files: list[Path]
    notes: list[str]  # the table's, and those about the files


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
    sources, mask_sources = [Source.parse(each) for each in runs], [Source.parse(each) for each in masks]
    _refuse_inputs(out, (source.folder for source in sources + mask_sources))
    table, files = gather(sources, mask_sources)
    _refuse_inputs(out, _read_folders(table))
    _refuse_inputs(out, (found.folder for found in files.values()))
    examples = named_examples(show, files)
    rounds = label_quality(table)
    if not table.datasets and not rounds:
        problem = "There is nothing to report: no run has data.test or data.audit. Run them again with data.test=DIR."
        raise WsodError("\n  ".join([problem, *table.notes]))

    results = {dataset: found for dataset in files if (found := measure_dataset(dataset, files[dataset], table))}
    table.notes = [one_line(note) for note in dict.fromkeys(table.notes)]
    examples, tiles = examples or typical_examples(results), Tiles(files)
    content, notes = _draw(table, results, rounds, tiles.compare(examples, table.methods, results))
    pictures = {name: content[f"{name}.png"] for name in _FIGURES if f"{name}.png" in content}
    texts = {PAGE: page(table, metrics, results, rounds, pictures, examples, bool(show), tiles)}
    if table.datasets:
        texts["table.md"], texts["table.tex"] = formats.markdown(table, metrics), formats.latex(table, metrics)
        texts["table.csv"] = formats.table_csv(table)
    if rounds:
        texts["pseudo_labels.csv"] = formats.rounds_csv(rounds)
    content |= {name: text.encode() for name, text in texts.items()}

    for name, data in content.items():
        with replacing(out / name) as draft:
            draft.write_bytes(data)
    if stale := [name for name in _OPTIONAL if name not in content and (out / name).exists()]:
        notes.append(f"These files in {out} are not part of this report: {', '.join(stale)}.")
    return Report(table, [out / name for name in content], table.notes + notes + tiles.notes)


def _draw(table: Table, results: Results, rounds: Rounds, comparison: Comparison) -> tuple[dict[str, bytes], list[str]]:
    """The figures' files by name, and a note if a name cannot be drawn."""
    styles, drawn = figures.line_styles(table.methods), {}
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        if results:
            drawn["pr_curves"], drawn["f_curves"] = (
                figures.pr_curves(results, styles),
                figures.f_curves(results, styles),
            )
        if rounds:
            drawn["pseudo_labels"] = figures.label_curves(rounds, styles)
        if comparison.rows:
            drawn["comparison"] = figures.side_by_side(comparison)
        content = {f"{name}.{kind}": figures.rendered(drawn[name], kind) for name in drawn for kind in ("pdf", "png")}
    font = "The figures' font lacks letters of a name. Give another with NAME=PATH, or set font.family in matplotlibrc."
    messages = (str(warning.message) for warning in caught)
    return content, list(dict.fromkeys(font if message.startswith("Glyph") else message for message in messages))


def _read_folders(table: Table) -> list[Path]:
    """The runs, their test sets and all maps, which links may put outside the folders that the user gave."""
    runs = [run.folder for method in table.methods for run in method.runs]
    runs += [folder for dataset in table.datasets for folder in dataset.folders]
    return runs + [trial.maps for method in table.methods for trials in method.trials.values() for trial in trials]


def _refuse_inputs(out: Path, inputs: Iterable[Path]) -> None:
    for folder in inputs:
        if out.resolve().is_relative_to(folder.resolve()):
            raise WsodError(f"The report would be written inside its input {folder}. Give --out a folder outside it.")
