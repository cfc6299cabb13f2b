"""Faults to put into a round's workers, each by removing one guard. A check must notice each."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from temporalio import workflow

from agentturn.activities import decisions
from agentturn.activities.runtime import attempts, crash_count, heartbeats
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.activity import _Attempt
from agentturn.activities.tools import check, claim
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.activities.tools.run import ToolRun
from agentturn.agents import invoke
from agentturn.agents.approval import Deny
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Verdict
from agentturn.contract.requests import DecisionOutcome
from agentturn.journal import requests
from agentturn.journal.events import delivery_workflows, events
from agentturn.journal.events.detect_restore import Tracker
from agentturn.journal.requests import approvers, judge
from agentturn.journal.turns import closing, conversations, sent_messages, undos
from agentturn.workflows import loop
from tests.chaos import bank_checks, checks, desk_checks, shop_checks


async def nothing(*_, **__):
    pass


def without_claims():
    claim._may_repeat = lambda *_: True


def without_plain_claims():
    RecordedCall.takes_claim = RecordedCall.is_guarded
    crash_count.Runs.has_begun = lambda *_: False  # a call without a claim would go by this


def without_shown_values():
    judge.is_as_shown = lambda *_, **__: True


def without_todays_denial():
    ruling_on = check.ruling_on

    async def allowing(*args):
        return [] if isinstance(ruling := await ruling_on(*args), Deny) else ruling

    check.ruling_on = allowing


def without_todays_quorum():
    judge.still_needed = lambda *_: approvers.Needed([])


def without_missing_tools():
    decisions._check = nothing
    claim.asked_before_start = lambda *_: None


def without_start_check():
    check._has_waited = lambda call: False


def without_content_in_ids():
    ids.request = lambda call_id, number, content: f"{call_id}-{number}"


def without_position():
    Tracker.check = lambda *_: None


def without_reported_position():
    attempts.Attempt.report_position = nothing


def without_agreement():
    """The position would hide the loss of this guard, so it goes too."""
    without_position()
    read = RecordedCall.read

    def trusting(tx, params, *rest):
        found = requests.many(tx, params.answers)
        kept = [name for name in params.answers if name in found and found[name].answer]
        return read(tx, params.model_copy(update={"answers": kept, "approved": None}), *rest)

    RecordedCall.read = trusting
    claim.asked_before_start = lambda *_: None


def without_sent_in_time():
    decisions.sent_in_time = lambda *_: asyncio.sleep(0, [])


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
    RecordedCall.load = lambda call, tool: tool._arguments.load(
        call.asked.arguments, {}, or_more=True
    )


def without_refusals():
    decisions._told = lambda _: Verdict(accepted=DecisionOutcome(outcome="accepted"))


def without_closing_results():
    closing._is_hidden = lambda *_: True


def without_last_check():
    run = ToolRun._through_middleware
    ToolRun._check_still_wanted = nothing
    ToolRun._through_middleware = lambda *args: asyncio.shield(run(*args))


def without_death_count():
    crash_count.note_start = lambda *_, **__: None


def without_heartbeat_thread():
    heartbeats._GIVE_UP_SECONDS = 0.5


def without_spare_threads():
    invoke._THREADS = ThreadPoolExecutor(1)


def without_versioning():
    take_step = loop.take_step

    async def changed(*args):
        await workflow.sleep(0.01)
        await take_step(*args)

    loop.take_step = changed


def without_scopes():
    context = HostedTurn.context
    HostedTurn.context = lambda *args: replace(context(*args), scope="")


def without_distinct_names():
    approvers.is_among = judge.is_among = lambda name, names: name in names


def without_deliveries():
    delivery_workflows._unstarted = lambda *_: []


def without_undos():
    undos.still_to_do = lambda *_: None


def without_message_ids():
    add = sent_messages.add
    sent_messages.has = lambda *_: False
    sent_messages.add = lambda tx, turn, key, *rest: add(tx, turn, secrets.token_hex(), *rest)


def without_follow_up_ids():
    runtime_turn = ids.runtime_turn
    ids.runtime_turn = lambda kind, *place: runtime_turn(kind, *place, secrets.token_hex())


def without_remembered_handoffs():
    conversations.is_handed_off = lambda *_: False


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
    "plain-claims": Guard(without_plain_claims, "mailed", checks.runs_once),
    "shown-values": Guard(without_shown_values, "default", checks.runs_as_approved),
    "todays-denial": Guard(without_todays_denial, "deny", bank_checks.denials_hold),
    "todays-quorum": Guard(without_todays_quorum, "stricter", shop_checks.quorums_hold),
    "missing-tools": Guard(without_missing_tools, "rename", bank_checks.approvals_are_not_spent),
    "start-check": Guard(without_start_check, "behind", bank_checks.denials_hold),
    "content-in-ids": Guard(without_content_in_ids, "stale", shop_checks.quorums_hold),
    "position": Guard(without_position, "claim", checks.runs_once),
    "reported-position": Guard(without_reported_position, "claim", checks.runs_once),
    "agreement": Guard(without_agreement, "journal", checks.runs_as_approved),
    "sent-in-time": Guard(without_sent_in_time, "unattended", bank_checks.timely_approvals_count),
    "follow-up-ids": Guard(without_follow_up_ids, "reminded", desk_checks.follow_ups_come_once),
    "handed-to": Guard(without_remembered_handoffs, "reminded", desk_checks.handoffs_hold),
}
