"""`wsod annotate`, with a model that knows red, green and blue."""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.annotation.readers import READERS, read_coco
from tests.inference.commands import contents, files
from tests.inference.toys import THRESHOLD, Threshold, save, word_network
from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.annotation.decisions import Decision, decide, keep_mask, read_decisions
from wsod_lightning.annotation.ledger import Journal, open_ledger
from wsod_lightning.cli import main
from wsod_lightning.data.folders import find_samples
from wsod_lightning.errors import WsodError
from wsod_lightning.inference import predictor, ready_models
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.runs.corrections import find_corrections

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools' of NumPy
ALL = "--format", "coco", "--format", "yolo", "--format", "voc"
RED, GREEN = np.zeros((2, 32, 64), bool)
RED[4:20, 4:20], GREEN[16:28, 36:60] = True, True
PHOTO = np.dstack([RED, GREEN, RED & GREEN]) * np.uint8(255)


class Colours:
    """A runtime. Any other word is red."""

    size, uses_depth, hears_words, batch_size, refiner = 64, False, True, 1, None

    def __init__(self):
        self.seen, self.patience = 0, None

    def expect(self, words):
        pass

    def word_logits(self, inputs, words):
        if self.seen == self.patience:
            raise KeyboardInterrupt
        self.seen += len(inputs)
        channels = [[{"green": 1, "blue": 2}.get(word, 0) for word in own] for own in words]
        return [(pixels[own] / 255 - 0.5) * 16 for pixels, own in zip(inputs, channels, strict=True)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        save(Path(f"photos/{name}.png"), PHOTO)
    label("a.png,Red;green", "b,red")


@pytest.fixture
def ready(tmp_path, monkeypatch):
    (tmp_path / "rgb.safetensors").write_text("1")
    monkeypatch.setattr(ready_models, "FOLDER", tmp_path)
    monkeypatch.setattr(predictor, "_runtime", lambda *_: runtime)
    return (runtime := Colours())


def label(*rows):
    Path("labels.csv").write_text("\n".join(["image,category", *rows]), "utf-8")


def annotate(*options, photos="photos", out="dataset", words=("--labels", "labels.csv")):
    return main(["annotate", photos, *words, *options, "--out", out])


def scores():
    return list(csv.DictReader(Path("dataset/scores.csv").read_text("utf-8-sig").splitlines()))


def shown(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".wsod/")}


def assert_holds(expected, formats=("coco",)):
    for name in formats:
        found = READERS[name](Path("dataset").resolve())
        assert {photo: set(own) for photo, own in found.items()} == {photo: set(own) for photo, own in expected.items()}
        for photo, own in expected.items():
            for word, mask in own.items():
                assert (found[photo][word] != mask).sum() <= 8, (name, photo, word)


def test_a_table_gives_every_format_and_the_inputs_stay_as_they_were(ready, capsys):
    before = contents("photos")
    assert annotate(*ALL) == 0
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED}}, READERS)
    assert sorted((row["image"], row["category"]) for row in scores()) == [
        ("a.png", "green"),
        ("a.png", "red"),
        ("b.png", "red"),
    ]
    assert (contents("photos"), ready.seen) == (before, 2)
    assert "wsod review dataset" in capsys.readouterr().out


def test_subfolders_give_words_and_keep_photos_of_one_name_apart(ready):
    for word in "Red", "green":
        save(Path(f"sorted/{word}/1.png"), PHOTO)
    assert annotate(photos="sorted", words=()) == 0
    coco = json.loads(Path("dataset/annotations.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == ["Red/1.png", "green/1.png"]
    assert [(each["image_id"], each["category_id"], each["bbox"]) for each in coco["annotations"]] == [
        (1, 2, [4, 4, 16, 16]),
        (2, 1, [36, 16, 24, 12]),
    ]


def test_an_empty_mask_is_doubtful_only_where_a_tag_says_that_the_object_is_there(ready):
    assert annotate(words=("--prompt", "blue", "--prompt", "red")) == 0
    assert_holds({"a": {"red": RED}, "b": {"red": RED}})
    assert [(each.found, each.confidence > 0.4) for each in open_dataset("dataset").entries if each.word == "blue"] == [
        (False, True)
    ] * 2
    label("a,red", "b,blue")
    assert annotate() == 0
    assert scores()[0] == {"image": "b.png", "category": "blue", "confidence": "0.0000"}


@pytest.mark.parametrize("word", ["../../up", "=1+1", "con", "a/b: 猫", "true", "x" * 300])
def test_any_word_stays_a_word(ready, word, tmp_path):
    label(f"a,{word}", "b,green")
    before = files(tmp_path)
    assert annotate(*ALL) == 0
    assert all(name.startswith("dataset/") for name in files(tmp_path) - before)
    assert_holds({"a": {word: RED}, "b": {"green": GREEN}}, READERS)


@pytest.mark.parametrize(("name", "orientation"), [("b.jpg", 6), ("b.jpg", 3), ("b.tif", 6), ("b.avif", 1)])
def test_a_trainer_that_knows_neither_exif_nor_new_formats_sees_the_photo_as_its_mask(ready, name, orientation):
    Path("photos/b.png").unlink()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {} if name == "b.tif" else {"quality": 100, "subsampling": "4:4:4"}
    save(Path("photos", name), np.rot90(PHOTO, {1: 0, 3: 2, 6: 1}[orientation]), exif=exif, **options)
    assert annotate(*ALL) == 0
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED}}, READERS)
    for folder in "images", "JPEGImages":
        copy = Image.open(*Path("dataset", folder).glob("b.*"))
        assert copy.format != "AVIF" and copy.getexif().get(ExifTags.Base.Orientation, 1) == 1
        assert np.abs(np.array(copy).astype(int) - PHOTO).mean() < 5


