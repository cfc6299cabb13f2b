"""Ready-made sources of tools. List one in an agent's `tools`.

They import only public names, so they also show how to write your own. Start with `notes.py`.
"""

from agentturn.toolsets.notes import Notes
from agentturn.toolsets.reminders import Reminders
from agentturn.toolsets.skills import Skills
from agentturn.toolsets.tool_search import ToolSearch

__all__ = ["Notes", "Reminders", "Skills", "ToolSearch"]
