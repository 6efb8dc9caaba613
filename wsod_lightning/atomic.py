"""Writes that leave the old file or the new one, never half of either."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsod_lightning.errors import WsodError

_DRAFT = ".draft-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, which takes its place if the block succeeds."""
    draft = path.with_name(f"{_DRAFT}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WsodError(f"Cannot write {path}: {error}. Check the folder's permissions and free space.") from error


def remove_drafts(folder: Path, nested: bool) -> None:
    """Those that a killed process left in `folder`. The caller must be the only one who writes there."""
    for draft in folder.glob(f"**/{_DRAFT}*" if nested else f"{_DRAFT}*"):
        draft.unlink(missing_ok=True)
