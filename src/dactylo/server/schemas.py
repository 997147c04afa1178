"""The schemas of requests and responses, and their limits."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from dactylo.spelling.data.landmarks import FPS, MAX_COORDINATE, POINTS
from dactylo.spelling.results import Alternative, Character
from dactylo.tables.cells import MAX_CHARACTERS
from dactylo.text.results import Influence, ScoredLabel

MAX_UPLOAD_BYTES = 200_000_000
MAX_BODY_BYTES = 8_000_000
"""The limit on any request but an upload."""
MAX_MESSAGE_BYTES = 2_000_000
"""The limit on one WebSocket message."""
MAX_TEXTS = 1000

Coordinate = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
Point = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]
Hand = Annotated[list[Point], Field(min_length=POINTS, max_length=POINTS)]
Hands = Annotated[list[Hand], Field(max_length=2, description="0 to 2 hands of 21 [x, y, z].")]
Aspect = Annotated[float, Field(description="The picture's width over its height.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Texts(_Request):
    texts: list[Annotated[str, Field(max_length=MAX_CHARACTERS)] | None] = Field(
        max_length=MAX_TEXTS, fail_fast=True
    )
    model: str | None = Field(None, description="A served folder's name. Default: the first.")
    threshold: float | None = Field(None, description="Replaces the stored thresholds.")
    target_precision: float | None = Field(None, description="Give only labels this precise.")
    reject_unfamiliar: bool = Field(False, description="Turn down texts that fit no label.")
    top: int = Field(0, ge=0, description="How many of the likeliest labels to list.")
    explain: bool = Field(False, description="Add each word's effect.")


class Frame(_Request):
    time: float = Field(description="In seconds.")
    hands: Hands


class Take(_Request):
    phrase: str
    frames: list[Frame] = Field(fail_fast=True)
    aspect: Aspect = 1.0


class Message(_Request):
    """A client's message on a stream: one of `hands`, `picture` and `action`."""

    model_config = ConfigDict(val_json_bytes="base64")

    hands: Hands | None = None
    picture: bytes | None = None
    action: Literal["finish", "clear"] | None = None
    time: float | None = None
    aspect: Aspect = 1.0

    @model_validator(mode="after")
    def _has_one_payload(self) -> Self:
        if [self.hands, self.picture, self.action].count(None) != 2:
            raise ValueError("give one of hands, picture and action")
        return self


class Labelled(BaseModel):
    label: str | None = None
    labels: list[str] = Field([], description="In place of label, from a multi-label model.")
    confidence: float | None
    scores: dict[str, float]
    familiarity: float | None = Field(None, description="From 0 to 1, if the model can tell.")
    top: list[ScoredLabel] = []
    explanation: list[Influence] = []


class Decoding(BaseModel):
    """How to read fingerspelling. What is left out is as the server was started."""

    language: str | None = Field(None, description="The language prior: en or none.")
    words: list[str] = Field([], description="Words to prefer: repeated, or one a line.")
    only_words: bool | None = Field(None, description="Read each phrase as one of `words`.")
    alternatives: int = Field(0, description="How many of the likeliest texts to list.")


class StreamOptions(Decoding):
    model: str | None = Field(None, description="A served folder's name. Default: the first.")


class UploadOptions(StreamOptions):
    fps: float = Field(FPS, description="The rate of a Parquet file's landmarks.")


class Reply(BaseModel):
    """The server's message on a stream, sent after each batch of queued messages."""

    text: str
    settled: str
    tail: str
    new_characters: tuple[Character, ...]
    tail_characters: tuple[Character, ...]
    new_phrases: tuple[str, ...]
    alternatives: tuple[Alternative, ...]
    note: str | None
    time: float | None
    hands: list[Any] | None
    action: str | None
    dropped: int


class Models(BaseModel):
    spelling: list[str]
    text: list[str]


class Recorded(BaseModel):
    folder: str
    counts: dict[str, int] = Field(description="The takes of each phrase.")
    id: int | None = Field(None, description="Of the take that was just saved.")


def first_error(errors: Any) -> str:
    """Describe pydantic's first error, without the input, which may be huge."""
    first = errors[0]
    location = ".".join(map(str, first["loc"]))[:80]
    return f"{location}: {first['msg']}." if location else f"{first['msg']}."
