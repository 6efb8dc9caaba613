import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.data.drawn import BLACK, MASK, OBJECTS, PHOTO, WHITE, error_of, paletted, save
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.errors import WsodError

INSIDE = MASK > 0
OUTLINE = (cv2.dilate(MASK, np.ones((5, 5))) > 0) & ~INSIDE
SOFT = cv2.blur(MASK, (5, 5))
TRIMAP = np.select([INSIDE, OUTLINE], [1, 3], 2).astype(np.uint8)
VOC_COLOURS = np.zeros((256, 3), np.uint8)
VOC_COLOURS[[1, 7, 15, 40, 255]] = (128, 0, 0), (128, 128, 128), (192, 128, 128), (64, 64, 0), (224, 224, 192)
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


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(0, 255) | st.integers(0, 65535), min_size=2, max_size=2).filter(lambda two: two - {1, 2, 3}))
def test_of_any_two_values_the_higher_is_the_object(tmp_path, values):
    mask = np.where(INSIDE, max(values), min(values)).astype(np.min_scalar_type(max(values)))
    for name, pixels in {"a.png": mask, "b.png": np.dstack([mask] * 3), "c.tif": mask.astype(np.float32)}.items():
        cv2.imwrite(str(tmp_path / name), pixels)
        assert_array_equal(read_mask(tmp_path / name), MASK)


@pytest.mark.parametrize(("outside", "inside"), [(0, 1), (0, 100), (0, 128), (128, 255)])
def test_two_values_of_alpha(tmp_path, outside, inside):
    alpha = np.where(INSIDE, inside, outside).astype(np.uint8)
    assert_array_equal(read_mask(save(tmp_path / "a.png", np.dstack([WHITE, BLACK, BLACK, alpha]))), MASK)


@pytest.mark.parametrize("level", [60, 100, 128])
def test_a_grey_object_that_is_compressed_or_soft(tmp_path, level):
    assert_array_equal(
        read_mask(save(tmp_path / "a.jpg", np.roll(INSIDE, 3) * np.uint8(level))) > 128, np.roll(INSIDE, 3)
    )
    soft = cv2.GaussianBlur(MASK, (0, 0), 1)
    assert error_of(read_mask(save(tmp_path / "a.png", np.rint(soft * (level / 255)).astype(np.uint8))), soft) < 2


@pytest.mark.parametrize("number", [1, 7, 15])
@pytest.mark.parametrize("void", [OUTLINE, OUTLINE & False], ids=["void", "no void"])
def test_pascal_voc(tmp_path, number, void):
    indices = np.select([INSIDE, void], [number, 255]).astype(np.uint8)
    wide = np.where(void, 65535, indices.astype(np.uint16))
    for form in indices, wide, np.dstack([indices] * 3), paletted(indices, VOC_COLOURS), VOC_COLOURS[indices]:
        assert_array_equal(read_mask(save(tmp_path / "a.png", form)), MASK)
    assert_array_equal(read_mask(save(tmp_path / "a.png", paletted(indices, VOC_COLOURS), transparency=0)), MASK)


def test_a_void_of_any_shape_is_known_by_its_colour(tmp_path):
    indices = INSIDE * np.uint8(40)
    indices[:4] = 255
    assert_array_equal(read_mask(save(tmp_path / "a.png", paletted(indices, VOC_COLOURS))), MASK)


def test_a_speck_of_colour_beside_a_grey_class(tmp_path):
    indices = np.pad(INSIDE * np.uint8(7), 100)
    indices[0, 0] = 1
    assert_array_equal(read_mask(save(tmp_path / "a.png", paletted(indices, VOC_COLOURS))) > 0, indices > 0)


def test_one_grade_of_saliency_may_lie_inside_another(tmp_path):
    graded = np.pad(np.pad(np.full((40, 40), 85, np.uint8), 20, constant_values=255), 10)
    assert_array_equal(read_mask(save(tmp_path / "a.png", graded)), graded)


def test_faint_edges_and_specks_are_no_classes(tmp_path):
    fringe = (cv2.dilate(MASK, np.ones((3, 3))) > 0) & ~INSIDE
    specks = np.random.default_rng(0).random(MASK.shape) < 0.01
    for faint in fringe, fringe & (np.arange(48) < 20), specks:
        mask = np.where(faint, 1, MASK)
        assert_array_equal(read_mask(save(tmp_path / "a.png", mask)), mask)


