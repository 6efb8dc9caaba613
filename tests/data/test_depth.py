import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from tests.data.drawn import STORED
from wsod_lightning.data.depth import read_depth
from wsod_lightning.errors import WsodError

# A box before a floor that runs away from the camera, near-dark.
SCENE = np.linspace(240, 100, 48).round().astype(np.uint8)[:, None].repeat(64, 1)
SCENE[16:32, 24:40] = 40
MILLIMETRES = SCENE.astype(np.uint16) * 10 + 500
METRES = MILLIMETRES / 1000
CLEAN = (240 - SCENE) / 200


def save(path, array):
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        assert cv2.imwrite(str(path), array)
    return path


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", SCENE),
        ("a.png", 255 - SCENE),
        ("a.BMP", SCENE),
        ("a.jpg", SCENE),
        ("a.jpg", np.dstack([SCENE] * 3)),
        ("a.webp", SCENE),
        ("a.png", np.dstack([SCENE] * 3 + [np.full_like(SCENE, 255)])),
        ("a.png", MILLIMETRES),
        ("a.png", np.dstack([MILLIMETRES] * 3)),
        ("a.pgm", MILLIMETRES),
        ("a.tif", MILLIMETRES),
        ("a.tiff", METRES.astype(np.float32)),
        ("a.tiff", METRES),
        ("a.npy", METRES),
        ("a.npy", -METRES),
        ("a.npy", METRES.astype(np.float16)),
        ("a.npy", METRES[None]),
        ("a.npy", np.dstack([METRES] * 3)),
    ],
)
def test_file_forms(tmp_path, name, values):
    depth = read_depth(save(tmp_path / name, values))
    assert depth.dtype == np.float32
    assert_allclose(depth, CLEAN, atol=0.02 if name == "a.jpg" else 0.002)


@pytest.mark.parametrize("source", [SCENE, METRES[..., None], Image.fromarray(MILLIMETRES)])
def test_values_in_memory(source):
    assert_allclose(read_depth(source), CLEAN, atol=1e-6)


@pytest.mark.parametrize("name", ["深度 1.png", "a.tif", "a.jpg"])
def test_exif_orientation(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(SCENE)).save(tmp_path / name, exif=exif)
    assert np.abs(read_depth(tmp_path / name) - CLEAN).mean() < 0.01


@pytest.mark.parametrize(
    ("values", "layout"),
    [(METRES.astype(np.float16), None), (MILLIMETRES.astype(np.uint32), None), (np.stack([MILLIMETRES] * 3), "rgb")],
)
def test_rarer_tiffs(tmp_path, values, layout):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric=layout, planarconfig=layout and "separate")
    assert_allclose(read_depth(tmp_path / "a.tif"), CLEAN, atol=0.002)


@pytest.mark.parametrize(
    ("values", "hole"),
    [
        *((METRES, hole) for hole in (0, np.nan, np.inf, -1, -9999)),
        *((values, hole) for values in (MILLIMETRES, 65535 - MILLIMETRES) for hole in (0, 65535)),
    ],
)
def test_holes_take_the_depth_around_them(values, hole):
    holed = values.copy()
    holed[20:26, 28:34] = holed[40:42, 5:30] = hole
    assert_allclose(read_depth(holed), CLEAN, atol=0.02)
    assert_array_equal(holed[20, 28], hole)  # the caller's array is left alone


def test_zero_is_a_value_in_8_bit_depth():
    assert_allclose(read_depth(SCENE - 40), CLEAN, atol=1e-6)


@pytest.mark.parametrize(("farthest", "nearest"), [(2, 255), (80, 255), (2, 230)])
@pytest.mark.parametrize(("dtype", "white"), [(np.float32, 1), (np.float16, 1), (np.uint16, 65535), (np.uint16, 65400)])
def test_a_sky_at_zero_is_no_hole_in_a_scaled_map(farthest, nearest, dtype, white):
    disparity = np.zeros((48, 64), np.uint8)
    disparity[20:] = np.linspace(farthest, 160, 28)[:, None]
    disparity[10:30, 24:40] = nearest
    assert_allclose(read_depth((disparity * (white / 255)).astype(dtype)), read_depth(disparity), atol=0.002)


@pytest.mark.parametrize(
    "values", [METRES / 3.5, METRES * 20, MILLIMETRES * 20], ids=["within a metre", "outdoors", "outdoors in mm"]
)
def test_zero_is_a_hole_in_a_unit_at_any_distance(values):
    holed = values.copy()
    holed[20:26, 28:34] = 0
    assert_allclose(read_depth(holed), CLEAN, atol=0.02)


