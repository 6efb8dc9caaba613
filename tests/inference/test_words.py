"""Words at prediction: first with a runtime whose answers are known, then with real, random networks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.inference.commands import contents, files, predict, read
from tests.inference.toys import overlap, save, scene, word_network
from wsod_lightning import Predictor
from wsod_lightning.cli import main
from wsod_lightning.data.images import write_png
from wsod_lightning.errors import WsodError
from wsod_lightning.inference import predictor as predictor_module
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.inference.onnx_runtime import OnnxRuntime
from wsod_lightning.inference.refiner import SHIPPED
from wsod_lightning.inference.rivalry import exclusive
from wsod_lightning.inference.torch_runtime import TorchRuntime

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTO, RED = scene()
WORDS = ["dog", "teddy bear", "cat"]


class Colours:
    """Hears the channels' names. "bright" fits both colours of the scene, but less well."""

    size, uses_depth, hears_words, batch_size, refiner = 64, False, True, 2, SHIPPED.read_bytes()
    encoded = 0

    def expect(self, words):
        pass

    def word_logits(self, inputs, words):
        self.encoded += len(inputs)
        return [
            np.stack([self.hear(pixels / 8 - 16, word) for word in own])
            for pixels, own in zip(inputs, words, strict=True)
        ]

    def hear(self, channels, word):
        red, green, blue = channels.astype(np.float32)
        return {"red": red, "blue": blue, "bright": np.maximum(red, blue) / 2}.get(word, green / 16)


@pytest.fixture
def colours(monkeypatch, in_tmp_path):
    runtime = Colours()
    monkeypatch.setattr(predictor_module, "_runtime", lambda *_: runtime)
    save(Path("photos/a.png"), PHOTO)
    save(Path("photos/trip/b.png"), PHOTO[:, ::-1])
    return runtime


def test_one_word_writes_where_no_word_would(colours):
    assert predict("m.onnx", "photos", "--prompt", " Red") == 0
    assert files("out") == {"a.png", "trip/b.png"} and overlap(read("out/a.png"), RED) > 0.95
    np.testing.assert_array_equal(Predictor(colours)(PHOTO, prompt="red"), read("out/a.png") / np.float32(255))


def test_several_words_get_a_folder_each_from_one_encoding(colours, capsys):
    assert predict("m.onnx", "photos", "--prompt", "red", "--prompt", "blue", "--prompt", "../cat") == 0
    assert files("out") == {f"{word}/{name}.png" for word in ("red", "blue", "%2E.%2Fcat") for name in ("a", "trip/b")}
    assert overlap(read("out/red/a.png"), RED) > 0.95 and overlap(read("out/blue/a.png"), ~RED) > 0.95
    assert not read("out/%2E.%2Fcat/a.png").any() and colours.encoded == 2
    assert "2 of them show no object, such as out/%2E.%2Fcat/a.png" in capsys.readouterr().err


def test_a_table_gives_each_photo_its_own_words(colours, capsys):
    Path("labels.csv").write_text("image,category\na.png,red;Blue\n")
    assert predict("m.onnx", "photos", "--labels", "labels.csv") == 1
    assert "no label for 1 of 2 images: trip/b" in capsys.readouterr().err and not Path("out").exists()
    Path("labels.csv").write_text("image,category\na.png,red;Blue\ntrip/b.png,red\n")
    assert predict("m.onnx", "photos", "--labels", "labels.csv") == 0
    assert files("out") == {"red/a.png", "blue/a.png", "red/trip/b.png"}
    assert overlap(read("out/red/trip/b.png"), RED[:, ::-1]) > 0.95


@pytest.mark.parametrize("source", ["photos/trip", "photos/trip/b.png"])
@pytest.mark.parametrize("row", ["trip/b.png", "photos/trip/b"])
def test_a_photo_below_the_tables_folder_gets_its_own_row_and_not_its_namesakes(colours, source, row):
    Path("labels.csv").write_text(f"image,word\nb.png,blue\n{row},red\nother/b.png,cat\n")
    assert predict("m.onnx", source, "--labels", "labels.csv") == 0
    assert files("out") == {"red/b.png"}


