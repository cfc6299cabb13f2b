"""The entries and events that a step's move becomes."""

from agentturn.activities.step import Move, Step
from agentturn.activities.values import checked_state
from agentturn.contract import events as said
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import Event
from agentturn.contract.messages import UserMessage
from agentturn.contract.protocol import StepOutcome
from agentturn.journal.entries import Entry


def assemble(step: Step, move: Move, state: JsonObject) -> tuple[StepOutcome, Entry, list[Entry]]:
    given, others = step.given, list(move.entries)
    head, patches = [given.slot], given.patches
    if move.note:
        head.append(f"{given.slot}.note")
        others.append(Entry(id=head[-1], message=UserMessage(content=move.note, hidden=True)))
    kept = checked_state(step.ctx.state)
    if len(patches) > 1 or kept != state:
        patches = [f"{given.slot}.state"]
        others.append(Entry(id=patches[0], kind="value", value=kept))
    outcome = StepOutcome(
        preview=preview(move.message.text) if move.message and not move.ending else "",
        head=head,
        calls=move.calls,
        patches=patches,
        usage=step.spent,
        counts=not (move.cut or given.final),
        repair=move.repair,
        plan=move.plan,
        ending=move.ending,
    )
    link = Entry(
        id=given.slot,
        kind="link",
        after=[*(move.after or given.head), *(entry.id for entry in move.before)],
        message=move.message,
        offstage=move.offstage,
        cut=move.cut,
        outcome=outcome.dump(),
        spent=given.usage,
    )
    return outcome, link, others


def announce(step: Step, move: Move, unsent: list[Event] | None) -> list[Event]:
    """Whatever viewers were sent, they end with exactly the recorded text."""
    slot, spent = step.given.slot, step.spent
    shown = None if move.offstage else move.message
    text = shown.text if shown else ""
    news: list[Event] = [
        said.MessageAdded(message_id=e.id, preview=preview(e.message.text), hidden=True)
        for e in move.before
        if e.message
    ]
    if step.has_spoken and shown and unsent is not None and "".join(step.streamed) == text:
        news += unsent
    else:
        may_have_spoken = step.has_spoken or (unsent is None and step.scene.turn.setup.streaming)
        news += [said.Retracted()] if may_have_spoken else []
        news += [said.ReasoningDelta(text=shown.reasoning)] if shown and shown.reasoning else []
        news += [said.TextDelta(text=text)] if text else []
    if shown or spent.model_calls:
        tokens: JsonObject = {
            "input_tokens": spent.input_tokens,
            "output_tokens": spent.output_tokens,
            "cached_tokens": step.cached_tokens,
        }
        news.append(said.ModelCompleted(message_id=slot, model=step.answered_by, **tokens))
    news += move.events
    if move.note:
        news.append(
            said.MessageAdded(message_id=f"{slot}.note", preview=preview(move.note), hidden=True)
        )
    if move.plan:
        news.append(said.PlanChanged(plan=move.plan))
    if move.ending and not step.given.final:
        news.append(said.StepCompleted(step=step.given.step))
    return news
