"""The things in the demo's scenes, as parts from back to front. Each spans about -1 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from wsod_lightning.data.demo_shapes import Shape, box, ellipse, polygon, rounded, shade_of, stroke

RED, ORANGE, YELLOW, LIME, GREEN, BLUE = 0.0, 0.07, 0.13, 0.23, 0.31, 0.57  # hues
WHITE, BLACK, STEEL = (0.97, 0.96, 0.93), (0.08, 0.08, 0.1), (0.7, 0.72, 0.75)
WOOD, GLASS = (0.4, 0.24, 0.12), (0.55, 0.76, 0.9)


def apple(rng: Generator) -> list[Shape]:
    skin = shade_of(rng, rng.choice([RED, RED, LIME]), 0.88)
    half = [(0.08, -0.5), (0.5, -0.8), (1, -0.35), (0.9, 0.45), (0.42, 1.03), (0.08, 0.86)]
    return [
        Shape(rounded(*half, *[(-x, y) for x, y in half[::-1]]), skin),
        Shape(ellipse(0, -0.48, 0.2, 0.06), skin * 0.55),
        Shape(stroke(ellipse(0.5, -0.48, 0.5, 0.6, 180, 230), 0.07), WOOD),
        Shape(rounded((0, -0.66), (-0.15, -1.05), (-0.7, -1.05), (-0.4, -0.68)), shade_of(rng, GREEN, 0.8, 0.6)),
        Shape(ellipse(0.45, -0.22, 0.09, 0.15), 0.4 * skin + 0.6, 0.2),
    ]


def fish(rng: Generator) -> list[Shape]:
    scales, girth = shade_of(rng, rng.choice([ORANGE, YELLOW, BLUE, RED])), rng.uniform(0.38, 0.52)
    fins, stripe = 0.75 * scales, 0.4 * scales + rng.choice([0, 0.6])
    return [
        Shape(polygon((0.45, 0), (1.05, -0.48), (0.9, 0), (1.05, 0.48)), fins, 0.4),
        Shape(polygon((-0.5, -0.25), (-0.15, -girth - 0.26), (0.35, -girth - 0.08), (0.3, -0.1)), fins, 0.4),
        Shape(polygon((-0.2, 0.25), (0.2, girth + 0.2), (0.3, 0.1)), fins, 0.4),
        Shape(rounded((-1.15, 0.05), (-0.6, -girth), (0.15, -girth), (0.85, 0), (0.15, girth), (-0.6, girth)), scales),
        *[Shape(stroke(ellipse(x, 0, 0.15, girth * (0.9 - x * x), -70, 70), 0.07), stripe) for x in (-0.5, -0.2, 0.1)],
        Shape(rounded((-0.4, 0.08), (0.05, 0.02), (-0.02, 0.34)), fins),
        Shape(ellipse(-0.68, -0.06, 0.09, 0.09), WHITE),
        Shape(ellipse(-0.69, -0.06, 0.045, 0.045), BLACK),
    ]


def house(rng: Generator) -> list[Shape]:
    walls, roof = shade_of(rng, None, 0.4, 0.92), shade_of(rng, rng.choice([RED, ORANGE, BLUE]), 0.7, 0.55)
    ridge = rng.choice([0.01, 0.5])
    panes = [(x + across, 0.05 + down) for x in (-0.64, 0.3) for across in (0, 0.19) for down in (0, 0.21)]
    return [
        Shape(box(0.4, -0.9, 0.6, -0.3), (0.55, 0.27, 0.2), 0.3),
        Shape(box(-0.8, -0.2, 0.8, 0.9), walls, 0.15),
        Shape(polygon((-1, -0.15), (-ridge, -0.9 + ridge / 3), (ridge, -0.9 + ridge / 3), (1, -0.15)), roof, 0.3),
        Shape(box(-0.16, 0.25, 0.16, 0.9), WOOD, 0.3),
        *[Shape(box(x, 0, x + 0.44, 0.47), WHITE, 0) for x in (-0.69, 0.25)],
        *[Shape(box(x, y, x + 0.14, y + 0.16), 0.6 * np.array(GLASS), 0) for x, y in panes],
    ]


def car(rng: Generator) -> list[Shape]:
    paint, back = shade_of(rng), rng.uniform(0.4, 0.7)
    wheel = [(0.23, BLACK), (0.12, STEEL)]
    return [
        Shape(polygon((-0.55, -0.05), (-0.27, -0.48), (back, -0.48), (back + 0.27, -0.05)), paint, 0.5),
        Shape(polygon((-0.42, -0.12), (-0.23, -0.41), (0.08, -0.41), (0.08, -0.12)), GLASS, 0.2),
        Shape(polygon((0.16, -0.12), (0.16, -0.41), (back - 0.04, -0.41), (back + 0.13, -0.12)), GLASS, 0.2),
        Shape(rounded((-1.05, 0), (-0.6, -0.12), (0.8, -0.12), (1.03, -0.1), (1.05, 0.36), (0.8, 0.36),
                     (-0.8, 0.36), (-1.07, 0.36)), paint, 0.7),
        Shape(ellipse(-0.93, 0.08, 0.08, 0.055), (1, 0.95, 0.6)),
        *[Shape(ellipse(x, 0.35, radius, radius), colour) for x in (-0.58, 0.6) for radius, colour in wheel],
    ]  # fmt: skip


def tree(rng: Generator) -> list[Shape]:
    hue = rng.choice([GREEN, GREEN, LIME, ORANGE])
    ring = ellipse(0, -0.3, 0.55, 0.42)[::4]
    tufts = np.vstack([ring, 0.45 * ring[::2] + (0, -0.17)]) + rng.normal(0, 0.04, (14, 2))
    return [
        Shape(polygon((-0.09, -0.2), (0.09, -0.2), (0.12, 0.8), (0.25, 1), (-0.25, 1), (-0.12, 0.8)), WOOD),
        Shape(ellipse(0, -0.3, 0.6, 0.5), shade_of(rng, hue, 0.8, 0.4), 0),
        *[Shape(_lump(rng, 22, 0.2) * 0.32 + tuft, shade_of(rng, hue, 0.8, 0.6), 0.6) for tuft in tufts],
    ]


def mug(rng: Generator) -> list[Shape]:
    glaze, tall = shade_of(rng), rng.uniform(0.55, 0.72)
    band = np.vstack([ellipse(-0.2, -0.1, 0.62, 0.18, 0, 180), ellipse(-0.2, 0.1, 0.62, 0.18, 180, 0)])
    return [
        Shape(stroke(ellipse(0.45, 0.03, 0.42, 0.38, -105, 105), 0.16), glaze),
        Shape(
            np.vstack([ellipse(-0.2, tall, 0.62, 0.2, 0, 180), ellipse(-0.2, -tall, 0.62, 0.2, 180, 360)]), glaze, 0.6
        ),
        Shape(band, WHITE if rng.random() < 0.5 else 0.7 * glaze, 0.2),
        Shape(ellipse(-0.2, -tall, 0.62, 0.2), WHITE, 0.3),
        Shape(ellipse(-0.2, 0.02 - tall, 0.53, 0.14), (0.25, 0.13, 0.06), 0.1),
    ]


def umbrella(rng: Generator) -> list[Shape]:
    cloth = shade_of(rng)
    other = WHITE if rng.random() < 0.4 else 0.75 * cloth
    ribs = np.linspace(-1, 1, 6)
    panels = [
        np.vstack([
            ellipse(0, 0, left, 0.85, 270, 360),
            ellipse((left + right) / 2, 0, 0.2, 0.1, 180, 360),
            ellipse(0, 0, right, 0.85, 360, 270),
        ])
        for left, right in zip(ribs[:-1], ribs[1:], strict=True)
    ]  # fmt: skip
    return [
        Shape(box(-0.03, -0.98, 0.03, 0.8), BLACK),
        Shape(stroke(ellipse(-0.17, 0.78, 0.17, 0.19, -10, 190), 0.09), WOOD),
        *[Shape(panel, other if index % 2 else cloth, 0.6) for index, panel in enumerate(panels)],
    ]


def mushroom(rng: Generator) -> list[Shape]:
    cap = np.vstack([ellipse(0, 0, 1, rng.uniform(0.75, 0.9), 180, 360), ellipse(0, 0, 1, 0.08, 0, 180)])
    spots = polygon((-0.65, -0.2), (-0.35, -0.5), (-0.12, -0.17), (0.15, -0.56), (0.35, -0.24), (0.7, -0.22))
    return [
        Shape(ellipse(0, 0.04, 0.92, 0.2), (0.75, 0.65, 0.5), 0.4),
        Shape(rounded((-0.2, -0.3), (0.2, -0.3), (0.22, 0.4), (0.42, 1), (-0.42, 1), (-0.22, 0.4)), (0.95, 0.9, 0.78)),
        Shape(cap, shade_of(rng, rng.choice([RED, RED, ORANGE]), 0.85, 0.8)),
        *[Shape(_lump(rng, 9, 0.1) * rng.uniform(0.07, 0.13) + spot, WHITE, 0.4) for spot in spots],
    ]


def rock(rng: Generator) -> list[Shape]:
    return [Shape(_lump(rng, 8, 0.2) * (1, 0.6), shade_of(rng, None, 0.12, 0.55))]


def bush(rng: Generator) -> list[Shape]:
    return [Shape(_lump(rng, 14, 0.2) * 0.6 + (x, 0), shade_of(rng, GREEN, 0.5, 0.45)) for x in (-0.5, 0.5, 0)]


def crate(rng: Generator) -> list[Shape]:
    colour = shade_of(rng, None, 0.4, 0.65)
    return [Shape(box(-0.8, -0.7, 0.8, 0.7), colour, 0.3), Shape(box(-0.55, -0.45, 0.55, 0.45), 0.8 * colour, 0)]


def post(rng: Generator) -> list[Shape]:
    return [Shape(box(-0.15, -2, 0.15, 1), shade_of(rng, ORANGE, 0.35, 0.5))]


def _lump(rng: Generator, corners: int, roughness: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = 1 + rng.uniform(-roughness, roughness, (corners, 1))
    return radii * np.column_stack([np.cos(angles), np.sin(angles)])


Design = Callable[[Generator], list[Shape]]
OBJECTS: dict[str, Design] = {each.__name__: each for each in (apple, car, fish, house, mug, mushroom, tree, umbrella)}
CLUTTER: list[Design] = [rock, bush, crate, post]
