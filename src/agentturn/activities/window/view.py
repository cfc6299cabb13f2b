"""The model's view of the transcript.

The view follows from the transcript and its latest cut, so between two cuts it only grows at its
end, and providers' prompt caches keep hitting. Each cut is recorded.

A cut that was found by trial, after a refusal, is only a guess. It is stored inside the latest
lasting cut, and applies in its own turn alone, so a passing fault costs the conversation nothing.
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
from agentturn.journal.journal import JournalDown
from agentturn.journal.turns.entries import Cut, Entry
from agentturn.log import log
from agentturn.models.base import ModelError
from agentturn.redaction import describe

_BELOW_A_REFUSAL = 0.8
_PERMANENT_ERRORS = ("unauthorized", "quota_exceeded", "unknown_model")


class View:
    def __init__(
        self,
        transcript: Sequence[Entry],
        window: Window,
        model: str,
        question: str = "",
        *,
        guessing: bool = False,
    ) -> None:
        """`question` is the id of the current turn's input."""
        self.transcript, self.window, self._model = transcript, window, model
        self._question = question
        self.last = self._lasting = latest_cut(transcript)
        self._is_guessing = guessing or self._lasting.guessed_for == question
        if self._is_guessing:
            self.transcript, self.last = _with_guess(transcript, self._lasting)
        self.max_tokens = self.token_limit(self.last)
        self.exchanges = lay_out(self.transcript, self.last, window.max_result_tokens)

    def guessing(self) -> "View":
        """The view under the latest guess, if there is one. Its cuts are recorded as guesses."""
        if self._is_guessing:
            return self
        return View(self.transcript, self.window, self._model, self._question, guessing=True)

    def to_record(self, cut: Cut) -> Cut:
        """The cut as it is stored. One that builds on a guess applies to this turn only."""
        if not self._is_guessing:
            return cut
        return self._lasting.model_copy(update={"guess": cut, "guessed_for": self._question})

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
        """The cut to record, with the compressor's summary of what leaves the view."""
        cut, compressor = cutting.cut, self.window.compressor
        if compressor and cutting.leaving:
            cut.summary = await _compress(compressor, cut.summary, cutting.leaving, ask)
        log.debug("cut the window", left=len(cutting.leaving), learnt_tokens=cut.max_tokens)
        return self.to_record(cut)


def _with_guess(transcript: Sequence[Entry], lasting: Cut) -> tuple[Sequence[Entry], Cut]:
    """The entries that the guess within `lasting` keeps, and the cut that it amounts to."""
    guess, ids = lasting.guess, [entry.id for entry in transcript]
    if guess and guess.start in ids:
        question = [entry for entry in transcript if entry.id == guess.question]
        return [*question, *transcript[ids.index(guess.start) :]], guess
    if guess and guess.start is lasting.start is None:
        return transcript, guess
    # A lasting cut has since dropped more than the guess did, or there is no guess.
    withheld = lasting.withheld | (guess.withheld if guess else {})
    changes = {"withheld": withheld, "guess": None, "guessed_for": None}
    return transcript, lasting.model_copy(update=changes)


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
            retryable=error.code not in _PERMANENT_ERRORS,
            retry_after=error.retry_after,
        ) from error.__cause__
    except Exception as error:
        fault = f"{failed} raised {describe(error)}"
        raise ModelError(fault, code="compressor_error", retryable=True) from error
    if isinstance(summary, str) and summary.strip():
        return summary
    fault = f"{failed} returned no text. It must return the new summary."
    raise ModelError(fault, code="compressor_error", retryable=True)
