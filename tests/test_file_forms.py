"""Each form in which people keep their files gives the clean file's result, whichever way it comes in."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.inference.toys import THRESHOLD, Threshold, overlap, scene
from wsod_lightning import Predictor
from wsod_lightning.caching.image_set import ImageSet
from wsod_lightning.cli import main
from wsod_lightning.data.folders import find_samples
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.model_file import save_model

_, MASK = scene()
WHITE = MASK * np.uint8(255)
GREY = np.where(MASK, 230, 20).astype(np.uint8)
PHOTO = np.dstack([GREY] * 3)
DEPTH = np.where(MASK, 40, np.linspace(240, 200, len(MASK)).round()[:, None]).astype(np.uint8)  # near is dark
MILLIMETRES = DEPTH.astype(np.uint16) * 10 + 500
METRES = MILLIMETRES / np.float32(1000)


def spotted(values, spot):
    values = values.copy()
    values[5::20, 5::20] = spot
    return values


def turned(pixels):
    picture = Image.fromarray(np.rot90(pixels))
    picture.getexif()[ExifTags.Base.Orientation] = 6
    return picture


PHOTOS = {
    "turned.jpg": turned(PHOTO),
    "grey.png": GREY,
    "palette.png": Image.fromarray(PHOTO).quantize(),
    "rgba.png": np.dstack([PHOTO, np.full_like(GREY, 255)]),
    "cmyk.jpg": Image.fromarray(PHOTO).convert("CMYK"),
    "16-bit.png": GREY.astype(np.uint16) * 257,
    "16-bit big-endian.tif": (GREY.astype(np.uint16) * 257).astype(">u2"),
    "phone.avif": PHOTO,
    "upper.JPEG": PHOTO,
    "bitmap.BMP": PHOTO,
    "my photo v1.2.tiff": PHOTO,
    "照片/лето/cafe\u0301.webp": PHOTO,
}
DEPTHS = {
    "near-bright.png": 255 - DEPTH,
    "near-bright 16-bit.png": 65535 - MILLIMETRES,
    "millimetres_Depth.png": MILLIMETRES,
    "metres.npy": METRES,
    "float.TIFF": METRES,
    "three channels.bmp": np.dstack([DEPTH] * 3),
    "NaN holes.npy": spotted(METRES, np.nan),
    "zero holes.png": spotted(MILLIMETRES, 0),
    "float zero holes.tif": spotted(METRES, 0),
    "outliers.png": spotted(MILLIMETRES, 65535),
    "float outliers.npy": spotted(METRES, 1e10),
    "half the size.png": MILLIMETRES[::2, ::2],
    "turned.png": turned(DEPTH),
}
MASKS = {
    "ones.png": MASK.astype(np.uint8),
    "widened ones.png": MASK.astype(np.uint16) * 257,
    "1-bit.png": MASK,
    "palette.png": Image.fromarray(np.dstack([WHITE // 2, 0 * WHITE, 0 * WHITE])).quantize(),
    "rgb.BMP": np.dstack([WHITE] * 3),
    "lossy.jpg": WHITE,
    "soft.png": np.where(MASK, 255, cv2.blur(WHITE, (3, 3))),
    "alpha.png": np.dstack([PHOTO, WHITE]),
    "half alpha.png": np.dstack([PHOTO, WHITE & 128]),
    "grey.png": WHITE & 100,
    "void outline.png": np.where(MASK, 7, cv2.dilate(WHITE, np.ones((5, 5)))),
}


def save(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, content)
    else:
        picture = content if isinstance(content, Image.Image) else Image.fromarray(content)
        picture.save(path, exif=picture.getexif(), quality=95) if picture.getexif() else picture.save(path)
    return path


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("rgb", "rgbd"):
        save_model(Threshold(uses_depth=name == "rgbd"), f"{name}.safetensors")


def predict(model, folder):
    return main(["predict", f"{model}.safetensors", folder, "--out", f"{folder}-maps", "--allow", THRESHOLD])


def results(folder, photo, depth=None):
    """What training reads, what the command writes and what Python returns for a set of one image, in 0..255."""
    for clutter in ("._a.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg"):
        Path(folder, "RGB", clutter).parent.mkdir(exist_ok=True)
        Path(folder, "RGB", clutter).write_text("junk")
    model = "rgbd" if depth else "rgb"
    assert main(["check", folder]) == predict(model, folder) == 0
    samples = find_samples(folder, depth=bool(depth))
    (written,) = Path(f"{folder}-maps").rglob("*.png")
    assert written == Path(f"{folder}-maps", f"{samples[0].name}.png")
    returned = Predictor.load(f"{model}.safetensors", allow=[THRESHOLD])(photo, depth)
    assert overlap(returned, MASK) > 0.9
    return (
        ImageSet(samples, 64, Path("cache")).resized[0],
        np.array(Image.open(written)),
        255 * returned,
    )


def assert_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert one.shape == other.shape
        assert np.abs(one.astype(float) - other).mean() < 1


@pytest.mark.parametrize("name", PHOTOS)
def test_photos(name):
    clean = results("clean", save("clean/RGB/a.png", PHOTO))
    assert_same(results("set", save(f"set/RGB/{name}", PHOTOS[name])), clean)


@pytest.mark.parametrize("name", DEPTHS)
def test_depth(name):
    clean = results("clean", save("clean/RGB/a.png", PHOTO), save("clean/depth/a.png", DEPTH))
    photo = save(f"set/RGB/{Path(name).stem.removesuffix('_Depth')}.png", PHOTO)
    assert_same(results("set", photo, save(f"set/depth/{name}", DEPTHS[name])), clean)


def test_constant_depth_of_any_value_gives_one_result():
    predictor = Predictor.load("rgbd.safetensors", allow=[THRESHOLD])
    for name, depth in {"black": 0 * DEPTH, "far": 0 * MILLIMETRES + 9000}.items():
        save(f"set/RGB/{name}.png", PHOTO)
        np.testing.assert_array_equal(
            predictor(PHOTO, save(f"set/depth/{name}.png", depth)), predictor(PHOTO, 0 * GREY)
        )
    assert predict("rgbd", "set") == 0
    assert Path("set-maps/black.png").read_bytes() == Path("set-maps/far.png").read_bytes()


@pytest.mark.parametrize(
    ("depth", "message"), [(cv2.applyColorMap(DEPTH, cv2.COLORMAP_JET), "colour-mapped"), (DEPTH.T, "Turn it to match")]
)
def test_wrong_depth_is_named_and_the_other_images_are_written(capsys, depth, message):
    for name, values in {"good": DEPTH, "bad": depth}.items():
        save(f"set/RGB/{name}.png", PHOTO)
        save(f"set/depth/{name}.png", values)
    assert predict("rgbd", "set") == 1
    error = capsys.readouterr().err
    assert "depth/bad.png" in error and message in error
    assert [path.name for path in Path("set-maps").iterdir()] == ["good.png"]


@pytest.mark.parametrize("size", [(16, 16), (8660, 5774)], ids=["16 px", "50 megapixels"])
def test_sizes(size):
    save("set/a.jpg", cv2.resize(GREY, size, interpolation=cv2.INTER_NEAREST))
    assert predict("rgb", "set") == 0
    with Image.open("set-maps/a.png") as written:
        assert written.size == size
        assert overlap(np.array(written.resize(MASK.shape[::-1], Image.Resampling.NEAREST)), MASK) > 0.85


def scores(capsys, name, mask):
    shutil.rmtree("truth", ignore_errors=True)
    shutil.rmtree("maps", ignore_errors=True)
    save(f"truth/{name}", mask)
    save(f"maps/{Path(name).stem}.png", cv2.blur(np.roll(WHITE, 4, 1), (9, 9)))
    assert main(["score", "maps", "truth", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == score_folders("maps", "truth").metrics
    return printed


@pytest.mark.parametrize("name", MASKS)
def test_masks(capsys, name):
    assert scores(capsys, name, MASKS[name]) == scores(capsys, "a.png", WHITE)


def test_a_mask_a_few_pixels_off_the_predictions_size(capsys):
    larger = cv2.resize(WHITE, (163, 98), interpolation=cv2.INTER_NEAREST_EXACT)
    actual, expected = scores(capsys, "a.png", larger), scores(capsys, "a.png", WHITE)
    del actual["boundary_iou"], expected["boundary_iou"]  # edges move by a pixel, which is what that one measures
    assert actual == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    "empty", [MASK & False, 0 * PHOTO, np.dstack([PHOTO, 0 * GREY])], ids=["1-bit", "RGB", "alpha"]
)
def test_empty_masks(capsys, empty):
    assert scores(capsys, "a.png", empty) == scores(capsys, "a.png", 0 * WHITE)


def test_a_mask_that_lies_while_its_prediction_stands_is_named(capsys):
    assert main(["score", str(save("map.png", WHITE.T)), str(save("mask.png", WHITE))]) == 1
    assert "map.png: it is 96 x 160, and its mask is 160 x 96" in capsys.readouterr().err
