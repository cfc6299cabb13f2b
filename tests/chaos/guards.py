"""Faults to put into a round's workers, each by removing one guard. A check must notice each."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from temporalio import workflow

from agentturn.activities.runtime import heartbeats
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.activity import _Attempt
from agentturn.activities.tools import deaths
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.activities.tools.run import ToolRun
from agentturn.agents import invoke
from agentturn.contract.internal.payloads import Verdict
from agentturn.journal import (
    approvers,
    claims,
    closing,
    delivery_workflows,
    events,
    mailboxes,
    undos,
    verdicts,
)
from agentturn.workflows import loop
from tests.chaos import checks, shop_checks


def without_claims():
    take = claims.take
    claims.take = lambda *args: take(*args) or True


def without_recorded_replies():
    begin = _Attempt._begin

    def forgetful(attempt, *args):
        attempt._recorded = lambda tx: None
        try:
            return begin(attempt, *args)
        finally:
            del attempt._recorded

    _Attempt._begin = forgetful


def without_retractions():
    emit = events.emit
    events.emit = lambda tx, turn, *new: emit(tx, turn, *(e for e in new if e.type != "retracted"))


def without_edits():
    RecordedCall.arguments = property(lambda call: call.asked.arguments)


def without_refusals():
    verdicts.verdict_on = lambda known, decision: Verdict()


def without_closing_results():
    closing._is_hidden = lambda *_: True


def without_last_check():
    async def unchecked(*_, **__):
        pass

    run = ToolRun._through_middleware
    ToolRun._check_still_wanted = unchecked
    ToolRun._through_middleware = lambda *args: asyncio.shield(run(*args))


def without_death_count():
    deaths.note_start = lambda *_, **__: None


def without_heartbeat_thread():
    heartbeats._GIVE_UP_SECONDS = 0.5


def without_spare_threads():
    invoke._THREADS = ThreadPoolExecutor(1)


def without_versioning():
    take_step = loop.take_step

    async def changed(turn):
        await workflow.sleep(0.01)
        await take_step(turn)

    loop.take_step = changed


def without_scopes():
    context = HostedTurn.context
    HostedTurn.context = lambda *args: replace(context(*args), scope="")


def without_distinct_names():
    approvers.is_among = lambda name, names: name in names


def without_deliveries():
    delivery_workflows._unstarted = lambda *_: []


def without_undos():
    undos.still_to_do = lambda *_: None


def without_message_ids():
    add = mailboxes.add
    mailboxes.has = lambda *_: False
    mailboxes.add = lambda tx, turn, key, *rest: add(tx, turn, secrets.token_hex(), *rest)


class Guard(NamedTuple):
    remove: object
    trap: str
    check: object


GUARDS = {
    "claims": Guard(without_claims, "fatal", checks.runs_once),
    "recorded-replies": Guard(without_recorded_replies, "fatal", checks.asks_once),
    "retractions": Guard(without_retractions, "fatal", checks.streams_are_whole),
    "edits": Guard(without_edits, "edited", checks.runs_as_approved),
    "refusals": Guard(without_refusals, "raced", checks.decisions_hold),
    "closing-results": Guard(without_closing_results, "dropped", checks.transcripts_are_valid),
    "last-check": Guard(without_last_check, "late", checks.given_up_calls_never_run),
    "death-count": Guard(without_death_count, "deadly", checks.deaths_are_bounded),
    "heartbeat-thread": Guard(without_heartbeat_thread, "blocking", checks.blocking_only_delays),
    "spare-threads": Guard(without_spare_threads, "hung", checks.ends),
    "versioning": Guard(without_versioning, "edited", checks.ends),
    "scopes": Guard(without_scopes, "undone", shop_checks.scopes_hold),
    "distinct-names": Guard(without_distinct_names, "signed", shop_checks.quorums_hold),
    "deliveries": Guard(without_deliveries, "undone", shop_checks.notices_arrive),
    "undos": Guard(without_undos, "undone", shop_checks.undos_are_whole),
    "message-ids": Guard(without_message_ids, "signed", shop_checks.messages_come_once),
}
