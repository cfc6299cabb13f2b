"""Who decides whether a call may run."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from agentturn.agents.context import Call, TurnContext
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.transient import with_retries
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.policy import YEARS_100
from agentturn.redaction import describe


@dataclass(frozen=True)
class Allow:
    """The call runs."""


@dataclass(frozen=True)
class Deny:
    """The call does not run, and the model is told why."""

    reason: str = "This call is not allowed."


@dataclass(frozen=True)
class Ask:
    """A person decides. If nobody has within `expires_in`, the call is rejected."""

    message: str | None = None
    role: str | None = None
    expires_in: timedelta | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.role, str | None):
            raise DefinitionError("role must be text.")
        expiry = self.expires_in
        if expiry is not None and not (
            isinstance(expiry, timedelta) and 0 < expiry.total_seconds() <= YEARS_100
        ):
            raise DefinitionError("expires_in must be a positive timedelta, of 100 years at most.")


Ruling: TypeAlias = Allow | Deny | Ask
Approval: TypeAlias = bool | Ruling | Callable[[TurnContext, Call], MaybeAwaitable[Ruling]]


async def rule(ctx: TurnContext, call: Call, *approvals: Approval) -> Ruling:
    """The strictest of several policies' rulings, so that none of them loses a condition."""
    rulings = [await _consult(approval, ctx, call) for approval in approvals]
    asks = [ruling for ruling in rulings if isinstance(ruling, Ask)]
    if (denial := next((r for r in rulings if isinstance(r, Deny)), None)) or not asks:
        return denial or Allow()
    if len(roles := sorted({ask.role for ask in asks if ask.role})) > 1:
        raise AgentTurnError(
            f"The tool's and the agent's policies for {call.tool!r} ask for different roles: "
            f"{' and '.join(roles)}. Name the role in only one of them.",
            code="policy_error",
        )
    return Ask(
        next(filter(None, (ask.message for ask in asks)), None),
        role=next(iter(roles), None),
        expires_in=min(filter(None, (ask.expires_in for ask in asks)), default=None),
    )


async def _consult(approval: Approval, ctx: TurnContext, call: Call) -> Ruling:
    if isinstance(approval, bool):
        return Ask() if approval else Allow()
    try:
        ruling = (
            await with_retries(lambda: invoke(approval, ctx, call))
            if callable(approval)
            else approval
        )
    except Exception as error:
        fault = f"raised {describe(error)}"
    else:
        if isinstance(ruling, Ruling):
            return ruling
        fault = f"returned {preview(repr(ruling))}, not Allow(), Deny() or Ask()"
    raise AgentTurnError(f"The approval policy for {call.tool!r} {fault}", code="policy_error")