def test_zero_is_a_hole_beside_a_sensors_false_readings():
    holed = MILLIMETRES.copy()
    holed[20:26, 28:34], holed[3, 3], holed[9, 9] = 0, 65535, 40000
    assert_allclose(read_depth(holed), CLEAN, atol=0.02)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    "values", [SCENE, MILLIMETRES, METRES, np.dstack([MILLIMETRES] * 3)], ids=["8", "16", "64", "RGB"]
)
def test_tiff_orientation(tmp_path, orientation, values):
    tifffile.imwrite(tmp_path / "a.tif", STORED[orientation](values), extratags=[("Orientation", "H", 1, orientation)])
    assert_allclose(read_depth(tmp_path / "a.tif"), CLEAN, atol=0.002)


@pytest.mark.parametrize("orientation", STORED)
def test_orientation_of_a_tiff_packed_with_lzw(tmp_path, orientation):
    tags = {ExifTags.Base.Orientation: orientation}
    Image.fromarray(STORED[orientation](MILLIMETRES)).save(tmp_path / "a.tif", compression="tiff_lzw", tiffinfo=tags)
    assert_allclose(read_depth(tmp_path / "a.tif"), CLEAN, atol=0.002)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy"])
def test_bytes_and_file_objects(tmp_path, name):
    data = save(tmp_path / name, np.dstack([MILLIMETRES] * 3)).read_bytes()
    for source in data, io.BytesIO(data):
        assert_allclose(read_depth(source), CLEAN, atol=1e-6)


@pytest.mark.parametrize(("values", "far"), [(MILLIMETRES, 65535), (METRES, 1e10), (-METRES, -3e38)])
def test_far_outliers_change_nothing_else(values, far):
    spiked = values.copy()
    spiked[4::9, 4::9] = far
    assert_allclose(read_depth(spiked), CLEAN, atol=0.02)


def test_white_is_a_value_in_widened_8_bit_depth():
    near_bright = np.where(SCENE == 40, 255, (255 - SCENE) // 4).astype(np.uint8)
    assert_allclose(read_depth(near_bright.astype(np.uint16) * 257), read_depth(near_bright), atol=1e-6)


def test_a_rendered_sky_leaves_the_scene_most_of_the_range():
    rendered = METRES.copy()
    rendered[:8] = 1e10
    depth = read_depth(rendered)
    assert depth[:8].max() == 0 and np.ptp(depth[8:]) > 0.7
    assert_allclose(read_depth(-rendered), depth, atol=1e-6)


def test_small_object_before_a_flat_wall_is_kept():
    wall = np.full((100, 100), 3000, np.uint16)
    wall[45:55, 45:55] = 1000
    depth = read_depth(wall)
    assert depth[50, 50] == 1 and depth[10, 10] == 0


@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(255), np.uint16(0), np.uint16(900), np.nan])
def test_constant_depth_is_mid_grey(value):
    assert_array_equal(read_depth(np.full((5, 7), value)), np.full((5, 7), 0.5))


@pytest.mark.parametrize("stored", [np.uint16, lambda mm: np.uint16(65535 - mm), lambda mm: mm / 1000])
def test_a_sensors_error_on_a_wall_is_not_stretched_into_objects(stored):
    waves = np.sin(np.arange(40)[:, None] / 3) * np.sin(np.arange(50) / 4)
    assert (read_depth(stored(2000 + 8 * waves)) == 0.5).all()
    assert np.ptp(read_depth(stored(2000 + 30 * waves))) == 1


@settings(derandomize=True, deadline=None, database=None)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 255)))
def test_a_map_and_its_negative_are_the_same_depth(values):
    depth = read_depth(values)
    assert 0 <= depth.min() <= depth.max() <= 1
    assert_array_equal(read_depth(255 - values), depth)


@pytest.mark.parametrize("name", ["colours.png", "colours.jpg"])
@pytest.mark.parametrize("colours", [cv2.COLORMAP_JET, cv2.COLORMAP_MAGMA, cv2.COLORMAP_BONE])
def test_colour_mapped_depth_is_refused(tmp_path, name, colours):
    with pytest.raises(WsodError, match=f"{name}.*colour-mapped"):
        read_depth(save(tmp_path / name, cv2.applyColorMap(SCENE, colours)))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.bmp"])
def test_bad_files_are_named(tmp_path, monkeypatch, name):
    with pytest.raises(WsodError, match=f"{name}.*No such file"):
        read_depth(tmp_path / name)
    path = save(tmp_path / name, SCENE)
    with monkeypatch.context() as patch, pytest.raises(WsodError, match=f"{name}.*megapixels"):
        patch.setattr("wsod_lightning.data.source.MAX_PIXELS", 100)
        read_depth(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(WsodError, match=name):
        read_depth(path)


@pytest.mark.parametrize("array", [np.array([{"depth": 1}]), np.arange(9), np.ones((5, 6, 7))])
def test_npy_that_is_not_a_depth_map(tmp_path, array):
    with pytest.raises(WsodError, match="a.npy"):
        read_depth(save(tmp_path / "a.npy", array))
