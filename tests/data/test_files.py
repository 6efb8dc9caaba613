from pathlib import Path

import pytest

from wsod_lightning.data.files import list_files, pair_depth, require
from wsod_lightning.errors import WsodError


def touch(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def test_names_are_sorted_paths_without_the_extension(tmp_path):
    touch(tmp_path, "z.JPG", "cat/1.png", "dog/1.png", "a v1.2.jpeg", "猫.webp", "b.png/c.tif")
    files = list_files(tmp_path)
    assert list(files) == ["a v1.2", "b.png/c", "cat/1", "dog/1", "z", "猫"]
    assert files["z"] == tmp_path / "z.JPG"


def test_an_accent_pairs_however_it_is_stored(tmp_path):
    touch(tmp_path, "RGB/cafe\u0301.jpg", "depth/caf\u00e9_Depth.png")
    assert list(pair_depth(list_files(tmp_path / "RGB"), tmp_path / "depth")) == ["caf\u00e9"]


def test_hidden_and_system_files_are_skipped(tmp_path):
    clutter = ["._a.jpg", ".DS_Store", "Thumbs.db", "notes.txt", ".cache/b.jpg", "__MACOSX/a.jpg", "@eaDir/a.jpg"]
    assert list(list_files(touch(tmp_path / ".inside a hidden folder", "a.jpg", *clutter))) == ["a"]


def test_files_that_cannot_be_read_are_listed_for_the_reader_to_report(tmp_path):
    (touch(tmp_path, "a.jpg", "b.JXL") / "c.jpg").symlink_to(tmp_path / "gone.jpg")
    assert list(list_files(tmp_path)) == ["a", "b", "c"]


def test_a_side_file_counts_only_where_it_is_alone(tmp_path):
    touch(tmp_path, "a.jpg", "a.MPO", "b.pfm", "b.png", "c.psd")
    assert [path.name for path in list_files(tmp_path).values()] == ["a.jpg", "b.png", "c.psd"]


def test_a_camera_roll_gives_one_file_for_each_photo(tmp_path):
    touch(tmp_path, "1.CR2", "1.JPG", "2.HEIC", "2.MOV", "3.HEIC", "3.jpg", "4.dng", "4.heic", "5.NEF", "6.mp4")
    assert [path.name for path in list_files(tmp_path).values()] == ["1.JPG", "2.HEIC", "3.jpg", "4.heic", "5.NEF"]


def test_links_to_folders_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "photos/a.jpg", "elsewhere/b.jpg")
    (tmp_path / "photos/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/again").symlink_to(tmp_path / "photos")
    assert list(list_files(tmp_path / "photos")) == ["a", "more/b"]


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("gone", "gone.*No such file"),
        ("empty", "empty holds no images"),
        ("twins/a.jpg", "a.jpg.*Not a directory"),
        ("twins", "a.jpg and a.png, b.JPG and b.avif"),
    ],
)
def test_bad_folders_are_named(tmp_path, folder, message):
    touch(tmp_path, "empty/notes.txt", "twins/a.jpg", "twins/a.png", "twins/b.JPG", "twins/b.avif")
    with pytest.raises(WsodError, match=message):
        list_files(tmp_path / folder)


def test_depth_pairs_with_or_without_its_suffix(tmp_path):
    files = {"a": "a.npy", "b": "b_Depth.png", "x/c": "x/c_DEPTH.tif", "a_depth": "a_depth.png"}
    touch(tmp_path, *files.values(), "spare.png")
    assert pair_depth(iter(files), tmp_path) == {name: tmp_path / path for name, path in files.items()}


def test_missing_and_doubled_depth_is_named(tmp_path):
    touch(tmp_path, "a.png", "b.png", "b_Depth.png")
    with pytest.raises(WsodError, match="no depth map for 2 of 3 images: c, d"):
        pair_depth(["a", "c", "d"], tmp_path)
    with pytest.raises(WsodError, match="b.png and b_Depth.png"):
        pair_depth(["a", "b"], tmp_path)


def test_require_keeps_the_order_and_lists_the_first_few():
    files = {name: Path(name) for name in "abc"}
    assert list(require("ca", files, "mask", Path("GT")).items()) == [("c", Path("c")), ("a", Path("a"))]
    with pytest.raises(WsodError, match="GT has no mask for 7 of 8 images: d, e, f, g, h and 2 more"):
        require("adefghij", files, "mask", Path("GT"))
