"""Who decides whether a call may run."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import TypeAlias

from agentturn.agents.context import Call, TurnContext
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.network_retries import is_journal_outage, with_retries
from agentturn.agents.option_checks import check_duration, check_label
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.redaction import describe


@dataclass(frozen=True)
class Allow:
    """The call runs."""


@dataclass(frozen=True)
class Deny:
    """The call does not run, and the model is told why."""

    reason: str = "This call is not allowed."
    """What the model is told."""


MAX_APPROVALS = 100


@dataclass(frozen=True)
class Ask:
    """People decide. If they have not within `expires_in`, the call is rejected."""

    message: str | None = None
    """The question that the approver sees."""
    role: str | None = None
    """The role that may decide. Without one, none is needed."""
    expires_in: timedelta | None = None
    """How long the request stays open."""
    _: KW_ONLY
    approvals: int = 1
    """How many different names must approve."""
    allow_starter: bool = True
    """Whether whoever started the turn may decide."""
    escalate_to: str | None = None
    """A role that may decide too, once `escalate_after` has passed."""
    escalate_after: timedelta | None = None
    """How long the request waits before `escalate_to` may decide."""
    remember_as: str | None = None
    """Lets the approver approve the conversation's later asks with this tool, key and role."""

    def __post_init__(self) -> None:
        if not isinstance(self.role, str | None):
            raise DefinitionError("role must be text.")
        check_duration("expires_in", self.expires_in)
        check_duration("escalate_after", self.escalate_after)
        check_label("escalate_to", self.escalate_to)
        check_label("remember_as", self.remember_as)
        if type(self.approvals) is not int or not 1 <= self.approvals <= MAX_APPROVALS:
            raise DefinitionError(f"approvals must be a whole number from 1 to {MAX_APPROVALS}.")
        if not isinstance(self.allow_starter, bool):
            raise DefinitionError("allow_starter must be True or False.")
        if (self.escalate_to is None) != (self.escalate_after is None):
            raise DefinitionError("escalate_to and escalate_after go together. Give both.")


Ruling: TypeAlias = Allow | Deny | Ask
Approval: TypeAlias = bool | Ruling | Callable[[TurnContext, Call], MaybeAwaitable[Ruling]]


async def rule(ctx: TurnContext, call: Call, *approvals: Approval) -> Deny | list[Ask]:
    """A denial, or what to ask, in order: one ask for each role. With none, the call may run."""
    rulings = [await _ruling_of(approval, ctx, call) for approval in approvals]
    if denial := next((r for r in rulings if isinstance(r, Deny)), None):
        return denial
    asks = [ruling for ruling in rulings if isinstance(ruling, Ask)]
    if ctx.started_by is None and not all(ask.allow_starter for ask in asks):
        raise AgentTurnError(
            f"The approval policy for {call.tool!r} has allow_starter=False, but nobody is known "
            "to have started the turn. Start it with started_by.",
            code="policy_error",
        )
    roles = dict.fromkeys(ask.role for ask in asks if ask.role) or ([None] if asks else [])
    return [_strictest([a for a in asks if not a.role or a.role == role], role) for role in roles]


def _strictest(asks: list[Ask], role: str | None) -> Ask:
    """One ask for several. It escalates, or can be remembered, only if all of them say so."""
    # An ask with no role lets anyone decide already, so it has no say in escalating.
    concerned = [ask for ask in asks if ask.role or ask.escalate_to]
    escalate_to = _if_unanimous({ask.escalate_to for ask in concerned})
    waits = [ask.escalate_after for ask in concerned if escalate_to and ask.escalate_after]
    return Ask(
        next(filter(None, (ask.message for ask in asks)), None),
        role=role,
        expires_in=min(filter(None, (ask.expires_in for ask in asks)), default=None),
        approvals=max(ask.approvals for ask in asks),
        allow_starter=all(ask.allow_starter for ask in asks),
        escalate_to=escalate_to,
        escalate_after=max(waits, default=None),
        remember_as=_if_unanimous({ask.remember_as for ask in asks}),
    )


def _if_unanimous(values: set[str | None]) -> str | None:
    return values.pop() if len(values) == 1 else None


async def _ruling_of(approval: Approval, ctx: TurnContext, call: Call) -> Ruling:
    if isinstance(approval, bool):
        return Ask() if approval else Allow()
    try:
        ruling = (
            await with_retries(lambda: invoke(approval, ctx, call))
            if callable(approval)
            else approval
        )
    except Exception as error:
        if is_journal_outage(error):
            raise
        reason = f"The approval policy for {call.tool!r} raised {describe(error)}"
        raise AgentTurnError(reason, code="policy_error") from error
    if isinstance(ruling, Ruling):
        return ruling
    fault = f"returned {preview(repr(ruling))}, not Allow(), Deny() or Ask()"
    raise AgentTurnError(f"The approval policy for {call.tool!r} {fault}", code="policy_error")
