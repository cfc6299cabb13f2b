"""Where a search matched: a few words of a turn's input or ending, as they were written."""

from collections.abc import Iterator

from agentturn.journal.db import search_text
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, turns

_WORDS_BEFORE = 3
_CHARACTERS = 120


def of_turn(tx: Transaction, turn_id: str, text: str, staff: bool) -> str | None:
    """Around the first of the search's words that it has. `None` if only an id or name matched."""
    wanted = search_text.fold(text).split()
    for written in _searched(tx, turns.get(tx, turn_id), staff):
        words = written.split()
        for index, word in enumerate(map(search_text.fold, words)):
            if any(each in word for each in wanted):
                return _around(words, index)
    return None


def _searched(tx: Transaction, turn: turns.StoredTurn, staff: bool) -> Iterator[str]:
    question, result = entries.find(tx, turn.question), turn.setup.result
    if question and question.message and not getattr(question.message, "hidden", False):
        yield question.message.text[: search_text.MAX_CHARS]
    if result and (staff or result.status == "completed"):
        yield from search_text.values_in([result.output, result.reason, result.code])


def _around(words: list[str], index: int) -> str:
    start = max(index - _WORDS_BEFORE, 0)
    if len(" ".join(words[start:index])) > _CHARACTERS // 2:
        start = index
    text = " ".join(words[start:])
    return "…" * (start > 0) + text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS)
