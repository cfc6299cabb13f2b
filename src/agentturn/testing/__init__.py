"""A scripted model for tests, in process or over HTTP."""

from agentturn.testing.scripted import ScriptedModel, call, reply
from agentturn.testing.server import serve

__all__ = ["ScriptedModel", "call", "reply", "serve"]
