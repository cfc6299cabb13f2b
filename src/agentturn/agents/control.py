"""Ways for a tool or middleware to steer the turn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentturn.contract.base import JsonObject
from agentturn.contract.messages import Content


class TaskComplete(Exception):
    """Raise it to complete the turn with `output` as its answer."""

    def __init__(self, output: Any) -> None:
        super().__init__("the task is complete")
        self.output = output
        """The turn's answer."""


class StopTurn(Exception):
    """Raise it to fail the turn at once, with this reason and code."""

    _status = "failed"

    def __init__(self, reason: str, *, code: str = "stopped") -> None:
        super().__init__(reason)
        self.code = str(code)
        """The `code` of the turn's result."""


class BudgetExceeded(StopTurn):
    """Raise it to end the turn as `budget_exceeded`, with this reason and code."""

    _status = "budget_exceeded"


@dataclass(frozen=True)
class Delegate:
    """Return it from a tool to run a child turn, whose output becomes the tool's result."""

    agent: str
    """The name of an agent or team that the workers host."""
    input: Content
    """The child's task."""
    version: str | None = None
    """The agent's version. Without one, it is the default version."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """Added to the variables that the child inherits."""
    output_schema: JsonObject | None = None
    """The shape of the answer, for a model agent that declares no `output` of its own."""
