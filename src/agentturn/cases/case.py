"""The format of a case. Users keep these files, so a field may be added, and none may change."""

from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_serializer, field_validator, model_validator
from pydantic_core import from_json, to_json

from agentturn.contract.base import JsonObject, Sent, explain, preview
from agentturn.contract.client_tools import ClientTool
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.file_ids import FILE_ID, size_of
from agentturn.contract.internal.payloads import Ending
from agentturn.contract.messages import AssistantMessage, Message
from agentturn.contract.policy import Policy
from agentturn.contract.requests import ACTIONS, Decision, RequestStatus
from agentturn.contract.turn import Usage
from agentturn.journal.turns.entries import Announced, Cut

FORMAT = 1
Ruling = Literal["allowed", "asked", "denied", "invalid", "form"]
"""`form` is a call whose form parameter nobody has filled in, so that no policy has seen it."""


class Approvers(Sent):
    """Who must approve a call. It has one of these for each role."""

    role: str | None = None
    approvals: PositiveInt = 1
    allow_starter: bool = True


class CaseRequest(Sent):
    """What people were asked, and what they said."""

    kind: str
    status: RequestStatus
    decisions: list[Decision] = Field(default_factory=list)

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in ACTIONS:  # a typo would hide a person's decision from the replay
            raise ValueError(f"must be one of {', '.join(ACTIONS)}")
        return kind


class CaseCall(Sent):
    """What became of one of a reply's calls."""

    ruling: Ruling
    approvers: list[Approvers] = Field(default_factory=list)
    reason: str | None = None
    """Why it was denied or invalid."""
    completed: JsonObject | None = None
    """Its arguments with their defaults, as the policy saw them. Earlier releases have none."""
    form_values: JsonObject = Field(default_factory=dict)
    """What people filled in, by parameter."""
    edited: JsonObject | None = None
    """All its arguments, after an approver changed some."""
    requests: list[CaseRequest] = Field(default_factory=list)


class CaseStep(Sent):
    """Where the turn stood when a step began, and what came of the step."""

    number: PositiveInt
    agent: str | None = None
    """The agent that took it, if the turn had been handed off."""
    state: JsonObject | None = None
    """`ctx.state`, if it has changed since the step before."""
    used_before: Usage = Usage()
    usage: Usage = Usage()
    repairs: int = 0
    """How many unusable replies came just before it."""
    pending: str = ""
    """What its model was told of the conversation's background calls and reminders."""
    final: str | None = None
    """The record of the tool result that it made the turn's answer."""
    is_unusable: bool = False
    """Its reply went back to the model, to be corrected."""
    calls: list[CaseCall] = Field(default_factory=list)
    """One for each of its message's calls."""
    ending: Ending | None = None


class Record(Sent):
    """One item of a transcript."""

    id: str
    kind: Literal["message", "step", "early_ending"] = "message"
    message: Message | None = None
    step: CaseStep | None = None
    """Left out if it belongs to an earlier turn, or only cut the window or read messages."""
    hidden_from_model: bool = False
    opens: bool = False
    steers: bool = False
    announced: Announced | None = None
    ephemeral: int | None = None
    cut: Cut | None = None
    output: Any = None
    """A final tool's result, as data."""
    progress: Any = None
    """A team's assignments, or how a child of a plan or a team ended."""

    @field_serializer("message")
    def _with_its_role(self, message: Message | None) -> JsonObject | None:
        if message is None:
            return None
        content = message.model_dump(mode="json", include={"content"}, exclude_none=True)
        rest = message.model_dump(mode="json", exclude={"content"}, exclude_defaults=True)
        return {"role": message.role} | content | rest

    @model_validator(mode="after")
    def _has_a_ruling_for_each_call(self) -> Self:
        if self.step is None:
            return self
        message = self.message or AssistantMessage()
        if self.kind != "step" or not isinstance(message, AssistantMessage):
            raise ValueError("only a record of the kind step, with no user's message, has a step")
        if (asked := len(message.tool_calls)) != len(self.step.calls):
            raise ValueError(
                f"its message has {asked} tool_calls, and its step {len(self.step.calls)} calls"
            )
        return self


