"""The back office: an HTTP API and its pages. It needs the `console` extra."""

from agentturn.console.access import User
from agentturn.console.app import create_app
from agentturn.console.server import serving

__all__ = ["User", "create_app", "serving"]
