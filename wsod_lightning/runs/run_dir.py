"""A run's folder: where each file goes, and whose run it is."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wsod_lightning.annotation.dataset import RECORD, SCORES
from wsod_lightning.data.words import word_folder
from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.pictures import is_unchanged_output
from wsod_lightning.outputs import refuse_foreign, remove_drafts
from wsod_lightning.processes import is_first_process
from wsod_lightning.records import read_record, write_record
from wsod_lightning.runs.datasets import Datasets


@dataclass
class RunDir:
    path: Path

    def __post_init__(self) -> None:
        self.record = self.path / "run.json"
        self.model = self.path / "model.safetensors"
        self.checkpoint = self.path / "last.ckpt"
        self.results = self.path / "results.json"
        self.metrics = self.path / "metrics.jsonl"
        self.labels = self.path / "labels.csv"
        self.pseudo_labels = self.path / "pseudo_labels"
        self.word_labels = self.path / "word_labels"
        self.predictions = self.path / "predictions"
        self.panels = self.path / "panels"

    @cached_property
    def is_version_1(self) -> bool:
        with suppress(WsodError):  # a damaged record is reported when the folder is claimed
            return self._trained() and read_record(self.record)["format_version"] == 1
        return False

    def panel(self, round_number: int) -> Path:
        return self.panels / f"round_{round_number:02}.png"

    def label_paths(self, name: str, words: Sequence[str]) -> tuple[Path, dict[str, Path]]:
        """Of a photo's pseudo label, and of each word's. With one word they are the same file."""
        union = self.pseudo_labels / f"{name}.png"
        return union, {
            word: self.word_labels / word_folder(word) / f"{name}.png" if len(words) > 1 else union for word in words
        }

    def run_id(self) -> str:
        return read_record(self.record)["id"] if is_first_process() else "unused"

    def logged_lines(self) -> list[bytes]:
        """Those of metrics.jsonl. A last line that a full disk cut short is removed."""
        *lines, cut = (self.metrics.read_bytes() if self.metrics.exists() else b"").split(b"\n")
        if cut:
            os.truncate(self.metrics, self.metrics.stat().st_size - len(cut))
        return lines

    def delivered_steps(self) -> int:
        return read_record(self.record).get("delivered_steps", 0)

    def note_delivered_steps(self, steps: int) -> None:
        write_record(self.record, read_record(self.record) | {"delivered_steps": steps})

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not is_first_process():
            yield
            return
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise WsodError(f"Another run is using {self.path}. Wait for it, or choose another run_dir.") from error
        except OSError as error:
            raise WsodError(f"Cannot write in {self.path}: {error.strerror}. Choose another run_dir.") from error
        with lock:
            below = self.panels, self.pseudo_labels, self.word_labels, self.predictions
            remove_drafts([self.path, *(folder for top in below for folder in top.glob("**/"))])
            yield

    def finished(self, epochs: int, test_files: Mapping[str, str]) -> dict[str, Any] | None:
        """The results, if they are those of this many epochs and these test files, and the model is still there."""
        if not (self.results.exists() and self.model.exists()):
            return None
        results = read_record(self.results)
        return (
            results
            if (results["config"]["trainer"]["max_epochs"], results["test_files"]) == (epochs, test_files)
            else None
        )

    def refuse_foreign_files(self, files: Datasets) -> None:
        """Stop before training if its maps would replace a user's own, or one that they have corrected."""
        maps = [
            self.predictions / name / f"{each.name}.png" for name in files.tests for each in files.tests[name].samples
        ]
        if not self.is_version_1:  # whose pseudo labels bear no mark
            maps += [self.pseudo_labels / f"{sample.name}.png" for sample in files.training]
        maps += self.word_labels.rglob("*.png")
        remedy = "Move it away, or choose another run_dir."
        refuse_foreign(maps, is_unchanged_output, remedy)
        listed = self.record.exists() and (self.path / RECORD).exists()
        refuse_foreign([self.path / RECORD, self.path / SCORES], lambda _: listed, remedy)

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Note whose folder this is. Refuse it if it holds another run's training, or labels made for other photos."""
        if not self.record.exists() and (self._trained() or self.metrics.exists() or self.panels.exists()):
            raise WsodError(f"{self.path} holds the files of a run, but no run.json. Choose another run_dir.")
        before = read_record(self.record)["identity"] if self.record.exists() else {}
        binding = {*before, *identity}
        if not self._trained():
            binding = before.keys() & {"training files"} if self.labels.exists() else set()
        if changed := [key for key in sorted(binding) if before.get(key) != identity.get(key)]:
            differences = "\n".join(f"  {key}: was {before.get(key)}, now {identity.get(key)}" for key in changed)
            raise WsodError(f"{self.path} holds another run:\n{differences}\nChoose another run_dir.")
        if is_first_process() and not self._trained() and before != identity:  # a rerun of the first epoch keeps its id
            self.metrics.unlink(missing_ok=True)
            write_record(self.record, {"id": uuid.uuid4().hex[:12], "identity": identity})

    def claim_categories(self, categories: Mapping[str, Sequence[str]]) -> None:
        """They may be corrected until the first epoch is saved."""
        if not is_first_process():
            return
        record, content = read_record(self.record), digest({name: ";".join(categories[name]) for name in categories})
        if not self._trained():
            write_record(self.record, record | {"categories": content})
        elif record["categories"] != content:
            raise WsodError(
                f"{self.path} was trained on other categories. To train on the changed table, give it as data.labels "
                "and choose another run_dir."
            )

    def forget_results(self) -> None:
        """Once training goes on, they describe a model that is no more."""
        if is_first_process() and self.results.exists():
            for name in read_record(self.results)["test"]:
                folder = self.predictions / Path(name).name
                for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
                    with suppress(OSError):  # a folder stays if the user has put something in it
                        path.unlink() if is_unchanged_output(path) else path.rmdir()
            self.results.unlink()

    def _trained(self) -> bool:
        return self.checkpoint.exists() or self.results.exists() or self.model.exists()
