"""What the JSON API takes and gives."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

Number = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(ge=0, le=1e7)]
Score = Annotated[float, Field(ge=0, le=1)]
ChannelNumber = Annotated[int, Field(ge=1, le=2**16)]


def shown(path: Path) -> str:
    """JSON cannot hold the bytes of a name that is not valid text."""
    return str(path).encode(errors="replace").decode()


class RecordingOut(BaseModel):
    id: int
    file: str
    seconds: float
    channels: int


class Recordings(BaseModel):
    count: int = Field(description="How many match, before `limit`.")
    seconds: float
    recordings: list[RecordingOut]


class Place(BaseModel):
    channel: ChannelNumber
    start: Seconds
    end: Seconds
    score: Score
    accepted: bool | None = Field(None, description="Null until someone decides.")


class HitOut(Place):
    recording: int | None = Field(description="Null for a decision on a file that has left the index.")
    file: str


class DecisionIn(Place):
    recording: Number
    accepted: bool | None = Field(description="Null takes a decision back.")


class NameIn(BaseModel):
    name: str


class Problem(BaseModel):
    detail: str
