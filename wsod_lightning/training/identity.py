"""Which settings make a run what it is, and the folder that follows from them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from wsod_lightning.cache import digest

# These change where or how fast a run works, not what it learns.
_CIRCUMSTANCES = (
    *("run_dir", "cache_dir", "wandb.*", "data.workers", "pseudo_labels.workers"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.enable_*"),
    "labeller.device",
)
# A run may go on with other values of these. Its data is known by content, wherever it lies.
_CHANGEABLE = (
    *("trainer.max_epochs", "trainer.precision", "data.root", "data.splits.*"),
    *("data.train", "data.val", "data.test", "data.audit", "data.labels"),
)


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _without(config: Mapping[str, Any], patterns: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in _flat(config) if not any(fnmatchcase(key, pattern) for pattern in patterns)}


def fixed_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return _without(config, _CIRCUMSTANCES + _CHANGEABLE)


def run_folder(config: Mapping[str, Any], swept: Sequence[str] | None) -> Path:
    """`swept` holds the overrides that tell a multirun's job from the others, and is None in a single run."""
    if config["run_dir"] is not None and swept is None:
        return Path(str(config["run_dir"])).expanduser()
    words = [re.sub(r"[^\w.]+", "-", word).strip("-")[-40:] for word in [config["name"], *(swept or [])]]
    name = f"{'_'.join(words)[:150]}_{digest(_without(config, _CIRCUMSTANCES))[:8]}"
    return Path(str(config["run_dir"] or "runs")).expanduser() / name
