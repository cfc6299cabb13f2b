"""Lists the turns that a restore of Temporal or the journal has affected, and settles them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentturn.client.errors import explained
from agentturn.client.handle import TurnHandle
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.internal import ids
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.internal.names import RECOVER_SIGNAL
from agentturn.contract.recovery import AffectedTurn, Disagreement
from agentturn.journal import pairing
from agentturn.journal.journal import Journal
from agentturn.journal.recovery import candidates, record
from agentturn.journal.recovery.calls import calls_of
from agentturn.journal.recovery.survey import Survey, stop_descendants, survey
from agentturn.journal.turns import abandoned
from agentturn.retrying import retry_if_busy

_AT_ONCE = 8


@dataclass(frozen=True)
class _Diagnosis:
    """What is wrong with a turn, what settling it will do, and the function that does so."""

    problem: Disagreement
    remedy: str
    settle: Callable[[Survey], Awaitable[object]]


class Recovery:
    def __init__(self, temporal: Client, journal: ScopedJournal, whole: Journal) -> None:
        self._temporal, self._journal, self._whole = temporal, journal, whole
        self._at_once = asyncio.Semaphore(_AT_ONCE)

    async def run(self, task_queue: str, only: Collection[str], settle: bool) -> list[AffectedTurn]:
        with explained():
            await pairing.check_paired(self._whole, self._temporal)
            queues = await pairing.task_queues(self._whole, self._temporal, task_queue)
            wanted = only or await candidates.roots(self._whole, self._temporal, queues)
            affected = filter(None, await asyncio.gather(*map(self._examine, set(wanted))))
            # Oldest first, so that each conversation gets its turns back in order.
            found = sorted(affected, key=lambda item: item[0].started_at)
            for turn, settling in found if settle else ():
                await self._settle(turn.turn_id, settling)
        return [turn for turn, _ in found]

    async def _settle(self, turn_id: str, settling: Callable[[], Awaitable[object]]) -> None:
        try:
            await settling()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if again := await self._examine(turn_id):  # its workflow has closed meanwhile
                await again[1]()

    async def _examine(
        self, turn_id: str
    ) -> tuple[AffectedTurn, Callable[[], Awaitable[object]]] | None:
        async with self._at_once:
            found = await retry_if_busy(partial(survey, self._whole, self._temporal, turn_id))
            if not (found.turn or found.status):
                return None
            if (case := await self._diagnose(found)) is None:
                return None
            calls = await self._whole.read(calls_of, found)
        first = found.runs[0] if found.runs else None
        facts = found.turn or ReadableStart.model_validate(first and (first.state or first.input))
        turn = AffectedTurn(
            turn_id=turn_id,
            agent=facts.agent,
            scope=facts.scope,
            conversation_id=facts.conversation_id,
            started_at=found.started_at,
            problem=case.problem,
            remedy=case.remedy,
            calls=[call.public for call in calls if not call.is_recorded],
            is_complete=all(member.is_complete for member in found.family()),
        )
        return turn, partial(case.settle, found)

    async def _diagnose(self, found: Survey) -> _Diagnosis | None:
        family, is_open = list(found.family()), bool(found.status and found.status.is_open)
        if found.is_settled or found.is_child or (found.turn and found.turn.parent_id):
            return None
        if not found.turn and not await self._whole.read(
            candidates.was_lost, found, self._whole.id
        ):
            return None
        if not found.status and found.is_open_in_journal:
            return _Diagnosis(
                "workflow_missing", "It ends as terminated. Fork it to go on.", self._end_missing
            )
        if any(member.is_behind for member in family):
            if not is_open:
                return _Diagnosis(
                    "journal_behind", "Its calls and its ending are recorded.", self._end
                )
            remedy = "If it can go on, a person is first asked about each call. If not, it ends."
            return _Diagnosis("journal_behind", remedy, self._reopen)
        is_lost = any(member.is_open_in_journal and not member.status for member in family)
        if is_open and (is_lost or any(member.is_ahead for member in family)):
            remedy = (
                "Its workflow goes on from the journal's last step, or ends as the journal says."
            )
            return _Diagnosis("temporal_behind", remedy, self._reopen)
        if any(member.has_lost_decision for member in family):
            return _Diagnosis(
                "temporal_behind", "It takes the decisions that the journal has.", self._resume
            )
        return None

    async def _reopen(self, found: Survey) -> None:
        """The workflow continues as new, and `activities/lifecycle/recover.py` does the rest."""
        body = []
        if not found.turn:
            await self._whole.write(record.create, found)
            body = [] if record.start_of(found) else [record.INPUT_LOST.raw()]
        await self._temporal.get_workflow_handle(found.turn_id).signal(RECOVER_SIGNAL, args=body)

    async def _end(self, found: Survey) -> None:
        assert found.status
        result = await TurnHandle(self._temporal, self._journal, found.turn_id, None)._result()
        await stop_descendants(self._temporal, found)
        step_id = ids.step(f"{found.status.description.run_id} recovered", 1)
        await self._whole.write(record.end, found, step_id, result)

    async def _end_missing(self, found: Survey) -> None:
        await stop_descendants(self._temporal, found)
        for member in found.family():
            await abandoned.end_if_abandoned(self._whole, self._temporal, member.turn_id)

    async def _resume(self, found: Survey) -> None:
        for member in found.family():
            if member.has_lost_decision:
                await self._temporal.get_workflow_handle(member.turn_id).signal("resume")
