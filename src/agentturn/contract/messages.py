"""The provider-neutral transcript."""

import base64
import binascii
import logging
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, TypeAdapter, ValidationError, model_validator

from agentturn.contract.base import JsonObject, Received, Sent
from agentturn.contract.file_ids import FILE_ID, SCHEME, size_of
from agentturn.contract.media_types import kind_of, media_type_of


class Text(Sent):
    """A text part of a message."""

    type: Literal["text"] = "text"
    """Tells the kinds of part apart."""
    text: str
    """The text itself."""


class Media(Sent):
    """An image, a sound or a file, given either as base64 `data` or as a `url`."""

    type: Literal["image", "audio", "file"]
    """The kind of media."""
    media_type: str | None = None
    """Such as `image/png`. It is required with `data`, and for a stored file."""
    data: str | None = Field(default=None, repr=False)
    """The content, in base64."""
    url: str | None = None
    """Where the content is, in place of `data`. A stored file's begins with `agentturn-file:`."""
    name: str | None = None
    """The file's name."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give either data (base64) or url")
        if self.data is not None:
            if not self.media_type:
                raise ValueError("data needs a media_type, such as image/png")
            try:
                base64.b64decode(self.data, validate=True)
            except binascii.Error:
                raise ValueError("data must be base64, on one line") from None
        if self.file_id is not None:
            if not FILE_ID.fullmatch(self.file_id):
                raise ValueError("give a stored file's url just as its upload returned it")
            if not self.media_type:
                raise ValueError("a stored file needs a media_type, such as application/pdf")
        return self

    @property
    def file_id(self) -> str | None:
        """The id of the stored file that it refers to, if it does. See `TurnClient.upload`."""
        return self.url.removeprefix(SCHEME) if self.url and self.url.startswith(SCHEME) else None

    @property
    def size(self) -> int | None:
        """The content's bytes. `None` for a file that is somewhere else."""
        if self.data is not None:
            return len(self.data) // 4 * 3 - self.data[-2:].count("=")
        return size_of(self.file_id) if self.file_id else None

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str, name: str | None = None) -> Self:
        return cls(
            type=kind_of(media_type),
            media_type=media_type,
            data=base64.b64encode(data).decode(),
            name=name,
        )

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        data = Path(path).read_bytes()
        return cls.from_bytes(data, media_type_of(path, data), Path(path).name)


Part = Annotated[Text | Media, Field(discriminator="type")]
Content = Annotated[
    Annotated[str, Tag("text")] | Annotated[list[Part], Tag("parts")],
    Discriminator(
        lambda value: {str: "text", list: "parts"}.get(type(value)),
        custom_error_type="content",
        custom_error_message="must be text or a list of parts",
    ),
]

_PARTS = TypeAdapter(list[Part])


def restore_media(output: Any) -> Any:
    """A turn's output travels as JSON. This gives back a `Media`, or a list of media and text.

    Any other output is returned as it is, also one that merely resembles parts.
    """
    items = output if isinstance(output, list) else [output]
    if not any(isinstance(i, dict) and i.keys() == Media.model_fields.keys() for i in items):
        return output
    try:
        parts = _PARTS.validate_python([Text(text=i) if isinstance(i, str) else i for i in items])
    except ValidationError:
        return output
    return parts if items is output else parts[0]


def says_something(content: Content) -> Content:
    if not (content.strip() if isinstance(content, str) else content):
        raise ValueError("must not be empty")
    return content


class ToolCall(Received):
    """A model's request to run a tool."""

    id: str
    """The provider's id, which pairs the call with its result. Providers may reuse one."""
    name: str
    """The tool's name."""
    arguments: JsonObject = Field(default_factory=dict)
    """The arguments that the model gave."""
    malformed: str | None = None
    """What is wrong with the call as the model wrote it. `arguments` is then empty."""


class Native(Received):
    """State that a provider wants back with its own reply, such as signed reasoning."""

    provider: str
    model: str
    data: Any


class Citation(Received):
    """A source that the provider gives for a reply."""

    url: str | None = None
    """The source's address."""
    title: str | None = None
    """The source's title."""
    quote: str | None = None
    """The passage of the source."""


class _Message(Received):
    content: Content = ""
    """Text, or a list of text and media parts."""

    @property
    def parts(self) -> list[Text | Media]:
        if isinstance(self.content, str):
            return [Text(text=self.content)] if self.content else []
        return self.content

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if isinstance(part, Media)]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


class UserMessage(_Message):
    """A message from the user, or from the runtime to the model."""

    role: Literal["user"] = "user"
    """Tells the kinds of message apart."""
    hidden: bool = False
    """Written by the runtime for the model, such as a summary or a request to try again."""


class AssistantMessage(_Message):
    """A model's reply, or a person's in its place."""

    role: Literal["assistant"] = "assistant"
    """Tells the kinds of message apart."""
    reasoning: str | None = None
    """The model's reasoning, if the provider shows it."""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    """The tools that it asks for, in order."""
    native: Native | None = None
    """What the provider wants back when the reply is sent to it again."""
    citations: list[Citation] = Field(default_factory=list, exclude_if=lambda found: not found)
    """The sources that the provider gives for it."""
    person: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The name of the `Person`, if a person wrote it and no model did."""
    by: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """Who wrote it then. The console does not show customers this name."""


class ToolMessage(_Message):
    """The result of a tool call."""

    role: Literal["tool"] = "tool"
    """Tells the kinds of message apart."""
    call_id: str
    """The `id` of the `ToolCall` that it answers."""
    name: str
    """The tool's name."""
    is_error: bool = False
    """Whether the call failed, or was refused."""


Message = Annotated[UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]


def without_system_messages(messages: list[Any]) -> list[Any]:
    """Only the agent's own code may instruct its model."""
    kept = [m for m in messages if not (isinstance(m, dict) and m.get("role") == "system")]
    if len(kept) < len(messages):
        logging.getLogger("agentturn").warning(
            "A system or developer message is left out of the history. "
            "Put its text in the agent's `instructions`, with `variables` for what changes."
        )
    return kept
