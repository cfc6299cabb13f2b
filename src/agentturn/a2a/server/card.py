"""An agent's card, from what its worker has announced."""

from collections.abc import Iterable

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol
from google.protobuf.json_format import MessageToDict

from agentturn.a2a.parts import JSON
from agentturn.console.services.context import Console
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError

_MEDIA_TYPES = {"text": "text/plain", "image": "image/*", "audio": "audio/*", "file": "*/*"}


async def card_of(console: Console, name: str, url: str) -> JsonObject:
    versions = [agent for agent in await console.turns.agents() if agent.name == name]
    if not versions:
        raise AgentTurnError(f"There is no agent {name}.", code="not_found")
    agent = versions[-1]
    description = agent.description or f"The agent {name}."
    interface = a2a.AgentInterface(
        url=url, protocol_binding=TransportProtocol.JSONRPC, protocol_version=PROTOCOL_VERSION_1_0
    )
    skills = [
        a2a.AgentSkill(id=f"{name}-{number}", name=skill, description=skill, tags=[name])
        for number, skill in enumerate(agent.skills, 1)
    ]
    whole = a2a.AgentSkill(id=name, name=name, description=description, tags=[name])
    card = a2a.AgentCard(
        name=name,
        description=description,
        version=agent.version,
        supported_interfaces=[interface],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=_media_types([*agent.input_modes, JSON]),
        default_output_modes=_media_types([JSON] if agent.has_output_type else agent.output_modes),
        skills=skills or [whole],
    )
    if console.access.mode == "tokens":  # how an application's own sign-in works is not known
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return MessageToDict(card)


def _media_types(modes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(_MEDIA_TYPES.get(mode, mode) for mode in modes))
