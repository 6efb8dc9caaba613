"""The layouts in which other programs read masks. Each is a module with the members of `Format`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from wsod_lightning.annotation.formats import coco, voc, yolo


class Format(Protocol):
    """Paths are below the dataset's folder. A photo's `file` is its name with the extension of its copy."""

    PARTS: tuple[str, ...]  # the files and folders/ that it writes

    def check(self, names: Iterable[str], classes: Sequence[str]) -> None:
        """Raise if it cannot hold these."""

    def paths(self, name: str, file: str) -> tuple[str, str]:
        """Of a photo's copy, and of its label."""

    def label(self, masks: Mapping[int, np.ndarray]) -> bytes:
        """From a photo's boolean masks, by the number of their class."""

    def lists(self, folder: Path, files: Mapping[str, str], classes: Sequence[str]) -> Mapping[str, Iterable[str]]:
        """The text of the files that are about all photos, in pieces. `files` is by name."""


FORMATS: dict[str, Format] = {"coco": coco, "yolo": yolo, "voc": voc}
