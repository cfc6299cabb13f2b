"""Transcripts, read by following the links back from a head."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

from agentturn.journal import entries
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction


def load(
    tx: Transaction,
    head: Sequence[str],
    known: Mapping[str, Sequence[Entry]] | None = None,
    *,
    whole: bool = False,
    only_turn: int | None = None,
) -> list[Entry]:
    """The entries up to `head`, oldest first: from the latest cut, unless the `whole` is wanted.

    `known` has transcripts by their last link, and reading stops at the first of those it meets.
    A link that is missing was pruned, so the transcript starts after it.
    """
    backwards: list[Entry] = []
    fetched: dict[str, Entry] = {}
    start, ids, ahead = None, list(head), 0
    while ids:
        cached = known.get(ids[0]) if known else None
        wanted = ids[1:] if cached else ids
        if missing := [i for i in wanted if i not in fetched]:
            fetched = {i: fetched[i] for i in wanted if i in fetched} | entries.many(tx, missing)
            if ahead and ids[0] in fetched:
                fetched |= entries.before(tx, fetched[ids[0]], ahead)
            ahead = min(ahead * 4 or 4, 1024)
        group = [*(cached or ()), *(fetched[i] for i in wanted if i in fetched)]
        for entry in reversed(group):
            if only_turn is not None and entry.turn != only_turn:
                return backwards[::-1]
            backwards.append(entry)
            if entry.cut and not whole:
                start = start or entry.cut.start
            if entry.id == start:
                return backwards[::-1]
        ids = group[0].after if group and not cached else []
    return backwards[::-1]


class TranscriptCache(OrderedDict[str, Sequence[Entry]]):
    """The transcripts that this worker last used, by their last link, bounded by bytes."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self._max_bytes = max_bytes
        self._sizes: dict[str, int] = {}
        self._bytes = 0

    def extend(self, transcript: Sequence[Entry], head: Sequence[str], link: Entry) -> None:
        """Keep the transcript that ends in `link`, in place of the one that it grew from."""
        self.forget(head[0])
        self.forget(link.id)
        self[link.id] = [*transcript, link]
        self._sizes[link.id] = sum(entry.size + 1024 for entry in self[link.id])
        self._bytes += self._sizes[link.id]
        while self._bytes > self._max_bytes:
            self.forget(next(iter(self)))

    def forget(self, link: str) -> None:
        self.pop(link, None)
        self._bytes -= self._sizes.pop(link, 0)
