"""Transcripts, read by following the links back from a head."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import select

from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_IDLE_SECONDS = 60


def load(
    tx: Transaction,
    head: Sequence[str],
    known: Mapping[str, Sequence[Entry]] | None = None,
    *,
    whole: bool = False,
    only_turn: int | None = None,
) -> list[Entry]:
    """The entries up to `head`, oldest first: what the latest cut kept, or else the `whole`.

    `known` has transcripts by their last link, and reading stops at the first of those it meets.
    """
    backwards: list[Entry] = []
    cut = None
    for group in _groups(tx, head, known or {}):
        for entry in reversed(group):
            if only_turn is not None and entry.turn != only_turn:
                return backwards[::-1]
            backwards.append(entry)
            cut = cut or (None if whole else entry.cut)
            if cut and entry.id == cut.start:
                if cut.question:
                    at_hand = next((e for e in group if e.id == cut.question), None)
                    backwards.append(at_hand or entries.get(tx, cut.question))
                return backwards[::-1]
    return backwards[::-1]


def newest_first(
    tx: Transaction, head: Sequence[str], known: Mapping[str, Sequence[Entry]]
) -> Iterator[Entry]:
    """It reads only as far as the caller goes, and no further than a `known` transcript does."""
    for group in _groups(tx, head, known):
        yield from reversed(group)


def _groups(
    tx: Transaction, head: Sequence[str], known: Mapping[str, Sequence[Entry]]
) -> Iterator[list[Entry]]:
    """Each link with the messages after it, newest first. A link that is missing was pruned."""
    fetched: dict[str, Entry] = {}
    ids, ahead = head, 0
    while ids:
        cached = known.get(ids[0])
        if cached and ids is not head and not entries.exists(tx, cached[0].id):
            cached = None  # kept from an earlier turn, and pruned since
        wanted = ids[1:] if cached else ids
        if missing := [i for i in wanted if i not in fetched]:
            fetched = {i: fetched[i] for i in wanted if i in fetched} | entries.many(tx, missing)
            if ahead and ids[0] in fetched and fetched[ids[0]].after:
                fetched |= entries.before(tx, fetched[ids[0]], ahead)
            ahead = min(ahead * 2 or 4, 1024)
        group = [*(cached or ()), *(fetched[i] for i in wanted if i in fetched)]
        yield group
        ids = group[0].after if group and not cached else []


class TranscriptCache(OrderedDict[str, Sequence[Entry]]):
    """The transcripts that this worker last used, by their last link.

    When it is full, it drops an idle transcript, or else the end of the largest. Dropping the
    least recently used would make turns that take steps in rotation miss every time.
    """

    def __init__(self, max_bytes: int, max_count: int) -> None:
        super().__init__()
        self._max_bytes, self._max_count = max_bytes, max_count
        self._sizes: dict[str, int] = {}
        self._used: dict[str, float] = {}
        self._bytes = 0

    def extend(self, transcript: Sequence[Entry], head: Sequence[str], link: Entry) -> None:
        """Keep the transcript that ends in `link`, in place of the one that it grew from."""
        self.forget(head[0])
        grown = [*transcript, link]
        for entry in grown:  # its start may be kept under an earlier link
            if entry.id in self:
                self.forget(entry.id)
        self._keep(grown, sum(map(_size, grown)), time.monotonic())
        while self._bytes > self._max_bytes or len(self) > self._max_count:
            oldest = min(self._used, key=self._used.__getitem__)
            if len(self) > self._max_count or time.monotonic() - self._used[oldest] > _IDLE_SECONDS:
                self.forget(oldest)
            else:
                self._shorten(max(self._sizes, key=self._sizes.__getitem__))

    def forget(self, link: str) -> None:
        self.pop(link, None)
        self._used.pop(link, None)
        self._bytes -= self._sizes.pop(link, 0)

    def _keep(self, transcript: Sequence[Entry], size: int, used: float) -> None:
        link = transcript[-1].id
        self.forget(link)
        self[link], self._sizes[link], self._used[link] = transcript, size, used
        self._bytes += size

    def _shorten(self, link: str) -> None:
        """By a twentieth at most, so that large transcripts share the loss."""
        kept, size, used = list(self[link]), self._sizes[link], self._used[link]
        self.forget(link)
        aim = max(self._max_bytes - self._bytes, size * 0.95)
        while (last := kept.pop()).cut is None:  # what a cut left is not an earlier link's whole
            size -= _size(last)
            if not kept or kept[-1].turn != last.turn:
                return
            if kept[-1].kind == "link" and size <= aim:
                self._keep(kept, size, used)
                return


def _size(entry: Entry) -> int:
    return entry.size + 1024


def results(transcript: Sequence[Entry]) -> dict[str, Entry]:
    """The results of calls, by the call's id. For a launched child, that is its turn's id."""
    return {e.message.call_id: e for e in transcript if e.message and e.message.role == "tool"}


def of_turn(tx: Transaction, turn: StoredTurn) -> list[Entry]:
    """A turn's own entries as far as it has come, whatever the window has cut."""
    if (link := entries.last_link(tx, turn)) is None:
        return []
    column = tables.entries.c
    since = select(column.id).where(column.turn == turn.key, column.key > link.key)
    head = [link.id, *tx.execute(since.where(column.kind == "message")).scalars()]
    return load(tx, head, whole=True, only_turn=turn.key)
