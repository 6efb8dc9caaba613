"""YOLO segmentation: a polygon for each separate part of a mask. It reaches its holes through slits of no width."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

PARTS: tuple[str, ...] = "data.yaml", "images/", "labels/"
_INSIDE = 0.4  # of a pixel: readers that round and readers that truncate then find the same one


def check(names: Iterable[str], classes: Sequence[str]) -> None:
    """It holds any."""


def paths(name: str, file: str) -> tuple[str, str]:
    """Trainers look for a label by changing the last folder that is called images."""
    return f"images/{file}", "/labels/".join(f"/images/{name}.txt".rsplit("/images/", 1))[1:]


def label(masks: Mapping[int, np.ndarray]) -> bytes:
    lines = (
        f"{number} {' '.join(f'{share:.6f}' for share in ((polygon + _INSIDE) / mask.shape[::-1]).flat)}\n"
        for number, mask in masks.items()
        for polygon in polygons(mask)
    )
    return "".join(lines).encode()


def lists(folder: Path, files: Mapping[str, str], classes: Sequence[str]) -> Mapping[str, Iterable[str]]:
    splits = "train: images\nval: images  # the same photos: hold some out before you trust a score\n"
    return {"data.yaml": [splits, yaml.safe_dump({"names": dict(enumerate(classes))})]}


def polygons(mask: np.ndarray) -> Iterator[np.ndarray]:
    """[corners, (x, y)] through the pixels at each part's edge. A dot or a straight hairline has too few corners."""
    contours, tree = cv2.findContours(np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings = [contour[:, 0] for contour in contours]
    holes: dict[int, list[np.ndarray]] = {}
    for number, ring in enumerate(rings):
        if (parent := tree[0, number, 3]) < 0:
            holes.setdefault(number, [])
        else:
            holes.setdefault(parent, []).append(np.roll(ring, -ring[:, 1].argmin(), axis=0))
    for number, own in holes.items():
        outline = rings[number]
        for hole in sorted(own, key=lambda ring: ring[0, 1]):
            outline = _with_hole(outline, hole)
        steps = np.sign(np.roll(outline, -1, axis=0) - outline)
        corners = outline[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]
        if len(corners) > 2:
            yield corners


def _with_hole(outline: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """The slit runs straight up from the hole's top. Higher holes are in the outline by now, so it crosses none."""
    x, y = hole[0]
    above = np.flatnonzero((outline[:, 0] == x) & (outline[:, 1] <= y))
    at = above[outline[above, 1].argmax()]
    return np.concatenate([outline[: at + 1], hole, hole[:1], outline[at:]])
