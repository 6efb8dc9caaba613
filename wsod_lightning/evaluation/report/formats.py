"""The table as Markdown, CSV and LaTeX. Names are escaped, so that each stays the text it was."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from wsod_lightning.data.tables import escape_formula
from wsod_lightning.evaluation.metrics import HEADINGS, METRICS
from wsod_lightning.evaluation.report.rounds import ROUND_METRICS, Rounds
from wsod_lightning.evaluation.report.table import DECIMALS, LOWER_IS_BETTER, Cell, Table

_SYMBOLS = {
    "s_measure": r"S_\alpha",
    "mae": r"\mathrm{MAE}",
    "max_f": r"F_\beta^{\max}",
    "mean_f": r"F_\beta^\mathrm{mean}",
    "adaptive_f": r"F_\beta^\mathrm{adp}",
    "weighted_f": r"F_\beta^w",
    "max_e": r"E_\xi^{\max}",
    "mean_e": r"E_\xi^\mathrm{mean}",
    "adaptive_e": r"E_\xi^\mathrm{adp}",
    "boundary_iou": r"\mathrm{IoU}_\partial",
}
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "\ufffd": "?"}
)
# An underscore between two letters or digits is plain text already.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def heading(metric: str) -> str:
    return f"{HEADINGS[metric]} {'↓' if metric in LOWER_IS_BETTER else '↑'}"


def has_seeds(table: Table) -> bool:
    return any(method.seeds > 1 for method in table.methods)


def caption(table: Table) -> str:
    spread = " Mean ± standard deviation over seeds." if has_seeds(table) else ""
    contested = any(sum(dataset in method.trials for method in table.methods) > 1 for dataset in table.datasets)
    return f"Results on each test set.{spread}{' The best is in bold.' if contested else ''}"


def markdown(table: Table, metrics: Sequence[str]) -> str:
    def text(name: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", name)

    def figure(cell: Cell | None) -> str:
        return "–" if cell is None else f"**{cell}**" if cell.best else str(cell)

    seeds = has_seeds(table)
    headings = [f"{text(dataset.title)} {heading(metric)}" for dataset in table.datasets for metric in metrics]
    rows = [["Method", *["Seeds"] * seeds, *headings], [":--", *["--:"] * (seeds + len(headings))]]
    for method, cells in table.rows(metrics):
        rows.append([text(method.name), *[str(method.seeds)] * seeds, *map(figure, cells)])
    lines = [*(f"| {' | '.join(row)} |" for row in rows), "", caption(table)]
    if table.notes:
        lines += ["", *(f"- {text(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def latex(table: Table, metrics: Sequence[str]) -> str:
    def text(name: str) -> str:
        # The braces stop the row above from reading a leading [ or * as its option.
        return "{" + re.sub(r"([-',])(?=\1)", r"\1{}", name.translate(_LATEX)) + "}"

    def figure(cell: Cell | None) -> str:
        if cell is None:
            return "--"
        mean = rf"\textbf{{{cell.mean:.{DECIMALS}f}}}" if cell.best else f"{cell.mean:.{DECIMALS}f}"
        return mean if cell.deviation is None else rf"{mean}{{\scriptsize\,$\pm$\,{cell.deviation:.{DECIMALS}f}}}"

    def row(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    seeds, span = has_seeds(table), len(metrics)
    starts = [2 + seeds + span * number for number in range(len(table.datasets))]
    arrows = [r"\downarrow" if metric in LOWER_IS_BETTER else r"\uparrow" for metric in metrics]
    headings = [f"${_SYMBOLS[metric]}{{{arrow}}}$" for metric, arrow in zip(metrics, arrows, strict=True)]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        *(f"% {note}" for note in table.notes),
        r"\begin{table*}[t]",
        r"\centering",
        r"\caption{" + caption(table).replace("±", r"$\pm$") + "}",
        r"\label{tab:results}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (seeds + span * len(starts))}}}",
        r"\toprule",
        row([*[""] * (1 + seeds), *(rf"\multicolumn{{{span}}}{{c}}{text(each.title)}" for each in table.datasets)]),
        " ".join(rf"\cmidrule(lr){{{start}-{start + span - 1}}}" for start in starts),
        row(["Method", *["Seeds"] * seeds, *headings * len(starts)]),
        r"\midrule",
        *(
            row([text(each.name), *[str(each.seeds)] * seeds, *map(figure, cells)])
            for each, cells in table.rows(metrics)
        ),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def table_csv(table: Table) -> str:
    """Every metric, unrounded."""
    columns = [f"{dataset.title} {metric}" for dataset in table.datasets for metric in METRICS]
    rows = [[method.name, method.seeds, *_numbers(cells)] for method, cells in table.rows(METRICS)]
    return _csv([["method", "seeds", *_with_deviations(columns)], *rows])


def rounds_csv(rounds: Rounds) -> str:
    rows = [
        [method.name, number, *_numbers(cells.values())]
        for method, history in rounds.items()
        for number, cells in enumerate(history)
    ]
    return _csv([["method", "round", *_with_deviations(ROUND_METRICS)], *rows])


def _with_deviations(columns: Iterable[str]) -> list[str]:
    return [name for column in columns for name in (column, f"{column} deviation")]


def _numbers(cells: Iterable[Cell | None]) -> list[float | None]:
    return [number for cell in cells for number in ((cell.mean, cell.deviation) if cell else (None, None))]


def _csv(rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return "\ufeff" + file.getvalue()  # without the BOM, Excel shows accented names garbled
