"""What was written in an annotated folder, and from what: so work goes on where it stopped, and no edit is lost."""

import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wsod_lightning.digests import file_digest
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import refuse_foreign, replacing

STATE = ".wsod"
_PATIENCE = 10  # seconds
_REMEDY = "Move it away, or run `wsod annotate` with --overwrite."


class Journal:
    """A mapping that saves each change at once, as a further line. A line that a kill has torn is passed over."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self.rows: dict[str, Any] = {}
        lines = 0
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                lines += 1
                with suppress(ValueError, TypeError):
                    self.rows.update(json.loads(line))
        self._bloated = lines > 3 * len(self.rows)

    def put(self, key: str, row: object) -> None:
        with self._lock:
            if self._bloated:  # not on opening, since a reader must write nothing
                with replacing(self.path) as draft:
                    draft.write_text("\n".join(json.dumps({name: kept}) for name, kept in self.rows.items() if kept))
                self._bloated = False
            with self.path.open("a") as file:
                file.write("\n" + json.dumps({key: row}))
            self.rows[key] = row


class Ledger:
    """Each file has a `recipe`, a digest of all that it was made from."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.overwrite = folder, overwrite
        self._files = Journal(folder / STATE / "files.jsonl")  # name -> [recipe, *checksums]

    def is_current(self, name: str, recipe: str) -> bool:
        """An edited file stays as it is for as long as its recipe does, unless it is to be overwritten."""
        path = self.folder / name
        return self._row(name)[0] == recipe and (self._is_ours(path) if self.overwrite else path.is_file())

    def refuse_foreign(self, names: Iterable[str]) -> None:
        if not self.overwrite:
            refuse_foreign((self.folder / name for name in names), self._is_ours, _REMEDY)

    @contextmanager
    def replacing(self, path: Path, recipe: str = "") -> Iterator[Path]:
        self.refuse_foreign([name := self._name(path)])
        with replacing(path) as draft:
            yield draft
            checksum = file_digest(draft)
            # A kill may leave either of the two files there.
            self._files.put(name, [None, checksum, file_digest(path) if path.is_file() else None])
        self._files.put(name, [recipe, checksum])

    def remove_others(self, wanted: Collection[str], below: tuple[str, ...]) -> None:
        """What an earlier state has left in the folders `below` would otherwise be trained on."""
        stale = [
            name for name, row in self._files.rows.items() if row and name.startswith(below) and name not in wanted
        ]
        self.refuse_foreign(stale)
        for name in stale:
            if ".." not in Path(name).parts:
                (self.folder / name).unlink(missing_ok=True)
                with suppress(OSError):  # it holds more
                    os.removedirs((self.folder / name).parent)
            self._files.put(name, None)

    def _is_ours(self, path: Path) -> bool:
        return path.is_file() and file_digest(path) in self._row(self._name(path))[1:]

    def _row(self, name: str) -> list[str | None]:
        return self._files.rows.get(name) or [None]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


@contextmanager
def open_ledger(folder: Path, overwrite: bool = False) -> Iterator[Ledger]:
    """One command at a time writes in a folder."""
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / STATE / "lock").acquire(_PATIENCE)
    except Timeout as error:
        raise WsodError(f"Another wsod command is writing in {folder}. Try again when it has finished.") from error
    with held:
        yield Ledger(folder, overwrite)
