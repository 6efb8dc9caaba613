import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

from wsod_lightning.data.demo import CATEGORIES, draw_scenes
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.tables import read_labels
from wsod_lightning.errors import WsodError
from wsod_lightning.labelling import zero_shot
from wsod_lightning.labelling.vocabulary import read_vocabulary
from wsod_lightning.labelling.zero_shot import ZeroShotLabeller, label_folder

NAMES = ["dog", "fire engine", "café"]
MEAN, STD = (0.1, 0.5, 0.9), (0.9, 0.5, 0.1)  # not OpenAI's


@pytest.fixture
def tiny_clip(monkeypatch):
    torch.manual_seed(0)
    vision = {"image_size": 32, "patch_size": 8, "width": 64, "layers": 1}
    clip = open_clip.CLIP(16, vision, {"width": 32, "heads": 2, "layers": 1}).requires_grad_(False).eval()
    open_clip.set_model_preprocess_cfg(clip, {"mean": MEAN, "std": STD})
    monkeypatch.setattr(zero_shot, "load_clip", lambda *_: clip)
    return clip


@pytest.fixture
def no_clip(monkeypatch):
    monkeypatch.setattr(zero_shot, "load_clip", lambda *_: pytest.fail("CLIP was loaded."))


@pytest.fixture
def vocabulary(tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("\n".join(NAMES), "utf-8")
    return path


@pytest.fixture
def photos(tmp_path):
    """In PNG so that the reference sees the same pixels, and twice as wide as high."""
    folder = tmp_path / "photos"
    folder.mkdir()
    rng = np.random.default_rng(0)
    for index in range(19):
        blocks = rng.integers(0, 256, (2, 2, 3), np.uint8)
        Image.fromarray(blocks.repeat(16, axis=0).repeat(32, axis=1)).save(folder / f"{index:02d}.png")
    return folder


def test_the_built_in_vocabulary_has_a_name_for_each_demo_object():
    names = read_vocabulary(None)
    assert len(names) > 250
    assert {"person", "road sign", *CATEGORIES} <= set(names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_vocabulary_may_be_untidy(tmp_path, encoding):
    path = tmp_path / "names.txt"
    path.write_bytes("Dog\r\n\r\n  fire   engine \r\ndog\r\ncafé".encode(encoding))
    assert read_vocabulary(path) == NAMES


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read"), (b" \n\n", "no names"), ("dog".encode("utf-16"), "not UTF-8")]
)
def test_a_bad_vocabulary_is_reported_before_clip_loads(no_clip, photos, tmp_path, content, message):
    path = tmp_path / "names.txt"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(WsodError, match=message) as caught:
        label_folder(photos, tmp_path / "labels.csv", path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-3), (True, 0.02)])
def test_labels_are_the_softmax_of_clip_on_the_whole_photo(
    tiny_clip, photos, vocabulary, monkeypatch, bfloat16, tolerance
):
    monkeypatch.setattr("wsod_lightning.networks.devices.has_bfloat16", lambda _: bfloat16)
    samples = find_samples(photos, depth=False)
    whole = np.stack([np.array(Image.open(sample.image))[:, ::2] / 255 for sample in samples])
    pixels = torch.tensor((whole - MEAN) / STD).permute(0, 3, 1, 2)
    logits, _ = tiny_clip.get_logits(pixels.float(), open_clip.tokenize([f"a photo of a {name}." for name in NAMES]))

    labels = ZeroShotLabeller(vocabulary=str(vocabulary))(samples)

    assert [label.image for label in labels] == [sample.name for sample in samples]
    assert [label.category for label in labels] == [NAMES[choice] for choice in logits.argmax(1)]
    assert [label.confidence for label in labels] == pytest.approx(logits.softmax(1).amax(1).tolist(), abs=tolerance)
    assert all(label.source.startswith("model-labelled (CLIP") for label in labels)


def test_no_samples_need_no_model(no_clip):
    assert ZeroShotLabeller()([]) == []


@pytest.mark.parametrize("taken", ["photos/labels.csv", "photos/00.png", "names.txt", "photos"])
def test_nothing_is_overwritten(no_clip, photos, vocabulary, tmp_path, taken):
    (photos / "labels.csv").write_text("image,category\n00,corrected\n")
    with pytest.raises(WsodError, match="already exists"):
        label_folder(photos, tmp_path / taken, vocabulary)


def test_a_table_that_appears_during_the_work_is_kept(tiny_clip, photos, vocabulary, tmp_path):
    out = tmp_path / "labels.csv"

    def write_a_table(*_):
        out.write_text("mine")

    tiny_clip.visual.register_forward_hook(write_a_table)
    with pytest.raises(WsodError, match="already exists"):
        label_folder(photos, out, vocabulary)
    assert out.read_text() == "mine"


def test_a_place_that_cannot_be_written_is_reported_before_clip_loads(no_clip, photos, vocabulary):
    with pytest.raises(WsodError, match="Cannot write"):
        label_folder(photos, vocabulary / "labels.csv", vocabulary)


def test_a_damaged_photo_is_named_and_leaves_no_table(tiny_clip, photos, vocabulary, tmp_path):
    (photos / "broken.jpg").write_text("not a picture")
    with pytest.raises(WsodError, match="broken.jpg"):
        label_folder(photos, tmp_path / "out" / "labels.csv", vocabulary)
    assert not list((tmp_path / "out").iterdir())


def test_real_weights_name_the_demo_objects(tmp_path):
    draw_scenes(tmp_path / "scenes", len(CATEGORIES), seed=0)
    (tmp_path / "names.txt").write_text("\n".join(["person", "dog", "road sign", *CATEGORIES]))

    labels = label_folder(tmp_path / "scenes", tmp_path / "labels.csv", tmp_path / "names.txt")

    names = [label.image for label in labels]
    written, truth = (read_labels(table, names) for table in (tmp_path / "labels.csv", tmp_path / "scenes/labels.csv"))
    assert sum(written[name] == truth[name] for name in names) >= len(CATEGORIES) - 1
