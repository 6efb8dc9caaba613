"""What a review decided, kept in `review/` beside the masks that it is about."""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, StringConstraints

from wsod_lightning.data.images import write_png
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import remove_drafts, replacing

DECISIONS = Path("review/decisions.json")
MASK_NAME = r"[0-9a-f]{32}\.png"
_MASKS = Path("review/masks")
_GRACE = 24 * 3600  # seconds for which a mask that no decision names may still be in an open page's undo

Key = tuple[str, str]  # an image's name, and the word that the model's mask has
Verdict = Literal["accepted", "rejected"]


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    word: str  # perhaps changed
    mask: Path | None = None  # a copy of what the user saw or mended. A rejected one is kept only for a change of mind
    drawn: bool = False  # changed by hand


class Overtaken(WsodError):
    """Another page has decided on the same mask in the meantime."""

    def __init__(self, decision: Decision | None) -> None:
        super().__init__("This mask was changed in another window. Here it is as it now stands.")
        self.decision = decision


class Stored(BaseModel):
    """A decision as JSON, in the file and in the page."""

    verdict: Verdict
    word: str
    mask: Annotated[str, StringConstraints(pattern=f"^{MASK_NAME}$")] | None
    drawn: bool

    @classmethod
    def of(cls, decision: Decision, **more: str) -> Self:
        mask = decision.mask.name if decision.mask else None
        return cls(verdict=decision.verdict, word=decision.word, mask=mask, drawn=decision.drawn, **more)

    def decision(self, folder: Path) -> Decision:
        return Decision(self.verdict, self.word, kept_mask(folder, self.mask) if self.mask else None, self.drawn)


class _Row(Stored):
    image: str
    category: str


class _File(BaseModel):
    format_version: Literal[1]
    decisions: list[_Row]


def read_decisions(folder: Path) -> dict[Key, Decision]:
    """Of an annotated folder or a run. Empty if it was never reviewed."""
    return {key: row.decision(folder) for key, row in _read_rows(folder).items()}


def decide(folder: Path, key: Key, decision: Decision | None, replaces: Decision | None = None) -> None:
    """Save a decision, or with None withdraw one. `replaces` is the one that the user saw: no other is overwritten."""
    path = folder / DECISIONS
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_name(".lock")):
        rows = _read_rows(folder)
        former = rows.pop(key).decision(folder) if key in rows else None
        if former != replaces:
            raise Overtaken(former)
        if decision:
            rows[key] = _Row.of(decision, image=key[0], category=key[1])
        lines = ",\n".join(json.dumps(vars(row)) for row in rows.values())
        with replacing(path) as draft:
            draft.write_text(f'{{"format_version": 1, "decisions": [\n{lines}\n]}}\n')
            _flush(draft)


def kept_mask(folder: Path, name: str) -> Path:
    return Path(folder, _MASKS, name)


def keep_mask(folder: Path, mask: np.ndarray) -> Path:
    """Store a uint8 mask for a decision. It is named by its content, so the file never changes."""
    content = hashlib.sha256(repr(mask.shape).encode())
    content.update(np.ascontiguousarray(mask).data)
    path = kept_mask(folder, f"{content.hexdigest()[:32]}.png")
    write_png(path, mask)
    _flush(path)
    return path


def forget_old_masks(folder: Path) -> None:
    """Each stroke leaves the mask before it behind, for undo."""
    remove_drafts([folder / DECISIONS.parent, folder / _MASKS])
    named = {decision.mask for decision in read_decisions(folder).values()}
    for path in (folder / _MASKS).glob("[0-9a-f]" * 32 + ".png"):
        if path not in named and path.stat().st_mtime < time.time() - _GRACE:
            path.unlink(missing_ok=True)


def standing(listed: Mapping[Key, Path], decisions: Mapping[Key, Decision]) -> dict[Key, Path]:
    """The masks to review: the model's, and those decided on for photos that have since been given other words.

    Such a mask takes the place of the model's new one of its word, which would otherwise be joined to it.
    """
    images = {image for image, _ in listed}
    left_over = {
        key: decision.mask
        for key, decision in decisions.items()
        if key not in listed and key[0] in images and decision.verdict == "accepted" and decision.mask
    }
    displaced = {(key[0], decisions[key].word) for key in left_over} - decisions.keys()
    return {key: path for key, path in listed.items() if key not in displaced} | left_over


def apply_decisions(listed: Mapping[Key, Path], decisions: Mapping[Key, Decision]) -> dict[Key, list[Path]]:
    """From the model's masks to those that count, by image and final word. Several of one word are to be joined."""
    masks = defaultdict(list)
    for (image, word), path in standing(listed, decisions).items():
        decision = decisions.get((image, word), Decision("accepted", word))
        if decision.verdict == "accepted":
            masks[image, decision.word].append(decision.mask or path)
    return dict(masks)


def _read_rows(folder: Path) -> dict[Key, _Row]:
    path = folder / DECISIONS
    try:
        rows = _File.model_validate(json.loads(path.read_bytes())).decisions  # pydantic's JSON refuses some file names
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise WsodError(f"{path} is damaged, or needs a newer release. Restore it, or move it away.") from error
    return {(row.image, row.category): row for row in rows}


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
