"""Rules on edited arguments, and makes the request for the approvals that they still need."""

from agentturn.activities.asking import Subject, approval, stages_of
from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.step.available_tools import find_tool
from agentturn.activities.step.check_calls import ruling_on
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Deny
from agentturn.agents.context import TurnContext
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import PendingRequest, Stage, Terms
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.requests import Request, deciding_roles
from agentturn.journal import approvers
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn


async def rule_on_edit(
    ctx: TurnContext, agent: AnyAgent, request: Request, edited: JsonObject
) -> tuple[Subject, list[Stage]]:
    """Edited arguments must be valid, and go before the policies again."""
    tool = await find_tool(agent, request.tool or "", ctx)
    assert isinstance(agent, Agent)
    ruling = await ruling_on(ctx, agent, tool, tool._parse(edited))
    if isinstance(ruling, Deny):
        raise AgentTurnError(f"The policy denies the edited call. {ruling.reason}", code="denied")
    return Subject(ctx.turn_id, tool.name, edited, tool.spec.parameters), stages_of(ruling)


def successor(
    tx: Transaction,
    turn: StoredTurn,
    old: Request,
    editor: str,
    subject: Subject,
    stages: list[Stage],
) -> tuple[PendingRequest | None, list[Entry]]:
    """`None` if the editor's own approval is enough. No other approval carries over."""
    counts = bool(stages) and _is_eligible(tx, turn, old, editor, stages[0])
    completes = counts and stages[0].approvals == 1
    if not (stages := stages[1:] if completes else stages):
        return None, []
    pending, large = approval(ids.next_request(old.request_id), subject, stages, SHOWN_BYTES)
    pending.terms = pending.terms or Terms()  # the first release knows nothing of `superseded`
    pending.terms.recall = False  # people, and not a remembered approval, answer for an edit
    pending.update(expires_at=old.expires_at)
    if (stages[0].role, stages[0].escalate_to) == (old.role, old.escalate_to):
        pending.update(escalates_at=old.escalates_at, escalated=old.escalated)
    if completes:
        pending.update(approved_earlier=[editor])
    elif counts:
        pending.count(editor)
    return pending, large


def _is_eligible(
    tx: Transaction, turn: StoredTurn, old: Request, editor: str, stage: Stage
) -> bool:
    """All that is known of the editor's roles is that they could decide the old request."""
    if not stage.allow_starter and approvers.is_among(editor, approvers.starters(tx, turn)):
        return False
    if stage.role is None:
        return True
    return stage.role == old.role and set(deciding_roles(old)) <= {stage.role, stage.escalate_to}
