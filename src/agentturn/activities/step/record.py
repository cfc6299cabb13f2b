"""The entries and events that a step's action is recorded as."""

from agentturn.activities.runtime.storable import checked_state
from agentturn.activities.step.context import Step, StepAction
from agentturn.contract import events
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import Event
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallState, StepOutcome
from agentturn.contract.messages import UserMessage
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.model_requests import PackedRequest, pack
from agentturn.log import log
from agentturn.redaction import describe


def packed_request(step: Step, action: StepAction) -> PackedRequest | None:
    """A step that only cuts the window runs again, and records its request then."""
    if step.sent is None or action.cut:
        return None
    try:
        packed = pack(step.sent, step.hosted.turn, step.params.step, step.transcript)
    except Exception as error:  # middleware may have put anything in it, and the reply is paid for
        log.warning("the model's request cannot be recorded", error=describe(error))
        return None
    if action.after or action.before:
        packed.sent.head = step.params.head
    return packed


def assemble(
    step: Step, action: StepAction, state: JsonObject
) -> tuple[StepOutcome, Entry, list[Entry]]:
    params, others = step.params, list(action.entries)
    head, patches = [params.step_id], params.patches
    if action.note:
        head.append(ids.part(params.step_id, "note"))
        others.append(Entry(id=head[-1], message=UserMessage(content=action.note, hidden=True)))
    kept = checked_state(step.ctx)
    if len(patches) > 1 or kept != state:
        patches = [ids.part(params.step_id, "state")]
        others.append(Entry(id=patches[0], kind="value", value=kept))
    outcome = StepOutcome(
        preview=preview(action.message.text) if action.message and not action.ending else "",
        head=head,
        calls=[_handing_over(call) if call.background else call for call in action.calls],
        patches=patches,
        usage=step.spent,
        counts=not (action.cut or step.only_records),
        repair=action.repair,
        plan=action.plan,
        next_agent=action.next_agent,
        returns_to=action.returns_to,
        ending=action.ending,
    )
    link = Entry(
        id=params.step_id,
        kind="link",
        after=[*(action.after or params.head), *(entry.id for entry in action.before)],
        message=action.message,
        hidden_from_model=action.hidden_from_model,
        cut=action.cut,
        announced="step_completed" if action.hand_to else None,
        origins=action.origins,
        sources=action.sources,
        completed=action.completed,
        background={
            index: call.model_copy(update={"background": False})
            for index, call in enumerate(action.calls)
            if call.background
        },
        told_pending=step.pending,
        outcome=outcome.dump(),
        spent=params.usage,
        traceback=action.traceback,
    )
    return outcome, link, others


def _handing_over(call: CallState) -> CallState:
    """All that this turn does for a background call is to start the call's own turn."""
    kept = call.model_dump(include={"tool", "preview", "is_complete", "background"})
    return CallState(**kept, local=True, repeatable=True)


def events_of(step: Step, action: StepAction, unsent: list[Event] | None) -> list[Event]:
    """The step's events. If what was streamed differs from the recorded text, they replace it."""
    step_id, spent = step.params.step_id, step.spent
    shown = None if action.hidden_from_model else action.message
    text = shown.text if shown else ""
    found: list[Event] = [
        events.MessageAdded(message_id=e.id, preview=preview(e.message.text), hidden=True)
        for e in action.before
        if e.message
    ]
    if step.has_streamed and shown and unsent is not None and "".join(step.streamed) == text:
        found += unsent
    else:
        may_have_streamed = step.has_streamed or (
            unsent is None and step.hosted.turn.setup.streaming
        )
        found += [events.Retracted()] if may_have_streamed else []
        found += [events.ReasoningDelta(text=shown.reasoning)] if shown and shown.reasoning else []
        found += [events.TextDelta(text=text)] if text else []
    if shown or spent.model_calls:
        tokens: JsonObject = {
            "input_tokens": spent.input_tokens,
            "output_tokens": spent.output_tokens,
            "cached_tokens": spent.cached_tokens,
            "cost": None if spent.unpriced_calls else spent.cost,
            "estimated": spent.estimated_calls > 0,
        }
        found.append(
            events.ModelCompleted(
                message_id=step_id if action.message else None,
                model=step.answered_by,
                media=len(shown.media) if shown else 0,
                person=shown.person if shown else None,
                **tokens,
            )
        )
    found += action.events
    if action.note:
        found.append(
            events.MessageAdded(
                message_id=ids.part(step_id, "note"), preview=preview(action.note), hidden=True
            )
        )
    if action.plan:
        found.append(events.PlanChanged(plan=action.plan))
    if (action.ending or action.hand_to) and not step.only_records:
        found.append(events.StepCompleted(step=step.params.step))
    return found
