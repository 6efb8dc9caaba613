"""Which settings make a run what it is, and the folder that follows from them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wsod_lightning.cache import digest
from wsod_lightning.records import CIRCUMSTANCES, DATA_PATHS, settings_without

# A run may go on with other values of these. Its data is known by content, wherever it lies.
_CHANGEABLE = ("trainer.max_epochs", "trainer.precision", *DATA_PATHS)


def override_key(word: str) -> str:
    return word.partition("=")[0].lstrip("+")


def fixed_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return settings_without(config, (*CIRCUMSTANCES, *_CHANGEABLE))


def run_folder(config: Mapping[str, Any]) -> Path:
    if config["run_dir"] is not None:
        return Path(str(config["run_dir"])).expanduser()
    return Path("runs", _name([config["name"]], settings_without(config, CIRCUMSTANCES)))


def job_folder(root: Path, config: Mapping[str, Any], swept: Sequence[str]) -> Path:
    """`swept` holds the overrides that tell a multirun's job from the others.

    Below a `run_dir`, a job keeps its folder through the changes that a single run accepts, unless they are swept.
    """
    settings = settings_without(config, CIRCUMSTANCES) if config["run_dir"] is None else fixed_settings(config)
    keys = set(map(override_key, swept))
    settings |= {key: value for key, value in settings_without(config, ()).items() if key in keys}
    name = _name([config["name"], *swept], settings)
    # The hash decides, so that a job is found again when its sweep is narrowed or gets more seeds.
    return min(root.glob(f"*_{name.rpartition('_')[2]}"), default=root / name)


def _name(words: Sequence[str], settings: Mapping[str, Any]) -> str:
    words = [re.sub(r"[^\w.]+", "-", word).strip("-")[-40:] for word in words]
    return f"{'_'.join(words)[:150]}_{digest(settings)[:8]}"
