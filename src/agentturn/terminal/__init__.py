"""Turns at a terminal: shows them as they run, and asks for what they need."""

from agentturn.terminal.following import chat, follow
from agentturn.terminal.program import run_main

__all__ = ["chat", "follow", "run_main"]
