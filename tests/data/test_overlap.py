import io

import cv2
import numpy as np
import pytest
from PIL import Image

from wsod_lightning.data import overlap
from wsod_lightning.data.images import read_image
from wsod_lightning.data.overlap import find_copies, thumbnail


def photo(seed):
    random = np.random.default_rng(seed)
    patches = cv2.resize(random.uniform(20, 235, (6, 8, 3)), (320, 240), interpolation=cv2.INTER_CUBIC)
    return (patches + random.normal(0, 8, patches.shape)).clip(0, 255).astype(np.uint8)


ORIGINALS = {seed: thumbnail(photo(seed)) for seed in range(5)}


@pytest.mark.parametrize(
    ("size", "resampling", "mode"),
    [((320, 240), "NEAREST", "RGB"), ((224, 224), "NEAREST", "L"), ((100, 75), "LANCZOS", "RGB")],
)
def test_resized_and_compressed_copies_are_found(size, resampling, mode):
    file = io.BytesIO()
    Image.fromarray(photo(3)).resize(size, Image.Resampling[resampling]).convert(mode).save(file, "JPEG", quality=40)
    images = {"copy": thumbnail(read_image(Image.open(file))), "new": thumbnail(photo(9))}
    assert find_copies(images, ORIGINALS) == {"copy": 3}


def test_the_same_scene_with_another_object_is_no_copy():
    changed = photo(3)
    changed[110:130, 150:170] = 0
    assert find_copies({"changed": thumbnail(changed)}, ORIGINALS) == {}


def test_dark_photos_are_not_all_alike():
    dark = [thumbnail(photo(seed) // 25) for seed in range(2)]
    assert find_copies({"other": dark[1], "same": dark[0]}, {"night": dark[0]}) == {"same": "night"}


def test_nothing_to_compare():
    assert find_copies({}, ORIGINALS) == find_copies(ORIGINALS, {}) == {}


def test_comparisons_grow_with_the_images_and_not_with_their_square(monkeypatch):
    compared = []
    monkeypatch.setattr(overlap, "_look_the_same", lambda *pair: compared.append(pair))
    lookalikes = dict.fromkeys(range(200), ORIGINALS[0])
    find_copies(lookalikes, lookalikes)
    assert 200 <= len(compared) <= 10 * 200
