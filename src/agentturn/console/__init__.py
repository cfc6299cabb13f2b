"""The console: web pages where people follow turns and decide requests, and their HTTP API.

Start at `app.py`, which puts it together. `auth` says who is calling and what they may see,
`routes` has the API, and `services` does the work behind it. `agui` and `ai_sdk` are protocols for
chat pages, over the one way of running a turn in `front_ends`.
`static` has the pages, starting at `main.js`. It needs the `console` extra.
"""

from agentturn.console.app import create_app
from agentturn.console.auth.rate_limits import Limits
from agentturn.console.auth.user import User
from agentturn.console.server import serving

__all__ = ["Limits", "User", "create_app", "serving"]