def test_it_goes_on_after_an_interruption_and_ends_with_the_same_files(ready):
    for name in "cdef":
        save(Path(f"photos/{name}.png"), np.roll(PHOTO, ord(name), 1))
    words, ready.patience = ("--prompt", "red"), 4
    assert annotate(*ALL, words=words) == 130
    # What a kill leaves besides.
    Path("dataset/masks/red/.draft-99999999-0.png").write_text("half")
    for journal in Path("dataset/.wsod").glob("*.jsonl"):
        journal.write_text(journal.read_text() + '\n{"e": ["')
    ready.patience = None
    assert annotate(*ALL, words=words) == 0
    assert ready.seen == 6
    assert annotate(*ALL, words=words, out="whole") == 0
    assert shown("dataset") == shown("whole")


def test_only_what_has_changed_is_drawn_again_and_nothing_stale_stays(ready):
    for name in "cd":
        save(Path(f"photos/{name}.png"), PHOTO)
    label("a,red;green", "b,red", "c,red", "d,red")
    annotate(*ALL)
    label("a,red", "b,red", "c,red")
    save(Path("photos/b.png"), PHOTO[:, ::-1])
    Path("photos/d.png").unlink()

    assert (annotate(), ready.seen) == (0, 4 + 2)
    annotate(*ALL, out="fresh")
    assert shown("dataset") == shown("fresh")

    Path("rgb.safetensors").write_text("2")
    assert (annotate(), ready.seen) == (0, 6 + 3 + 3)


def test_another_format_of_a_finished_dataset_needs_no_clip(ready, monkeypatch):
    assert annotate() == 0
    monkeypatch.delattr(Colours, "expect")
    assert annotate("--format", "yolo") == 0
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED}}, ["yolo"])


def test_a_copied_dataset_and_its_moved_photos_need_no_new_masks(ready):
    annotate(out="first")
    shutil.copytree("first", "dataset", copy_function=shutil.copy)
    Path("photos").rename("moved")
    assert (annotate("--format", "yolo", photos="moved"), ready.seen) == (0, 2)
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED}}, ["coco", "yolo"])


def test_decisions_outlast_a_new_model_and_new_tags_but_not_another_picture(ready, capsys):
    annotate()
    folder = Path("dataset")
    decide(folder, ("b", "red"), Decision("accepted", "leaf", keep_mask(folder, GREEN * np.uint8(255)), drawn=True))
    Path("rgb.safetensors").write_text("2")
    save(Path("photos/b.png"), PHOTO, dpi=(300, 300))
    assert annotate() == 0
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"leaf": GREEN}})

    save(Path("photos/b.png"), PHOTO[::-1])
    before = shown(folder)
    assert (annotate(), shown(folder)) == (1, before)
    assert "changed since they were reviewed: b." in capsys.readouterr().err
    assert (annotate("--overwrite"), read_decisions(folder)) == (0, {})
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED[::-1]}})


def corrections():
    return find_corrections(Path("dataset"), {each.name: [each] for each in find_samples("photos", depth=False)})


def test_training_takes_no_decision_on_a_photo_that_was_turned_since(ready):
    annotate()
    decide(Path("dataset"), ("b", "red"), Decision("accepted", "red"))
    save(Path("photos/b.png"), PHOTO, dpi=(300, 300))
    assert corrections().photos == {"b"}
    save(Path("photos/b.png"), PHOTO[::-1, ::-1])
    with pytest.raises(WsodError, match="changed since they were reviewed: b"):
        corrections()


def test_the_masks_of_an_interrupted_command_never_pass_for_drawn_ones(ready, monkeypatch):
    monkeypatch.setattr("wsod_lightning.annotation.annotate.save_dataset", Mock(side_effect=KeyboardInterrupt))
    assert annotate() == 130
    with pytest.raises(WsodError, match="was interrupted"):
        corrections()


