"""A turn's input, snapshot and result."""

from collections.abc import Callable
from operator import add, not_
from typing import Any, Generic, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator
from typing_extensions import TypeVar

from agentturn.contract.base import JsonObject, OneOf, Received, Sent, explain
from agentturn.contract.client_tools import ClientTools
from agentturn.contract.endings import Ended
from agentturn.contract.messages import Content, Message, says_something
from agentturn.contract.money import in_dollars, in_picos
from agentturn.contract.policy import Policy
from agentturn.contract.requests import Name, Request
from agentturn.contract.scopes import Scope
from agentturn.contract.undo import Undo, UndoProgress

WORKFLOW = "AgentTurn"
Waiting = Literal["waiting_for_approval", "waiting_for_user", "waiting_for_child"]
Status = Literal[
    "ready", "running", "retry_scheduled", "scheduled", "paused", "undoing", Waiting, Ended
]
STEERED = "steered"
TERMINAL = frozenset[str](get_args(Ended))

RuntimeKind = Literal["background_call", "reminder", "follow_up"]
"""The kinds of turn that the runtime starts itself."""
RUNTIME_KIND = "$kind"  # the key that their input has
RUNTIME_PREVIEWS: dict[RuntimeKind, str] = {
    "background_call": "Background call",
    "reminder": "Reminder",
    "follow_up": "Follow-up",
}

Output = TypeVar("Output", default=Any)


class TurnInput(Sent):
    agent: Name
    input: Content
    version: Name | None = None
    conversation_id: Name | None = None
    scope: Scope = ""
    started_by: Name | None = None
    on_busy: Literal["reject", "queue", "steer"] = "reject"
    history: list[Message] | None = None
    variables: JsonObject = Field(default_factory=dict)
    streaming: bool = False
    paused: bool = False
    metadata: JsonObject = Field(default_factory=dict)
    policy: JsonObject = Field(default_factory=dict)
    """Fields of `Policy` that differ for this turn."""
    client_tools: ClientTools = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, sent: object) -> object:
        if not isinstance(sent, dict):
            return sent
        return {name: value for name, value in sent.items() if value is not None}

    @field_validator("input")
    @classmethod
    def _says_something(cls, content: Content) -> Content:
        return says_something(content)

    @field_validator("version", mode="before")
    @classmethod
    def _whole_numbers_are_versions(cls, version: object) -> object:
        return str(version) if type(version) is int else version

    @field_validator("history", mode="before")
    @classmethod
    def _has_no_system_message(cls, history: object) -> object:
        """Only the agent's own code may instruct its model."""
        for index, message in enumerate(history if isinstance(history, list) else ()):
            if isinstance(message, dict) and message.get("role") in ("system", "developer"):
                raise ValueError(
                    f"message {index} is a system or developer message. Leave it out, and put its "
                    "text in the agent's `instructions`, with `variables` for what changes"
                )
        return history

    @field_validator("policy")
    @classmethod
    def _names_policy_fields(cls, changes: JsonObject) -> JsonObject:
        try:
            Policy().overridden(changes)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return changes


class RuntimeInput(TurnInput):
    """Of a turn that the runtime starts. The journal has its real input."""

    kind: RuntimeKind = Field(alias="$kind")


class ForkedFrom(Received):
    """Where a fork was copied from."""

    turn_id: str
    """The source turn."""
    step: int
    """The last step that was copied. 0 is the input."""


class Usage(Received):
    """What a turn has spent, together with its descendants."""

    input_tokens: int = 0
    """Tokens sent to the model, cached ones included."""
    output_tokens: int = 0
    """Tokens that the model wrote."""
    model_calls: int = 0
    """How many model calls were answered."""
    tool_calls: int = 0
    """How many tool calls were started."""
    # Left out of JSON at zero, so that a result is written as in released histories.
    cached_tokens: int = Field(default=0, exclude_if=not_)
    """The part of `input_tokens` that was read from the provider's cache."""
    cost: float = Field(default=0, exclude_if=not_)
    """In US dollars, without the `unpriced_calls`."""
    unpriced_calls: int = Field(default=0, exclude_if=not_)
    """Model calls for which no price was known."""
    estimated_calls: int = Field(default=0, exclude_if=not_)
    """Model calls that reported no usage, so that their tokens and cost are estimates."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> Self:
        return self._combined(other, add)

    def _beyond(self, other: "Usage") -> Self:
        return self._combined(other, lambda mine, theirs: max(mine - theirs, 0))

    def _combined(self, other: "Usage", how: Callable[[int, int], int]) -> Self:
        counts = {name: how(count, getattr(other, name)) for name, count in self if name != "cost"}
        return type(self)(**counts, cost=in_dollars(how(in_picos(self.cost), in_picos(other.cost))))


class TurnResult(Received, Generic[Output]):
    """How a turn ended."""

    status: OneOf[Status]
    """`completed`, or why it stopped."""
    output: Output | None = None
    """The answer, if the turn completed."""
    reason: str | None = None
    """Why the turn did not complete, for people."""
    code: str | None = None
    """The same, for programs."""
    usage: Usage = Usage()
    """What the turn and its descendants have spent."""
    into: str | None = Field(default=None, exclude_if=lambda turn_id: turn_id is None)
    """With the status `steered`, the turn that took this one's input."""
    background: list[str] = Field(default_factory=list, exclude_if=not_)
    """The turns of the background calls and reminders that it started, or the last 100 of them."""
    follow_up: str | None = Field(default=None, exclude_if=not_)
    """For a background call or a reminder, the turn that takes its outcome to the conversation."""
    undos: list[Undo] = Field(default_factory=list, exclude_if=lambda found: not found)
    """The calls that were to be undone, its descendants' included, newest first."""
    undos_omitted: int = Field(default=0, exclude_if=lambda count: not count)
    """How many more did not fit into Temporal's payload. `TurnHandle.result` gives them all."""


class RunResult(TurnResult[Output], Generic[Output]):
    """Where a turn stands once it has ended or needs a person."""

    turn_id: str
    """The turn's id, for `TurnClient.get`."""
    pending: list[Request] = Field(default_factory=list)
    """The requests that it waits for. Empty once it has ended."""


class PlanTask(Received):
    """One task of a plan."""

    id: str
    """Its name within the plan."""
    title: str
    """What it is to do, in short."""
    status: str = "pending"
    """`pending`, `running`, `completed`, `failed`, `skipped` or `cancelled`."""
    agent: str | None = None
    """The agent that carries it out."""
    depends_on: list[str] = Field(default_factory=list)
    """The ids of the tasks that must complete first."""
    turn_id: str | None = None
    """The child turn that carries it out, once that has started."""


class Plan(Received):
    """The tasks that an agent has split its work into."""

    goal: str
    """What the tasks achieve together."""
    tasks: list[PlanTask]
    """Each task, with its status."""


class Snapshot(Received):
    """Where a turn stands now."""

    status: OneOf[Status]
    """What the turn is doing, or how it ended."""
    reason: str | None = None
    """What the turn waits for, or why it ended."""
    usage: Usage = Usage()
    """What the turn and its descendants have spent."""
    pending: list[Request] = Field(default_factory=list)
    """The open requests of this turn and its descendants."""
    plan: Plan | None = None
    """The plan, with each task's status."""
    undoing: UndoProgress | None = Field(default=None, exclude_if=lambda now: now is None)
    """Set while the status is `undoing`."""
