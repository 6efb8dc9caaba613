"""Colour profiles: from a file's own colours to sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Of a picture in the mode L, RGB or CMYK."""
    transform = srgb_transform(profile, picture.mode)
    return transform.apply(picture) if transform else picture.convert("RGB")


def describes_rgb(profile: bytes) -> bool:
    return profile[16:20] == b"RGB "


@lru_cache(maxsize=16)
def srgb_transform(profile: bytes | None, mode: str) -> ImageCmsTransform | None:
    """None where there is nothing to convert. As in a viewer, a broken profile or one for another mode is ignored."""
    if not profile:
        return None
    from PIL import ImageCms  # seldom needed

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # sRGB goes by many names, so a profile is known by what it does to a lattice of colours.
    lattice = np.mgrid[:256:15, :256:15, :256:15].reshape(3, 1, -1).T.astype(np.uint8)
    if mode == "RGB" and np.allclose(np.array(transform.apply(Image.fromarray(lattice))), lattice, atol=1):
        return None
    return transform
