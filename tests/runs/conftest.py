import json
import sys
from functools import partial

import pytest

from tests.tiny import arguments
from wsod_lightning.__main__ import main
from wsod_lightning.runs.configs import CONFIG_DIR

EXPERIMENTS = sorted(path.stem for path in (CONFIG_DIR / "experiment").glob("*.yaml"))
CMSALGAN = [name for name in EXPERIMENTS if name.startswith("cmsalgan")]
WEAKLY_SUPERVISED = [name for name in EXPERIMENTS if name not in (*CMSALGAN, "refiner")]


@pytest.fixture
def command(tiny, scenes, tmp_path, monkeypatch):
    """The arguments that run an experiment with tiny networks, in tmp_path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WSOD_CACHE_DIR", str(tmp_path / "cache"))
    return partial(arguments, tiny, scenes)


@pytest.fixture
def launch(command, tmp_path, monkeypatch):
    """Run the real entry point in this process, and return the results that it left in `run`, if any."""

    def run(experiment, *overrides):
        monkeypatch.setattr(sys, "argv", ["wsod_lightning", *command(experiment, *overrides)])
        main()
        results = tmp_path / "run" / "results.json"
        return json.loads(results.read_text()) if results.exists() else None

    return run
