"""The model's view of the transcript.

The view follows from the transcript and its latest cut, so between two cuts it only grows at its
end, and providers' prompt caches keep hitting. A cut is a recorded move of its own.
"""

from itertools import takewhile

import structlog

from agentturn.activities.step import Move, Step, model_name
from agentturn.activities.view_cutting import Cutting, Size
from agentturn.activities.view_layout import latest_cut, lay_out, with_note
from agentturn.activities.view_sizes import media_bytes
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.window import Compressor, Window
from agentturn.contract.base import preview
from agentturn.contract.limits import MB
from agentturn.contract.messages import Message
from agentturn.contract.protocol import Ending
from agentturn.journal.entries import Cut
from agentturn.journal.journal import JournalDown
from agentturn.models.base import ModelError
from agentturn.redaction import describe, redact

_BELOW_A_REFUSAL = 0.8
_HOPELESS = ("unauthorized", "quota_exceeded", "unknown_model")

log = structlog.get_logger("agentturn")


def messages(step: Step, window: Window) -> list[Message]:
    cut = latest_cut(step.transcript)
    return with_note(lay_out(step.transcript, cut), cut, token_limit(step, window, cut))


async def cut_if_full(step: Step, window: Window) -> Move | None:
    last = latest_cut(step.transcript)
    max_tokens = token_limit(step, window, last)
    if step.given.step > 1 and not (max_tokens or window.max_messages):
        return None  # the number of turns changes only when one begins
    cutting = Cutting(lay_out(step.transcript, last), last, window, max_tokens)
    cutting.shrink()
    return None if cutting.cut == last else await cut_move(step, window, cutting)


async def cut_after_overflow(step: Step, window: Window, error: ModelError) -> Move:
    last = latest_cut(step.transcript)
    exchanges, before = lay_out(step.transcript, last), token_limit(step, window, last)
    sent = with_note(exchanges, last, before)
    refused = Size.of(sent).tokens
    aim = int(min(refused * _BELOW_A_REFUSAL, before or refused))
    # Large attachments are refused for their bytes, which says nothing about tokens.
    learnt = before if media_bytes(sent) > MB else aim
    while aim:  # beside a long question, only a much lower aim makes anything else shrink
        cutting = Cutting(exchanges, last, window, aim)
        cutting.shrink(refused=True)
        if Size.of(with_note(cutting.exchanges, cutting.cut, learnt)).tokens < refused:
            cutting.cut.max_tokens, cutting.cut.model = learnt, model_name(step.scene.agent)
            return await cut_move(step, window, cutting)
        aim //= 2
    return _give_up(step, error)


def token_limit(step: Step, window: Window, cut: Cut) -> int | None:
    learnt = cut.max_tokens if cut.model == model_name(step.scene.agent) else None
    return min(filter(None, (window.max_tokens, learnt)), default=None)


async def cut_move(step: Step, window: Window, cutting: Cutting) -> Move:
    cut = cutting.cut
    if window.compressor and cutting.leaving:
        cut.summary = await _compress(step, window.compressor, cut.summary, cutting.leaving)
    log.debug("cut the window", left=len(cutting.leaving), learnt_tokens=cut.max_tokens)
    return Move(cut=cut)


async def _compress(step: Step, by: Compressor, summary: str, leaving: list[Message]) -> str:
    failed = f"The compressor {type(by).__name__}"
    try:
        summary = await by.compress(summary, leaving, step.ask)
    except (StopTurn, TaskComplete, JournalDown):
        raise
    except ModelError as error:
        raise ModelError(
            f"{failed} failed: {error}",
            code="compressor_error",
            retryable=error.code not in _HOPELESS,
            retry_after=error.retry_after,
        ) from None
    except Exception as error:
        fault = f"raised {describe(error)}"
    else:
        if isinstance(summary, str) and summary.strip():
            return summary
        fault = "returned no text. It must return the new summary."
    raise ModelError(f"{failed} {fault}", code="compressor_error", retryable=True)


def _give_up(step: Step, error: ModelError) -> Move:
    """The cuts that did not help are left behind, so that the conversation keeps its context."""
    reason = (
        "The request is too long for the model even with only the question and the latest step. "
        "Shorten the input, the instructions or the list of tools, or use a larger model. "
        f"The provider said: {preview(redact(str(error)), 1000)}"
    )
    in_vain = list(takewhile(lambda entry: entry.cut, reversed(step.transcript)))
    ending = Ending(code=error.code, reason=reason)
    return Move(ending=ending, after=in_vain[-1].after if in_vain else None)
