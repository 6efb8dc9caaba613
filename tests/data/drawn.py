"""Small pictures, and the ways in which programs store them."""

import numpy as np
from PIL import ExifTags, Image

PHOTO = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
GREY = PHOTO[..., 0].copy()
MASK = np.zeros((32, 48), np.uint8)
MASK[8:24, 8:32] = 255
BLACK = np.zeros_like(MASK)
WHITE = ~BLACK
OBJECTS = ((MASK > 0) * (1 + np.arange(48) // 24)).astype(np.uint8)


def save(path, picture, **options):
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)
    return path


def paletted(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def error_of(actual, expected):
    assert actual.dtype == np.uint8 and actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


STORED = {  # what a camera writes for each EXIF orientation
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, 3),
}


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif
