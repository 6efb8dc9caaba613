"""Which images to show, and their photos, masks and maps as tiles in rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.files import list_files, pair_depth
from wsod_lightning.data.folders import PHOTO_FOLDERS, depth_folder, find_child
from wsod_lightning.data.images import image_size, read_image
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.comparison import Comparison
from wsod_lightning.evaluation.report.datasets import Dataset

TILE, GAP = 256, 6
_EXAMPLES = 6  # over all datasets, but at least two of each
_ABSENT = 235  # the grey of a tile that has no picture


class Example(NamedTuple):
    dataset: Dataset
    name: str


def named_examples(names: Sequence[str], datasets: Sequence[Dataset]) -> list[Example]:
    """Each of `names` is NAME or DATASET/NAME, with or without an extension."""
    examples = []
    for name in names:
        spellings = [name, name.rpartition(".")[0]]
        readings = [Example(each, text.removeprefix(f"{each.title}/")) for each in datasets for text in spellings]
        if not (found := [example for example in readings if example.name in example.dataset.masks]):
            raise WsodError(f"No dataset has a mask called {name}. Give --show an image's name, or DATASET/NAME.")
        examples += found
    return list(dict.fromkeys(examples))


def typical_examples(comparison: Comparison) -> list[Example]:
    """Evenly spaced from easy to hard by the mean S of all methods, so that the choice favours none of them."""
    examples, measured = [], comparison.measured()
    for dataset, methods in measured.items():
        ranked = sorted(dataset.masks, key=lambda name: -sum(seeds[0].scores[name][0] for seeds in methods.values()))
        count = min(len(ranked), max(2, _EXAMPLES // len(measured)))
        examples += [Example(dataset, ranked[int((step + 0.5) * len(ranked) / count)]) for step in range(count)]
    return examples


class Tiles:
    """Reads each picture once. Photos and depth only illustrate, so a problem with one is a note."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.notes: list[str] = []
        self._files = {dataset: self._find(dataset) for dataset in datasets if dataset.masks}
        self._tiles: dict[tuple[Example, Path | None], np.ndarray] = {}

    def kinds(self, examples: Sequence[Example]) -> list[str]:
        """What there is to show of these images, besides their maps."""
        found = {kind for dataset, _ in examples for kind in self._files[dataset]}
        return [kind for kind in ("Photo", "Depth", "Mask") if kind in found]

    def row(self, example: Example, kinds: Sequence[str], maps: Sequence[Path | None]) -> np.ndarray:
        """uint8 [H, W, 3]: the pictures of these `kinds`, then the maps, all in the shape of the mask."""
        dataset, name = example
        shape = np.array(image_size(dataset.masks[name]))
        height, width = (int(side) for side in np.rint(shape * TILE / shape.max()).clip(min=1))
        readers = {
            "Photo": read_image,
            "Depth": lambda path: to_uint8(read_depth(path)),
            "Mask": lambda path: read_mask(path, dataset.object_values),
        }
        pictures = [(self._files[dataset].get(kind, {}).get(name), readers[kind]) for kind in kinds]
        pictures += [(path, read_map) for path in maps]
        row = np.full((height, len(pictures) * (TILE + GAP) - GAP, 3), 255, np.uint8)
        for column, (path, read) in enumerate(pictures):
            try:
                if path and (example, path) not in self._tiles:
                    self._tiles[example, path] = np.atleast_3d(resize(read(path), (height, width)))
            except WsodError as error:
                self.notes.append(f"A picture is not shown. {error}")
            left = column * (TILE + GAP) + (TILE - width) // 2
            row[:, left : left + width] = self._tiles.get((example, path), _ABSENT)
        return row

    def _find(self, dataset: Dataset) -> dict[str, dict[str, Path]]:
        files = {"Mask": dataset.masks}
        try:
            if photos := find_child(dataset.folder, PHOTO_FOLDERS):
                files["Photo"] = list_files(photos)
            if depths := depth_folder(dataset.folder):
                files["Depth"] = pair_depth(dataset.masks, depths)
        except WsodError as error:
            self.notes.append(f"Some photos or depth maps are not shown. {error}")
        return files
