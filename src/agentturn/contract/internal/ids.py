"""Makes and reads every id that derives from another.

Each derives from recorded values, so a retry or a replay arrives at the same id, and the first
write under it wins. They are stored, so no form may change.
"""

import hashlib
import json
import re
from typing import Literal, NewType

Part = Literal[
    "arguments", "changes", "child", "closed", "cut", "end", "left", "note", "output", "report",
    "returned", "round", "schema", "settled", "shared", "state",
    "next", "progress", "taken",
]  # fmt: skip
ConversationKey = NewType("ConversationKey", str)
AFTER_SCOPE = "\x1f"  # neither a scope nor a conversation's id has a control character


def step(run_id: str, number: int) -> str:
    """A Temporal reset starts a new run, which so records its steps beside the old ones."""
    return f"{_digest(run_id)[:20]}.{number}"


def is_of_run(step_id: str, run_id: str) -> bool:
    return step_id.startswith(f"{_digest(run_id)[:20]}.")


def status_batch(run_id: str, number: int) -> str:
    return f"{_digest(run_id)[:20]}.n{number}"


def call(reply_id: str, index: int) -> str:
    """It names the recorded reply and not the run, so it is the same after a reset."""
    return f"{reply_id}-{index}"


def split_call(call_id: str) -> tuple[str, int]:
    reply_id, _, index = call_id.rpartition("-")
    return reply_id, int(index)


def result(step_id: str, index: int) -> str:
    return f"{step_id}.{index}"


def call_of_result(result_id: str) -> str:
    """Also for a part of a result."""
    run, number, index = result_id.split(".")[:3]
    return call(f"{run}.{number}", int(index))


def tool_runs(result_id: str, retries: int, answers: int) -> str:
    """A series of starts of a tool. A new one begins after each retry and each answer."""
    return f"{result_id}.r{retries}.{answers}"


def undo_runs(call_id: str, asked: int) -> str:
    return f"{undo_key(call_id)}.r{asked}"


def delivery_runs(delivery_id: str, layer: str) -> str:
    return f"{delivered_part(delivery_id, layer, '')}.r"


def numbered_run(series: str, number: int) -> str:
    return f"{series}.{number}"


def cancel_note(run_id: str) -> str:
    return f"{_digest(run_id)[:20]}.cancel"


def request(call_id: str, number: int, content: object) -> str:
    """After a reset a call can come to another request in the same place, with another id."""
    return f"{call_id}-{number}.{digest_of(content)[:10]}"


def split_request(request_id: str) -> tuple[str, int]:
    """The call, and how many requests it had before this one."""
    call_id, _, rest = request_id.rpartition("-")
    return call_id, int(rest.partition(".")[0])


def completed(call_id: str, written: object) -> str:
    """The entry of a call's completed arguments, where its step could not record them."""
    return f"{call_id}.completed.{digest_of(written)[:10]}"


def call_of(request_id: str) -> str:
    return request_id.rpartition("-")[0]


def deferred(call_id: str) -> str:
    """The id under which a call's result may come later. It is also that request's id."""
    return f"{call_id}-later"


def split_deferred(text: str) -> tuple[str, int] | None:
    """The reply and the index of the call, if `text` has the form of a deferred id."""
    found = re.fullmatch(r"([0-9a-f]{20}\.[0-9]{1,18})-(0|[1-9][0-9]{0,5})-later", text)
    return (found[1], int(found[2])) if found else None


def remembered(key: str) -> str:
    """A `remember_as` key may hold a call's arguments, and no codec covers its column."""
    return _digest(key.encode(errors="backslashreplace").decode())


def undo_key(call_id: str) -> str:
    return f"{call_id}-undo"


def undo_request(call_id: str, turn_key: int, number: int) -> str:
    """A parent may ask about a call after its child has."""
    return f"{call_id}-u{turn_key}.{number}"


def outcome_request(call_id: str, turn_key: int) -> str:
    """Asks whether a call took effect, so that it can be undone."""
    return f"{call_id}-o{turn_key}"


def undo_note(step_id: str, text: str) -> str:
    return f"{step_id}.undone.{_digest(text)[:8]}"


def question(head: str, number: int) -> str:
    return f"{head}-q{number}"


def answer(request_id: str, run_id: str) -> str:
    return f"{request_id}.{run_id[-8:]}"


def part(owner: str, name: Part) -> str:
    """An entry that belongs to a step, a call, a result or a request."""
    return f"{owner}.{name}"


def is_part(entry_id: str, name: Part) -> bool:
    return entry_id.endswith(f".{name}")


def opening(first_run: str, name: Literal["input", "0"] | int) -> str:
    """A turn's input, its first link, or the numbered message of the history that it was given."""
    return f"{first_run.replace('-', '')[-20:]}.{name if isinstance(name, str) else f'h{name}'}"


def steered(first_run: str, number: int) -> str:
    """The entry of a message that was sent to a turn. It is the same after a reset."""
    return f"{_digest(first_run)[:20]}.m{number}"


def sent_message(by: str, identity: object) -> str:
    """What tells a repeat from a new message. Each sender has command ids of their own."""
    return _digest(json.dumps([by, identity]))[:32]


def child_turn(root_id: str, agent: str, spec_id: str) -> str:
    return f"{root_id[:150]}.{agent[:64]}.{_digest(spec_id)[:12]}"


def runtime_turn(kind: str, *cause: object) -> str:
    """The id of a background call's turn, a reminder's or a follow-up's."""
    return f"{kind.replace('_', '-')}-{digest_of(cause)[:20]}"


def background_step(turn_id: str) -> str:
    """The only step of a background call's turn. It is the same after a reset."""
    return step(turn_id, 0)


def conversation(scope: str, conversation_id: str) -> ConversationKey:
    """What the journal and a ChatMemory keep a conversation under. Each scope has its own."""
    return ConversationKey(f"{scope}{AFTER_SCOPE}{conversation_id}" if scope else conversation_id)


def conversation_id(key: str) -> str:
    return key.rpartition(AFTER_SCOPE)[2]


def delivery(first_run: str, cursor: int, at: float) -> str:
    """It names the event that is told, whose cursor a restore may give out again.

    Standard Webhooks allows no dot in it.
    """
    return f"msg_{_digest(f'{first_run} {cursor} {at}')[:32]}"


def delivery_workflow(delivery_id: str) -> str:
    return f"agentturn-delivery-{delivery_id}"


def delivered_part(delivery_id: str, layer: str, name: str) -> str:
    """The entry which says that one of a delivery's recipients has it."""
    return f"{delivery_id}.{_digest(f'{layer} {name}')[:12]}"


def turn_ref(journal_id: str, key: int, first_run: str, handoff: str | None = None) -> str:
    return f"{journal_id}:{key}:{first_run[-6:]}" + (f":{handoff}" if handoff else "")


def split_turn_ref(ref: str) -> tuple[str, int, str]:
    """The journal's id, the turn's key in it, and the end of its first run's id."""
    journal_id, key, run, *_ = ref.split(":")
    return journal_id, int(key), run


def handoff_in(ref: str) -> str | None:
    """The step that handed the turn to the agent that has it, if one did."""
    return next(iter(ref.split(":")[3:]), None)


def digest_of(data: object) -> str:
    """Of JSON data, whatever the order of its keys."""
    return _digest(json.dumps(data, sort_keys=True))[:32]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
