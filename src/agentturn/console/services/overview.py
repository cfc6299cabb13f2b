"""Where a turn stands, if the caller may see it."""

from urllib.parse import quote

from agentturn.console.responses import Overview
from agentturn.console.services.context import Console
from agentturn.contract.errors import AgentTurnError


async def overview(console: Console, turn_id: str) -> Overview:
    turns = console.turns
    found = Overview(**dict(await turns.overview(turn_id)))
    if found.parent_id and not console.user.staff:
        raise AgentTurnError(f"There is no turn {turn_id}.", code="not_found")
    found.waits_for_person = any(r.kind == "reply" and r.turn_id == turn_id for r in found.pending)
    if base := console.temporal_ui_url:
        namespace, workflow = (quote(part, safe="") for part in (turns.temporal.namespace, turn_id))
        found.temporal_url = f"{base.rstrip('/')}/namespaces/{namespace}/workflows/{workflow}"
    return found
