import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.data.drawn import MASK, PHOTO, STORED, tagged
from wsod_lightning.cli import main
from wsod_lightning.data.images import write_png


@pytest.fixture(autouse=True)
def datasets(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train", "test"):
        shutil.copytree(scenes / name, name)


def save(path, height=30, width=40, value=200):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((height, width), value, np.uint8)).save(path)


def lines(capsys, kind):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith(f"  {kind}: ")]


def test_sound_datasets_pass_with_their_counts_and_without_pytorch():
    names = [path.name for path in sorted(Path("train/RGB").iterdir())]
    rows = [f"{name},{'cat' if number < 2 else 'Dog'}" for number, name in enumerate(names)]
    Path("own.csv").write_text("\n".join(["image,category", *rows]))
    script = "import sys, wsod_lightning.cli as cli; assert cli.main() == 0; assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "check", "train", "test", "--labels", "own.csv"]
    train, test = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\n\n")
    counts = ["photos: 6", "depth maps: 6", "labels: 6", "categories: 2: dog (4), cat (2)", "no problems"]
    assert train.split("\n  ") == ["train", *counts]
    assert "masks: 3" in test


def test_every_problem_is_listed_at_once(capsys):
    names = ["twin", "junk", "turned", "heat", "torn", *(f"bare{number}" for number in range(7))]
    for name in names:
        save(f"set/RGB/{name}.jpg")
        save(f"set/GT/{name}.png")
    for name in names[:5]:
        save(f"set/depth/{name}.png")
    save("set/RGB/twin.png")
    save("set/GT/orphan.png")
    save("set/depth/turned.png", 40, 30)
    Path("set/RGB/junk.jpg").write_text("junk")
    Path("set/GT/junk.png").write_text("junk")
    Image.new("RGB", (40, 30), "red").save("set/depth/heat.png")
    rows = [f"{name},cat" for name in names[1:]]
    Path("set/labels.csv").write_text("\n".join(["image,category", *rows, "torn,dog;Owl", "heat,cat,tabby"]))

    assert main(["check", "set", "absent"]) == 1
    problems = lines(capsys, "problem")
    expected = [
        *("twin.jpg and twin.png", "RGB/junk.jpg: it is damaged", "GT/junk.png: it is damaged", "colour-mapped"),
        *("turned.png: it is 30 x 40, and its photo is 40 x 30", "orphan.png has no photo", "the folder absent"),
        *("no label for 1 of 12 images: twin", "header has: line 14"),
        *(f"bare{number}.jpg has no depth map" for number in range(7)),
    ]
    assert [sum(text in problem for problem in problems) for text in expected] == [1] * len(problems)


def test_a_test_photo_that_is_also_a_training_photo_is_named(capsys):
    original, copy = min(Path("train/RGB").iterdir()), max(Path("test/RGB").iterdir())
    Image.open(original).resize((150, 150)).save(copy)
    assert main(["check", "train", "test"]) == 1
    (problem,) = lines(capsys, "problem")
    assert f"{copy} is the same photo as {original}" in problem


def test_what_is_odd_but_allowed_is_only_noted(capsys):
    for path in ("RGB/a.png", "depth/a.png", "depth/spare.png"):
        save(f"set/{path}")
    save("set/GT/a.png", value=100)
    save("set/stray.png")
    Path("set/labels.csv").write_text("image,category\na,cat\n\x1b[2Jgone,dog\n")
    assert main(["check", "set"]) == 0
    assert [note.removeprefix("  note: ") for note in lines(capsys, "note")] == [
        "depth maps without a photo (1): set/depth/spare.png",
        "rows for images that are not here (1): \\x1b[2Jgone",
        "masks with nothing above 128 (1): a",
        "constant depth maps (1): a",
        "pictures in none of the dataset's parts (1): stray.png",
    ]


def test_what_is_not_read_is_noted(capsys):
    save("photos/a.jpg")
    for name in "a.CR2", "a.MOV", "b.mp4":
        Path("photos", name).touch()
    assert main(["check", "photos"]) == 0
    assert lines(capsys, "note")[1:] == [
        "  note: videos, which are not read (2): a.MOV, b.mp4",
        "  note: passed over for another form of the same photo (1): a.CR2",
    ]


def test_trimaps(capsys):
    save("set/RGB/a.png")
    trimap = np.uint8([0, 1, 2]).repeat(10)[:, None].repeat(40, 1)
    write_png("set/GT/a.png", trimap + 1)
    assert main(["check", "set"]) == 1
    assert "--object-values" in lines(capsys, "problem")[0]
    assert main(["check", "set", "--object-values", "1,3"]) == 0
    write_png("set/GT/a.png", np.uint8([0, 128, 255])[trimap])
    assert main(["check", "set"]) == 0
    assert "masks with grey areas" in lines(capsys, "note")[-1]


def save_pair(photo, orientation, path, other, **options):
    for folder in "set/RGB", Path(path).parent:
        Path(folder).mkdir(parents=True, exist_ok=True)
    Image.fromarray(STORED[orientation](photo)).save("set/RGB/a.jpg", exif=tagged(orientation))
    np.save(path, other) if path.endswith(".npy") else Image.fromarray(other).save(path, **options)


@pytest.mark.parametrize("path", ["set/GT/a.png", "set/depth/a.tif", "set/depth/a.npy", "set/initial/a.png"])
@pytest.mark.parametrize(("orientation", "width"), [(2, 48), (3, 48), (4, 48), (5, 32), (6, 32), (6, 34), (8, 30)])
def test_a_map_that_may_be_drawn_as_its_photo_is_stored_is_named(capsys, path, orientation, width):
    save_pair(PHOTO[:, :width], orientation, path, STORED[orientation](MASK[:, :width]))
    assert main(["check", "set"]) == 1
    (problem,) = lines(capsys, "problem")
    assert f"{path} may not be the same way up as set/RGB/a.jpg" in problem


def test_a_map_that_shows_its_way_up_passes():
    for orientation, mask, options in [
        (1, MASK, {}),
        (6, MASK, {}),
        (3, MASK, {"exif": tagged(1)}),
        (3, STORED[3](MASK), {"exif": tagged(3)}),
    ]:
        save_pair(PHOTO, orientation, "set/GT/a.png", mask, **options)
        assert main(["check", "set"]) == 0
    write_png("set/GT/a.png", MASK)
    assert main(["check", "set"]) == 0


def test_without_a_table_the_categories_are_those_of_the_subfolders(capsys):
    for name in "cat/a", "cat/b", "Red_fox/c", "2024/d":
        save(f"photos/{name}.png")
    assert main(["check", "photos"]) == 0
    assert lines(capsys, "categories") == ["  categories: 2: cat (2), red fox (1)"]