@pytest.mark.parametrize("edges", [[], ["--no-refine"], ["--crf"]])
def test_a_pixel_goes_to_the_word_that_fits_it_best(colours, edges):
    assert predict("m.onnx", "photos/a.png", "--prompt", "bright", "--prompt", "red", *edges) == 0
    bright, red = (read(f"out/{word}/a.png") for word in ("bright", "red"))
    assert overlap(red, RED) > 0.9 and overlap(bright, ~RED) > 0.9 and (bright.astype(int) + red).max() <= 255
    assert (Predictor(colours)(PHOTO, prompt="bright")[RED] > 0.5).mean() > 0.9


@settings(max_examples=30, deadline=None, derandomize=True)
@given(arrays(np.uint8, (3, 4, 5), elements=st.sampled_from([0, 90, 127, 128, 200, 255])))
def test_maps_that_share_a_photo_keep_the_best_and_claim_nothing_twice(alphas):
    logits = np.random.default_rng(0).normal(0, 5, alphas.shape)
    shared = np.stack(exclusive(list(alphas), logits))
    assert (shared <= alphas).all() and np.sort(shared.astype(int), 0)[-2:].sum(0).max() <= 255
    assert (shared.max(0) == alphas.max(0))[(alphas >= 128).sum(0) < 2].all()
    best = np.where(alphas >= 128, logits, -np.inf).argmax(0)
    assert np.array_equal(shared >= 128, (alphas >= 128) & (best == np.arange(3)[:, None, None]))
    assert np.array_equal(exclusive(list(alphas[::-1]), logits[::-1]), shared[::-1])


def test_a_continued_folder_is_shared_out_among_all_its_words(colours):
    arguments = "photos", "--prompt", "bright", "--prompt", "red"
    assert predict("m.onnx", *arguments) == 0
    whole = contents("out")
    Path("out/bright/a.png").unlink()
    assert predict("m.onnx", *arguments, "--skip-existing") == 0
    assert contents("out") == whole and colours.encoded == 3


def test_styles_follow_the_word(colours, capsys):
    assert predict("m.onnx", "photos/a.png", "--prompt", "red", "--prompt", "cat", "--crop") == 1
    assert "a.png (cat): No object" in capsys.readouterr().err and files("out") == {"red/a.png"}
    cutout = read("out/red/a.png")
    assert cutout.shape == pytest.approx((48, 40, 4), abs=4)
    np.testing.assert_array_equal(Predictor(colours).cutout(PHOTO, prompt="red", crop=True), cutout)


def test_a_map_without_an_object_is_empty_and_is_not_refined(colours):
    predictor = Predictor(colours)
    predictor.refiner = lambda *_: pytest.fail("refined")
    assert not predictor(PHOTO, prompt="cat").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--prompt", " "], "is no word"),
        (["--prompt", "dog;cat"], "Give each by itself"),
        (["--labels", "absent.csv"], "Cannot read absent.csv"),
    ],
)
def test_bad_words_stop_the_command(colours, capsys, arguments, message):
    assert predict("m.onnx", "photos", *arguments) == 1
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_one_file_takes_one_word(colours, capsys):
    assert predict("m.onnx", "photos/a.png", "--prompt", "red", out="red.png") == 0
    assert predict("m.onnx", "photos/a.png", "--prompt", "red", "--prompt", "blue", out="both.png") == 1
    assert "Give --out a folder" in capsys.readouterr().err
    with pytest.raises(WsodError, match="no list of words"):
        Predictor(colours).maps(PHOTO, "red")


def test_a_model_that_cannot_hear_says_so(rgb_model, capsys):
    assert predict(rgb_model, save(Path("a.png"), PHOTO), "--prompt", "dog") == 1
    assert "cannot hear a word" in capsys.readouterr().err and not Path("out").exists()


