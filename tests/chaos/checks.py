"""The promises. Each check yields what is wrong with one root turn and its descendants."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from agentturn.contract.turn import TERMINAL
from tests.chaos.bank_checks import BANK_CHECKS, denials_hold
from tests.chaos.desk_checks import DESK_CHECKS, conversations_come_to_rest
from tests.chaos.provider import Provider, label
from tests.chaos.shop_checks import SHOP_CHECKS, quorums_hold, scopes_hold
from tests.chaos.visit import Visit


@dataclass
class Evidence:
    visit: Visit
    provider: Provider
    payments: dict
    """The ledger's lines, by their `ref`."""
    runs: list
    """When and where its deadly and blocking tools began."""
    notices: list
    undos: list
    outages: list
    kills: list
    events: list
    """As a viewer reads them afterwards."""
    records: list
    transcripts: dict
    """By turn id, the recorded messages by their id."""

    def of_type(self, kind):
        return [event for event in self.events if event.type == kind]

    def replies(self):
        return {
            key: message
            for transcript in self.transcripts.values()
            for key, message in transcript.items()
            if message.role == "assistant" and "#" in message.text.partition(" ")[0]
        }

    def results(self):
        """Each call that has a result: its `tool_called` and its latest `tool_result`, uncut."""
        calls = {event.call_id: event for event in self.of_type("tool_called")}
        latest = {event.call_id: self._uncut(event) for event in self.of_type("tool_result")}
        return [(calls[call_id], event) for call_id, event in latest.items()]

    def _uncut(self, result):
        message = self.transcripts.get(result.turn_id, {}).get(result.message_id)
        return result.model_copy(update={"preview": message.text}) if message else result

    def winners(self):
        """The decisions that closed a request."""
        closers = {event.request_id: event.by for event in self.of_type("request_closed")}
        return [sent for sent in self.visit.sent if closers.get(sent.request.request_id) == sent.by]

    def counted(self):
        """The decisions that may have let a call run. A restore can lose the record of who won."""
        if self.visit.is_polled:
            return [sent for sent in self.visit.sent if set(sent.told) != {"refused"}]
        return self.winners()


def ends(found):
    visit = found.visit
    allowed = ("completed", "cancelled") if visit.is_cancelled else ("completed",)
    is_restored = visit.rewound - {"reset"}
    if visit.result is None and not visit.is_lost:
        yield f"It gave no result: {visit.trouble or 'it was still open'}."
    for record in found.records:
        if record.status not in (TERMINAL if is_restored else allowed):
            reason = record.result.reason if record.result else ""
            yield f"{record.turn_id} is {record.status}. {reason}"
    ended = found.records[0].result if found.records else None
    if visit.result and ended and visit.result != ended and not is_restored:
        yield f"Temporal has {visit.result}, and the journal {ended}."


def runs_once(found):
    for ref, lines in found.payments.items():
        again = {
            sent.request.request_id
            for sent in found.counted()
            if (sent.request.kind, sent.action, sent.ref) == ("unknown_outcome", "approve", ref)
        }
        if len(lines) > 1 + len(again):
            yield f"{ref} took effect {len(lines)} times."


def runs_as_approved(found):
    for ref, lines in found.payments.items():
        for line in lines:
            if not (line.get("unasked") or any(sent.approves(line) for sent in found.counted())):
                values = f"{line['amount']} {line.get('currency', '')}".strip()
                yield f"{ref} paid {values}, which nobody had approved."


def decisions_hold(found):
    winners, result = found.winners(), found.visit.result
    for sent in () if found.visit.is_polled else found.visit.sent:
        if "accepted" in sent.told and sent not in winners:
            yield f"{sent.by} was told that a losing {sent.action} was accepted: {sent.request}"
        if "refused" in sent.told and sent in winners and not found.visit.is_cancelled:
            yield f"{sent.by} was told that a winning {sent.action} was refused: {sent.request}"
    is_whole = result and result.status == "completed" and not found.visit.is_interrupted
    approved = {e.request_id for e in found.of_type("request_closed") if e.status == "approved"}
    for sent in winners if is_whole else ():
        is_payment = sent.action == "approve" and sent.request.tool == "pay"
        is_payment &= sent.request.request_id in approved  # the same person may have rejected it
        if is_payment and sent.request.arguments["ref"] not in found.payments:
            yield f"{sent.request.arguments['ref']} was approved, and never paid."


def given_up_calls_never_run(found):
    """A recovery records a call that was lost under a new id, so the latest result counts."""
    latest = {call.arguments.get("ref"): result for call, result in found.results()}
    for ref, result in latest.items():
        if result.is_error and "unknown" not in result.preview and ref in found.payments:
            yield f"{ref} was paid, though the turn said: {result.preview}"


