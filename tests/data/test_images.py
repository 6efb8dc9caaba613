import io
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

from tests.data.drawn import GREY, MASK, PHOTO, STORED, WHITE, error_of, save, tagged
from wsod_lightning.data.images import image_size, read_image, read_photo, write_png
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.errors import WsodError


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


def test_transparent_parts_of_a_photo_are_white(tmp_path):
    seen = read_image(save(tmp_path / "a.png", np.dstack([PHOTO, MASK])))
    assert_array_equal(seen, np.where(MASK[..., None], PHOTO, 255))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("upright", [PHOTO, GREY], ids=["colour", "grey"])
def test_exif_orientation(tmp_path, name, orientation, upright):
    path = save(tmp_path / name, STORED[orientation](upright), exif=tagged(orientation))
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
    (tmp_path / "clip.MOV").write_bytes(b"\0\0\0\x08wide")
    (tmp_path / "clip.jpg").write_bytes(b"\0\0\0\x18ftypmp42")
    (tmp_path / "new.jxl").write_bytes(b"\xff\x0a")
    save(tmp_path / "camera.NEF", PHOTO, format="TIFF")  # its thumbnail
    tifffile.imwrite(tmp_path / "raw.tif", PHOTO, extratags=[("DNGVersion", "B", 4, (1, 4, 0, 0))])
    for name, message in {
        "phone.heic": "damaged",
        "empty.png": "damaged",
        "gone.png": "No such file",
        "clip.MOV": "it is a video",
        "clip.jpg": "it is a video",
        "new.jxl": "it is a .jxl file",
        "camera.NEF": "raw file",
        "raw.tif": "raw file",
    }.items():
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
    path = save(tmp_path / "a.jpg", PHOTO)
    path.write_bytes(path.read_bytes()[:-10])
    assert image_size(path) == (32, 48)


