import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

from wsod_lightning.data.images import image_size, read_image, write_png
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.errors import WsodError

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


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.png", "RGB", 0),
        ("a.png", "RGBA", 0),
        ("a.BMP", "RGB", 0),
        ("my 照片 v1.2.tiff", "RGB", 0),
        ("a.tif", "CMYK", 0),
        ("a.JPG", "RGB", 4),
        ("a.jpg", "CMYK", 1),
        ("a.webp", "RGB", 5),
    ],
)
def test_photo_formats(tmp_path, name, mode, tolerance):
    path = save(tmp_path / name, Image.fromarray(PHOTO).convert(mode))
    assert error_of(read_image(path), PHOTO) <= tolerance
    assert image_size(path) == (32, 48)


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_palette_photo(tmp_path, name):
    assert_array_equal(read_image(save(tmp_path / name, Image.fromarray(PHOTO).quantize())), PHOTO)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257, np.dstack([GREY, WHITE])])
def test_grey_photo(tmp_path, name, pixels):
    assert_array_equal(read_image(save(tmp_path / name, pixels)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_12_bit_photo(tmp_path, name):
    pixels = np.rint(GREY * (4095 / 255)).astype(np.uint16)
    assert_array_equal(read_image(save(tmp_path / name, pixels)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_colour_photo(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), PHOTO[..., ::-1].astype(np.uint16) * 257)
    assert_array_equal(read_image(tmp_path / name), PHOTO)


def test_transparent_parts_of_a_photo_are_white(tmp_path):
    seen = read_image(save(tmp_path / "a.png", np.dstack([PHOTO, MASK])))
    assert_array_equal(seen, np.where(MASK[..., None], PHOTO, 255))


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


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("upright", [PHOTO, GREY], ids=["colour", "grey"])
def test_exif_orientation(tmp_path, name, orientation, upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = save(tmp_path / name, STORED[orientation](upright), exif=exif)
    assert image_size(path) == (32, 48)
    assert error_of(read_image(path), read_image(upright)) <= 5
    with path.open("rb") as file, Image.open(file) as picture:
        assert_array_equal(read_image(picture), read_image(path))
        assert_array_equal(read_image(picture), read_image(path))  # not turned a second time


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_broken_exif_does_not_spoil_a_photo(tmp_path, name):
    assert error_of(read_image(save(tmp_path / name, PHOTO, exif=b"Exif\0\0not a directory")), PHOTO) <= 5


@pytest.mark.parametrize(
    "source", [PHOTO, PHOTO / 255, PHOTO.astype(int), PHOTO.astype(np.uint16) * 257, np.asfortranarray(PHOTO)]
)
def test_arrays(source):
    image = read_image(source)
    assert error_of(image, PHOTO) == 0
    assert image.flags.c_contiguous and image.flags.writeable


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (PHOTO.transpose(2, 0, 1), r"\[height, width, channels\]"),
        (PHOTO.astype(float), "floats from 0 to 1"),
        (np.full((4, 4), np.nan), "floats from 0 to 1"),
        (PHOTO[:0], "no pixels"),
    ],
)
def test_arrays_that_are_not_photos(array, message):
    with pytest.raises(WsodError, match=message):
        read_image(array)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.bmp", "cut.tif", "cut.webp"])
def test_truncated_file_is_named(tmp_path, name):
    path = save(tmp_path / name, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(WsodError, match=name):
        read_image(path)


@pytest.mark.parametrize("read", [read_image, read_mask, read_map, image_size])
def test_unreadable_files_are_named(tmp_path, read):
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "empty.png").touch()
    for name, message in [("phone.heic", "Convert it"), ("empty.png", "damaged"), ("gone.png", "No such file")]:
        with pytest.raises(WsodError, match=f"{name}.*{message}"):
            read(tmp_path / name)


def png_claiming(path, side):
    """A header for a large picture, with too little data behind it to decode."""
    data = save(path, MASK).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 10_000, 50_000])
def test_pixel_limit_applies_before_decoding(tmp_path, side):
    with pytest.raises(WsodError, match="big.png.*80 megapixels"):
        read_image(png_claiming(tmp_path / "big.png", side))


def test_size_comes_from_the_header(tmp_path):
    assert image_size(png_claiming(tmp_path / "big.png", 8_000)) == (8_000, 8_000)


