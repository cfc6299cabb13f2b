"""Opens a turn again after a restore, in the new run that `agentturn recover` has it start."""

from dataclasses import replace

from temporalio import activity

from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.activities.steering import is_steerable
from agentturn.contract.events import StatusChanged
from agentturn.contract.internal.names import PROGRESS_KEY
from agentturn.contract.internal.payloads import Ending, Opened, Recovery
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.recovery import record
from agentturn.journal.recovery.calls import calls_of
from agentturn.journal.recovery.survey import Survey, stop_descendants, survey
from agentturn.journal.turns import entries, progress, turns
from agentturn.journal.turns.turns import Audience, StoredTurn


async def recover(
    hosted: HostedTurn, recovery: Recovery, opened: Opened, audience: Audience | None
) -> Opened:
    """Adds to `opened` a step with the calls that the restore lost, or else the turn's ending."""
    runtime, turn, client = hosted.runtime, hosted.turn, activity.client()
    found = await survey(runtime.journal, client, turn.id, recovery.run)
    await stop_descendants(client, found)
    turn = replace(turn, setup=turn.setup.model_copy(update={"audience": audience}))
    runtime.turn_ref(turn)  # a record that was made from history has no audience
    if (current := turn.current).handoff:
        hosted = await runtime.hosted(runtime.ref_of(current))
        taker = {"version": current.version, "model": hosted.model_label}
        about = {"turn_ref": runtime.ref_of(current), "policy": current.setup.policy}
        opened = opened.model_copy(update=taker | about)
    opened.agent = current.agent  # the workflow may know of a handoff that the journal has lost
    has_model = is_steerable(hosted.agent)
    return await runtime.journal.write(
        _reopen, turn, found, recovery, opened, current_run(), has_model
    )


def _reopen(
    tx: Transaction,
    turn: StoredTurn,
    found: Survey,
    recovery: Recovery,
    opened: Opened,
    run: str,
    has_model: bool,
) -> Opened:
    turn.lock(tx)
    known = turns.record_of(tx, turn.id)
    if known and known.result and not found.is_behind:
        turns.change(tx, turn, closed_run=run)  # so closing gives the result that the journal has
        return opened.model_copy(update={"head": [], "ending": Ending(status=known.result.status)})
    ending = recovery.ending
    if ending and record.has_lost_output(tx, ending):
        ending = None  # the model answers again
    if not ending and (why := _cannot_go_on(tx, turn, found, has_model)):
        ending = Ending(code="restored", reason=f"It cannot go on after a restore, because {why}.")
    written = record.write_step(tx, turn.current, found, recovery.step_id, recovery.usage, ending)
    row = turns.content(tx, turn.setup, None) | {"ended_at": None, "closed_run": None}
    turns.change(tx, turn, status="running", requested=None, streaming_attempt=None, **row)
    events.emit(tx, turn.current, StatusChanged(status="running"))
    step = {name: getattr(written.outcome, name) for name in ("head", "calls", "patches")}
    return opened.model_copy(update=step | {"read": written.read, "ending": ending})


def _cannot_go_on(tx: Transaction, turn: StoredTurn, found: Survey, has_model: bool) -> str | None:
    link = entries.last_link(tx, turn)
    plan = entries.merged(tx, progress.patches_after(tx, link) if link else ()).get(PROGRESS_KEY)
    if not has_model or (plan and plan.get("running", True)):
        return "a team, a function or a plan would start its members' work again"
    if len(calls_of(tx, found)) > record.MOST_ASKED:
        return f"more than {record.MOST_ASKED} calls may have run"
    return None
