"""A team: an agent whose steps are turns of its members."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentturn.agents.definition import Definition
from agentturn.agents.team_protocol import TeamProtocol
from agentturn.contract.errors import DefinitionError
from agentturn.contract.turn import Output


@dataclass(frozen=True, kw_only=True, eq=False)
class Team(Definition[Output]):
    """Its `model` and `instructions` are those of its supervisor, if the protocol has one."""

    members: Sequence[Definition[Any]]
    protocol: TeamProtocol | None = None
    """Decides who works next. The default is `agentturn.teams.Hierarchical()`."""
    max_rounds: int = 20
    """A round is one launch of members, however many."""
    max_repeats: int | None = 3
    """The loop guard: how often the same rounds may come in a row, with the same answers."""
    recall: int = 8
    """How many earlier messages of the conversation, and how many reports, a member is shown."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.members, Definition | str):
            raise DefinitionError(f"The members of {self.name!r} must be a list.")
        self._keep("members", Definition, "an Agent or a Team")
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
