"""A run whose run.json has format version 1 goes on under the command that began it."""

from collections.abc import Collection

from wsod_lightning.runs.settings import Command, WeakSupervision


def earlier_defaults(settings: Command, keys: Collection[str]) -> list[str]:
    """Overrides that give a command with these `keys` its old meaning: the fast recipes had a CRF, and no refiner."""
    groups = {key.partition(".")[0] for key in keys}
    if not isinstance(settings, WeakSupervision) or not settings.refiner or "refiner" in groups:
        return []
    return ["refiner=none"] if "crf" in groups else ["refiner=none", "crf=quick"]
