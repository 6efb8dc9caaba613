"""The rules of writing: never among the inputs, never over a stranger's file, and never half a file."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil

from wsod_lightning.errors import WsodError

_WRITER = re.compile(r"\.draft-(\d+)-")  # its process id


def cache_folder(chosen: str | None = None) -> Path:
    chosen = chosen or os.environ.get("WSOD_CACHE_DIR")
    return Path(str(chosen)).expanduser() if chosen else platformdirs.user_cache_path("wsod_lightning")


def refuse_inside(outputs: Iterable[Path], inputs: Iterable[Path], remedy: str) -> None:
    """Stop if one of `outputs` is one of `inputs` or lies below one, whatever links and letter case hide that."""
    taken = {identity: path for path in inputs if (identity := _identity(path))}
    for output in outputs:
        real = Path(os.path.realpath(output))
        for place in real, *real.parents:
            if (identity := _identity(place)) in taken:
                raise WsodError(f"{output} would be written inside its input {taken[identity]}. {remedy}")


def refuse_foreign(
    outputs: Iterable[Path], is_ours: Callable[[Path], bool], remedy: str = "Choose another --out, or add --overwrite."
) -> None:
    """Stop if one of `outputs` would replace a file that this package did not write."""
    if foreign := [path for path in outputs if os.path.lexists(path) and not is_ours(path)]:
        more = f", and so would {len(foreign) - 1} more" if len(foreign) > 1 else ""
        raise WsodError(f"{foreign[0]} would be replaced{more}, but wsod did not write it, or it was edited. {remedy}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, which takes its place if the block succeeds."""
    draft = path.with_name(f".draft-{os.getpid()}-{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WsodError(f"Cannot write {path}: {error}. Check the folder's permissions and free space.") from error


def remove_drafts(folders: Iterable[Path]) -> None:
    """Those that a killed process left directly in `folders`. Another command may still be writing its own."""
    for draft in (draft for folder in folders for draft in folder.glob(".draft-*")):
        if not ((writer := _WRITER.match(draft.name)) and psutil.pid_exists(int(writer[1]))):
            with suppress(OSError):  # someone else's to delete
                draft.unlink()


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (stat := path.stat()).st_dev, stat.st_ino
    return None
