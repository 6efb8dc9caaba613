"""Which images to show, and their photos, masks and maps as tiles in rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.images import image_size, read_image
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.measuring import Measured
from wsod_lightning.evaluation.report.sources import Files
from wsod_lightning.evaluation.report.table import Dataset, Method

TILE, GAP = 256, 6
WORST = 4  # cases for each method and dataset
_EXAMPLES = 6  # over all datasets, but at least two of each
_ABSENT = 235  # the grey of a tile that has no picture
_READERS = {"Photo": read_image, "Depth": lambda path: to_uint8(read_depth(path)), "Mask": read_mask}

Results = Mapping[Dataset, Mapping[Method, Measured]]


class Example(NamedTuple):
    dataset: Dataset
    name: str


class Comparison(NamedTuple):
    columns: list[str]
    rows: dict[Example, np.ndarray]


def named_examples(names: Sequence[str], files: Mapping[Dataset, Files]) -> list[Example]:
    """Each of `names` is NAME or DATASET/NAME, with or without an extension."""
    examples = []
    for name in names:
        spellings = [name, name.rpartition(".")[0]]
        found = [
            Example(dataset, short)
            for dataset in files
            for short in (spelling.removeprefix(f"{dataset.title}/") for spelling in spellings)
            if short in files[dataset].masks
        ]
        if not found:
            raise WsodError(f"No dataset has a mask called {name}. Give --show an image's name, or DATASET/NAME.")
        examples += found
    return examples


def typical_examples(results: Results) -> list[Example]:
    """Evenly spaced from easy to hard by the mean S of all methods, so that the choice favours none of them."""
    examples = []
    for dataset, methods in results.items():
        scores = [measured.scores for measured in methods.values()]
        ranked = sorted(scores[0], key=lambda name: -sum(each[name][0] for each in scores))
        count = min(len(ranked), max(2, _EXAMPLES // len(results)))
        examples += [Example(dataset, ranked[int((step + 0.5) * len(ranked) / count)]) for step in range(count)]
    return examples


def worst_cases(measured: Measured) -> list[str]:
    return sorted(measured.scores, key=lambda name: measured.scores[name][0])[:WORST]


class Tiles:
    """Reads each picture once, however many rows show it."""

    def __init__(self, files: Mapping[Dataset, Files]) -> None:
        self.files = files
        self.notes: list[str] = []
        self._tiles: dict[tuple[Path, int, int], np.ndarray | int] = {}

    def references(self, example: Example) -> dict[str, Path]:
        files = self.files[example.dataset]
        kinds = zip(_READERS, (files.photos, files.depths, files.masks), strict=True)
        return {kind: paths[example.name] for kind, paths in kinds if example.name in paths}

    def row(self, example: Example, kinds: Sequence[str], maps: Sequence[Path | None]) -> np.ndarray:
        """uint8 [H, W, 3]: the references of these `kinds`, then the maps, all in the shape of the mask."""
        references = self.references(example)
        shape = np.array(image_size(references["Mask"]))
        height, width = (int(side) for side in np.rint(shape * TILE / shape.max()).clip(min=1))
        paths = [*((references.get(kind), _READERS[kind]) for kind in kinds), *((path, read_map) for path in maps)]
        row = np.full((height, len(paths) * (TILE + GAP) - GAP, 3), 255, np.uint8)
        for column, (path, read) in enumerate(paths):
            if path and (path, height, width) not in self._tiles:
                try:
                    self._tiles[path, height, width] = np.atleast_3d(resize(read(path), (height, width)))
                except WsodError as error:  # a photo or a depth map: all that is measured has been read before
                    self._tiles[path, height, width] = _ABSENT
                    self.notes.append(f"A picture is not shown. {error}")
            left = column * (TILE + GAP) + (TILE - width) // 2
            row[:, left : left + width] = self._tiles[path, height, width] if path else _ABSENT
        return row

    def compare(self, examples: Sequence[Example], methods: Sequence[Method], results: Results) -> Comparison:
        kinds = [kind for kind in _READERS if any(kind in self.references(example) for example in examples)]
        methods = [each for each in methods if any(each in results.get(dataset, {}) for dataset, _ in examples)]
        rows = {}
        for example in examples:
            measured = results.get(example.dataset, {})
            maps = [measured[method].maps[example.name] if method in measured else None for method in methods]
            rows[example] = self.row(example, kinds, maps)
        return Comparison([*kinds, *(method.name for method in methods)], rows)