def test_a_journal_is_shortened_only_by_a_writer(tmp_path):
    journal = Journal(path := tmp_path / "journal")
    for number in range(9):
        journal.put("a", [number])
    before, journal = path.read_text(), Journal(path)
    assert path.read_text() == before
    journal.put("b", [0])
    assert len(path.read_text().splitlines()) == 2 and Journal(path).rows == {"a": [8], "b": [0]}


def test_a_mask_that_was_edited_in_place_is_exported_and_never_replaced_unasked(ready, capsys):
    annotate()
    save(Path("dataset/masks/red/b.png"), GREEN * np.uint8(255))
    assert annotate() == 0
    np.testing.assert_equal(read_coco(Path("dataset"))["b"], {"red": GREEN})
    Path("rgb.safetensors").write_text("2")
    assert (annotate(), ready.seen) == (1, 2)
    assert "b.png would be replaced" in capsys.readouterr().err
    assert annotate("--overwrite") == 0
    assert_holds({"a": {"red": RED, "green": GREEN}, "b": {"red": RED}})


def test_an_unreadable_photo_is_named_and_the_others_are_done(ready, capsys):
    Path("photos/a.png").write_text("no picture")
    assert annotate() == 1
    assert "a.png" in capsys.readouterr().err
    assert_holds({"b": {"red": RED}})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("photos --prompt red --out photos/dataset", "inside its input"),
        ("photos --prompt red --out link", "inside its input"),
        ("set/images --prompt red --out set", "inside its input"),
        ("set/images/dog --prompt red --out set", "lies where set has its own files"),
        ("photos --prompt red --out mine", "annotations.json would be replaced"),
        ("set/images --prompt red --out dataset", "photos that are not among these"),
        ("photos --labels dataset/scores.csv --out dataset --overwrite", "inside its input"),
        ("photos --out out", "no word for 2 of 2 photos"),
        ("set/images --labels labels.csv --out out", "no label for 1 of 1"),
        ("photos --prompt red;green --out out", "Give each by itself"),
        ("twins --prompt red --out out", "a.jpg and a.png"),
        ("photos --prompt red --depth photos --out out", "Leave out --depth"),
        ("photos --format voc --out out" + "".join(f" --prompt {n}" for n in range(255)), "VOC holds 254"),
        ("nowhere --prompt red --out out", "nowhere"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_input_is_refused_before_any_mask_is_drawn(ready, tmp_path, capsys, arguments, message):
    annotate()
    for name in "set/images/dog/1.png", "twins/a.png", "twins/a.jpg":
        save(Path(name), PHOTO)
    Path("link").symlink_to("photos")
    Path("mine").mkdir()
    Path("mine/annotations.json").write_text("{}")
    shutil.copy("rgb.safetensors", "rgbd.safetensors")
    before = contents(tmp_path)

    assert main(["annotate", *arguments.split()]) == 1

    assert message in capsys.readouterr().err
    assert (
        {name: content for name, content in contents(tmp_path).items() if name != "mine/.wsod/lock"},
        ready.seen,
    ) == (before, 2)


def test_two_commands_never_write_in_one_folder(ready, monkeypatch, capsys):
    monkeypatch.setattr("wsod_lightning.annotation.ledger._PATIENCE", 0)
    with open_ledger(Path("dataset")):
        assert annotate() == 1
    assert "Another wsod command" in capsys.readouterr().err


def test_a_model_without_words_says_so_and_takes_one_tag_a_photo(capsys):
    save_model(Threshold(uses_depth=True), Path("own.safetensors"))
    for name in "ab":
        save(Path(f"depth/{name}.png"), np.where(GREEN, 250, 20).astype(np.uint8))
    options = "--model", "own.safetensors", "--allow", THRESHOLD, "--depth", "depth"
    assert annotate(*options) == annotate(*options, words=("--prompt", "leaf")) == 1
    label("a,leaf", "b,leaf")
    assert annotate(*options) == 0
    assert capsys.readouterr().err.count("cannot hear a word") == 3
    assert_holds({"a": {"leaf": GREEN}, "b": {"leaf": GREEN}})
    dataset = open_dataset("dataset")
    assert (dataset.model, dataset.samples["a"].depth) == (Path.cwd() / "own.safetensors", Path.cwd() / "depth/a.png")


def test_the_masks_of_a_real_network_are_those_of_wsod_predict(tiny):
    save_model(word_network(tiny), Path("own.safetensors"))
    assert annotate("--model", "own.safetensors") == 0
    assert main(["predict", "own.safetensors", "photos", "--labels", "labels.csv", "--out", "maps"]) == 0
    assert contents("dataset/masks") == contents("maps")
    assert any(read_coco(Path("dataset")).values())