def deaths_are_bounded(found):
    """A call's last run is apart from other tools. A kill from outside then looks like its own."""
    last_runs = {event.call_id: event.at.timestamp() for event in found.of_type("tool_started")}
    for call, result in found.results():
        is_blamed, began = "process died" in result.preview, last_runs.get(call.call_id, math.inf)
        was_struck = any(began < at < result.at.timestamp() for at in found.kills)
        if is_blamed != (call.tool == "crash") and not (is_blamed and was_struck):
            yield f"A call of {call.tool} ended with: {result.preview}"
        if call.tool == "crash" and len(found.runs) > 5:
            yield f"The deadly tool killed {len(found.runs)} workers."


def blocking_only_delays(found):
    """The blocking tool stands for all that share its worker: it may run again only for a cause."""
    for run, again in pairwise(found.runs if found.visit.trap == "blocking" else ()):
        if not any(
            pid in (None, run["pid"]) and began < again["at"] and run["at"] - 3 < ended
            for began, ended, pid in found.outages
        ):
            yield "A call ran again only because its worker's loop was blocked."


def asks_once(found):
    replies = found.replies()
    for seen_at, event in found.visit.seen:
        if event.type == "model_completed" and event.message_id in replies:
            name = label(replies[event.message_id].text)
            if max(found.provider.asked[name]) > seen_at:
                yield f"The reply {name} was asked for after a viewer had seen it recorded."
    labels = [label(message.text) for message in replies.values()]
    for name, message in zip(labels, replies.values(), strict=True):
        if labels.count(name) > 1 or found.provider.shown[name] - {message.text}:
            yield f"The step {name} has more than one reply."


def transcripts_are_valid(found):
    for turn_id, transcript in found.transcripts.items():
        unanswered = []
        for message in transcript.values():
            if message.role == "tool" and message.call_id in unanswered:
                unanswered.remove(message.call_id)
            elif message.role == "tool":
                yield f"{turn_id} has a result for no open call: {message}"
            elif unanswered:
                break
            elif message.role == "assistant":
                unanswered = [call.id for call in message.tool_calls]
        if unanswered:
            yield f"{turn_id} has calls without a result: {unanswered}"


def streams_are_whole(found):
    live = [event for _, event in found.visit.seen]
    if [event.cursor for event in live] != list(range(1, len(live) + 1)):
        yield "The viewer's cursors have a gap or a repeat."
    if found.visit.result and not found.visit.is_polled and live != found.events:
        yield "A live viewer and a late one saw different events."
    once = {
        "turn_started": lambda event: event.turn_id,
        "turn_ended": lambda event: event.turn_id,
        "request_opened": lambda event: event.request.request_id,
        "request_closed": lambda event: event.request_id,
        "model_completed": lambda event: event.message_id,
    }
    keys = {kind: sorted(map(key, found.of_type(kind))) for kind, key in once.items()}
    yield from (f"A {kind} came twice." for kind, ids in keys.items() if len(set(ids)) < len(ids))
    for begun, over in (("turn_started", "turn_ended"), ("request_opened", "request_closed")):
        if found.visit.result and keys[begun] != keys[over]:
            yield f"Not every {begun} has its {over}."
    yield from _texts_match(live, found.replies())


def _texts_match(live, replies):
    texts = defaultdict(str)
    for event in live:
        if event.type == "text_delta":
            texts[event.turn_id] += event.text
        elif event.type in ("retracted", "model_completed"):
            text = texts.pop(event.turn_id, "")
            if event.type == "model_completed" and text != replies[event.message_id].text:
                yield f"The viewer read {text!r} for {replies[event.message_id].text!r}."


CHECKS = {
    "Every turn ends as it should": ends,
    "No call ran twice": runs_once,
    "No call ran unapproved, or with other arguments": runs_as_approved,
    "No call ran after its turn had given it up": given_up_calls_never_run,
    "A deadly tool was stopped, and no other was blamed": deaths_are_bounded,
    "A blocked loop only delayed": blocking_only_delays,
    "Every decision that was accepted took effect": decisions_hold,
    "No recorded reply was asked for again": asks_once,
    "Every transcript is valid": transcripts_are_valid,
    "No viewer saw a gap, a repeat or wrong text": streams_are_whole,
    **SHOP_CHECKS,
    **BANK_CHECKS,
    **DESK_CHECKS,
}
# After a reset or a restore, the record may repeat or lack a part. These hold all the same.
AFTER_REWINDING = (
    ends, runs_once, runs_as_approved, given_up_calls_never_run, quorums_hold, scopes_hold,
    denials_hold, conversations_come_to_rest,
)  # fmt: skip
