"""Turns at a terminal: shows them as they run, and asks for what they need.

Start with `following.py`. It shows events through `progress.py`, and puts requests to the person
through `prompts.py`. `news.py` has what comes to a chat between its turns. `screen.py` writes,
`keyboard.py` reads, and `program.py` ends the process.
"""

from agentturn.terminal.following import chat, follow
from agentturn.terminal.program import run_main

__all__ = ["chat", "follow", "run_main"]
