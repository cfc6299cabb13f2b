"""Where a turn stands, read without a worker."""

from urllib.parse import quote

from temporalio.client import WorkflowExecutionStatus

from agentturn.client.client import TurnClient
from agentturn.client.confined import input_of
from agentturn.client.errors import explained
from agentturn.console import customers
from agentturn.console.answers import Overview
from agentturn.console.routing import Console
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.records import TurnRecord
from agentturn.contract.turn import WORKFLOW
from agentturn.journal import entries
from agentturn.journal import turns as journal_turns
from agentturn.journal.paging import MAX_PAGE


async def overview(console: Console, turn_id: str) -> Overview:
    turns = console.turns
    try:
        found = await _recorded(turns, await turns.tree(turn_id))
    except AgentTurnError as error:
        if error.code not in ("not_found", "no_journal"):
            raise
        found = await _unopened(console, turn_id)
    if found.tree and not customers.sees(console.user, found.tree[0]):
        raise _no_turn(turn_id)
    if base := console.temporal_ui_url:
        namespace, workflow = (quote(part, safe="") for part in (turns.temporal.namespace, turn_id))
        found.temporal_url = f"{base.rstrip('/')}/namespaces/{namespace}/workflows/{workflow}"
    return found


async def starter_of(console: Console, turn: Overview) -> str | None:
    if turn.tree:
        return turn.tree[0].started_by
    with explained(turn.turn_id):
        starter = (await input_of(console.turns.temporal, turn.turn_id)).get("started_by")
    return starter if isinstance(starter, str) else None


def _no_turn(turn_id: str) -> AgentTurnError:
    return AgentTurnError(f"There is no turn {turn_id}.", code="not_found")


async def _recorded(turns: TurnClient, tree: list[TurnRecord]) -> Overview:
    turn, read = tree[0], turns._records.read
    found = Overview(turn_id=turn.turn_id, status=turn.status, tree=tree)
    if turn.result:
        output = await read(entries.resolved, turn.result.output)
        found.result = turn.result.model_copy(update={"output": output})
        found.reason = turn.result.reason
    else:
        family = {member.turn_id for member in tree}
        page = await turns.inbox(root_id=turn.root_id, limit=MAX_PAGE)
        found.pending = [request for request in page.items if request.turn_id in family]
        found.reason = await read(journal_turns.reason_of, turn.turn_id)
    return found


async def _unopened(console: Console, turn_id: str) -> Overview:
    turns = console.turns
    with explained(turn_id):
        described = await turns.temporal.get_workflow_handle(turn_id).describe()
    if described.workflow_type != WORKFLOW:  # the namespace's other workflows are out of reach
        raise _no_turn(turn_id)
    if described.parent_id and not console.user.staff:
        raise _no_turn(turn_id)
    if described.status == WorkflowExecutionStatus.RUNNING:
        reason = f"Waiting for a worker on the task queue {described.task_queue}."
        return Overview(turn_id=turn_id, status="ready", reason=reason)
    result = await turns.get(turn_id).result()
    return Overview(turn_id=turn_id, status=result.status, reason=result.reason, result=result)
