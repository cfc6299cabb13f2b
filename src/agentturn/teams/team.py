"""A team, whose steps are turns of its members, and the protocol that decides who works next."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentturn.agents.context import TurnContext
from agentturn.agents.control import StopTurn
from agentturn.agents.definition import Definition
from agentturn.agents.middleware import Middleware
from agentturn.agents.templates import render
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import DefinitionError
from agentturn.contract.turn import Output
from agentturn.teams.assignments import Assignment, Decision, Finish, Report


@dataclass(frozen=True, kw_only=True, eq=False)
class Team(Definition[Output]):
    """An agent whose work is done by its members, in the order that its protocol decides.

    Its `model` and `instructions` are for its own calls, which pick members and merge answers.
    """

    members: Sequence[Definition[Any]]
    """Agents and teams, each with a different name."""
    protocol: "TeamProtocol | None" = None
    """Decides who works next. The default is `agentturn.teams.Hierarchical()`."""
    max_rounds: int = 20
    """The most rounds in a turn. Members that start together count as one round."""
    max_repeats: int | None = 3
    """The turn fails once the same rounds, with the same answers, come this often in a row."""
    recall: int = 8
    """How many earlier messages of the conversation, and how many reports, a member is shown."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.members, Definition | str):
            raise DefinitionError(f"The members of {self.name!r} must be a list.")
        self._freeze_list("members", Definition, "an Agent or a Team")
        if not self.members:
            raise DefinitionError(f"The team {self.name!r} needs at least one member.")
        for member in self.members:
            if sum(other.name == member.name for other in self.members) > 1:
                raise DefinitionError(
                    f"The team {self.name!r} has two members named {member.name!r}. Rename one."
                )
        least = {"max_rounds": 1, "recall": 0}
        for name, minimum in (
            least | ({} if self.max_repeats is None else {"max_repeats": 2})
        ).items():
            if not isinstance(value := getattr(self, name), int) or value < minimum:
                raise DefinitionError(
                    f"A team's {name} must be a whole number, at least {minimum}."
                )
        if not isinstance(self.protocol, TeamProtocol | None):
            raise DefinitionError(
                f"The protocol of {self.name!r} must be an instance of TeamProtocol, "
                "such as agentturn.teams.Sequential()."
            )
        if self.protocol:
            self.protocol.check(self)

    @cached_property
    def _named(self) -> dict[str, Definition[Any]]:
        return {member.name: member for member in self.members}

    def _helpers(self) -> Iterable[Definition[Any]]:
        return self.members


@dataclass(frozen=True, kw_only=True)
class TeamRun(ABC):
    """Where a team's turn stands, before a round."""

    team: Team[Any]
    """The team whose turn this is."""
    ctx: TurnContext
    """The turn's context. Its `variables` include the answers of members with an `output_key`."""
    request: str
    """The text of the turn's input."""
    trace: Sequence[Report]
    """The report of each assignment so far, oldest first."""
    output_schema: JsonObject | None
    """The JSON Schema that the team's answer should fit."""

    @property
    def members(self) -> Mapping[str, Definition[Any]]:
        """The team's members, by name."""
        return self.team._named

    @property
    def rounds(self) -> int:
        """How many rounds there have been."""
        return self.trace[-1].round if self.trace else 0

    @property
    def last_round(self) -> list[Report]:
        """The reports of the latest round. Before the first round there are none."""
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

    def check(self, team: Team[Any]) -> None:  # noqa: B027
        """Raise `DefinitionError` if this protocol cannot run `team`."""


class Skip(Exception):
    """Raise it from `Interceptor.before_member`, with the reason, to pass over that member."""


class Interceptor(Middleware):
    """Middleware that also runs before and after each member of a team."""

    async def before_member(self, run: TeamRun, assignment: Assignment) -> Assignment | None:
        """Return an assignment to replace this one, or raise `Skip`."""
        return None

    async def after_member(self, run: TeamRun, report: Report) -> None:
        """Runs once the member's round is over, before the protocol hears of it."""


def available_members(run: TeamRun) -> list[str]:
    """The members that have not been skipped."""
    skipped = {report.member for report in run.trace if report.status == "skipped"}
    return [name for name in run.members if name not in skipped]
