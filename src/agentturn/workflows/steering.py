"""Takes messages for a turn that is under way, and has them read before its next model call.

The journal keeps them, numbered in the order in which they came. The state has only counters.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from agentturn.contract.internal import ids
from agentturn.contract.internal.names import JOIN, READ_MESSAGES, RECEIVE_MESSAGE, WAKE_SIGNAL
from agentturn.contract.internal.payloads import Receipt, ReceiveInput, StepOutcome
from agentturn.contract.limits import MAX_COMMAND_BYTES, MAX_MESSAGES_PER_MINUTE, MAX_UNREAD
from agentturn.contract.requests import DecisionOutcome, malformed, refused
from agentturn.contract.steering import Send
from agentturn.workflows.commands import Commands
from agentturn.workflows.dispatch import ActivityCall, Stalled
from agentturn.workflows.parsing import Malformed, read_object
from agentturn.workflows.publisher import Publisher, signal
from agentturn.workflows.state import MAIN
from agentturn.workflows.turn import MinuteCount, RunningTurn


class Steering:
    def __init__(self, turn: RunningTurn, commands: Commands, publisher: Publisher) -> None:
        self._turn, self._commands, self._publisher = turn, commands, publisher
        self._mailbox = turn.state.mailbox
        self._arriving = 0  # those that the journal is yet to take
        self._will_join = False
        self._model_call: ActivityCall | None = None  # the step that an interrupt would drop
        self._sent = MinuteCount(MAX_MESSAGES_PER_MINUTE)

    async def send(self, sent: RawValue) -> DecisionOutcome:
        try:
            message = Send.model_validate(read_object(sent, MAX_COMMAND_BYTES))
        except (Malformed, ValidationError) as error:
            return await self._commands.refuse("send", malformed(error))
        self._mailbox.unnamed += not message.command_id
        if refusal := self._over_limit() or await self._receive(message):
            return await self._commands.refuse("send", refusal, by=message.by)
        return DecisionOutcome(outcome="accepted", decided_by=message.by)

    def _over_limit(self) -> DecisionOutcome | None:
        is_too_fast = self._sent.is_full()
        if self._mailbox.unread + self._arriving >= MAX_UNREAD:
            reason = f"{MAX_UNREAD} messages are unread. Send it again after the turn's next step."
            return refused("rate_limited", reason)
        if is_too_fast:
            reason = f"A turn takes {MAX_MESSAGES_PER_MINUTE} messages a minute. Send it later."
            return refused("rate_limited", reason)
        self._sent.count += 1
        return None

    async def _receive(self, message: Send) -> DecisionOutcome | None:
        """Returns the refusal, if there is one."""
        turn, state = self._turn, self._turn.state
        # After a lost workflow task, signals keep their places, and an update may not.
        update = workflow.current_update_info()
        place = update.id if update else self._mailbox.unnamed
        key = ids.sent_message(message.by, message.command_id or (place, message.model_dump_json()))
        with self._counted_as_arriving():
            async with self._commands.lock:
                await workflow.wait_condition(lambda: bool(state.turn_ref or turn.ending))
                params = ReceiveInput(turn_ref=state.turn_ref, key=key)
                may_be_there = self._mailbox.received > 0
                if not turn.ending:
                    try:
                        return await self._run(
                            RECEIVE_MESSAGE, params.model_copy(update={"message": message})
                        )
                    except Stalled:  # the turn began to end during an outage
                        may_be_there = True
                if state.turn_ref and not may_be_there:  # a lost workflow task may have stored it
                    may_be_there = workflow.patched("look-for-message")
                if may_be_there and not await self._run(RECEIVE_MESSAGE, params):
                    return None
        into = turn.ending.into if turn.ending else None
        return refused("turn_ended", "The turn is ending. Start a new one.", turn_id=into)

    async def join(self) -> None:
        """Take the input of the starts that are queued with `on_busy="steer"`.

        One that is not taken stays in the queue, and so runs as a turn of its own.
        """
        turn, state = self._turn, self._turn.state
        if self._will_join:
            return
        self._will_join = True
        with self._counted_as_arriving():
            async with self._commands.lock:
                await workflow.wait_condition(lambda: bool(state.turn_ref or turn.ending))
                self._will_join = False
                if not turn.ending and (room := MAX_UNREAD - self._mailbox.unread) > 0:
                    await self._run(JOIN, ReceiveInput(turn_ref=state.turn_ref, room=room))

    @contextmanager
    def _counted_as_arriving(self) -> Iterator[None]:
        self._arriving += 1
        try:
            yield
        finally:
            self._arriving -= 1
            self._turn.mark_changed()

    async def _run(self, name: str, params: ReceiveInput) -> DecisionOutcome | None:
        turn, mailbox = self._turn, self._mailbox
        activity = ActivityCall(name, params, "Receive a message")
        # Only a new message needs its agent, which an ending turn must not wait for.
        receipt = await turn.run_until_done(activity, Receipt, even_if_ending=not params.message)
        mailbox.received = max(mailbox.received, receipt.received)
        if receipt.interrupt > mailbox.interrupt:
            await self._publisher.publish()  # so that no request is half open
            mailbox.interrupt = receipt.interrupt
            if self._model_call and mailbox.interrupts and not turn.ending:
                await self._drop(self._model_call)
        await asyncio.gather(*(signal(joined, WAKE_SIGNAL) for joined in receipt.joined))
        return receipt.refusal

    async def _drop(self, step: ActivityCall) -> None:
        """Cancels the model call for an interrupt.

        If its reply is already recorded, the step goes on, since it may be running a local tool.
        """
        turn = self._turn
        with suppress(Stalled):  # the turn began to end during an outage
            outcome = await turn.run_until_done(self._reading(step), StepOutcome)
            if outcome.read and self._model_call and not turn.ending:
                self._model_call = None
                turn.busy[MAIN].cancel()

    async def step_or_read(self, step: ActivityCall) -> StepOutcome:
        """Take the step, unless there are messages to read first. They override an answer."""
        turn, mailbox = self._turn, self._mailbox
        outcome = await self._step(step) or await turn.run(MAIN, self._reading(step), StepOutcome)
        mailbox.read = outcome.read or mailbox.read
        mailbox.received = max(mailbox.received, mailbox.read)
        if outcome.ending and outcome.ending.status == "completed":
            with suppress(asyncio.CancelledError):  # the reply is recorded, and must be counted
                await self._until_arrived()
            if mailbox.unread or self._arriving:
                outcome.ending = None
        return outcome

    async def _step(self, step: ActivityCall) -> StepOutcome | None:
        await self._until_arrived()
        if self._mailbox.unread:
            return None
        self._model_call = None if step.local else step
        try:
            return await self._turn.run(MAIN, step, StepOutcome)
        except asyncio.CancelledError:
            is_interrupt = not (self._model_call or step.local or self._turn.ending)
            if not is_interrupt:
                raise
            return None
        finally:
            self._model_call = None

    def _reading(self, step: ActivityCall) -> ActivityCall:
        """The activity that reads messages in place of `step`.

        It is recorded under the step's id, so only one of the two can count.
        """
        params = step.params.model_copy(update={"read": self._mailbox.read})
        return ActivityCall(READ_MESSAGES, params, "Add new messages to the transcript")

    async def _until_arrived(self) -> None:
        while self._arriving:
            await workflow.wait_condition(lambda: not self._arriving)
