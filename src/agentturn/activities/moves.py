"""The moves that any kind of agent can make: answer, ask for a better reply, launch children."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentturn.activities.answers import as_output, fitted
from agentturn.activities.step import Move, Step
from agentturn.activities.values import as_text, child_of
from agentturn.agents.control import Delegate
from agentturn.agents.shape import Invalid
from agentturn.contract.base import preview
from agentturn.contract.events import ToolCalled
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import AssistantMessage, ToolCall
from agentturn.contract.protocol import Call, Ending
from agentturn.journal.entries import referenced


def answer(step: Step, output: Any, message: AssistantMessage | None = None) -> Move:
    """Complete the turn, if `output` has the shape that is wanted of it."""
    output = as_output(output, step.output_shape, "The turn's output")
    message = message or AssistantMessage(content=as_text(output))
    if step.output_shape:
        try:
            output = fitted(output, step.output_shape)
        except Invalid as error:
            fault = f"The answer does not match its JSON Schema: {error}."
            if getattr(step.scene.agent, "function", None):  # it would only answer the same again
                return Move(message=message, ending=Ending(code="invalid_output", reason=fault))
            return repair(
                step, message, fault, "Answer again, with matching JSON and nothing else."
            )
    output, large = referenced(f"{step.given.slot}.output", output, SHOWN_BYTES)
    return Move(message=message, entries=large, ending=Ending(status="completed", output=output))


def repair(
    step: Step,
    message: AssistantMessage | None,
    fault: str,
    advice: str,
    code: str = "invalid_output",
) -> Move:
    """Send an unusable reply back to the model, or fail once that has been tried often enough."""
    allowed = step.scene.turn.setup.policy.max_repairs
    if step.given.repairs < allowed:
        return Move(message=message, note=f"{fault} {advice}", repair=True)
    reason = f"{preview(fault, 1000)} It did not improve within policy.max_repairs ({allowed})."
    return Move(message=message, ending=Ending(code=code, reason=reason))


@dataclass(frozen=True)
class Launch:
    child: Delegate
    task: str | None = None
    """The plan's task that it carries out."""


def launch(step: Step, launches: Sequence[Launch]) -> Move:
    """Run children in parallel. The next step finds each one's result as an offstage entry.

    That entry's text is the output, and its `value` has the rest of the child's result, its
    `turn_id`, its `seconds` and whether the output `is_text`. A failure does not end this turn.
    """
    move = Move(offstage=True)
    asked = []
    for index, wanted in enumerate(launches):
        child, spec = child_of(step.scene.turn, f"{step.given.slot}.{index}.child", wanted.child)
        child.task = wanted.task
        move.entries.append(spec)
        move.calls.append(Call(tool=child.agent, parallel=True, free=True, child=child))
        about = {"input": child.preview, "turn_id": child.turn_id}
        about |= {"task": child.task} if child.task else {}
        move.events.append(
            ToolCalled(call_id=f"{step.given.slot}-{index}", tool=child.agent, arguments=about)
        )
        asked.append(ToolCall(id=child.turn_id, name=child.agent))
    move.message = AssistantMessage(tool_calls=asked)
    return move