def save_wide(path, pixels, **options):
    """By tifffile, or else by OpenCV, which packs a TIFF with LZW."""
    if options:
        tifffile.imwrite(path, pixels, photometric="rgb", **options)
    else:
        cv2.imwrite(str(path), pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])
    return path


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
@pytest.mark.parametrize(
    ("name", "options"), [("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "zlib", "byteorder": ">"})]
)
def test_16_bit_colour_is_as_bright_as_its_8_bit_form(tmp_path, name, options, white):
    wide = np.rint(PHOTO * (white / 255)).astype(np.uint16)
    assert_array_equal(read_image(save_wide(tmp_path / name, wide, **options)), PHOTO)
    photo = read_photo(save_wide(tmp_path / name, np.dstack([wide, MASK * np.uint16(257)]), **options))
    assert_array_equal(np.dstack([photo.colour, photo.alpha]), np.dstack([PHOTO, MASK]))


@pytest.mark.parametrize("orientation", STORED)
def test_a_wide_tiff_keeps_its_orientation_profile_and_dpi(tmp_path, orientation):
    stored = STORED[orientation](PHOTO / np.float32(255))
    tags = {"extratags": [("Orientation", "H", 1, orientation)], "resolution": (300, 150), "resolutionunit": "inch"}
    photo = read_photo(path := save_wide(tmp_path / "a.tif", stored, iccprofile=RED_FOR_BLUE, **tags))
    assert_array_equal(photo.colour, PHOTO)
    assert (photo.profile, photo.dpi) == (RED_FOR_BLUE, (150, 300) if orientation > 4 else (300, 150))
    assert image_size(path) == (32, 48)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_exif_that_follows_the_pixels_of_a_png(tmp_path, orientation, scale):
    data = save_wide(tmp_path / "a.png", STORED[orientation](PHOTO) * scale).read_bytes()
    chunk = b"eXIf" + tagged(orientation).tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(data[:-12] + chunk + data[-12:])
    assert_array_equal(read_image(tmp_path / "a.png"), PHOTO)
    assert image_size(tmp_path / "a.png") == (32, 48)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_heic(tmp_path, orientation):
    heif = pillow_heif.from_pillow(Image.fromarray(STORED[orientation](PHOTO)))
    heif.info.update({"exif": tagged(orientation).tobytes(), "icc_profile": RED_FOR_BLUE})
    heif.save(tmp_path / "a.HEIC", quality=95, chroma=444)
    assert error_of(read_image(tmp_path / "a.HEIC"), PHOTO[..., ::-1]) < 3
    assert image_size(tmp_path / "a.HEIC") == (32, 48)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_BLUE = SRGB.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.avif"])
def test_a_photo_keeps_its_colours_and_is_seen_in_srgb(tmp_path, name):
    photo = read_photo(save(tmp_path / name, PHOTO, icc_profile=RED_FOR_BLUE))
    assert photo.profile == RED_FOR_BLUE and photo.alpha is None
    assert error_of(photo.colour, PHOTO) <= 5
    assert error_of(photo.as_seen(), photo.colour[..., ::-1]) < 0.5


def test_a_tall_photo_with_a_profile_and_transparency(tmp_path):
    colour, alpha = PHOTO.repeat(20, 0), MASK.repeat(20, 0)
    photo = read_photo(save(tmp_path / "a.png", np.dstack([colour, alpha]), icc_profile=RED_FOR_BLUE))
    assert_array_equal(np.dstack([photo.colour, photo.alpha]), np.dstack([colour, alpha]))
    assert error_of(photo.as_seen(), np.where(alpha[..., None], colour[..., ::-1], 255)) < 0.5


@pytest.mark.parametrize("profile", [None, SRGB, SRGB[:200], b"junk"], ids=["none", "sRGB", "cut short", "junk"])
def test_a_photo_with_nothing_to_convert_is_not_copied(tmp_path, profile):
    photo = read_photo(save(tmp_path / "a.png", np.dstack([PHOTO, WHITE]), icc_profile=profile))
    assert photo.as_seen() is photo.colour


def test_a_grey_profile_is_converted_away(tmp_path):
    linear = SRGB.replace(b"RGB XYZ ", b"GRAYXYZ ").replace(b"rTRC", b"kTRC")
    curve = linear.index(b"para")
    linear = linear[: curve + 8] + struct.pack(">HHI", 0, 0, 1 << 16) + linear[curve + 16 :]  # gamma 1
    photo = read_photo(save(tmp_path / "a.png", WHITE // 2, icc_profile=linear))
    assert photo.profile is None
    assert error_of(photo.colour, np.full_like(PHOTO, 187)) <= 1


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_dpi_turns_with_the_photo(tmp_path, name):
    assert read_photo(save(tmp_path / name, PHOTO)).dpi is None
    for orientation, dpi in {1: (300, 150), 6: (150, 300)}.items():
        photo = read_photo(save(tmp_path / name, PHOTO, dpi=(300, 150), exif=tagged(orientation)))
        assert photo.dpi == pytest.approx(dpi, abs=0.1)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_bytes_and_file_objects(tmp_path, name):
    data = save(tmp_path / name, PHOTO[::4, ::4]).read_bytes()
    just_written = io.BytesIO()
    just_written.write(data)
    outlet, inlet = os.pipe()
    with os.fdopen(inlet, "wb") as writer:
        writer.write(data)
    with (tmp_path / name).open("rb") as file, os.fdopen(outlet, "rb") as pipe:
        for source in data, bytearray(data), just_written, file, file, pipe:
            assert_array_equal(read_image(source), PHOTO[::4, ::4])


@pytest.mark.parametrize(
    "source",
    [
        b"x" * 10**5,
        b"",
        io.BytesIO(b"x" * 10**5),
        io.StringIO("x"),
        "x" * 10**5,
        "x." + "y" * 999,
        PHOTO.tolist(),
        None,
    ],
    ids=lambda source: type(source).__name__,
)
def test_the_message_is_short_whatever_is_given(source):
    with pytest.raises(WsodError, match="^Cannot .{20,300}$"):
        read_image(source)


def test_written_map_reads_back(tmp_path):
    path = tmp_path / "new" / "v1.2.png"
    write_png(path, GREY)
    assert_array_equal(read_map(path), GREY)
    assert list(path.parent.iterdir()) == [path]


def test_finding_and_reading_masks_needs_no_heavy_import():
    heavy = {"torch", "cv2", "scipy", "tifffile", "openpyxl", "pi_heif", "PIL.ImageCms"}
    code = f"import sys, wsod_lightning.data.folders, wsod_lightning.data.masks; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_large_photo_is_turned_and_never_held_twice(tmp_path, name, orientation):
    large = Image.fromarray(PHOTO).resize((2100, 1500), Image.Resampling.NEAREST)
    path = save(tmp_path / name, large, exif=tagged(orientation))
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
    image_size(path)  # for its imports
    tracemalloc.start()
    photo = read_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(photo, expected) and peak < 1.6 * photo.nbytes


def test_a_wrong_path_is_not_called_a_bad_copy(tmp_path):
    for path in tmp_path, tmp_path / "absent.jpg":
        with pytest.raises(WsodError, match="Check the path"):
            read_image(path)