class CaseTurn(Sent):
    """A turn, with all that its steps were given."""

    turn_id: str
    root_id: str
    parent_id: str | None = None
    agent: str
    version: str
    status: str
    conversation_id: str | None = None
    scope: str = ""
    started_by: str | None = None
    variables: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    policy: list[JsonObject] = Field(default_factory=list)
    """What the turn's start changed in its agent's policy."""
    output_schema: JsonObject | None = None
    client_tools: list[ClientTool] = Field(default_factory=list)
    is_follow_up: bool = False
    input_id: str
    opening: list[Record]
    """The conversation before it, as far back as the window reached, and its input."""
    records: list[Record] = Field(default_factory=list)
    requests: list[CaseRequest] = Field(default_factory=list)
    """Those that belong to none of its calls."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        records = [*self.opening, *self.records]
        known = Counter(record.id for record in records)
        if twice := [name for name, count in known.items() if count > 1]:
            raise ValueError(f"two records have the id {twice[0]}")
        if not any(record.id == self.input_id and record.message for record in self.opening):
            raise ValueError(f"opening has no message with the input_id {self.input_id}")
        finals = (record.step.final for record in self.records if record.step)
        if lost := [name for name in finals if name and name not in known]:
            raise ValueError(f"a step refers to the record {lost[0]}, which is missing")
        for changes in self.policy:
            Policy().overridden(changes)
        return self

    def file_ids(self) -> set[str]:
        """Of the stored files that its messages refer to."""
        messages = (record.message for record in (*self.opening, *self.records) if record.message)
        return {file.file_id for message in messages for file in message.media if file.file_id}

    def steps(self) -> Iterator[CaseStep]:
        return (record.step for record in self.records if record.step)


class Case(Sent):
    """A recorded turn, with its children, the conversation before it and every decision."""

    format: Literal[1]
    """The version of the file's format."""
    turns: list[CaseTurn] = Field(min_length=1)
    """The turn, and then its descendants."""
    store: JsonObject | None = Field(default_factory=dict)
    """The scope's store at the time of the export, or `None` if that was too large to copy."""
    files: dict[str, str] = Field(default_factory=dict, repr=False)
    """The stored files that its messages refer to, in base64, by their ids."""

    @field_validator("files")
    @classmethod
    def _has_whole_files(cls, files: dict[str, str]) -> dict[str, str]:
        for file_id, data in files.items():
            size = FILE_ID.fullmatch(file_id) and len(b64decode(data, validate=True))
            if size is None or size != size_of(file_id):
                raise ValueError(f"the file {preview(file_id)} does not match its id")
        return files

    @property
    def turn_id(self) -> str:
        """The id of the turn that was exported."""
        return self.turns[0].turn_id

    def to_json(self) -> str:
        """The text of its file."""
        data = self.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        return to_json(data, indent=2).decode() + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON, and make the folder if there is none."""
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(self.to_json(), encoding="utf-8")
        except OSError as error:
            raise _bad(path, f"cannot be written: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file. It is only data, so nothing in it runs."""
        try:
            data = from_json(Path(path).read_text(encoding="utf-8-sig"), allow_inf_nan=False)
        except OSError as error:
            raise _bad(path, f"cannot be read: {error.strerror}.") from None
        except UnicodeError:
            raise _bad(path, "is not in UTF-8. Save it so, or export it again.") from None
        except ValueError as error:
            raise _bad(path, f"is cut off, or is not JSON: {error}.") from None
        found = data.get("format") if isinstance(data, dict) else None
        if not isinstance(found, int | float):
            raise _bad(path, 'has no "format" number. Make cases with `agentturn export`.')
        if found > FORMAT:
            fault = f"has format {found}, and this release reads {FORMAT}. Upgrade AgentTurn."
            raise _bad(path, fault)
        try:
            return cls.model_validate(data, extra="forbid")
        except ValueError as error:
            advice = "Correct that, or export the turn again."
            raise _bad(path, f"is not valid. {explain(error)}. {advice}") from None


def _bad(path: str | PathLike[str], fault: str) -> AgentTurnError:
    return AgentTurnError(f"The case {path} {fault}", code="invalid_input")
