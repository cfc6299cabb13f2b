"""What a tool returns when its result comes later, from another system."""

from dataclasses import dataclass
from datetime import timedelta

from agentturn.agents.option_checks import check_duration, check_label


@dataclass(frozen=True, kw_only=True)
class Deferred:
    """What a tool returns when another system will give its result later.

    Pass `ctx.deferred_id` to that system. The turn waits until `turns.complete` is given that id.
    """

    expires_in: timedelta | None = None
    """After this long, the model is told that the outcome is unknown."""
    role: str | None = None
    """Who may give the result through the console. Without a role, nobody may."""

    def __post_init__(self) -> None:
        check_duration("expires_in", self.expires_in)
        check_label("role", self.role)
