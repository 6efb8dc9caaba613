"""What the page may ask to have done to a mask."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from wsod_lightning.annotation.decisions import Stored
from wsod_lightning.annotation.review.selection import REACHES

_Share = Annotated[float, Field(ge=0, le=1)]
_Place = Annotated[float, Field(ge=-100, le=100)]  # a stroke may leave the photo


class Plain(BaseModel):
    kind: Literal["accept", "reject", "clear", "restore"]


class Rename(BaseModel):
    kind: Literal["rename"]
    word: str = Field(max_length=200)


class Click(BaseModel):
    kind: Literal["click"]
    point: tuple[_Share, _Share]
    reach: int = Field(ge=0, lt=len(REACHES))
    earlier: list[tuple[_Share, _Share]] = []


class Stroke(BaseModel):
    kind: Literal["stroke"]
    points: list[tuple[_Place, _Place]] = Field(min_length=1)
    width: float = Field(gt=0, le=1)
    erase: bool


Action = Plain | Rename | Click | Stroke


class Change(BaseModel):
    seen: Stored | None  # the decision that the page shows, which is to be replaced
    start: Stored | None  # the one to act on: the same, or an earlier one to undo or to redo a click
    action: Action = Field(discriminator="kind")
