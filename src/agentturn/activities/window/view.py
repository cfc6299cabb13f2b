"""The model's view of the transcript.

The view follows from the transcript and its latest cut, so between two cuts it only grows at its
end, and providers' prompt caches keep hitting. Each cut is recorded.
"""

from collections.abc import Sequence
from itertools import takewhile

from agentturn.activities.window.cut import Cutting, Size
from agentturn.activities.window.layout import latest_cut, lay_out, with_note
from agentturn.activities.window.tokens import media_bytes
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.window import AskModel, Compressor, Window
from agentturn.contract.limits import MB
from agentturn.contract.messages import Message
from agentturn.journal.entries import Cut, Entry
from agentturn.journal.journal import JournalDown
from agentturn.log import log
from agentturn.models.base import ModelError
from agentturn.redaction import describe

_BELOW_A_REFUSAL = 0.8
_HOPELESS = ("unauthorized", "quota_exceeded", "unknown_model")


class View:
    def __init__(self, transcript: Sequence[Entry], window: Window, model: str) -> None:
        self.transcript, self.window, self._model = transcript, window, model
        self.last = latest_cut(transcript)
        self.max_tokens = self.token_limit(self.last)
        self.exchanges = lay_out(transcript, self.last)

    def messages(self) -> list[Message]:
        return with_note(self.exchanges, self.last, self.max_tokens)

    def token_limit(self, cut: Cut) -> int | None:
        learnt = cut.max_tokens if cut.model == self._model else None
        return min(filter(None, (self.window.max_tokens, learnt)), default=None)

    def cut_if_full(self, *, is_first_step: bool) -> Cutting | None:
        if not (is_first_step or self.max_tokens or self.window.max_messages):
            return None  # the number of turns changes only when one begins
        cutting = Cutting(self.exchanges, self.last, self.window, self.max_tokens)
        cutting.shrink()
        return None if cutting.cut == self.last else cutting

    def cut_after_overflow(self) -> Cutting | None:
        """A smaller view than the one that the provider refused, if there is one."""
        sent = self.messages()
        refused = Size.of(sent).tokens
        aim = int(min(refused * _BELOW_A_REFUSAL, self.max_tokens or refused))
        # Large attachments are refused for their bytes, which says nothing about tokens.
        learnt = self.max_tokens if media_bytes(sent) > MB else aim
        while aim:  # beside a long question, only a much lower aim makes anything else shrink
            cutting = Cutting(self.exchanges, self.last, self.window, aim)
            cutting.shrink(refused=True)
            if Size.of(with_note(cutting.exchanges, cutting.cut, learnt)).tokens < refused:
                cutting.cut.max_tokens, cutting.cut.model = learnt, self._model
                return cutting
            aim //= 2
        return None

    def head_before_last_cuts(self) -> list[str] | None:
        cuts = list(takewhile(lambda entry: entry.cut, reversed(self.transcript)))
        return cuts[-1].after if cuts else None

    async def summarised(self, cutting: Cutting, ask: AskModel) -> Cut:
        """The cut, with the compressor's summary of what leaves the view."""
        cut, compressor = cutting.cut, self.window.compressor
        if compressor and cutting.leaving:
            cut.summary = await _compress(compressor, cut.summary, cutting.leaving, ask)
        log.debug("cut the window", left=len(cutting.leaving), learnt_tokens=cut.max_tokens)
        return cut


async def _compress(by: Compressor, summary: str, leaving: list[Message], ask: AskModel) -> str:
    failed = f"The compressor {type(by).__name__}"
    try:
        summary = await by.compress(summary, leaving, ask)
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
