"""The back office: an HTTP API and its pages. It needs the `console` extra."""

from agentturn.console.access import User
from agentturn.console.app import create_app
from agentturn.console.limits import Limits
from agentturn.console.server import serving

__all__ = ["Limits", "User", "create_app", "serving"]
