"""How long a turn may go on, what it may spend, and what happens when something fails."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.endings import Ended

YEARS_100 = 100 * 365 * 86400
UNDO_ON: tuple[Ended, ...] = tuple(status for status in get_args(Ended) if status != "completed")
OF_EACH_AGENT = (
    "model_retry", "model_timeout_seconds", "tool_retry", "on_tool_error", "max_repairs",
)  # fmt: skip
"""The fields that a handoff takes from the next agent. All others hold for the whole turn."""

if TYPE_CHECKING:
    Endings = Collection[Ended]
else:
    Endings = tuple[Ended, ...]


class Retry(Sent):
    """Waits that double from `initial_seconds` up to `max_seconds`, with jitter."""

    retries: NonNegativeInt = 5
    """How many more tries follow the first."""
    initial_seconds: float = Field(default=1, ge=0, le=YEARS_100)
    """The wait before the first retry."""
    max_seconds: float = Field(default=60, ge=0, le=YEARS_100)
    """The longest wait."""

    @classmethod
    def none(cls) -> Self:
        """No retries."""
        return cls(retries=0)

    @classmethod
    def rate_limited(cls) -> Self:
        """Ten retries, with waits from 5 s to 300 s, for a provider that limits your rate."""
        return cls(retries=10, initial_seconds=5, max_seconds=300)


class Policy(Sent):
    """An agent's limits and budgets. `None` means no limit."""

    max_iterations: PositiveInt = 100
    """Model calls of this turn."""
    max_steps: PositiveInt = 1000
    """Steps of this turn: model calls, and launches of child turns."""

    max_input_tokens: NonNegativeInt | None = None
    """Tokens sent to models by the turn and its descendants."""
    max_output_tokens: NonNegativeInt | None = None
    """Tokens written by models for the turn and its descendants."""
    max_total_tokens: NonNegativeInt | None = None
    """Input and output tokens together."""
    max_cost: float | None = Field(default=None, ge=0, le=1e12)
    """In US dollars. Every model that the turn asks then needs a price."""
    max_tool_calls: NonNegativeInt | None = None
    """Tool calls of the turn and its descendants."""
    max_working_seconds: float | None = Field(default=None, ge=0)
    """Time spent working. Waiting for a person does not count."""
    deadline_seconds: float | None = Field(default=None, gt=0, le=YEARS_100)
    """Wall-clock time from the start. It wakes a waiting turn."""

    max_depth: NonNegativeInt = 5
    """Levels of child turns below this one."""
    max_children: int = Field(default=64, ge=1, le=128)
    """Child turns that one step may start."""
    max_handoffs: int = Field(default=10, ge=0, le=100, exclude_if=lambda limit: limit == 10)
    """Handoffs within this turn. It stops agents that pass a turn back and forth."""

    model_retry: Retry = Retry()
    """How a model call is tried again after a temporary failure."""
    model_timeout_seconds: float = Field(default=600, gt=0, le=YEARS_100)
    """How long one model call may take."""
    tool_retry: Retry = Retry.none()
    """For tools that set no `retry` of their own."""
    on_tool_error: Literal["return_to_model", "fail_turn"] = "return_to_model"
    """Whether a tool's error goes to the model, or fails the turn."""
    max_repairs: NonNegativeInt = 2
    """Unusable replies in a row that go back to the model before the turn fails."""

    # Left out of JSON at its default, so that a policy is written as in released histories.
    undo_on: Endings = Field(default=UNDO_ON, exclude_if=lambda endings: endings == UNDO_ON)
    """The endings on which the turn's calls are undone."""

    @field_validator("undo_on")
    @classmethod
    def _in_one_order(cls, endings: Endings) -> Endings:
        return tuple(status for status in get_args(Ended) if status in endings)

    def overridden(self, changes: JsonObject) -> Self:
        """This policy with only the named fields changed, also inside a `Retry`."""
        fields = self.model_dump()
        for name, value in changes.items():
            nested = isinstance(value, dict) and isinstance(fields.get(name), dict)
            fields[name] = fields[name] | value if nested else value
        return self.model_validate(fields)
