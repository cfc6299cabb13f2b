"""Protocols in which the order of work is known in advance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentturn.agents.invoke import invoke
from agentturn.contract.errors import DefinitionError
from agentturn.teams.assignments import Assignment, Decision, Finish
from agentturn.teams.team import Team, TeamProtocol, TeamRun


@dataclass(frozen=True)
class Sequential(TeamProtocol):
    """Each member in order. The last answer is the team's, and a failure ends the turn."""

    async def next(self, run: TeamRun) -> Decision:
        for report in run.last_round:
            report.raise_if_failed()
        match list(run.members)[run.rounds :]:
            case []:
                return Finish(run.last_answer())
            case [last]:
                return Assignment(last, output=run.output_schema)
            case waiting:
                return Assignment(waiting[0])

    def check(self, team: Team[Any]) -> None:
        if len(team.members) > team.max_rounds:
            raise DefinitionError(
                f"The team {team.name!r} needs a round for each member. "
                f"Set max_rounds to {len(team.members)}."
            )


@dataclass(frozen=True, kw_only=True)
class Parallel(TeamProtocol):
    """All members at once, and then a merge. It fails only if no member answers."""

    merge: Callable[[TeamRun], Any] | None = None
    """Makes the answer out of `run.trace`, in place of the team's model."""

    async def next(self, run: TeamRun) -> Decision:
        if not run.trace:
            return [Assignment(name) for name in run.members]
        run.last_answer()
        return Finish(await invoke(self.merge, run)) if self.merge else await run.merge()
