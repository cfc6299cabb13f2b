"""Tells the journal and the turn's ancestors what it waits for."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event, event_body
from agentturn.contract.protocol import RECORD, REPORT_SIGNAL, Asking, Internal, RecordInput, Report
from agentturn.contract.turn import Usage
from agentturn.workflows import status
from agentturn.workflows.dispatch import Job, Stalled
from agentturn.workflows.turn import Turn


class Notices:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._events: list[JsonObject] = []
        self._batches = 0
        self._lock = asyncio.Lock()
        self._reported = self._news()

    def add(self, event: Event) -> None:
        self._events.append(event_body(event))

    async def publish(self) -> None:
        """The journal comes first, so that any request that can be seen can be found."""
        async with self._lock:
            if self._turn.state.turn:
                with suppress(Stalled):  # the turn is ending, and closing says the rest
                    await self._record()
                await self._report()
            status.show_details(self._turn)

    async def _record(self) -> None:
        turn, state = self._turn, self._turn.state
        askings = [] if turn.ending or state.final else list(state.askings().values())
        new = [_dated(a) for a in askings if a.request.request_id not in state.published]
        shown = state.shown if turn.ending else status.standing(turn, [a.request for a in askings])
        if not (new or self._events or shown != state.shown):
            return
        self._batches += 1
        events, self._events = self._events, []
        given = RecordInput(
            turn=state.turn,
            note=f"{turn.branch}.n{self._batches}",
            status=shown[0],
            reason=shown[1],
            changed=shown != state.shown,
            opened=new,
            events=events,
        )
        await turn.insist(
            Job(activity=RECORD, given=given, summary=f"Record: {shown[0]}"), Internal
        )
        if shown[0] != state.shown[0]:
            status.index(turn, shown[0])
        state.published += [asking.request.request_id for asking in new]
        state.shown = shown

    def _news(self) -> tuple[list[str], list[Usage]]:
        turn = self._turn
        below = [turn.reports[child].usage for child in turn.children if child in turn.reports]
        return [request.request_id for request in status.own_requests(turn)], below

    async def _report(self) -> None:
        turn = self._turn
        if (news := self._news()) != self._reported:
            self._reported = news
            pending, usage = status.own_requests(turn), status.spent(turn)
            await tell(turn.path[:-1], Report(path=turn.path, pending=pending, usage=usage))


def _dated(asking: Asking) -> Asking:
    if asking.expires_in and not asking.request.expires_at:
        expiry = workflow.now() + timedelta(seconds=asking.expires_in)
        asking.request = asking.request.model_copy(update={"expires_at": expiry})
    return asking


async def tell(turn_ids: Sequence[str], report: Report) -> None:
    await asyncio.gather(*(signal(turn_id, REPORT_SIGNAL, report.raw()) for turn_id in turn_ids))


async def signal(turn_id: str, name: str, *body: JsonObject | RawValue) -> None:
    with suppress(FailureError):  # it has ended, so it has no use for the news
        await workflow.get_external_workflow_handle(turn_id).signal(name, args=body)
