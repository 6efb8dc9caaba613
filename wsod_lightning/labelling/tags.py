"""The words that a user has given to photos, where no model is to guess any."""

from collections.abc import Mapping
from pathlib import Path

from wsod_lightning.data.files import first_few
from wsod_lightning.data.folders import find_table
from wsod_lightning.data.tables import labels_of_files
from wsod_lightning.errors import WsodError
from wsod_lightning.labelling.naming import label_from_path


def read_tags(folder: Path, photos: Mapping[str, Path], table: Path | None = None) -> dict[str, tuple[str, ...]]:
    """From `table`, else from the folder's own, else from each photo's path."""
    if table := table or find_table(folder):
        return labels_of_files(table, photos)
    tags = {name: tuple(label.category.split(";")) for name in photos if (label := label_from_path(name))}
    if missing := [name for name in photos if name not in tags]:
        raise WsodError(
            f"{folder} has no word for {len(missing)} of {len(photos)} photos: {first_few(missing)}. Give --prompt "
            "WORD or --labels TABLE, which `wsod label` can write, or put each photo in a folder named as its object."
        )
    return tags
