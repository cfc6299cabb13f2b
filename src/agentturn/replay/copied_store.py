"""The store that a replayed turn reads: the copy in its case."""

from typing import NoReturn

from agentturn.agents.store import Backend, InMemory
from agentturn.cases.case import Case
from agentturn.contract.errors import AgentTurnError


class _NotCopied:
    async def read(self, *_: object, **__: object) -> NoReturn:
        raise AgentTurnError(
            "The scope's store was larger than 1 MB, so the case has no copy of it. Put the values "
            'that the turn reads under "store" in the case\'s file.',
            code="not_recorded",
        )

    scan = write = read


def store_of(case: Case) -> Backend:
    return _NotCopied() if case.store is None else InMemory(case.store)
