import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from tests.data.drawn import STORED, tagged
from tests.inference.commands import contents, files, predict, read
from tests.inference.toys import overlap, save, scene
from wsod_lightning.cli import main
from wsod_lightning.data.images import read_photo
from wsod_lightning.pseudo_labels.crf import DenseCrf

PHOTO, MASK = scene()

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_outputs_mirror_the_names_at_each_photos_own_size(rgb_model):
    sizes = {"a.JPG": (96, 160), "v1.2 é.webp": (200, 120), "deep/er/a.bmp": (64, 64), "猫.tiff": (16, 16)}
    for name, size in sizes.items():
        save(Path("photos", name), scene(*size)[0])
    Path("photos/.hidden.jpg").write_text("junk")
    save(Path("out/kept.png"), PHOTO)
    assert predict(rgb_model, "photos", save(Path("loose/b.png"), PHOTO), "--batch-size", 2) == 0
    assert files("out") == {"a.png", "v1.2 é.png", "deep/er/a.png", "猫.png", "b.png", "kept.png"}
    for name, size in sizes.items():
        assert overlap(read(Path("out", name).with_suffix(".png")), scene(*size)[1]) > 0.9


def test_the_map_comes_out_as_the_photo_is_seen(rgb_model):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert predict(rgb_model, save(Path("photos/turned.jpg"), np.rot90(PHOTO), exif=exif)) == 0
    assert overlap(read("out/turned.png"), MASK) > 0.9


def test_the_styles(rgb_model):
    save(Path("photos/a.png"), PHOTO)
    for style in ("soft", "binary", "cutout", "overlay"):
        assert predict(rgb_model, "photos", "--style", style, out=style) == 0
    soft, binary, cutout, overlay = (read(f"{style}/a.png") for style in ("soft", "binary", "cutout", "overlay"))
    assert len(np.unique(soft)) > 2
    np.testing.assert_array_equal(binary, np.where(soft >= 128, 255, 0))
    np.testing.assert_array_equal(cutout[..., 3], soft)
    np.testing.assert_array_equal(cutout[soft == 255, :3], PHOTO[soft == 255])
    assert not cutout[soft == 0].any()
    np.testing.assert_array_equal(overlay[soft == 0], PHOTO[soft == 0])
    np.testing.assert_allclose(overlay[48, 60], (247.5, 31, 31), atol=0.5)


def test_the_crf_refines_the_map_with_the_photo(rgb_model):
    save(Path("photos/a.png"), PHOTO)
    assert predict(rgb_model, "photos") == predict(rgb_model, "photos", "--crf", out="crf") == 0
    plain, refined = read("out/a.png"), read("crf/a.png")
    assert (refined != plain).any()
    np.testing.assert_array_equal(refined, DenseCrf()(PHOTO, plain))
    assert overlap(refined, MASK) > 0.95


@pytest.mark.parametrize("batch_size", [1, 8])
def test_a_bad_file_is_reported_and_the_rest_are_written(rgb_model, capsys, batch_size):
    for name in "abc":
        save(Path(f"photos/{name}.png"), PHOTO if name == "c" else PHOTO[::-1, ::-1])
    Path("photos/b.png").write_text("junk")
    assert predict(rgb_model, "photos", "--batch-size", batch_size) == 1
    output = capsys.readouterr()
    assert "2 of 3" in output.out and "b.png" in output.err
    assert files("out") == {"a.png", "c.png"}
    assert overlap(read("out/c.png"), MASK) > 0.95


@pytest.mark.parametrize(
    "arguments", ["set", "set/RGB --depth set/depth", "set/RGB/a.jpg --depth set/depth/a_Depth.png"]
)
def test_depth_is_found(rgbd_model, arguments):
    save(Path("set/RGB/a.jpg"), np.zeros_like(PHOTO))
    save(Path("set/depth/a_Depth.png"), np.where(MASK, 900, 4000).astype(np.uint16))
    assert predict(rgbd_model, *arguments.split()) == 0
    assert files("out") == {"a.png"}
    assert overlap(read("out/a.png"), MASK) > 0.95


