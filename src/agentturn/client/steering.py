"""Sends a message to a turn that is under way."""

from contextlib import suppress

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json
from temporalio.client import Client

from agentturn.client.decisions import update
from agentturn.client.errors import explained
from agentturn.client.files import Attachments, is_too_large
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.scoped_temporal import scope_of
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import raw_object
from agentturn.contract.limits import KB, MAX_COMMAND_BYTES
from agentturn.contract.requests import DecisionOutcome, malformed, refused
from agentturn.contract.start import UPLOAD_IT, as_content
from agentturn.contract.steering import Send
from agentturn.journal.turns import sent_messages
from agentturn.retrying import retry_if_busy
from agentturn.workflow_status import status_of


async def send(
    temporal: Client, journal: ScopedJournal, turn_id: str, fields: JsonObject
) -> DecisionOutcome:
    try:
        message = Send.model_validate(fields | {"input": as_content(fields["input"])})
        body = message.model_dump(mode="json", exclude_none=True)
        if is_too_large(body, MAX_COMMAND_BYTES):
            await _store_files(temporal, journal, turn_id, body)
        _check_size(body)
    except (ValidationError, PydanticSerializationError, ValueError) as error:
        return malformed(error)
    outcome = await _deliver(temporal, turn_id, body)
    if outcome.code in ("turn_ended", "rate_limited"):  # an earlier try may have got through
        key = ids.sent_message(message.by, message.command_id)
        with suppress(AgentTurnError):  # sending needs no journal
            if await journal.read(sent_messages.has, turn_id, key):
                return DecisionOutcome(outcome="accepted", decided_by=message.by)
    return outcome


def _check_size(body: JsonObject) -> None:
    if len(to_json(body)) > MAX_COMMAND_BYTES:
        raise ValueError(f"it is larger than {MAX_COMMAND_BYTES // KB} KB. {UPLOAD_IT}")


async def _store_files(
    temporal: Client, journal: ScopedJournal, turn_id: str, body: JsonObject
) -> None:
    """In the turn's scope, which only Temporal knows until a worker has opened the turn."""
    with explained(turn_id):
        files = Attachments(await scope_of(temporal, turn_id))
    try:
        files.move_out(body)
    except AgentTurnError as error:
        raise ValueError(str(error)) from None
    _check_size(body)
    await files.store(temporal, journal)


async def _deliver(temporal: Client, turn_id: str, body: JsonObject) -> DecisionOutcome:
    workflow = temporal.get_workflow_handle(turn_id)
    try:
        with explained(turn_id):
            if outcome := await update(workflow, "send", body):
                return outcome
            # No worker answered. If the update arrives too, the shared command_id counts once.
            await retry_if_busy(lambda: workflow.signal("send", raw_object(body)))
    except AgentTurnError as error:
        if error.code not in ("turn_ended", "not_found"):
            raise
        with explained(turn_id):
            await status_of(temporal, turn_id)  # raises if there is no such turn
        return refused("turn_ended", "The turn has ended. Start a new one.")
    return DecisionOutcome(outcome="queued", reason="No worker answered. The next one will.")
