"""Serves agents over A2A. A context is a conversation, and a task is a turn.

The SDK reads and writes the protocol, and `handler.py` carries out each method. Nothing is kept
here, so any console can answer for any task. `console/routes/a2a.py` imports this at first use.
"""

from agentturn.a2a.server.card import card_of
from agentturn.a2a.server.endpoint import answer, malformed

__all__ = ["answer", "card_of", "malformed"]
