import io
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from tests.inference.commands import files, predict, read
from tests.inference.toys import THRESHOLD, save, scene
from wsod_lightning import Predictor
from wsod_lightning.cli import main
from wsod_lightning.data.images import read_image
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.foreground import lift

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTO, MASK = scene()
RED, GREEN = np.array([220, 20, 20]), np.array([0, 200, 0])


class Fixed:
    """A runtime that answers every photo with the same map, in [0, 1]."""

    size, uses_depth, batch_size, refiner = 64, False, 8, None

    def __init__(self, saliency):
        odds = np.clip(saliency, 1e-6, 1 - 1e-6)
        self.logits = np.log(odds / (1 - odds))

    def __call__(self, inputs):
        return np.stack([self.logits] * len(inputs))


def cut(photo, saliency, **options):
    return np.array(Predictor(Fixed(saliency)).cutout(photo, **options)).astype(int)


def disc(side, radius, softness):
    distance = np.hypot(*np.mgrid[:side, :side] / side - 0.5)
    return np.clip(0.5 + (radius - distance) / softness, 0, 1)


def mix(front, back, alpha):
    return np.rint(alpha[..., None] * front + (1 - alpha[..., None]) * back).astype(np.uint8)


def swapped_profile():
    """sRGB with green and blue exchanged, so that a colour that misses its conversion is far off."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    green, blue = profile.index(b"gXYZ"), profile.index(b"bXYZ")
    profile[green], profile[blue] = profile[blue], profile[green]
    return bytes(profile)


@pytest.mark.parametrize("side", [200, 900])
@pytest.mark.parametrize(("radius", "softness"), [(0.3, 0.06), (0.31, 0.06), (0.29, 0.06), (0.3, 0.12), (0.33, 0.08)])
def test_a_soft_red_disc_on_green_fades_from_red_to_white(side, radius, softness):
    photo, alpha = mix(RED, GREEN, disc(side, 0.3, 0.06)), disc(side, radius, softness)
    laid = cut(photo, alpha, background="white")
    error = abs(laid - mix(RED, 255, (255 - laid[..., 2]) / 235)).max(axis=2)
    assert error[alpha < 0.8].max() <= 6
    np.testing.assert_array_equal(laid[disc(side, 0.24, 1e-6) > 0] - RED, 0)
    assert (laid[alpha == 0] == 255).all()


@pytest.mark.parametrize("side", [256, 900])
@pytest.mark.parametrize("radius", [0.3, 0.32])
def test_the_disc_fades_even_inside_a_hard_outline(side, radius):
    truth, hard = disc(side, 0.3, 0.06), disc(side, radius, 0.005)
    cutout = cut(mix(RED, GREEN, truth), hard)
    assert abs(cutout[..., :3] - RED)[cutout[..., 3] > 0].max() <= 12
    assert (cutout[..., 3] / 255 - truth).max() < 0.1 and (cutout[truth == 1, 3] == 255).all()


@pytest.mark.parametrize(("side", "fade"), [(256, 0.06), (400, 0.03)])
def test_the_disc_fades_under_an_outline_that_follows_it_only_in_part(side, fade):
    cutout = cut(mix(RED, GREEN, disc(side, 0.3, fade)), disc(side, 0.3, 0.6 * fade))
    assert abs(cutout[..., :3] - RED)[cutout[..., 3] > 0].max() <= 12


@pytest.mark.parametrize(("front", "back"), [(RED, (255, 255, 255)), (RED, (0, 0, 0)), ((30, 30, 30), GREEN)])
def test_a_rim_that_light_may_have_coloured_stays_opaque(front, back):
    photo, hard = mix(front, back, disc(256, 0.3, 0.06)), disc(256, 0.31, 1e-6) > 0
    np.testing.assert_array_equal(cut(photo, hard)[..., 3], hard * 255)


def test_the_outline_takes_the_colours_that_are_near_it():
    alpha, left = disc(300, 0.35, 0.04), np.arange(300)[:, None] < 150
    front, back = np.where(left, RED, (20, 20, 220)), np.where(left, GREEN, (250, 250, 0))
    cutout = cut(mix(front, back, alpha), alpha)
    outline = (alpha > 0.1) & (abs(np.arange(300) - 150) > 40)
    assert abs(cutout[..., :3] - front)[outline].max() <= 16


def test_an_object_that_is_all_but_opaque_keeps_its_texture():
    photo = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    inside = disc(200, 0.3, 1e-6) > 0
    assert abs(cut(photo, inside * 0.99)[..., :3] - photo)[inside].mean() < 2


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.integers(1, 600),
    st.integers(1, 300),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, "blur", "navy"]),
    st.integers(0, 99),
)
def test_opaque_pixels_keep_their_colours_and_nothing_hidden_is_shown(height, width, clear, largest, background, seed):
    rng = np.random.default_rng(seed)
    photo = rng.integers(0, 256, (height, width, 4), np.uint8)
    photo[..., 3] = rng.choice([0, 100, 255], (height, width)) if clear else 255
    saliency = rng.choice([0, 0.3, 1], (5, 5))
    cutout = cut(photo, saliency, largest=largest)
    opaque, alpha = cutout[..., 3] == 255, cutout[..., 3]
    assert (alpha <= photo[..., 3]).all() and not cutout[alpha == 0].any()
    kept = opaque | (alpha > 0) & (photo[..., 3] < 255)
    np.testing.assert_array_equal(cutout[kept, :3], photo[kept, :3])
    laid = cut(photo, saliency, largest=largest, background=background)
    np.testing.assert_array_equal(laid[opaque, :3], photo[opaque, :3])


@pytest.mark.parametrize("crf", [[], ["--crf"]])
@pytest.mark.parametrize("colour", [(255, 255, 255), (230, 30, 30)])
def test_a_ring_keeps_its_hole_and_its_colour_in_every_style(rgb_model, colour, crf):
    alpha = np.rint(255 * (disc(128, 0.35, 0.02) - disc(128, 0.12, 0.02))).astype(np.uint8)
    ring = save(Path("ring.png"), np.dstack([np.full((128, 128, 3), colour, np.uint8), alpha]))
    for style in "soft", "binary", "cutout", "overlay":
        assert predict(rgb_model, ring, "--style", style, *crf, out=f"{style}.png") == 0
    soft, binary, cutout, overlay = (read(f"{style}.png") for style in ("soft", "binary", "cutout", "overlay"))
    assert (soft <= alpha).all() and (cutout[..., 3] <= alpha).all() and not binary[alpha == 0].any()
    assert cutout[alpha == 255, 3].mean() > 245
    assert (cutout[cutout[..., 3] > 0, :3] == colour).all()
    np.testing.assert_array_equal(overlay[..., 3], alpha)


@pytest.mark.parametrize(("greys", "backdrop"), [((255,), 0), ((0,), 255), ((120,), 255), ((0, 255), 128)])
def test_the_network_sees_a_logo_against_something_unlike_it(greys, backdrop):
    logo = np.zeros((64, 64, 4), np.uint8)
    logo[16:48, :, :3], logo[16:48, :, 3] = np.resize(greys, 64)[:, None], 255
    seen = Predictor(Fixed(MASK)).read(logo).network_input
    assert (seen[:, :16] == backdrop).all()
    np.testing.assert_array_equal(seen[0, 16:48], logo[16:48, :, 0])


@pytest.mark.parametrize("style", ["cutout", "overlay"])
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_the_profile_and_the_dpi_are_kept(rgb_model, style, suffix):
    profile = swapped_profile()
    photo = save(Path("a.tif"), PHOTO, icc_profile=profile, dpi=(300, 150))
    assert predict(rgb_model, photo, "--style", style, "--format", suffix) == 0
    picture = Image.open(f"out/a.{suffix}")
    assert picture.info["icc_profile"] == profile
    dpi = picture.info.get("dpi") or (picture.getexif()[282], picture.getexif()[283])
    assert tuple(map(float, dpi)) == pytest.approx((300, 150), abs=0.1)


@pytest.mark.parametrize(("kind", "background"), [("PNG", None), ("JPEG", "white")])
def test_a_cutout_in_python_is_saved_with_its_profile_and_dpi(kind, background):
    profile, file = swapped_profile(), io.BytesIO()
    photo = save(Path("a.png"), PHOTO, icc_profile=profile, dpi=(300, 300))
    cutout = Predictor(Fixed(MASK)).cutout(photo, background=background, crop=True)
    cutout.save(file, kind)
    for info in cutout.info, Image.open(file).info:
        assert info["icc_profile"] == profile and info["dpi"] == pytest.approx((300, 300), abs=0.1)


@pytest.mark.parametrize("profiled", [False, True])
@pytest.mark.parametrize("background", ["#10c020", "rgb(16, 192, 32)", "plain.png", "profiled.png"])
def test_a_background_looks_the_same_in_any_profile(rgb_model, background, profiled):
    save(Path("plain.png"), np.full((9, 9, 3), (16, 192, 32), np.uint8))
    save(Path("profiled.png"), np.full((300, 300, 3), (16, 32, 192), np.uint8), icc_profile=swapped_profile())
    photo = save(Path("a.png"), PHOTO, icc_profile=swapped_profile() if profiled else None)
    assert predict(rgb_model, photo, "--background", background) == 0
    np.testing.assert_allclose(read_image("out/a.png")[0, 0], (16, 192, 32), atol=2)
    np.testing.assert_array_equal(read("out/a.png")[48, 60], PHOTO[48, 60])


def test_a_background_picture_covers_the_frame_without_stretching():
    bands = np.repeat([0, 90, 180], 160).astype(np.uint8)[:, None].repeat(160, axis=1)
    assert (cut(PHOTO, MASK, background=bands)[~MASK] == 90).all()


def test_a_blurred_background_holds_no_ghost_of_the_object():
    stripes = np.zeros((400, 400, 3))
    stripes[:, ::2, 2] = 200
    alpha = disc(400, 0.3, 0.005)
    laid = cut(mix(RED, stripes, alpha), alpha, background="blur")
    assert not laid[alpha == 0, :2].any()
    assert abs(laid[alpha == 0, 2] - 100).mean() < 5


def test_jpeg_lays_a_cutout_on_white(rgb_model):
    assert predict(rgb_model, save(Path("a.png"), PHOTO), "--style", "cutout", out="a.jpg") == 0
    np.testing.assert_allclose(read("a.jpg")[[0, 48], [0, 60]], [(255, 255, 255), PHOTO[48, 60]], atol=2)


def test_specks_go_and_a_faint_hair_stays():
    saliency = np.zeros((300, 300))
    saliency[100:200, 100:200] = saliency[20:24, 20:24] = 1
    saliency[150, 200:290] = 0.2
    saliency[280:290, 10:20] = 0.4
    photo = np.zeros((300, 300, 3), np.uint8)
    np.testing.assert_array_equal(cut(photo, saliency, keep_specks=True)[..., 3], np.rint(saliency * 255))
    saliency[280:290] = 0
    specked = np.where(np.add.outer(np.arange(300), -np.arange(300)) > 250, 0.4, saliency)
    np.testing.assert_array_equal(cut(photo, specked)[..., 3], np.rint(saliency * 255))


def test_the_largest_object_keeps_its_soft_edge_and_wisps_and_the_others_lose_theirs():
    large, small = np.zeros((2, 200, 300))
    large[50:150, 40:140], small[80:120, 152:190], small[10:13, 80:83] = 1, 1, 1
    large, small = (cv2.blur(part, (3, 3)) for part in (large, small))
    large[151:180, 90], large[180:182, 90] = 0.2, 0.8
    alpha = cut(np.zeros((200, 300, 3), np.uint8), large + small, largest=True)[..., 3]
    np.testing.assert_array_equal(alpha, np.rint(large * 255))


@pytest.mark.parametrize(
    ("crop", "window"),
    [
        (True, np.s_[24:72, 40:80]),
        (0, np.s_[24:72, 40:80]),
        (5, np.s_[19:77, 35:85]),
        ("25%", np.s_[12:84, 28:92]),
        (50, np.s_[:, :130]),
    ],
)
@pytest.mark.parametrize("background", [None, "blur", (1, 2, 3)])
def test_a_crop_is_the_objects_box_and_its_margin(crop, window, background):
    whole = cut(PHOTO, MASK, background=background)
    np.testing.assert_array_equal(cut(PHOTO, MASK, background=background, crop=crop), whole[window])


def test_a_cropped_map_fits_its_cutout(rgb_model):
    photo = PHOTO.copy()
    photo[84:90, 140:150] = 120
    for style in "soft", "cutout":
        assert predict(rgb_model, save(Path("a.png"), photo), "--style", style, "--crop=3", out=f"{style}.png") == 0
    assert read("soft.png").shape < MASK.shape
    np.testing.assert_array_equal(read("soft.png"), read("cutout.png")[..., 3])


def test_nothing_found_is_a_clear_cutout_and_cannot_be_cropped(rgb_model, capsys):
    save(Path("photos/empty.png"), 0 * PHOTO)
    save(Path("photos/a.png"), PHOTO)
    assert predict(rgb_model, "photos", "--style", "cutout", "--largest", out="whole") == 0
    assert not read("whole/empty.png").any()
    assert predict(rgb_model, "photos", "--crop") == 1
    assert "empty.png: No object was found" in capsys.readouterr().err
    assert files("out") == {"a.png"}


def test_crop_takes_no_photo_for_its_margin(rgb_model, capsys):
    for folder in "photos", "2024":
        save(Path(folder, f"{folder}.png"), PHOTO)
    command = ["predict", "--out", "out", "--allow", THRESHOLD, "--crop"]
    assert main([*command, str(rgb_model), "photos"]) == 0
    assert read("out/photos.png").shape < MASK.shape
    assert main([*command, "2024", str(rgb_model), "photos"]) == 1
    assert "both a margin and a path" in capsys.readouterr().err


def test_python_gives_what_the_command_writes(rgb_model):
    photo = save(Path("a.png"), PHOTO)
    assert predict(rgb_model, photo, "--background", "blur", "--crop", "10%", "--largest") == 0
    cutout = Predictor.load(rgb_model, allow=[THRESHOLD]).cutout(photo, background="blur", crop="10%", largest=True)
    np.testing.assert_array_equal(cutout, read("out/a.png"))


@pytest.mark.parametrize(
    "options", [{"crop": 0.1}, {"crop": -1}, {"background": (1, 2)}, {"background": (0, 0, 300)}, {"background": ""}]
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(WsodError, match="Give"):
        cut(PHOTO, MASK, **options)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_an_impossible_dpi_is_dropped(rgb_model, suffix):
    photo = save(Path("a.tif"), PHOTO, dpi=(4e9, 4e9))
    assert predict(rgb_model, photo, "--style", "cutout", "--format", suffix) == 0
    assert Image.open(f"out/a.{suffix}").info.get("dpi", (72, 72)) == (72, 72)


@pytest.mark.parametrize("background", [None, "white"])
def test_a_cutout_is_drawn_beside_one_copy_of_its_photo(background, monkeypatch):
    photo, held = save(Path("a.jpg"), scene(1500, 2000)[0], icc_profile=swapped_profile()), []

    def watched(*arguments):
        for tile in lift(*arguments):
            held.append(tracemalloc.get_traced_memory()[0])
            yield tile

    monkeypatch.setattr("wsod_lightning.inference.styles.lift", watched)
    tracemalloc.start()
    Predictor(Fixed(MASK)).cutout(photo, background=background)
    tracemalloc.stop()
    assert max(held) / (1500 * 2000) < 6  # bytes a pixel, of which the photo has 3 and its map 1
