"""One HTML file that holds the whole report, pictures included."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from wsod_lightning.evaluation.report import formats
from wsod_lightning.evaluation.report.figures import DPI
from wsod_lightning.evaluation.report.measuring import Measured
from wsod_lightning.evaluation.report.names import one_line
from wsod_lightning.evaluation.report.pictures import Example, Results, Tiles, worst_cases
from wsod_lightning.evaluation.report.rounds import ROUND_METRICS, Rounds
from wsod_lightning.evaluation.report.table import Dataset, Table

_PIXELS_PER_INCH = 144  # on the page, which makes a figure's text about as large as the page's


def page(
    table: Table,
    metrics: Sequence[str],
    results: Results,
    rounds: Rounds,
    figures: Mapping[str, bytes],
    examples: Sequence[Example],
    chosen: bool,
    tiles: Tiles,
) -> str:
    """`figures` holds PNG files by name. `chosen` says that the user picked the `examples`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"heading": formats.heading, "line": lambda value: one_line(str(value))}
    return environment.get_template("page.html").render(
        table=table,
        metrics=metrics,
        caption=formats.caption(table),
        has_seeds=formats.has_seeds(table),
        latex=formats.latex(table, metrics) if table.datasets else "",
        figures={name: _figure(png, photographic=name == "comparison") for name, png in figures.items()},
        rounds=rounds,
        round_metrics=ROUND_METRICS,
        examples=examples,
        chosen=chosen,
        files=tiles.files,
        worst={
            dataset: {method: _cases(dataset, measured, tiles) for method, measured in methods.items()}
            for dataset, methods in results.items()
        },
    )


def _cases(dataset: Dataset, measured: Measured, tiles: Tiles) -> list[dict[str, Any]]:
    cases = []
    for name in worst_cases(measured):
        kinds = list(tiles.references(example := Example(dataset, name)))
        row = _jpeg(tiles.row(example, kinds, [measured.maps[name]]))
        cases.append({"name": name, "scores": measured.scores[name], "kinds": [*kinds, "Map"], "source": row})
    return cases


def _figure(png: bytes, photographic: bool) -> dict[str, Any]:
    picture = Image.open(io.BytesIO(png))
    source = _jpeg(np.asarray(picture.convert("RGB"))) if photographic else _embedded(png, "png")
    return {"source": source, "width": round(picture.width / DPI * _PIXELS_PER_INCH)}


def _jpeg(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return _embedded(file.getvalue(), "jpeg")


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