AMBIGUOUS = {
    "trimap": (TRIMAP, (1,)),
    "trimap without its band": (np.minimum(TRIMAP, 2), (1,)),
    "a class and white apart": (np.vstack([WHITE[:4], INSIDE[4:]]), (1,)),
    "a high class in a void": (np.select([INSIDE, OUTLINE], [57, 255]).astype(np.uint8), (57,)),
    "Pascal VOC's colours in grey": (np.select([INSIDE, OUTLINE], [38, 220]).astype(np.uint8), (38,)),
    "two dark greys": (np.choose(OBJECTS, [0, 38, 75]).astype(np.uint8), (38, 75)),
    "many classes": (np.choose(OBJECTS, [0, 3, 57]).astype(np.uint8), (3, 57)),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_mask_names_the_option_that_settles_it(tmp_path, form):
    numbers, object_values = AMBIGUOUS[form]
    path = save(tmp_path / "a.png", numbers)
    with pytest.raises(WsodError, match=r"a.png is ambiguous.*--object-values 1,3.*data.object_values=\[1,3\]"):
        read_mask(path)
    assert_array_equal(read_mask(path, object_values), MASK)


def test_object_values_are_the_stored_numbers(tmp_path):
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
    for form in TRIMAP, TRIMAP.astype(np.uint16), np.dstack([TRIMAP] * 3), paletted(TRIMAP, colours):
        assert_array_equal(read_mask(save(tmp_path / "a.png", form), (1, 3)) > 0, INSIDE | OUTLINE)
    assert_array_equal(read_mask(save(tmp_path / "a.png", TRIMAP * np.uint16(1000)), (1000,)), MASK)
    assert_array_equal(read_mask(save(tmp_path / "a.png", ~MASK), (0,)), MASK)
    assert_array_equal(read_mask(save(tmp_path / "a.png", np.where(OUTLINE, 255, OBJECTS)), (9,)), BLACK)
    with pytest.raises(WsodError, match="a.png holds colours"):
        read_mask(save(tmp_path / "a.png", np.uint8(colours)[TRIMAP]), (1,))


@pytest.mark.parametrize("form", [MASK, SOFT, INSIDE, np.dstack([BLACK, MASK])], ids=["hard", "soft", "1-bit", "alpha"])
def test_object_values_leave_a_plain_mask_alone(tmp_path, form):
    path = save(tmp_path / "a.png", form)
    assert_array_equal(read_mask(path, (1, 3)), read_mask(path))


def test_the_unknown_band_of_a_matting_trimap_is_background_unless_listed(tmp_path):
    path = save(tmp_path / "a.png", np.where(OUTLINE, 128, MASK))
    assert_array_equal(read_mask(path) > 128, INSIDE)
    assert_array_equal(read_mask(path, (128, 255)) > 128, INSIDE | OUTLINE)


@pytest.mark.parametrize("read", [read_mask, read_map])
@pytest.mark.parametrize("mask", [MASK, SOFT], ids=["hard", "soft"])
def test_wide_and_inverted_files(tmp_path, read, mask):
    for name in "a.png", "a.tif":
        cv2.imwrite(str(tmp_path / name), np.dstack([mask.astype(np.uint16)] * 3))
        assert_array_equal(read(tmp_path / name), mask)
    for stored in ~mask, ~(mask * np.uint16(257)):
        tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
        assert_array_equal(read(tmp_path / "a.tif"), mask)


@pytest.mark.parametrize("read", [read_mask, read_map])
def test_white_that_is_marked_transparent_is_still_the_object(tmp_path, read):
    for form, key, expected in [
        (MASK, 255, MASK),
        (SOFT, 255, SOFT),
        (INSIDE, 1, MASK),
        (SOFT * np.uint16(257), 65535, SOFT),
        (np.dstack([MASK] * 3), (255, 255, 255), MASK),
        (paletted(INSIDE, [(0, 0, 0), (255, 255, 255)]), 1, MASK),
        (np.where(INSIDE[..., None], PHOTO, 255), (255, 255, 255), MASK),  # a cut-out
    ]:
        assert_array_equal(read(save(tmp_path / "a.png", form, transparency=key)), expected)


def test_a_grey_prediction_is_left_for_scoring_to_stretch(tmp_path):
    assert_array_equal(read_map(save(tmp_path / "a.png", MASK // 3)), MASK // 3)
