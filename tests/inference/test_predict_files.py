from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.inference.toys import THRESHOLD, overlap, save, scene
from wsod_lightning.cli import main
from wsod_lightning.pseudo_labels.crf import DenseCrf

PHOTO, MASK = scene()


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(model, *arguments, out="out"):
    return main(["predict", str(model), *map(str, arguments), "--out", out, "--allow", THRESHOLD])


def read(path):
    return np.array(Image.open(path))


def files(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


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
    np.testing.assert_array_equal(cutout[soft > 0, :3], PHOTO[soft > 0])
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
        ("photos --depth maps", "photos", "among the inputs"),
        ("photos --depth maps", "photos/new/masks", "among the inputs"),
        ("photos --depth maps", "maps", "among the inputs"),
        ("photos --depth maps", "link", "among the inputs"),
        ("photos/a.png --depth maps", "out/../photos", "among the inputs"),
        ("aliases --depth maps", "photos", "by way of a link"),
        ("photos --depth maps", "rgbd.safetensors", "Cannot write"),
    ],
)
def test_what_is_ambiguous_or_unsafe_changes_no_file(rgbd_model, capsys, arguments, out, message):
    for name in ("photos/a", "photos/b", "maps/a", "maps/b", "partial/a"):
        save(Path(f"{name}.png"), PHOTO[..., 0])
    Path("link").symlink_to("photos")
    Path("aliases").mkdir()
    Path("aliases/a.png").symlink_to("../photos/a.png")
    before = {name: Path(name).read_bytes() for name in files(".")}
    assert predict(rgbd_model, *arguments.split(), out=out) == 1
    assert message in capsys.readouterr().err
    assert {name: Path(name).read_bytes() for name in files(".")} == before


@pytest.mark.parametrize("part", ["GT", "depth", "initial"])
@pytest.mark.parametrize("source", ["set", "set/RGB", "set/RGB/a.jpg"])
def test_a_datasets_other_parts_are_never_written_over(rgb_model, capsys, source, part):
    save(Path("set/RGB/a.jpg"), PHOTO)
    before = save(Path("set", part, "a.png"), MASK).read_bytes()
    assert predict(rgb_model, source, out=f"set/{part}") == 1
    assert "among the inputs" in capsys.readouterr().err
    assert Path("set", part, "a.png").read_bytes() == before


@pytest.mark.parametrize(("source", "out"), [("set/pics", "set/GT"), ("link", "set/GT"), ("set/pics", "set/RGB")])
def test_a_dataset_is_not_written_over_wherever_the_photos_come_from(rgb_model, source, out):
    kept = {path: save(path, PHOTO).read_bytes() for path in (Path("set", part, "a.png") for part in ("RGB", "GT"))}
    save(Path("set/pics/a.png"), PHOTO)
    Path("link").symlink_to("set/RGB")
    assert predict(rgb_model, source, out=out) == 1
    assert {path: path.read_bytes() for path in kept} == kept


def test_masks_beside_images_may_be_written_until_they_hold_another_picture(rgb_model, capsys):
    save(Path("images/a.jpg"), PHOTO)
    Path("masks").mkdir()
    for style in "soft", "binary":
        assert predict(rgb_model, "images", "--style", style, out="masks") == 0
    assert set(np.unique(read("masks/a.png"))) == {0, 255}
    drawn = save(Path("masks/a.png"), MASK).read_bytes()
    assert predict(rgb_model, "images", out="masks") == 1
    assert Path("masks/a.png").read_bytes() == drawn


def test_a_drawn_mask_in_a_folder_of_masks_is_not_replaced(rgb_model, capsys):
    drawn = save(Path("masks/a.png"), MASK).read_bytes()
    assert predict(rgb_model, save(Path("photos/a.jpg"), PHOTO), out="masks") == 1
    assert "masks/a.png may be a dataset's own file" in capsys.readouterr().err
    assert Path("masks/a.png").read_bytes() == drawn


def test_an_rgb_model_refuses_depth(rgb_model, capsys):
    assert predict(rgb_model, save(Path("photos/a.png"), PHOTO), "--depth", "maps") == 1
    assert "Leave out --depth" in capsys.readouterr().err
