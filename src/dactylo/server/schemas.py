"""The schemas of requests and responses, and their limits."""

import base64
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from dactylo.spelling.data.files import Aspect, Hands
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.data.takes import SavedTake
from dactylo.spelling.results import Alternative, Character, Word
from dactylo.tables.cells import MAX_CHARACTERS
from dactylo.text.classification import Influence, ScoredLabel

MAX_UPLOAD_BYTES = 200_000_000
MAX_BODY_BYTES = 8_000_000
"""The limit on any request but an upload."""
MAX_MESSAGE_BYTES = 2_000_000
"""The limit on one WebSocket message."""
MAX_TEXTS = 1000


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Texts(_Request):
    texts: list[Annotated[str, Field(max_length=MAX_CHARACTERS)] | None] = Field(
        max_length=MAX_TEXTS, fail_fast=True
    )
    model: str | None = Field(None, description="A served folder's name. Default: the first.")
    threshold: float | dict[str, float] | None = Field(
        None, description="Replaces the stored thresholds: all, or those of the named labels."
    )
    target_precision: float | None = Field(None, description="Give only labels this precise.")
    reject_unfamiliar: bool = Field(False, description="Turn down texts that fit no label.")
    top: int = Field(0, ge=0, description="How many of the likeliest labels to list.")
    explain: bool = Field(False, description="Add each word's effect.")


class Message(_Request):
    """A client's message on a stream: one of `hands`, `picture` and `action`."""

    hands: Hands | None = None
    picture: bytes | None = None
    action: Literal["finish", "clear"] | None = None
    time: float | None = None
    aspect: Aspect = 1.0

    @field_validator("picture", mode="before")
    @classmethod
    def _decode_base64(cls, picture: object) -> object:
        """Take base64 on its own, or in a `data:` URL, which is what a canvas gives."""
        if not isinstance(picture, str):
            return picture
        encoded = re.sub(r"^data:[^,]*;base64,|[\s=]", "", picture)
        try:
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), b"-_", validate=True)
        except ValueError:
            raise ValueError("give a JPEG or PNG in base64, or as a data: URL") from None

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
    characters: str | None = Field(None, description="What to read: letters, digits or all.")
    alternatives: int = Field(0, description="How many of the likeliest texts to list.")
    server_words: bool = Field(True, description="With false, the server's own list is not used.")


class StreamOptions(Decoding):
    model: str | None = Field(None, description="A served folder's name. Default: the first.")


class UploadOptions(StreamOptions):
    fps: float = Field(FPS, description="The frame rate of a landmark file.")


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
    words: tuple[Word, ...]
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
    takes: list[SavedTake] = Field(description="Those that can be deleted, the oldest first.")
    id: int | None = Field(None, description="Of the take that was just saved.")


class Restart(BaseModel):
    start: str = Field(description="The model to adapt.")
    out: str = Field(description="A name for the new model that is still free.")
    others: list[str] = Field(description="The other models that are served.")
    options: dict[str, Any] = Field(description="The server's flags. A token is only `true`.")
