import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from wsod_lightning.cli import main
from wsod_lightning.evaluation.metrics import METRICS

MASK = np.pad(np.full((10, 10), 255, np.uint8), 5)


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


@pytest.fixture
def score(tmp_path):
    """The arguments that score one perfect map and one blank map, against masks in other forms."""
    save(tmp_path / "maps/a.png", MASK)
    save(tmp_path / "maps/sub/a.png", 0 * MASK)
    save(tmp_path / "set/GT/a.bmp", MASK // 255)
    save(tmp_path / "set/GT/sub/a.png", MASK > 0)
    return ["score", str(tmp_path / "maps"), str(tmp_path / "set")]


def test_score_prints_one_flat_object(score, capsys):
    assert main([*score, "--json"]) == 0
    output = capsys.readouterr()
    scores = json.loads(output.out)
    assert list(scores) == list(METRICS)
    assert (scores["mae"], scores["weighted_f"]) == pytest.approx((0.125, 0.5), abs=1e-6)
    assert not output.err


def test_score_prints_a_table(score, capsys):
    assert main(score) == 0
    table = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert (table["images"], table["mae"]) == ("2", "0.1250")


def test_score_takes_two_files(tmp_path, score, capsys):
    assert main(["score", str(tmp_path / "maps/sub/a.png"), str(tmp_path / "set/GT/a.bmp"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mae"] == pytest.approx(0.25)


def test_every_pair_of_a_large_folder_counts(tmp_path, score, capsys):
    for number in range(298):
        save(tmp_path / f"maps/{number}.png", 255 - MASK)
        save(tmp_path / f"set/GT/{number}.png", MASK)
    assert main([*score, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mae"] == pytest.approx(298.25 / 300)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no prediction for 1 of 2 images: sub/a"),
        (lambda path: path.write_text("junk"), "a.png"),
    ],
)
def test_a_missing_or_unreadable_prediction_stops_the_score(tmp_path, score, capsys, spoil, message):
    spoil(tmp_path / "maps/sub/a.png")
    assert main([*score, "--json"]) == 1
    output = capsys.readouterr()
    assert not output.out
    assert message in output.err and output.err.count("\n") == 1


def test_a_prediction_without_a_mask_is_mentioned(tmp_path, score, capsys):
    save(tmp_path / "maps/extra.png", MASK)
    assert main([*score, "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["mae"] == pytest.approx(0.125)
    assert "extra" in output.err


def test_score_never_imports_pytorch(score):
    script = "import sys, wsod_lightning.cli as cli; assert cli.main() == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *score], check=True)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("extra", [[], ["--help"]])
def test_a_closed_pipe_gives_no_traceback(score, unbuffered, extra):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", "import sys, wsod_lightning.cli as cli; sys.exit(cli.main())", *score, *extra]
    with os.fdopen(writer) as pipe:
        ended = subprocess.run(
            command, stdout=pipe, stderr=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}
        )
    assert ended.stderr == b""
    assert extra or ended.returncode == 141


def test_label_says_that_a_model_made_the_table(tmp_path, monkeypatch, capsys):
    calls = []
    monkeypatch.setattr(
        "wsod_lightning.labelling.zero_shot.label_folder", lambda *arguments: calls.append(arguments) or ["a", "b"]
    )
    paths = tmp_path / "photos", tmp_path / "labels.csv", tmp_path / "words.txt"
    assert main(["label", str(paths[0]), "--out", str(paths[1]), "--vocabulary", str(paths[2])]) == 0
    assert calls == [paths]
    output = capsys.readouterr().out
    assert "2 labels" in output and "model-labelled" in output


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("--help", 0), ("predict --help", 0), ("", 2), ("predict m i", 2), ("predict m i --out o --batch-size 0", 2)],
)
def test_usage(arguments, code, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert stop.value.code == code
    assert "usage: wsod" in "".join(capsys.readouterr())


@pytest.mark.parametrize("command", ["score {} masks", "predict {} a.jpg --out out", "predict m a --out o --crop {}"])
def test_a_path_that_the_system_refuses_gives_no_traceback(command, capsys):
    assert main(command.format("9" * 300).split()) == 1
    assert "Check the path" in capsys.readouterr().err
