"""Decides where to cut. A cut goes well below the limit, so that the next one is far off."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from agentturn.activities.window.layout import (
    Block,
    Exchange,
    compacted,
    flattened,
    summary_note,
    with_note,
)
from agentturn.activities.window.tokens import SMALLEST, clipped, tokens
from agentturn.agents.window import Window
from agentturn.contract.messages import Message
from agentturn.journal.turns.entries import Cut

_AFTER_A_CUT = 0.6  # of a limit
_OVERSIZED = 0.4  # of the token limit, for a block that cannot fit whole


@dataclass(frozen=True)
class Size:
    messages: float
    tokens: float

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Size":
        return cls(len(messages), sum(map(tokens, messages)))

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.messages - other.messages, self.tokens - other.tokens)

    def fits(self, limit: "Size") -> bool:
        return self.messages <= limit.messages and self.tokens <= limit.tokens


class Cutting:
    """Works out the `cut` that follows `last`, and the messages `leaving` the view with it."""

    def __init__(
        self, exchanges: Sequence[Exchange], last: Cut, window: Window, max_tokens: int | None
    ) -> None:
        self.cut = last.model_copy(deep=True)
        self.leaving: list[Message] = []
        self.exchanges = [list(exchange) for exchange in exchanges]
        self._window = window
        self._max_tokens = max_tokens
        self._limit = Size(window.max_messages or inf, max_tokens or inf)
        self._note = Size.of([summary_note(last.summary, max_tokens)])

    def shrink(self, *, refused: bool = False) -> None:
        """`refused` says that the provider found the view too long, whatever the estimate."""
        window = self._window
        is_full = refused or not self._fits()
        surplus = len(self.exchanges) - (window.max_turns or len(self.exchanges))
        older = self.exchanges[: -window.keep_recent_turns]
        backlog = sum(compacted(exchange) is not exchange for exchange in older)
        is_due = surplus > 0 or backlog > window.keep_recent_turns
        if is_full or (window.compact_tool_turns and is_due):
            self._compact(keep=window.keep_recent_turns)
        self._drop_exchanges(max(surplus, 0))
        if is_full:
            self._make_room()
        kept = {block.entry.id for exchange in self.exchanges for block in exchange}
        self.cut.clipped = {i: most for i, most in self.cut.clipped.items() if i in kept}
        self.cut.withheld = {i: what for i, what in self.cut.withheld.items() if i in kept}

    def _fits(self) -> bool:
        if self._limit == Size(inf, inf):
            return True
        return Size.of(with_note(self.exchanges, self.cut, self._max_tokens)).fits(self._limit)

    def _make_room(self) -> None:
        """Clips, then drops old turns, and shrinks recent turns only if that was not enough."""
        self._clip_oversized()
        self._drop_exchanges(self._excess(self.exchanges[: -self._window.keep_recent_turns]))
        if self._fits():
            return
        self._compact(keep=1)
        self._drop_exchanges(self._excess(self.exchanges[:-1]))
        if not self._fits():
            self._drop_steps()

    def _excess(self, groups: Iterable[Exchange]) -> int:
        """How many of these, oldest first, have to go."""
        goal = Size(self._limit.messages * _AFTER_A_CUT, self._limit.tokens * _AFTER_A_CUT)
        goal, size, count = goal - self._note, Size.of(flattened(self.exchanges)), 0
        for group in groups:
            if size.fits(goal):
                break
            size, count = size - Size.of(flattened([group])), count + 1
        return count

    def _compact(self, keep: int) -> None:
        older = self.exchanges[:-keep]
        shrunk = [compacted(exchange) for exchange in older]
        is_allowed = self._window.compact_tool_turns in (True, None)
        if is_allowed and sum(map(len, shrunk)) < sum(map(len, older)):
            self.exchanges[:-keep] = shrunk
            self.cut.whole_from = self.exchanges[-keep][0].entry.id

    def _drop_exchanges(self, count: int) -> None:
        if count:
            self.leaving += flattened(self.exchanges[:count])
            del self.exchanges[:count]
            self.cut.start, self.cut.question = self.exchanges[0][0].entry.id, None

    def _drop_steps(self) -> None:
        """Inside the current turn, whose question and latest step always stay."""
        [[question, *work]] = self.exchanges
        latest = _latest_step(work)
        if count := self._excess([block] for block in work[:latest]):
            self.leaving += flattened([[question, *work[:count]]])
            self.exchanges = [[question, *work[count:]]]
            self.cut.start, self.cut.question = work[count].entry.id, question.entry.id

    def _clip_oversized(self) -> None:
        """Blocks that would not fit even with only the question beside them."""
        if self._max_tokens is None:
            return
        question, *work = self.exchanges[-1]
        room = self._max_tokens - self._note.tokens - tokens(question.messages[0])
        share = self._max_tokens * _OVERSIZED
        share = max(min(share, room), share / 2)
        for exchange in self.exchanges[:-1]:
            for index, block in enumerate(exchange):
                if Size.of(block.messages).tokens > max(room, share):
                    exchange[index] = self._clip([block], share)[0]
        latest = _latest_step(work)
        if Size.of(flattened([work[latest:]])).tokens > max(room, share):
            self.exchanges[-1][latest + 1 :] = self._clip(work[latest:], share)

    def _clip(self, blocks: Sequence[Block], share: float) -> list[Block]:
        """Small messages stay whole, and the large ones divide the rest evenly."""
        sizes = sorted(map(tokens, flattened([list(blocks)])), reverse=True)
        while len(sizes) > 1 and sizes[-1] * len(sizes) <= share:
            share -= sizes.pop()
        most = max(int(share / len(sizes)), SMALLEST)
        done = []
        for block in blocks:
            if is_over := any(clipped(message, most) is not message for message in block.messages):
                self.cut.clipped[block.entry.id] = most
            done.append(block.clipped(most, self._window.max_result_tokens) if is_over else block)
        return done


def _latest_step(work: Sequence[Block]) -> int:
    """Where the last reply is. The model has yet to see what follows it."""
    replies = (i for i in reversed(range(len(work))) if work[i].messages[0].role == "assistant")
    return next(replies, 0)
