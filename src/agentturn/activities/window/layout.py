"""Lays a transcript out as the model sees it under a given cut: valid, whatever it holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import is_
from typing import TypeAlias

from agentturn.activities.window.tokens import SMALLEST, clipped, tokens, within_result_limit
from agentturn.contract.messages import Media, Message, Text, ToolMessage, UserMessage
from agentturn.journal.turns.entries import Cut, Entry
from agentturn.models.wire.call_pairing import with_paired_results

_SUMMARY = "[A summary of earlier messages, which are no longer shown.]\n"
_GAP = "[Earlier steps of this turn are no longer shown.]"
_OPENER = "[The conversation begins.]"
_STALE = "[This output is no longer shown, because the tool has given newer ones.]"
_REFUSED = "[Left out, because the model's provider refused it: {}.]"


@dataclass(slots=True)
class Block:
    """Messages that stay or go together: a user's message, or a reply with its calls' results."""

    entry: Entry
    messages: list[Message]
    whole: list[Message] | None = None
    """The messages before clipping, if any was clipped."""

    def clipped(self, most: int | None, max_result_tokens: int | None) -> "Block":
        """It starts from the whole messages, so that a notice tells of all that is left out."""

        def shown(message: Message) -> Message:
            limited = within_result_limit(message, max_result_tokens)
            if most is None or tokens(limited) <= most:
                return limited
            return clipped(
                message, most if limited is message else min(most, max_result_tokens or 0)
            )

        whole = self.whole or self.messages
        messages = list(map(shown, whole))
        return Block(self.entry, messages, None if all(map(is_, messages, whole)) else whole)

    @property
    def is_early_ending(self) -> bool:
        """Whether it is the note that closes a turn which did not complete."""
        return self.entry.kind == "link" and self.entry.outcome is None


Exchange: TypeAlias = list[Block]
"""One turn of the conversation, from its question on."""


def latest_cut(transcript: Sequence[Entry]) -> Cut:
    return next((entry.cut for entry in reversed(transcript) if entry.cut), None) or Cut()


def lay_out(
    transcript: Sequence[Entry], cut: Cut, max_result_tokens: int | None = None
) -> list[Exchange]:
    exchanges: list[Exchange] = []
    stale = _stale(transcript)
    for block in _blocks(transcript, stale):
        if cut.withheld and (what := cut.withheld.get(block.entry.id)):
            block.messages = [_withheld(message, what) for message in block.messages]
        if cut.clipped or max_result_tokens:
            block = block.clipped(cut.clipped.get(block.entry.id), max_result_tokens)
        if block.entry.opens or not exchanges:
            if block.entry.id == cut.whole_from:
                exchanges = [compacted(exchange) for exchange in exchanges]
            exchanges.append([])
        exchanges[-1].append(block)
    return exchanges


def flattened(exchanges: Iterable[Exchange]) -> list[Message]:
    return [m for exchange in exchanges for block in exchange for m in block.messages]


def with_note(exchanges: Sequence[Exchange], cut: Cut, max_tokens: int | None) -> list[Message]:
    """The messages, with a note or a summary in place of those that were cut."""
    messages = flattened(exchanges)
    is_inside = exchanges[0][0].entry.id == cut.question
    if cut.summary:
        messages.insert(is_inside, summary_note(cut.summary, max_tokens))
    elif is_inside or messages[0].role != "user":
        messages.insert(is_inside, UserMessage(content=_GAP if is_inside else _OPENER, hidden=True))
    return messages


def summary_note(summary: str, max_tokens: int | None) -> Message:
    note = UserMessage(content=_SUMMARY + summary, hidden=True)
    return clipped(note, max(max_tokens // 3, SMALLEST)) if max_tokens else note


def compacted(exchange: Exchange) -> Exchange:
    """What the user said and the answer, if the turn used tools and came to an answer."""
    *work, last = exchange
    # A turn that ended early has no answer, so only its calls say what it did.
    has_answer = last.messages[-1].role == "assistant" and not last.is_early_ending
    if not has_answer or all(len(block.messages) == 1 for block in work):
        return exchange
    said = [b for b in work if isinstance(m := b.messages[0], UserMessage) and not m.hidden]
    return [*said, last]


def _withheld(message: Message, what: str) -> Message:
    if what == "all" and message.role != "assistant":
        return message.model_copy(update={"content": _REFUSED.format("this message")})
    if isinstance(message.content, str):
        return message
    parts = [
        Text(text=_REFUSED.format(f"the attachment {p.name or p.media_type or p.type}"))
        if isinstance(p, Media)
        else p
        for p in message.content
    ]
    return message.model_copy(update={"content": parts})


def _stale(transcript: Sequence[Entry]) -> set[str]:
    """Ephemeral outputs that newer ones have replaced. The model sees each at least once."""
    ephemeral = [entry for entry in transcript if entry.ephemeral and not entry.hidden_from_model]
    if not ephemeral:
        return set()
    since_reply = takewhile(
        lambda entry: not (entry.message and entry.message.role == "assistant"),
        reversed(transcript),
    )
    stale, seen = set(), Counter[str]()
    for entry in reversed(ephemeral):
        if isinstance(entry.message, ToolMessage):
            seen[entry.message.name] += 1
            if seen[entry.message.name] > (entry.ephemeral or 0):
                stale.add(entry.id)
    return stale - {entry.id for entry in since_reply}


def _blocks(transcript: Sequence[Entry], stale: set[str]) -> list[Block]:
    blocks: list[Block] = []
    for entry in transcript:
        if (message := entry.message) is None or entry.hidden_from_model:
            continue
        if message.role != "tool":
            blocks.append(Block(entry, [message]))
        elif blocks:
            if stale and entry.id in stale:
                message = message.model_copy(update={"content": _STALE})
            blocks[-1].messages.append(message)
    for block in blocks:
        block.messages = with_paired_results(block.messages)
    return blocks
