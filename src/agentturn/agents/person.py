"""An agent whose answers come from people."""

from dataclasses import dataclass, field
from datetime import timedelta

from agentturn.agents.definition import Definition
from agentturn.contract.errors import DefinitionError
from agentturn.contract.policy import YEARS_100


@dataclass(frozen=True, kw_only=True, eq=False)
class Person(Definition[str]):
    """An agent whose answers come from people. Each of its turns opens a `reply` request."""

    name: str = field(kw_only=False)
    """What clients start it by, and what customers see: up to 64 letters, digits, `_` or `-`."""
    role: str | None = None
    """The role that may reply. Without one, any member of staff may."""
    expires_in: timedelta | None = None
    """How long it waits for a reply. After that it declines, and the agent before it goes on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        wait = self.expires_in
        faults = {
            "it takes no model, instructions or output": self.model
            or self.instructions
            or self._output_shape,
            "role must be a name, or None": self.role is not None
            and not (isinstance(self.role, str) and self.role.strip()),
            "expires_in must be a positive timedelta, of 100 years at most": wait is not None
            and not (isinstance(wait, timedelta) and 0 < wait.total_seconds() <= YEARS_100),
        }
        for fault, found in faults.items():
            if found:
                raise DefinitionError(f"The person {self.name!r} cannot work: {fault}.")
