"""The files and commands of docs/extending.md, taken from the page itself."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wsod_lightning import __main__ as hydra_entry
from wsod_lightning import cli

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
FILES = re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
SHELL = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "")
COMMANDS = [shlex.split(line.removeprefix("PYTHONPATH=. ")) for line in SHELL.splitlines()]
TRAININGS = [words[3:] for words in COMMANDS if words[:3] == ["python", "-m", "wsod_lightning"]]


@pytest.fixture
def train(command, scenes, tmp_path, monkeypatch):
    """Lay out the page's folder, and return a function that runs one of its commands with tiny networks."""
    for name, text in FILES:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("a") as file:
            file.write(text)
    shutil.copytree(scenes / "train", "photos")
    monkeypatch.syspath_prepend(tmp_path)

    def run(words):
        overrides = [word for word in words if "=" in word]
        arguments = command("rgb_fast", *overrides)
        monkeypatch.setattr(sys, "argv", ["wsod_lightning", *(word for word in words if "=" not in word), *arguments])
        hydra_entry.main()

    yield run
    sys.modules.pop("my_parts", None)


def maps(folder):
    return np.concatenate([np.ravel(Image.open(path)) for path in sorted(Path(folder).iterdir())]).astype(int)


def test_a_backbone_trains_predicts_and_exports(train, capsys):
    train(TRAININGS[0])
    predict, *others = (words[1:] for words in COMMANDS if words[0] == "wsod")
    assert cli.main(predict[:-2]) == 1
    assert "--allow my_parts.SmallCnn" in capsys.readouterr().err
    assert [cli.main(words) for words in (predict, *others)] == [0, 0, 0]
    assert len(list(Path("masks").iterdir())) == 6
    assert np.abs(maps("masks") - maps("onnx-masks")).max() <= 1


def test_an_update_rule_runs_from_a_config_file_and_from_an_override(train, monkeypatch):
    from my_parts import MovingAverage

    rates, propose = [], MovingAverage.__call__
    monkeypatch.setattr(MovingAverage, "__call__", lambda self, seen: rates.append(self.rate) or propose(self, seen))
    for words in TRAININGS[1:]:
        rates.clear()
        train(words)
        assert set(rates) == {0.3}
    np.testing.assert_array_equal(maps("averaged/pseudo_labels"), maps("trial/pseudo_labels"))
