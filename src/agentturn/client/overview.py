"""Where a turn stands, read without a worker."""

from temporalio.client import Client

from agentturn.client import lists
from agentturn.client.errors import explained, no_turn
from agentturn.client.handle import PAUSED_IN_TEMPORAL, TurnHandle
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.scoped_temporal import input_of
from agentturn.client.unopened import reason_to_wait
from agentturn.client.views import TurnOverview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.records import TurnRecord
from agentturn.contract.turn import WORKFLOW
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.reports.search import REQUESTS
from agentturn.journal.turns import conversations, entries, progress, sent_messages, turns
from agentturn.workflow_status import status_of


async def overview(temporal: Client, journal: ScopedJournal, turn_id: str) -> TurnOverview:
    try:
        return await _from_journal(journal, turn_id)
    except AgentTurnError as error:
        if error.code not in ("not_found", "no_journal"):
            raise
    return await _from_temporal(temporal, TurnHandle(temporal, journal, turn_id, None))


async def _from_journal(journal: ScopedJournal, turn_id: str) -> TurnOverview:
    tree = await lists.tree(journal, turn_id)
    found = await journal.read(_read_overview, tree)
    if not found.result:
        family = {member.turn_id for member in tree}
        wanted = {"status": "open", "root_id": tree[0].root_id}
        page = await lists.find(journal, REQUESTS, wanted, "", False, None, MAX_PAGE)
        found.pending = [request for request in page.items if request.turn_id in family]
    return found


def _read_overview(tx: Transaction, tree: list[TurnRecord]) -> TurnOverview:
    record, turn = tree[0], turns.get(tx, tree[0].turn_id)
    found = TurnOverview(
        turn_id=turn.id,
        status=record.status,
        tree=tree,
        usage=progress.spent(tx, record),
        started_by=record.started_by,
        conversation_id=record.conversation_id,
        parent_id=record.parent_id,
        client_tools=[tool.name for tool in turn.setup.client_tools],
    )
    if result := record.result:
        found.result = result.model_copy(update={"output": entries.resolved(tx, result.output)})
        found.reason = result.reason
        found.stopped_text = progress.stopped_text(tx, turn)
        found.traceback = progress.traceback_of(tx, turn) if result.status == "failed" else None
    else:
        is_paused_in_temporal = record.status == "paused" != turns.run_state(tx, turn).status
        own_reason = turns.reason_of(tx, turn.id)
        found.reason = PAUSED_IN_TEMPORAL if is_paused_in_temporal else own_reason
        found.requested = turns.requested(tx, turn.id)
    if (key := turn.conversation_key) and record.status in ("ready", "cancelled"):
        has_begun = sent_messages.has_begun(tx, turn)
        found.queued = not has_begun and conversations.first_in_queue(tx, key) != turn.id
    return found


async def _from_temporal(temporal: Client, turn: TurnHandle) -> TurnOverview:
    """For a turn that the journal does not have: no worker has opened it, or it was pruned."""
    with explained(turn.id):
        workflow = await status_of(temporal, turn.id)
        described = workflow.description
        if described.workflow_type != WORKFLOW:  # the namespace's other workflows are out of reach
            raise no_turn(turn.id)
        start = ReadableStart.model_validate(await input_of(temporal, turn.id))
    found = TurnOverview(
        turn_id=turn.id,
        status="paused" if workflow.state == "paused" else "ready",
        started_by=start.started_by,
        conversation_id=start.conversation_id,
        parent_id=described.parent_id,
    )
    if workflow.is_open:
        found.reason = await reason_to_wait(temporal, turn, described.task_queue)
        found.requested = "cancel" if workflow.cancel_requested else None
    else:
        found.result = result = await turn.result()
        found.status, found.reason = result.status, result.reason
    return found
