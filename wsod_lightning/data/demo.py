"""Drawn RGB-D scenes, so that the demo needs no dataset: one nameable object in front of clutter."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from wsod_lightning.data.demo_objects import BLUE, CLUTTER, GREEN, LIME, OBJECTS, ORANGE, YELLOW
from wsod_lightning.data.demo_shapes import Canvas, Shape, shade_of
from wsod_lightning.data.tables import Label, write_labels
from wsod_lightning.outputs import replacing

CATEGORIES = tuple(OBJECTS)
NEAREST_GROUND = 1.5  # metres, at the picture's lower edge


def draw_scenes(folder: Path, count: int, seed: int, *, mask_folder: Path | None = None, size: int = 224) -> None:
    """Write `RGB/`, `depth/` in millimetres and, last, `labels.csv`. `size` is each picture's longer side.

    Masks go straight into `mask_folder`, which is `folder / "GT"` for a test set.
    """
    labels = []
    for index in range(count):
        name, category = f"scene-{seed}-{index:04d}", CATEGORIES[index % len(CATEGORIES)]
        image, depth, mask = _draw_scene(np.random.default_rng([seed, index]), category, size)
        _save(folder / "RGB" / f"{name}.jpg", image, quality=95)
        _save(folder / "depth" / f"{name}.png", depth, compress_level=1)
        if mask_folder is not None:
            _save(mask_folder / f"{name}.png", mask)
        labels.append(Label(name, category, 1.0, "drawn"))
    write_labels(folder / "labels.csv", labels)


def _draw_scene(rng: Generator, category: str, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    short = round(size * rng.uniform(0.7, 0.95))
    height, width = (short, size) if rng.random() < 0.7 else (size, short)
    horizon = height * rng.uniform(0.25, 0.5)
    canvas = backdrop(rng, height, width, horizon)
    ground = canvas.metres[:, 0].copy()

    # Clutter stands further up the picture than the object does, so it is farther, and is painted first.
    foot = height * rng.uniform(0.76, 0.96)
    others = [design for name, design in OBJECTS.items() if name != category]
    for row in np.sort(rng.uniform(horizon + 0.08 * height, foot - 0.15 * height, rng.integers(3, 7))):
        designs = others if rng.random() < 0.12 else CLUTTER
        parts = designs[rng.integers(len(designs))](rng)
        radius = short * rng.uniform(0.055, 0.11)
        canvas.paint(_stand(rng, parts, width * rng.random(), row, radius), ground[int(row)])

    radius = min(short * rng.uniform(0.24, 0.4), 0.45 * foot)
    column = rng.uniform(1.15 * radius, width - 1.15 * radius)
    mask = canvas.paint(_stand(rng, OBJECTS[category](rng), column, foot, radius), 0.9 * ground[int(foot)]) > 0.5

    image = 255 * canvas.colour * (0.9 + 0.2 * _noise(rng, height, width, 3))[..., None]
    image += 3 * rng.standard_normal(image.shape, np.float32)
    depth = 1000 * canvas.metres * (1 + 0.01 * rng.standard_normal(mask.shape, np.float32))
    return image.clip(0, 255).astype(np.uint8), depth.astype(np.uint16), 255 * mask.astype(np.uint8)


def _stand(rng: Generator, parts: list[Shape], column: float, row: float, radius: float) -> list[Shape]:
    """Scale, tilt and perhaps mirror the parts, with their lowest point on `row`."""
    tilt = rng.uniform(-0.22, 0.22)
    stretch = np.diag([rng.choice([-1, 1]), rng.uniform(0.9, 1.1)])
    matrix = radius * stretch @ [[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]]
    lowest = max((part.outline @ matrix)[:, 1].max() for part in parts)
    return [part._replace(outline=part.outline @ matrix + (column, row - lowest)) for part in parts]


def backdrop(rng: Generator, height: int, width: int, horizon: float) -> Canvas:
    rows, columns = np.indices((height, width), np.float32)
    farthest = rng.uniform(6, 9)
    metres = NEAREST_GROUND / np.maximum((rows - horizon) / (height - horizon), NEAREST_GROUND / farthest)
    across = (columns / width - rng.random()) * metres  # with `metres`, a point's place on the ground

    draw = _outdoors if rng.random() < 0.55 else _indoors
    edge = horizon + (height - horizon) * NEAREST_GROUND / farthest  # where the ground ends
    behind, ground = draw(rng, (edge - rows) / height, columns / height, across, metres)
    colour = np.where((rows < edge)[..., None], behind, ground)
    colour *= (0.9 + 0.2 * _noise(rng, height, width, 40))[..., None]
    return Canvas(colour.astype(np.float32), metres, light=rng.uniform(-1, 1))


def _outdoors(
    rng: Generator, up: np.ndarray, along: np.ndarray, across: np.ndarray, away: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Hills under clouds, and patchy grass or sand."""
    height, width = up.shape
    sky = _mix(shade_of(rng, BLUE, 0.4, 0.88), np.ones(3, np.float32), 2 * _noise(rng, height, width, 6) - 0.9)
    skyline = 0.1 + 0.06 * np.sin(rng.uniform(3, 8) * along + rng.uniform(0, 6)) + 0.04 * _noise(rng, 1, width, 12)
    hills = _mix(sky, shade_of(rng, rng.uniform(LIME, BLUE), 0.3, 0.55), (skyline - up) * height)
    hue = rng.choice([GREEN, LIME, YELLOW, ORANGE])
    patches = cv2.remap(_noise(rng, 128, 128, 48), 14 * across, 14 * away, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    return hills, _mix(shade_of(rng, hue, 0.45, 0.48), shade_of(rng, hue, 0.35, 0.7), patches)


def _indoors(
    rng: Generator, up: np.ndarray, along: np.ndarray, across: np.ndarray, away: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A brick or striped wall, and tiles or planks."""
    pitch, wall, floor = rng.uniform(9, 16), shade_of(rng, None, 0.22, 0.75), shade_of(rng, None, 0.25, 0.58)
    if rng.random() < 0.5:
        lines = (pitch * up % 1 < 0.14) | ((pitch * along + np.floor(pitch * up)) % 2 < 0.14)
    else:
        lines = pitch * along % 1 < 0.4
    squares = np.floor(rng.uniform(2, 5) * across) + np.floor(rng.choice([0, 2]) * away)
    return _mix(wall, 0.82 * wall, lines), _mix(floor, 0.78 * floor, squares % 2)


def _mix(first: np.ndarray, second: np.ndarray, amount: np.ndarray) -> np.ndarray:
    return first + amount.clip(0, 1)[..., None].astype(np.float32) * (second - first)


def _noise(rng: Generator, height: int, width: int, cells: int) -> np.ndarray:
    """Smooth noise in about [0, 1], with `cells` bumps along each side."""
    return cv2.resize(rng.random((cells, cells), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)


def _save(path: Path, array: np.ndarray, **options: Any) -> None:
    with replacing(path) as draft:
        Image.fromarray(array).save(draft, **options)
