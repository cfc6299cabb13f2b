"""A workflow task is lost after a local activity has written to the journal.

The next task has the events that came meanwhile, so it may take another path.
"""

import asyncio
import contextvars
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
from temporalio import activity
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.client import WorkflowUpdateFailedError
from temporalio.service import RPCError
from temporalio.worker import (
    ActivityInboundInterceptor,
    Interceptor,
    UnsandboxedWorkflowRunner,
    Worker,
)

from agentturn import Agent, AgentTurnPlugin, Ask, tool
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import (
    CLOSE,
    DECIDE_WITH_RULES,
    READ_MESSAGES,
    RECEIVE_MESSAGE,
    RECORD_STATUS,
)
from agentturn.journal.turns import sent_messages, turns
from agentturn.testing import ScriptedModel, call
from tests.journal.db.test_networks import opened
from tests.support.site import STICKY, events_of, pending, until
from tests.workflows.steering.cast import Gate, echo


class Loss(Interceptor, UnsandboxedWorkflowRunner):
    """Fails the workflow task once, as a killed worker would, and without its time-out."""

    def __init__(self):
        self._after = self._before = self._meanwhile = self._held = None
        self._is_due, self.has_happened = False, asyncio.Event()

    def after(self, name, meanwhile):
        self._after, self._meanwhile = name, meanwhile

    def before(self, name, meanwhile):
        """The activity does not run until `thaw`, as in a frozen worker."""
        self._before, self._meanwhile = name, meanwhile

    async def thaw(self):
        run, context = self._held
        await asyncio.gather(asyncio.create_task(run(), context=context), return_exceptions=True)

    async def _lose(self):
        await self._meanwhile()
        self._is_due = True
        self.has_happened.set()

    def intercept_activity(self, next):
        loss = self

        class Watching(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                run = partial(super().execute_activity, input)
                if activity.info().activity_type == loss._before:
                    loss._before, loss._held = None, (run, contextvars.copy_context())
                    return await loss._lose()
                result = await run()
                if activity.info().activity_type == loss._after:
                    loss._after = None
                    await loss._lose()
                return result

        return Watching(next)

    def create_instance(self, det):
        instance = super().create_instance(det)
        activate = instance.activate

        def unless_lost(activation):
            if not (
                self._is_due and any(job.HasField("resolve_activity") for job in activation.jobs)
            ):
                return activate(activation)
            self._is_due = False
            failed = WorkflowActivationCompletion(run_id=activation.run_id)
            failed.failed.failure.message = "Lost"
            return failed

        instance.activate = unless_lost
        return instance


@asynccontextmanager
async def started(site, *replies, options=None, **fields):
    agent, loss = Agent(name="desk", model=ScriptedModel(*replies), **fields), Loss()
    async with Worker(
        site.temporal,
        task_queue=site.queue,
        plugins=[AgentTurnPlugin([agent], database_url=site.url, **(options or {}))],
        interceptors=[loss],
        unsandboxed_workflow_runner=loss,
        sticky_queue_schedule_to_start_timeout=STICKY,
    ):
        turn = await site.turns.start(agent, "Go", conversation_id="c")
        async with asyncio.timeout(90):
            yield turn, site.temporal.get_workflow_handle(turn.id), loss
        assert loss.has_happened.is_set()


def gated():
    gate = Gate("Found.")

    @tool
    async def search() -> str:
        return await gate()

    return gate, search


async def test_an_approval_of_the_stage_that_the_lost_task_opened_counts(site):
    @tool(approval=Ask(role="clerk"))
    def pay() -> str:
        return "Paid."

    rules = {"tools": [pay], "approval": lambda ctx, call: Ask(role="manager")}
    async with started(site, call("pay"), "Done.", **rules) as (turn, raw, loss):

        async def approve_second():
            [second] = (await site.turns.inbox()).items
            assert second.role != first.role
            await raw.signal("approve", {"request_id": second.request_id, "by": "bob"})

        [first] = await pending(turn)
        loss.after(RECORD_STATUS, approve_second)
        await raw.signal("approve", {"request_id": first.request_id, "by": "ann"})

        assert (await turn.result()).output == "Done."
        assert await events_of(turn, "command_refused") == []


async def test_a_refusal_that_only_the_next_task_makes_is_recorded(site):
    gate, search = gated()
    async with started(site, call("search"), "Done.", tools=[search]) as (turn, raw, loss):
        await gate.reached.wait()
        loss.after(RECORD_STATUS, lambda: raw.signal("hurry"))
        await raw.signal("pause")
        await loss.has_happened.wait()
        await raw.signal("resume")
        gate.opened.set()

        assert [event.command for event in await events_of(turn, "command_refused")] == ["hurry"]


async def test_the_answer_to_a_question_reaches_the_model(site):
    gate, search = gated()
    async with started(site, call("search"), echo, tools=[search]) as (turn, raw, loss):
        await gate.reached.wait()
        await turn.send("Friday", by="ann")
        loss.after(READ_MESSAGES, lambda: raw.signal("pause", {"question": "Which seat?"}))
        gate.opened.set()
        await loss.has_happened.wait()
        [question] = await pending(turn)
        await turn.submit(question, {"text": "Aisle"}, by="ann")

        assert (await turn.result()).output == "Go | Aisle | Friday"


async def test_a_message_without_a_command_id_is_taken_once(site):
    gate, search = gated()
    async with started(site, call("search"), echo, tools=[search]) as (turn, raw, loss):

        async def send():
            with suppress(RPCError, WorkflowUpdateFailedError):
                return await raw.execute_update("send", {"input": "Friday", "by": "ann"}, id="1")

        await gate.reached.wait()
        loss.after(RECEIVE_MESSAGE, lambda: raw.signal("send", {"input": "Aisle", "by": "ann"}))
        await until(send)
        gate.opened.set()

        assert (await turn.result()).output == "Go | Friday | Aisle"


async def test_the_card_of_a_dropped_call_is_closed(site):
    first, last = Gate(call("pay")), Gate()

    @tool(approval=Ask(remember_as="pay"))
    def pay() -> str:
        return "Paid."

    async with started(site, first, last, tools=[pay]) as (turn, raw, loss):
        await first.reached.wait()
        stop = {"input": "Stop", "by": "ann", "interrupt": True}
        loss.after(RECORD_STATUS, lambda: raw.signal("send", stop))
        first.opened.set()
        await last.reached.wait()

        assert [card.status for card in (await site.turns.inbox(status=None)).items] == [
            "cancelled"
        ]
        last.opened.set()
        assert (await turn.result()).output == "Go | Stop"


@pytest.mark.parametrize("is_over", [False, True])
async def test_a_frozen_worker_does_not_close_a_turn_that_went_on(site, is_over):
    first, last = Gate("Early."), Gate()
    async with started(site, first, last) as (turn, raw, loss):
        await first.reached.wait()
        loss.before(CLOSE, lambda: raw.signal("send", {"input": "Friday", "by": "ann"}))
        first.opened.set()
        await last.reached.wait()
        if is_over:
            last.opened.set()
            await turn.result()
        await loss.thaw()

        assert (await site.turns.tree(turn.id))[0].status == ("completed" if is_over else "running")
        last.opened.set()
        assert (await turn.result()).output == "Go | Friday"
        [ended] = await events_of(turn, "turn_ended")
        assert ended.result.output == "Go | Friday"


async def into_a_new_run(raw):
    first = (await raw.describe()).run_id

    async def has_moved():
        await raw.signal("hurry")
        return (await raw.describe()).run_id != first

    await until(has_moved)


async def nothing():
    pass


def payment(approvals=1):
    @tool(approval=Ask(approvals=approvals))
    def pay() -> str:
        return "Paid."

    return {"tools": [pay], "options": {"max_history_events": 20}}


@pytest.mark.parametrize("is_same_batch", [False, True])
@pytest.mark.parametrize("is_over", [False, True])
async def test_a_frozen_worker_does_not_record_a_past_status(site, is_same_batch, is_over):
    first, last = Gate(call("pay")), Gate("Done.")
    async with started(site, first, last, **payment()) as (turn, raw, loss):
        await first.reached.wait()
        loss.before(RECORD_STATUS, nothing if is_same_batch else lambda: raw.signal("hurry"))
        first.opened.set()
        await loss.has_happened.wait()
        [card] = await pending(turn)
        await into_a_new_run(raw)
        await turn.approve(card, by="ann")
        await last.reached.wait()
        if is_over:
            last.opened.set()
            await turn.result()
        await loss.thaw()

        assert (await site.turns.tree(turn.id))[0].status == ("completed" if is_over else "running")
        assert (await site.turns.inbox()).items == []
        last.opened.set()
        assert (await turn.result()).output == "Done."


async def test_a_frozen_worker_does_not_open_a_request_that_a_later_run_has_closed(site):
    async with started(site, call("pay"), "Done.", **payment(approvals=2)) as (turn, raw, loss):
        [card] = await pending(turn)
        await into_a_new_run(raw)
        loss.before(DECIDE_WITH_RULES, nothing)
        await raw.signal("approve", {"request_id": card.request_id, "by": "ann"})
        await loss.has_happened.wait()
        await into_a_new_run(raw)
        await turn.approve(card, by="bob")
        await turn.result()
        await loss.thaw()

        [closed] = (await site.turns.inbox(status=None)).items
        assert (closed.status, closed.approved_by) == ("approved", ["ann", "bob"])


def store(tx, turn_id):
    key = ids.sent_message("ann", "1")
    sent_messages.add(tx, turns.find(tx, turn_id), key, "Friday", "ann", False)


async def test_a_turn_ends_though_only_the_journal_knows_of_a_message(site):
    reply = Gate("Done.")
    agent = Agent(name="desk", model=ScriptedModel(reply, echo))
    client = await site.host(agent)
    turn = await client.start(agent, "Go", conversation_id="c")
    await reply.reached.wait()
    async with opened(site.url) as journal:
        await journal.write(store, turn.id)
    reply.opened.set()

    assert (await turn.result()).output == "Done."
    assert (await client.run(agent, "Well?", conversation_id="c")).output == "Go | Friday | Well?"


async def test_a_stored_message_is_accepted_though_the_turn_is_ending_when_it_comes_again(site):
    """A server that restarts forgets a lost task's update, so only the journal has its message."""
    gate, search = gated()
    agent = Agent(name="desk", model=ScriptedModel(call("search")), tools=[search])
    turn = await (await site.host(agent)).start(agent, "Go")
    raw = site.temporal.get_workflow_handle(turn.id)
    await gate.reached.wait()
    async with opened(site.url) as journal:
        await journal.write(store, turn.id)
    await raw.cancel()
    await anext(event async for event in turn.events() if event.type == "cancel_requested")

    message = {"input": "Friday", "by": "ann"}
    told = [await raw.execute_update("send", message | {"command_id": n}) for n in "21"]
    gate.opened.set()

    assert [each["outcome"] for each in told] == ["refused", "accepted"]
    assert (await turn.result()).status == "cancelled"
    assert len(await events_of(turn, "message_added")) == 1
