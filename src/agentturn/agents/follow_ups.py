"""Follow-ups, as tools see them. `activities/follow_ups` does the work."""

from datetime import UTC, datetime, timedelta

from agentturn.agents.tools.errors import ToolError
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_FOLLOW_UP_CHARS
from agentturn.contract.policy import YEARS_100


class Refused(AgentTurnError, ToolError):
    """Nothing was scheduled or cancelled, and trying again would not help."""


class Scheduler:
    """What a `ToolContext` schedules and cancels with. This one is for an undo, which cannot."""

    async def remind(self, text: str, due: timedelta | datetime) -> str:
        """Returns the id of the reminder's turn."""
        raise Refused("Only a tool's own call can schedule a follow-up.", code="invalid_input")

    async def cancel(self, turn_id: str) -> bool:
        """Returns whether it is a call that had started."""
        raise Refused("Only a tool's own call can cancel what is pending.", code="invalid_input")


def checked_due(text: str, after: timedelta | None, at: datetime | None) -> timedelta | datetime:
    """Whichever of `after` and `at` is given."""
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_FOLLOW_UP_CHARS):
        raise _invalid(f"its text must have 1 to {MAX_FOLLOW_UP_CHARS:,} characters")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise _invalid("its text has half of a surrogate pair, which cannot be stored")
    if isinstance(after, timedelta) and at is None:
        if not 0 <= after.total_seconds() <= YEARS_100:
            raise _invalid("`after` must be from zero to 100 years")
        return after
    if not isinstance(at, datetime) or after is not None:
        raise _invalid("give either `after`, a timedelta, or `at`, a datetime")
    if at.utcoffset() is None:
        raise _invalid(
            f"the time {at.isoformat()} has no time zone, so it could mean any of several moments. "
            f"Give one, as in {at.isoformat()}+01:00"
        )
    if abs(at - datetime.now(UTC)).total_seconds() > YEARS_100:
        raise _invalid("`at` must be within 100 years of now")
    return at


def _invalid(fault: str) -> Refused:
    return Refused(f"The follow-up was not scheduled: {fault}.", code="invalid_input")
