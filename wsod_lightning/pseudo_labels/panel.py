"""The paper's Fig. 5: how the maps of a few images change from round to round."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

TILE = 112
_GAP, _CAPTION, _MARGIN = 4, 18, 104


class Subject(NamedTuple):
    title: str
    references: Mapping[str, np.ndarray]  # what stays: the photo, its depth, its audit mask
    rounds: Sequence[Mapping[str, np.ndarray]]  # each round's maps by name. All arrays are uint8


def draw_panel(subjects: Sequence[Subject]) -> Image.Image:
    """One block for each image, side by side while they are narrow."""
    blocks = [_draw_block(subject) for subject in subjects]
    width, height = max(block.width for block in blocks), max(block.height for block in blocks)
    across = 2 if width < 1000 and len(blocks) > 1 else 1
    panel = Image.new("RGB", (across * width, -(-len(blocks) // across) * height), "white")
    for number, block in enumerate(blocks):
        panel.paste(block, (number % across * width, number // across * height))
    return panel


def _draw_block(subject: Subject) -> Image.Image:
    kinds, step = list(subject.rounds[-1]), TILE + _GAP
    columns = max(len(subject.references), len(subject.rounds))
    maps_top = 3 * _CAPTION + step
    block = Image.new("RGB", (_MARGIN + columns * step + _CAPTION, maps_top + len(kinds) * step + _CAPTION), "white")
    draw, font = ImageDraw.Draw(block), ImageFont.load_default(13)

    def write(text: str, left: int, top: int) -> None:
        draw.text((left, top), text, "black", font)

    def place(tile: np.ndarray, column: int, top: int) -> None:
        block.paste(Image.fromarray(tile).resize((TILE, TILE)), (_MARGIN + column * step, top))

    write(" ".join(subject.title.split()), _GAP, 1)
    for column, (caption, tile) in enumerate(subject.references.items()):
        write(caption, _MARGIN + column * step, _CAPTION)
        place(tile, column, 2 * _CAPTION)
    for row, kind in enumerate(kinds):
        write(kind, _GAP, maps_top + row * step + TILE // 2 - 8)
    for column, maps in enumerate(subject.rounds):
        write(f"round {column}", _MARGIN + column * step, maps_top - _CAPTION)
        for kind, tile in maps.items():
            place(tile, column, maps_top + kinds.index(kind) * step)
    return block
