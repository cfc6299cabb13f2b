"""The actions that any kind of agent can take: answer, or ask for a better reply."""

from typing import Any

from agentturn.activities.runtime.storable import as_content, as_plain_data, as_text
from agentturn.activities.step.answers import as_output, fitted
from agentturn.activities.step.context import Step, StepAction
from agentturn.agents.schema.shape import Invalid
from agentturn.contract.base import preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Backoff, Ending
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import AssistantMessage, Content
from agentturn.journal.turns.entries import referenced

ANSWER_AGAIN = "Answer again, with matching JSON and nothing else."
_OUTPUT = "The turn's output"


class NotReady(Exception):
    """The step has nothing to record yet. It runs again after the pause, as often as it takes."""

    def __init__(self, backoff: Backoff) -> None:
        super().__init__(backoff.reason)
        self.backoff = backoff


def answer(step: Step, output: Any, message: AssistantMessage | None = None) -> StepAction:
    """Complete the turn, if `output` has the shape that is wanted of it."""
    given, by_code = as_plain_data(output, _OUTPUT), message is None
    output = as_output(given, step.hosted.output_shape, _OUTPUT)
    message = message or AssistantMessage(content=_with_media(step, given) or as_text(output))
    if step.hosted.output_shape:
        try:
            output = fitted(output, step.hosted.output_shape, by_code=by_code)
        except Invalid as error:
            fault = f"The answer does not match its JSON Schema: {error}."
            if getattr(step.hosted.agent, "function", None):  # it would only answer the same again
                return StepAction(
                    message=message, ending=Ending(code="invalid_output", reason=fault)
                )
            return repair(step, message, fault, ANSWER_AGAIN)
    output, large = referenced(ids.part(step.params.step_id, "output"), output, SHOWN_BYTES)
    return StepAction(
        message=message, entries=large, ending=Ending(status="completed", output=output)
    )


def _with_media(step: Step, given: Any) -> Content | None:
    """The answer's parts, if it has media.

    A final tool's answer has become JSON by now, so its media are taken from the tool's recorded
    result.
    """
    results = (entry.message for entry in step.transcript if entry.id == step.params.final)
    result = next(results, None)
    content = result.content if result else as_content(given, _OUTPUT)
    return None if isinstance(content, str) else content


def repair(
    step: Step,
    message: AssistantMessage | None,
    fault: str,
    advice: str,
    code: str = "invalid_output",
) -> StepAction:
    """Send an unusable reply back to the model, or fail once that has been tried often enough."""
    allowed = step.hosted.turn.setup.policy.max_repairs
    if step.params.repairs < allowed:
        return StepAction(message=message, note=f"{fault} {advice}", repair=True)
    reason = f"{preview(fault, 1000)} It did not improve within policy.max_repairs ({allowed})."
    return StepAction(message=message, ending=Ending(code=code, reason=reason))
