"""A replay can give a workflow task a later time than it had when it ran."""

from datetime import timedelta

from temporalio.worker import Replayer

from agentturn import Agent
from agentturn.contract.internal.names import LATE_RESULT_SIGNAL
from agentturn.models import ModelError
from agentturn.testing import ScriptedModel
from agentturn.workflows.workflow import AgentTurn
from tests.support.site import snapshot_where


async def test_a_retry_is_due_when_its_timer_fires_and_not_by_the_clock(site):
    model = ScriptedModel(ModelError("Slow down.", retryable=True, retry_after=600), "Done.")
    turn = await (await site.host(Agent(name="a", model=model))).start("a", "Go")
    await snapshot_where(turn, lambda now: now.status == "retry_scheduled")
    raw = site.temporal.get_workflow_handle(turn.id)
    await raw.signal(LATE_RESULT_SIGNAL, {"call_id": "none"})  # it only makes the loop look again
    await turn.snapshot()
    await turn.cancel()
    assert (await turn.result()).status == "cancelled"

    history = await raw.fetch_history()
    timer = next(e for e in history.events if e.HasField("timer_started_event_attributes"))
    for event in history.events[timer.event_id :]:
        event.event_time.FromDatetime(event.event_time.ToDatetime() + timedelta(minutes=11))

    await Replayer(workflows=[AgentTurn]).replay_workflow(history)
