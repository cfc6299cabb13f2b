"""What a tool call can do to its conversation's background calls and reminders."""

import itertools
from datetime import UTC, datetime, timedelta

from pydantic_core import to_json
from temporalio import activity

from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.agents.follow_ups import Refused, Scheduler
from agentturn.contract.base import preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallInput
from agentturn.contract.limits import MAX_PENDING
from agentturn.contract.messages import ToolCall
from agentturn.contract.turn import RuntimeKind
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import cancelling, rows, workflows
from agentturn.journal.follow_ups.rows import Spec, StoredFollowUp
from agentturn.journal.turns import conversations, turns
from agentturn.journal.turns.turns import StoredTurn

_ARGUMENT_CHARS = 300


class CallScheduler(Scheduler):
    """For one attempt at a call.

    Its ids come from the call's place and content, and not from the run. So they are the same
    after a reset, even one that has the model make the call again.
    """

    def __init__(self, hosted: HostedTurn, params: CallInput, asked: ToolCall) -> None:
        self._hosted, self._turn, self._params, self._asked = hosted, hosted.turn, params, asked
        self._journal, self._numbers = hosted.runtime.journal, itertools.count()

    def begin_again(self) -> None:
        """Middleware may run the tool's function more than once in one attempt."""
        self._numbers = itertools.count()

    async def remind(self, text: str, due: timedelta | datetime) -> str:
        due_at = datetime.now(UTC) + due if isinstance(due, timedelta) else due
        spec = Spec(agent=self._hosted.agent.name, task_queue="", text=text, due_at=due_at)
        return (await self._schedule("reminder", spec)).id

    async def hand_over(self) -> StoredFollowUp:
        """Give the call itself a turn of its own."""
        agent, params, asked = self._hosted.agent, self._params, self._asked
        spec = Spec(
            agent=agent.name,
            version=agent.version,
            task_queue="",
            text=preview(to_json(asked.arguments).decode(), _ARGUMENT_CHARS),
            tool=asked.name,
            reply=params.reply,
            index=params.index,
            digest=self._digest,
            patches=params.patches,
        )
        return await self._schedule("background_call", spec)

    async def cancel(self, turn_id: str) -> bool:
        has_started = await wait_out_outage(
            lambda: self._journal.write(_cancel, self._turn, turn_id)
        )
        await wait_out_outage(lambda: workflows.cancel(activity.client(), [turn_id]))
        return has_started

    @property
    def _digest(self) -> str:
        return ids.digest_of([self._asked.name, self._asked.arguments])

    async def _schedule(self, kind: RuntimeKind, spec: Spec) -> StoredFollowUp:
        turn, params, run = self._turn, self._params, current_run()
        place = turn.first_run, params.step, params.index, self._digest, next(self._numbers)
        turn_id = ids.runtime_turn(kind, *place)
        spec.task_queue = await wait_out_outage(self._task_queue)
        row = await wait_out_outage(
            lambda: self._journal.write(_add, turn, run, turn_id, kind, spec)
        )
        await wait_out_outage(lambda: workflows.start(activity.client(), turn, row))
        return row

    async def _task_queue(self) -> str:
        """The turn's own, since a tool may run on another."""
        return (await activity.client().get_workflow_handle(self._turn.id).describe()).task_queue


def _add(
    tx: Transaction, turn: StoredTurn, run: str, turn_id: str, kind: RuntimeKind, spec: Spec
) -> StoredFollowUp:
    if turn.serves is None:
        raise Refused(
            "This turn has no conversation that could be told later, so nothing was started. "
            "Start the turn with a conversation_id. A child turn has none.",
            code="no_conversation",
        )
    conversations.lock(tx, turn.serves)
    turn.lock(tx)
    if earlier := rows.find(tx, turn_id):
        return earlier
    if not turns.run_state(tx, turn).is_open(run) or _is_cancelled(tx, turn):
        raise Refused("The turn is ending, so nothing was started.", code="turn_ended")
    pending = rows.pending(tx, turn.serves)
    if same := next((row for row in pending if spec.tool and row.spec.digest == spec.digest), None):
        fault = f"The same call is pending as {same.id}, so it was not started a second time."
        raise Refused(fault, code="already_pending")
    if len(pending) >= MAX_PENDING:
        raise Refused(
            f"The conversation has {MAX_PENDING} background calls and reminders pending, so "
            "nothing was started. Cancel one first.",
            code="too_many_pending",
        )
    rows.add(tx, turn, turn_id, kind, spec)
    added = rows.find(tx, turn_id)
    assert added
    return added


def _is_cancelled(tx: Transaction, turn: StoredTurn) -> bool:
    own = rows.find(tx, turn.id) if turn.setup.background_of else None
    return bool(own and own.cancelled_by)


def _cancel(tx: Transaction, turn: StoredTurn, turn_id: str) -> bool:
    conversations.lock(tx, turn.serves)
    tx.lock(f"turn {turn_id}")
    row = rows.find(tx, turn_id)
    if row is None or row.conversation != turn.serves or row.kind == "follow_up":
        fault = f"Nothing with the id {preview(turn_id)!r} is pending in this conversation."
        raise Refused(fault, code="not_found")
    if row.has_ended and not row.cancelled_by:
        raise Refused(f"It is too late to cancel {row.id}, which has ended.", code="turn_ended")
    return cancelling.mark(tx, row, row.cancelled_by or "model")
