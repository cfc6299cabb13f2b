"""Counts the workers that died while running a call, so that a tool cannot kill them for ever.

Each run leaves an entry as it begins, and a worker that lets go of the call adds another. A run
with neither that nor an outcome died with its worker, as did all the other calls there. So a call
that has seen two deaths runs apart from the others, and only a death there convicts it.
"""

from dataclasses import dataclass
from itertools import count

from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallInput
from agentturn.journal import entries
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

APART_AFTER = 2
_MOST = 5  # however many other calls were running


@dataclass(frozen=True)
class Deaths:
    count: int
    is_to_blame: bool
    next_run: str


def read(tx: Transaction, params: CallInput) -> Deaths:
    deaths, was_alone = 0, False
    for number in count():
        run = ids.tool_run(params.result_id, params.retries, len(params.answers), number)
        if (began := entries.find(tx, run)) is None:
            break
        if not entries.find(tx, ids.part(run, "left")):
            deaths += 1
            was_alone = bool(began.value) and not entries.find(tx, ids.part(run, "shared"))
    return Deaths(deaths, was_alone or deaths >= _MOST, run)


def note_start(tx: Transaction, turn: StoredTurn, deaths: Deaths, *, is_apart: bool) -> None:
    entries.add(tx, turn, Entry(id=deaths.next_run, kind="value", value=is_apart or None))


def note(tx: Transaction, turn: StoredTurn, run: str, what: ids.Part) -> None:
    entries.add_missing(tx, turn, Entry(id=ids.part(run, what), kind="value"))
