"""`wsod predict` with a toy model, and what it leaves."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.inference.toys import THRESHOLD
from wsod_lightning.cli import main


def predict(model, *arguments, out="out"):
    return main(["predict", str(model), *map(str, arguments), "--out", out, "--allow", THRESHOLD])


def read(path):
    return np.array(Image.open(path))


def files(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in files(folder)}
