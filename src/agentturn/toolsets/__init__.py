"""Ready-made sources of tools. List one in an agent's `tools`.

Each is one module that imports only public names, so it also shows how to write your own.
"""

from agentturn.toolsets.reminders import Reminders

__all__: list[str] = [
    "Reminders",
]
