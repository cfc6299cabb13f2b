"""Finds the model that middleware has named in a request."""

import copy
from contextlib import suppress

from agentturn.contract.errors import AgentTurnError
from agentturn.models.base import Model, ModelError
from agentturn.models.resolve import load_model, name_of


async def switch_model(planned: str | Model | None, wanted: str | Model) -> Model:
    """Another model of the planned one's provider keeps its address, key and options."""
    from agentturn.models.adapter import Adapter  # here, because importing httpx2 is slow

    current = None
    with suppress(AgentTurnError):  # the planned model need not be configured
        current = await load_model(planned)
    if isinstance(wanted, str) and isinstance(current, Adapter):
        provider = current.name.partition(":")[0]
        try:
            name = name_of(wanted)
        except ModelError:
            name = f"{provider}:{wanted.strip()}"
        if name.startswith(f"{provider}:"):
            other = copy.copy(current)
            other.name, other.model = name, name.partition(":")[2]
            return other
    return await load_model(wanted)