@pytest.mark.parametrize(
    ("arguments", "out", "message"),
    [
        ("photos", "out", "comes without depth"),
        ("photos --depth partial", "out", "no depth map for 1 of 2 images: b"),
        ("photos --depth maps/a.png", "out", "several images"),
        ("photos maps/a.png --depth maps", "out", "both be written to a.png"),
        ("absent --depth maps", "out", "no image or folder at absent"),
        ("photos --depth maps", "photos", "inside its input"),
        ("photos --depth maps", "photos/new/masks", "inside its input"),
        ("photos --depth maps", "maps", "inside its input"),
        ("photos --depth maps", "link", "inside its input"),
        ("photos/a.png --depth maps", "out/../photos", "inside its input"),
        ("aliases --depth maps", "photos", "inside its input"),
        ("photos --depth maps", "rgbd.safetensors", "Cannot write"),
        ("photos/a.png --depth maps", "photos/a.png", "inside its input"),
        ("photos/a.png --depth maps/a.png", "maps/a.png", "inside its input"),
        ("photos --depth maps --background partial/a.png", "partial", "inside its input"),
        ("photos --depth maps", "one.png", "there are 2 images"),
        ("photos/a.png --depth maps", "one.tif", ".png, .jpg or .webp"),
        ("photos/a.png --depth maps --format jpg", "one.png", "Leave out --format"),
        ("photos --depth maps --style soft --background red", "out", "Only a cut-out"),
        ("photos --depth maps --background reddish", "out", "neither a colour nor a file"),
        ("photos --depth maps --background #ff000080", "out", "not an opaque colour"),
        ("photos --depth maps --crop -3", "out", "not a margin"),
    ],
)
def test_what_is_ambiguous_or_unsafe_changes_no_file(rgbd_model, capsys, arguments, out, message):
    for name in ("photos/a", "photos/b", "maps/a", "maps/b", "partial/a"):
        save(Path(f"{name}.png"), PHOTO[..., 0])
    Path("link").symlink_to("photos")
    Path("aliases").mkdir()
    Path("aliases/a.png").symlink_to("../photos/a.png")
    before = contents(".")
    assert predict(rgbd_model, *arguments.split(), "--overwrite", out=out) == 1
    assert message in capsys.readouterr().err
    assert contents(".") == before


@pytest.mark.parametrize("out", ["edited", "set/GT"])
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_users_file_is_replaced_only_when_asked(rgb_model, capsys, out, suffix):
    for name in "ab":
        save(Path(f"set/RGB/{name}.jpg"), PHOTO)
    save(Path(out, f"b.{suffix}"), PHOTO[::-1, ::-1])
    before = contents(out)
    assert predict(rgb_model, "set/RGB", "--format", suffix, out=out) == 1
    assert f"b.{suffix} would be replaced" in capsys.readouterr().err
    assert contents(out) == before
    assert predict(rgb_model, "set/RGB", "--format", suffix, "--overwrite", out=out) == 0
    assert overlap(np.array(Image.open(f"{out}/b.{suffix}").convert("L")), MASK) > 0.95


@pytest.mark.parametrize("style", ["soft", "cutout"])
@pytest.mark.parametrize("out", ["a.png", "a.JPEG", "a.webp"])
def test_an_output_is_replaced_until_someone_paints_on_it(rgb_model, style, out):
    photo = save(Path("a.bmp"), PHOTO)
    assert predict(rgb_model, photo, "--style", "overlay", out=out) == 0
    overlay = Path(out).read_bytes()
    assert predict(rgb_model, photo, "--style", style, out=out) == 0
    assert Path(out).read_bytes() != overlay
    Image.open(out).verify()

    picture, text = Image.open(out).copy(), PngInfo()
    picture.paste("white", (0, 0, 9, 9))
    text.add_text("Software", picture.info.get("Software", ""))
    picture.save(out, pnginfo=text, exif=picture.getexif(), compress_level=1)
    painted = Path(out).read_bytes()
    assert b"wsod predict" in painted
    assert predict(rgb_model, photo, out=out) == 1
    assert Path(out).read_bytes() == painted


def test_an_output_from_before_the_checksum_is_replaced(rgb_model):
    text = PngInfo()
    text.add_text("Software", "wsod predict")
    save(Path("out/a.png"), ~MASK, pnginfo=text, compress_level=1)
    assert predict(rgb_model, save(Path("a.jpg"), PHOTO)) == 0
    assert overlap(read("out/a.png"), MASK) > 0.95


def test_an_interrupted_folder_is_continued_and_its_drafts_go(rgb_model, capsys):
    for name in "a", "sub/b":
        save(Path(f"photos/{name}.png"), PHOTO)
    done = save(Path("out/sub/b.png"), PHOTO).read_bytes()
    Path("out/sub/.draft-0a1b.png").touch()
    assert predict(rgb_model, "photos", "--skip-existing") == 0
    assert "Wrote 1 of 1 images to out, and skipped 1" in capsys.readouterr().out
    assert files("out") == {"a.png", "sub/b.png"}
    assert Path("out/sub/b.png").read_bytes() == done
    assert predict(rgb_model, "photos", "--skip-existing") == 0
    assert "skipped 2" in capsys.readouterr().out


