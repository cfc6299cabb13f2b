"""A team: an agent whose steps are turns of its members."""

from dataclasses import dataclass

from agentturn.agents.definition import Definition
from agentturn.contract.turn import Output


@dataclass(frozen=True, kw_only=True, eq=False)
class Team(Definition[Output]):
    pass
