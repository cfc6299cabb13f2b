"""A team's step."""

from agentturn.activities.step import Move, Step
from agentturn.agents.team import Team


async def team_move(step: Step, team: Team) -> Move:
    raise NotImplementedError