def test_a_word_has_the_same_logits_alone_and_among_others(tiny, tmp_path):
    network = word_network(tiny)
    network.decoder.at_half.head.bias.data -= 20  # nothing stands out, or all the toy's words would take one outline
    save_model(network, path := tmp_path / "model.safetensors")
    predictor = Predictor.load(path, "cpu")
    inputs = [predictor.read(photo).network_input for photo in (PHOTO, PHOTO[::-1, ::-1])]
    together, alone = predictor.word_logits(inputs, [WORDS, ["cat"]]), predictor.word_logits(inputs, [["cat"], WORDS])
    np.testing.assert_allclose([together[0][2], together[1][0]], [alone[0][0], alone[1][2]], atol=1e-3)
    assert np.abs(together[0][0] - together[0][2]).max() > 0.1


def test_without_a_word_clip_is_not_even_imported(word_model):
    script = "import sys, wsod_lightning as w; w.Predictor.load(sys.argv[1])(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, word_model, save(Path("a.png"), PHOTO)], text=True)
    assert "torch" in loaded.split() and "open_clip" not in loaded.split()


def test_a_plain_export_hears_any_word(word_model):
    assert main(["export", str(word_model), "--out", "model.onnx"]) == 0
    exported, original = Predictor.load("model.onnx"), Predictor.load(word_model, "cpu")
    words = [*WORDS, "crème brûlée", "dog’s r&b-2000 toy", "狗", "very " * 90 + "long", "a", "b", "c"]
    arguments = [original.read(PHOTO).network_input], [words]
    np.testing.assert_allclose(exported.word_logits(*arguments), original.word_logits(*arguments), atol=2e-3)
    np.testing.assert_allclose(exported.features(PHOTO), original.features(PHOTO), atol=1e-4)


def test_an_export_fails_if_its_words_are_wrong_although_their_maps_are_empty(word_model, monkeypatch, capsys):
    for runtime, logit in (OnnxRuntime, -60.0), (TorchRuntime, -140.0):
        monkeypatch.setattr(runtime, "word_logits", lambda *_, logit=logit: [np.full((1, 4, 4), logit)] * 3)
    assert main(["export", str(word_model), "--out", "model.onnx", "--prompt", "dog"]) == 1
    assert "differs from PyTorch" in capsys.readouterr().err and not Path("model.onnx").exists()


@pytest.mark.parametrize(("words", "refine"), [(WORDS, True), (["cat"], False)])
def test_an_export_with_words_needs_nothing_else(word_model, words, refine):
    prompts = [f"--prompt={word}" for word in words]
    assert main(["export", str(word_model), "--out", "model.onnx", *prompts, *["--refine"] * refine]) == 0
    photo = scene(84, 84)[0]  # of the network's size, so that the two ways of shrinking it cannot differ
    expected = np.stack(list(Predictor.load(word_model, "cpu", refine=refine).maps(photo, words).values()))
    (alpha,) = onnxruntime.InferenceSession("model.onnx").run(None, {"photo": photo})
    assert alpha.shape == expected.squeeze().shape and 0.05 < expected.max(0).mean() < 0.95
    assert np.abs(alpha / 255 - expected).mean() < 0.002

    exported = Predictor.load("model.onnx")
    assert np.abs(np.stack(list(exported.maps(photo, words[::-1]).values()))[::-1] - expected).mean() < 0.002
    with pytest.raises(WsodError, match="hears only .*cat. Export it with --prompt 'horse'"):
        exported(photo, prompt="horse")


@pytest.mark.parametrize("command", [["predict", "model.onnx"], ["annotate", "--model", "model.onnx"]])
def test_a_word_that_an_export_lacks_stops_the_command_before_any_photo(word_model, command, capsys):
    assert main(["export", str(word_model), "--out", "model.onnx", "--prompt=cat"]) == 0
    words = ["cat"] * 40 + ["horse"]
    for number in range(len(words)):
        write_png(Path(f"many/{number:02}.png"), scene(84, 84)[0])
    Path("many.csv").write_text("image,category\n" + "".join(f"{at:02},{word}\n" for at, word in enumerate(words)))
    assert main([*command, "many", "--labels", "many.csv", "--out", "out"]) == 1
    assert "--prompt 'horse'" in capsys.readouterr().err and not list(Path("out").rglob("*.png"))
