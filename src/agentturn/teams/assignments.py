"""What a team's protocol decides, and the reports that it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agentturn.agents.control import StopTurn
from agentturn.contract.base import JsonObject, Received
from agentturn.contract.turn import Usage


@dataclass(frozen=True)
class Assignment:
    """Work for one member, which runs as a child turn."""

    member: str
    """The member's name."""
    task: str = ""
    """What to do. Without a task, the member works on the team's request."""
    context: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """What the member is shown: JSON data and lists of reports. By default, the recent reports."""
    output: Any = field(default=None, kw_only=True)
    """A type or JSON Schema for its answer, unless it is a function or has its own `output`."""
    extras: Mapping[str, JsonObject] = field(default_factory=dict, kw_only=True)
    """The JSON Schema of each field that it is to give the protocol, beside its answer."""
    data: Any = field(default=None, kw_only=True)
    """The protocol's own JSON data, which comes back in the report. No model sees it."""


@dataclass(frozen=True)
class Finish:
    """The team's answer. If it does not fit the team's `output`, the team's model rewrites it."""

    output: Any


Decision: TypeAlias = Assignment | Sequence[Assignment] | Finish


class Report(Received):
    """One line of a team's trace: an assignment, and what came of it."""

    round: int
    member: str
    task: str
    data: Any = None
    turn_id: str | None = None
    status: str
    """`skipped`, `running`, or how the member's turn ended."""
    output: Any = None
    extras: JsonObject = {}  # noqa: RUF012
    reason: str | None = None
    code: str | None = None
    seconds: float = 0
    usage: Usage = Usage()

    @property
    def completed(self) -> bool:
        """Whether the member answered."""
        return self.status == "completed"

    @property
    def failed(self) -> bool:
        """Whether the member's turn ended without an answer. A skipped member has not failed."""
        return self.status not in ("completed", "skipped", "running")

    def raise_if_failed(self) -> None:
        """If this member failed, end the team's turn with the member's reason."""
        if self.failed:
            reason = f"The member {self.member!r} ended as {self.status}. {self.reason}"
            raise StopTurn(reason, code="member_failed")
