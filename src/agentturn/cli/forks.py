"""`fork`: start a turn from a copy of another, and follow it."""

from dataclasses import dataclass

from agentturn.cli.scope import connect
from agentturn.cli.starting import see_through
from agentturn.contract.start import StartOptions
from agentturn.terminal.program import Ending


@dataclass(frozen=True)
class Fork:
    turn_id: str
    step: int | None
    text: str | None
    agent: str | None
    version: str | None
    conversation_id: str | None
    by: str | None
    fork_id: str | None


async def fork(wanted: Fork, *, detach: bool, ask: bool, as_json: bool) -> Ending:
    options = StartOptions(
        conversation_id=wanted.conversation_id, started_by=wanted.by, streaming=not as_json
    )
    if wanted.version is not None:
        options["version"] = wanted.version
    async with connect() as turns:
        turn = await turns.fork(
            wanted.turn_id,
            wanted.step,
            wanted.text,
            wanted.agent,
            fork_id=wanted.fork_id,
            **options,
        )
        return await see_through(turns, turn, detach=detach, ask=ask, by=wanted.by, as_json=as_json)
