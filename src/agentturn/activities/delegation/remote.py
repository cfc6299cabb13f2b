"""A remote agent's step: make the call that it asks for, wait, or record its answer."""

import json
from typing import Any

from agentturn.activities.step import actions
from agentturn.activities.step.available_tools import Offer
from agentturn.activities.step.check_calls import check_calls
from agentturn.activities.step.context import Step, StepAction
from agentturn.agents.remote import Remote, Wait
from agentturn.contract.base import preview
from agentturn.contract.internal.payloads import Backoff
from agentturn.contract.messages import AssistantMessage, ToolCall

_FIRST_PAUSE_SECONDS = 0.25
_GROWTH = 1.4  # so an answer is noticed within about 40% of the time that it took


async def remote_action(step: Step, agent: Remote[Any]) -> StepAction:
    assert step.question.message
    task = step.question.message.text
    if shape := step.hosted.output_shape:
        task += f"\n\nAnswer with only JSON that matches this schema: {json.dumps(shape.schema)}"
    match await agent._next(step.ctx, task):
        case Wait(reason, longest):
            seconds = min(_FIRST_PAUSE_SECONDS * _GROWTH ** min(step.params.retries, 100), longest)
            raise actions.NotReady(Backoff(seconds=round(seconds, 3), reason=preview(reason, 1000)))
        case ToolCall() as call:
            offered = Offer(instructions="", tools=agent._tools, sources={}, context=[])
            return await check_calls(step, agent, offered, AssistantMessage(tool_calls=[call]))
        case answer:
            return actions.answer(step, answer)
