"""The model's view of the transcript."""

from agentturn.activities.step import Move, Step
from agentturn.agents.window import Window
from agentturn.contract.messages import Message
from agentturn.models.base import ModelError


def messages(step: Step, window: Window) -> list[Message]:
    return [entry.message for entry in step.transcript if entry.message and not entry.offstage]


async def cut_if_full(step: Step, window: Window) -> Move | None:
    return None


async def cut_after_overflow(step: Step, window: Window, error: ModelError) -> Move:
    raise error
