"""A call that stays open on its worker while a person fills in a form.

Older MCP servers ask in the middle of a call, on its connection. The call's activity then returns
the form's request, and the call goes on as a task of the worker, which watches that request. After
the answer the workflow runs the call's activity again, on any worker. That one starts nothing, and
returns what the held call has come to: its outcome, or its next form.

Two entries belong to each such request. `taken` says whether the held call got the answer, or was
given up as lost, and the first write wins. `next` is what it came to.
"""

import asyncio
import time

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.tools.output import of_form
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.tools.forms import FormRequired
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.journal import requests
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import StoredRequest
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_POLL_SECONDS = 0.5
_LOST_AFTER_SECONDS = 15  # a held call that has not taken its answer by then has lost its worker


class HeldCall:
    """The side of the worker that holds the call."""

    def __init__(self, hosted: HostedTurn, run: str) -> None:
        self._hosted, self._run = hosted, run
        self._latest: str | None = None  # the request whose `next` an activity will wait for
        self.first_form: asyncio.Future[CallOutcome] = asyncio.get_running_loop().create_future()
        """What the activity that started the call returns."""

    async def ask(self, call: RecordedCall, needed: FormRequired) -> StoredRequest | None:
        """The request once it is closed, or `None` if the turn no longer waits for the call."""
        journal, turn = self._hosted.runtime.journal, self._hosted.turn
        output = of_form(self._hosted, call, needed)
        pending = output.outcome.pending
        assert pending
        pending.resumes = pending.is_held = True
        await wait_out_outage(lambda: journal.write(_add, turn, *output.entries))
        if self._latest:
            await self.hand_on(call, output.outcome)
        else:
            self.first_form.set_result(output.outcome)
        self._latest = request_id = pending.request.request_id
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            is_open, known = await wait_out_outage(lambda: journal.read(self._look, request_id))
            if not is_open or (known and known.record.status == "cancelled"):
                return None
            if known and known.answer:
                is_ours = await wait_out_outage(
                    lambda: journal.write(_settle, turn, request_id, is_taken=True)
                )
                return known if is_ours else None

    def _look(self, tx: Transaction, request_id: str) -> tuple[bool, StoredRequest | None]:
        is_open = turns.run_state(tx, self._hosted.turn).is_open(self._run)
        return is_open, requests.find(tx, request_id)

    async def hand_on(self, call: RecordedCall, outcome: CallOutcome) -> None:
        """Does nothing for a call that has asked for no form."""
        if self._latest:
            journal, turn = self._hosted.runtime.journal, self._hosted.turn
            value = {"retries": call.params.retries, "outcome": outcome.dump()}
            entry = Entry(id=ids.part(self._latest, "next"), kind="value", value=value)
            await wait_out_outage(lambda: journal.write(_add, turn, entry))


async def outcome_of(hosted: HostedTurn, call: RecordedCall) -> CallOutcome | None:
    """Waits for a held call. `None` if there is none, or it is lost, like any interrupted call."""
    if not (call.answers and call.answers[-1].pending.is_held):
        return None
    journal, request_id = hosted.runtime.journal, call.answers[-1].record.request_id
    began, is_taken = time.monotonic(), False
    while (waited := time.monotonic() - began) < call.planned.timeout:
        if entry := await journal.read(entries.find, ids.part(request_id, "next")):
            is_retry = entry.value["retries"] != call.params.retries
            return None if is_retry else CallOutcome.model_validate(entry.value["outcome"])
        if waited > _LOST_AFTER_SECONDS and not is_taken:
            is_taken = await journal.write(_settle, hosted.turn, request_id, is_taken=False)
            if not is_taken:
                break
        await asyncio.sleep(_POLL_SECONDS / 2)
    return None


def _settle(tx: Transaction, turn: StoredTurn, request_id: str, *, is_taken: bool) -> bool:
    """Whether the held call has the answer."""
    entry_id = ids.part(request_id, "taken")
    _add(tx, turn, Entry(id=entry_id, kind="value", value=is_taken))
    return bool((entry := entries.find(tx, entry_id)) and entry.value)


def _add(tx: Transaction, turn: StoredTurn, *new: Entry) -> None:
    turn.lock(tx)
    if turns.run_state(tx, turn).status != turns.DELETED:
        entries.add_missing(tx, turn, *new)