MASK_FORMS = {
    "8-bit": MASK,
    "0 and 1": MASK // 255,
    "1-bit": MASK > 0,
    "16-bit": MASK.astype(np.uint16) * 257,
    "16-bit 0 and 1": MASK.astype(np.uint16) // 255,
    "RGB": np.dstack([MASK] * 3),
    "RGB 0 and 1": np.dstack([MASK // 255] * 3),
    "red": np.dstack([MASK, BLACK, BLACK]),
    "opaque RGBA": np.dstack([MASK, MASK, MASK, WHITE]),
    "alpha over black": np.dstack([BLACK, MASK]),
    "alpha over a photo": np.dstack([PHOTO, MASK]),
    "palette": paletted(MASK > 0, [(0, 0, 0), (255, 255, 255)]),
    "palette, white first": paletted(MASK == 0, [(255, 255, 255), (0, 0, 0)]),
    "palette, dark red": paletted(MASK > 0, [(0, 0, 0), (128, 0, 0)]),
    "palette, two objects": paletted(OBJECTS, [(0, 0, 0), (128, 0, 0), (0, 255, 0)]),
    "palette, dark and bright": paletted(OBJECTS, [(0, 0, 0), (64, 0, 0), (224, 224, 192)]),
}


@pytest.mark.parametrize("read", [read_mask, read_map])
@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_forms(tmp_path, read, form):
    assert error_of(read(save(tmp_path / "a.png", MASK_FORMS[form])), MASK) == 0


@pytest.mark.parametrize("form", ["8-bit", "RGB", "red"])
def test_jpeg_mask(tmp_path, form):
    assert_array_equal(read_mask(save(tmp_path / "a.jpg", MASK_FORMS[form])) > 128, MASK > 0)


@pytest.mark.parametrize("mask", [cv2.blur(MASK, (5, 5)), BLACK, WHITE], ids=["soft", "empty", "full"])
def test_mask_values_are_kept(tmp_path, mask):
    assert_array_equal(read_mask(save(tmp_path / "a.png", mask)), mask)
    assert_array_equal(read_mask(save(tmp_path / "b.png", np.dstack([mask] * 3))), mask)


def test_numbered_objects_are_one_mask_and_faint_grades_of_saliency_are_not(tmp_path):
    assert_array_equal(read_mask(save(tmp_path / "a.png", OBJECTS)), MASK)
    assert_array_equal(read_mask(save(tmp_path / "b.png", OBJECTS * 21)), OBJECTS * 21)


@pytest.mark.parametrize("colour", [(255, 0, 0), (128, 0, 0), (0, 0, 255)])
def test_a_tiny_object_in_colour_is_kept(tmp_path, colour):
    mask = np.pad(np.ones((4, 4), np.uint8), 200)
    assert_array_equal(read_mask(save(tmp_path / "a.png", mask[..., None] * np.uint8(colour))), mask * 255)


def test_all_ones_are_a_full_mask_but_a_dark_map(tmp_path):
    path = save(tmp_path / "a.png", BLACK + 1)
    assert_array_equal(read_mask(path), WHITE)
    assert_array_equal(read_map(path), BLACK + 1)


@pytest.mark.parametrize("picture", [PHOTO, cv2.applyColorMap(MASK, cv2.COLORMAP_VIRIDIS)])
def test_colour_picture_is_not_a_mask(tmp_path, picture):
    with pytest.raises(WsodError, match="a.png is a colour picture"):
        read_mask(save(tmp_path / "a.png", picture))


def test_a_mask_in_both_colour_and_transparency_is_not_guessed(tmp_path):
    frame = np.pad(WHITE[1:-1, 1:-1], 1)
    with pytest.raises(WsodError, match="a.png has one mask in black and white, and another in its transparency"):
        read_mask(save(tmp_path / "a.png", np.dstack([MASK, MASK, MASK, frame])))
    for name, colour in {"same": MASK, "white": WHITE, "red": np.dstack([WHITE, BLACK, BLACK])}.items():
        assert_array_equal(read_mask(save(tmp_path / f"{name}.png", np.dstack([colour, MASK]))), MASK)


def test_written_map_reads_back(tmp_path):
    path = tmp_path / "new" / "v1.2.png"
    write_png(path, GREY)
    assert_array_equal(read_map(path), GREY)
    assert list(path.parent.iterdir()) == [path]


def test_finding_and_reading_masks_needs_no_heavy_import():
    code = "import sys, wsod_lightning.data.folders; assert not {'torch', 'cv2', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
