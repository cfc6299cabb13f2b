"""What a team's protocol is given, and what it decides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from agentturn.agents.context import TurnContext
from agentturn.agents.control import StopTurn
from agentturn.agents.definition import Definition
from agentturn.agents.middleware import Middleware
from agentturn.agents.templates import render
from agentturn.contract.base import JsonObject, Received
from agentturn.contract.turn import Usage

if TYPE_CHECKING:
    from agentturn.agents.team import Team


@dataclass(frozen=True)
class Assignment:
    """Work for one member, which runs as a child turn."""

    member: str
    task: str = ""
    """Without one, the member works on the team's request."""
    context: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """What it is shown: JSON data and lists of reports. By default, the recent reports."""
    output: Any = field(default=None, kw_only=True)
    """A type or JSON Schema for its answer, unless it is a function or has its own `output`."""
    extras: Mapping[str, JsonObject] = field(default_factory=dict, kw_only=True)
    """The JSON Schema of each field that it is to give the protocol, beside its answer."""
    data: Any = field(default=None, kw_only=True)
    """The protocol's own JSON data, which comes back in the report. No model sees it."""


@dataclass(frozen=True)
class Finish:
    """The team's answer. If it does not fit the team's `output`, the team's model recasts it."""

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
        return self.status == "completed"

    @property
    def failed(self) -> bool:
        return self.status not in ("completed", "skipped", "running")

    def raise_if_failed(self) -> None:
        """End the team's turn with this member's reason."""
        if self.failed:
            reason = f"The member {self.member!r} ended as {self.status}. {self.reason}"
            raise StopTurn(reason, code="member_failed")


@dataclass(frozen=True, kw_only=True)
class TeamRun(ABC):
    """Where a team's turn stands, before a round."""

    team: "Team[Any]"
    ctx: TurnContext
    """Its `variables` include the answers of members with an `output_key`."""
    request: str
    """The text of the turn's input."""
    trace: Sequence[Report]
    output_schema: JsonObject | None
    """The shape that is wanted of the team's answer."""

    @property
    def members(self) -> Mapping[str, Definition[Any]]:
        return self.team._named

    @property
    def rounds(self) -> int:
        """How many there have been."""
        return self.trace[-1].round if self.trace else 0

    @property
    def last_round(self) -> list[Report]:
        return [report for report in self.trace if report.round == self.rounds]

    @property
    def recent(self) -> list[Report]:
        """The team's `recall` latest reports, and in any case the whole of the last round."""
        count = max(self.team.recall, len(self.last_round)) if self.team.recall else 0
        return list(self.trace[max(len(self.trace) - count, 0) :])

    @property
    def roster(self) -> dict[str, str]:
        """Each member's description and profile."""
        return {
            name: f"{render(member.description, self.ctx.variables)}\n{member.profile}".strip()
            for name, member in self.members.items()
        }

    def last_answer(self) -> Any:
        """The latest output of any member. If there is none, the turn ends with the reason."""
        for report in reversed(self.trace):
            if report.completed:
                return report.output
        for report in reversed(self.trace):
            report.raise_if_failed()
        skips = "".join(f" {r.member!r} was skipped: {r.reason}" for r in self.trace[-3:])
        raise StopTurn(f"No member has answered.{skips}", code="no_answer")

    @abstractmethod
    async def ask(
        self,
        task: str,
        *,
        context: Mapping[str, Any] | None = None,
        output: Any = None,
        check: Callable[[Any], str | None] | None = None,
        speaking_for: str | None = None,
    ) -> Any:
        """Call the team's model, with no tools. It is shown what a member would be.

        Args:
            output: A type or JSON Schema. A reply that does not fit goes back to the model,
                up to `policy.max_repairs` times. Without one, the reply is text.
            check: Says what is wrong with a reply that fits, which then goes back too.
            speaking_for: A member, whose model and instructions stand in for the team's.
        """

    @abstractmethod
    async def merge(self, context: Mapping[str, Any] | None = None) -> Finish:
        """Have the team's model write the answer, by default from all reports. It streams."""


class TeamProtocol(ABC):
    """Decides who works next. One instance serves every turn, so it keeps nothing in itself."""

    @abstractmethod
    async def next(self, run: TeamRun) -> Decision:
        """The next round, whose assignments run in parallel, or the team's answer.

        It runs in an activity, and again if that is retried. Raise `StopTurn` to fail the turn.
        """

    def check(self, team: "Team[Any]") -> None:  # noqa: B027
        """Raise `DefinitionError` if this protocol cannot run `team`."""


class Skip(Exception):
    """Raise it from `Interceptor.before_member`, with the reason, to pass over that member."""


class Interceptor(Middleware):
    """Middleware that also sees a team's members come and go."""

    async def before_member(self, run: TeamRun, assignment: Assignment) -> Assignment | None:
        """Return an assignment to replace this one, or raise `Skip`."""
        return None

    async def after_member(self, run: TeamRun, report: Report) -> None:
        """Runs once the member's round is over, before the protocol hears of it."""
