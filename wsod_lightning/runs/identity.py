"""Which settings make a run what it is, and the folder that follows from them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from wsod_lightning.digests import digest
from wsod_lightning.records import DATA_PATHS, MACHINE_SETTINGS, in_version_1_terms, settings_without
from wsod_lightning.runs.settings import Settings

Config = Mapping[str, Any]  # settings as plain, nested values

# A run may go on with other values of these. Its data is known by content, wherever it lies.
_CHANGEABLE = ("trainer.max_epochs", "trainer.precision", *DATA_PATHS)
# Any other null is left out of a folder's hash, so that a new setting renames no folder. Version 1 hashed these.
_HASHED_NULLS = re.compile(
    r"""data\.(train|val|test|audit|labels|masks|edges|limit|root|splits|scenes) | trainer\..* | network\.fusion
    | .*\.(name|pretrained|vocabulary|edge_epochs)""",
    re.VERBOSE,
)


def as_config(settings: Settings) -> dict[str, Any]:
    """A run is the same run, whichever sweep asks for it."""
    return {key: value for key, value in asdict(settings).items() if key != "sweep"}


def fixed_settings(config: Config) -> dict[str, Any]:
    return settings_without(config, (*MACHINE_SETTINGS, *_CHANGEABLE))


def run_folder(settings: Settings) -> Path:
    if settings.run_dir is not None:
        return Path(settings.run_dir).expanduser()
    return job_folder(Path("runs"), settings, swept={})


def job_folder(root: Path, settings: Settings, swept: Mapping[str, str]) -> Path:
    """`swept` holds the values that tell a multirun's job from the others.

    Below a `run_dir`, a job keeps its folder through the changes that a single run accepts, unless they are swept.
    """

    def settings_hash(config: Config) -> str:
        fixed = settings_without(config, MACHINE_SETTINGS) if settings.run_dir is None else fixed_settings(config)
        fixed |= {key: value for key, value in settings_without(config, ()).items() if key in swept}
        hashed = {key: value for key, value in fixed.items() if value is not None or _HASHED_NULLS.fullmatch(key)}
        return digest(hashed)[:8]

    # The hash decides, so that a job is found again when its sweep is narrowed or gets more seeds.
    present, earlier = settings_hash(as_config(settings)), settings_hash(in_version_1_terms(as_config(settings)))
    found = [folder for each in (present, earlier) for folder in sorted(root.glob(f"*_{each}"))]
    words = [settings.name, *(f"{key}={value}" for key, value in swept.items())]
    return found[0] if found else root / f"{_name(words)}_{present}"


def _name(words: Sequence[str]) -> str:
    return "_".join(re.sub(r"[^\w.]+", "-", word).strip("-")[-40:] for word in words)[:150]