@pytest.mark.parametrize(("out", "kind"), [("bag.png", "PNG"), ("new/bag.jpg", "JPEG"), ("bag.WEBP", "WEBP")])
def test_one_photo_goes_to_the_file_that_is_named(rgb_model, out, kind):
    assert predict(rgb_model, save(Path("bag.bmp"), PHOTO), out=out) == 0
    assert Image.open(out).format == kind


def test_a_folder_may_be_named_like_a_picture(rgb_model):
    Path("bag.png").mkdir()
    assert predict(rgb_model, save(Path("a.jpg"), PHOTO), out="bag.png") == 0
    assert files("bag.png") == {"a.png"}


def test_webp_keeps_every_value_of_a_map_and_names_its_size_limit(rgb_model, capsys):
    save(Path("photos/a.png"), PHOTO)
    save(Path("photos/wide.png"), scene(8, 16384)[0])
    assert predict(rgb_model, "photos", out="png") == 0
    assert predict(rgb_model, "photos", "--format", "webp") == 1
    assert "wide.webp would be 16384 x 8" in capsys.readouterr().err
    assert files("out") == {"a.webp"}
    np.testing.assert_array_equal(read("out/a.webp")[..., 0], read("png/a.png"))


@pytest.mark.parametrize(("budget", "most"), [(0.5, 1), (2.5, 2), (6, 6)])
def test_each_photo_is_decoded_once_and_few_are_held(rgb_model, monkeypatch, budget, most):
    photos, held = [], []

    def counting(path):
        photos.append(weakref.ref(photo := read_photo(path)))
        held.append(sum(photo() is not None for photo in photos))
        return photo

    monkeypatch.setattr("wsod_lightning.inference.predictor.read_photo", counting)
    monkeypatch.setattr("wsod_lightning.inference.pipeline.PIXELS_IN_FLIGHT", int(budget * MASK.size))
    for number in range(20):
        save(Path(f"photos/{number}.png"), PHOTO)
    assert predict(rgb_model, "photos", "--style", "cutout") == 0
    assert len(photos) == len(files("out")) == 20
    assert max(held) <= most


def test_an_rgb_model_refuses_depth(rgb_model, capsys):
    Path("maps").mkdir()
    assert predict(rgb_model, save(Path("photos/a.png"), PHOTO), "--depth", "maps") == 1
    assert "Leave out --depth" in capsys.readouterr().err


def save_turned(path, upright, orientation):
    return save(Path(path), STORED[orientation](upright), exif=tagged(orientation))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_depth_must_fit_a_turned_photo_as_it_is_shown(rgbd_model, orientation, capsys):
    mask = np.pad(np.ones((40, 30), bool), [(34, 22), (14, 52)])
    photo, depth = np.where(mask[..., None], PHOTO[48, 60], PHOTO[0, 0]), np.where(mask, 900, 4000).astype(np.uint16)
    for name in "shown", "tagged", "stored":
        save_turned(f"set/RGB/{name}.jpg", photo, orientation)
    save(Path("set/depth/shown.png"), depth)
    save_turned("set/depth/tagged.png", depth, orientation)
    save(Path("set/depth/stored.png"), STORED[orientation](depth))
    assert predict(rgbd_model, "set") == 1
    assert "stored.png: it fits its photo as stored" in capsys.readouterr().err
    assert files("out") == {"shown.png", "tagged.png"}
    assert all(overlap(read(f"out/{name}"), mask) > 0.9 for name in files("out"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_the_map_of_a_turned_photo_passes_the_check(rgb_model, suffix):
    save_turned("set/RGB/a.jpg", PHOTO, 3)
    assert predict(rgb_model, "set", "--format", suffix, out="set/initial") == 0
    assert main(["check", "set"]) == 0


def test_a_png_is_decoded_once(rgb_model, monkeypatch):
    path, decodings = save(Path("a.png"), PHOTO), []
    prepare = PngImageFile.load_prepare
    monkeypatch.setattr(PngImageFile, "load_prepare", lambda image: decodings.append(prepare(image)))
    assert predict(rgb_model, path) == 0
    assert len(decodings) == 1
