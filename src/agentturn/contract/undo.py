"""What a caller reads about the undoing of a turn's calls."""

from typing import Literal

from agentturn.contract.base import OneOf, Received

UndoOutcome = Literal["undone", "skipped", "unknown"]


class Undo(Received):
    """What became of a call that was to be undone."""

    tool: str
    call_id: str
    outcome: OneOf[UndoOutcome]
    """`skipped` by a person, or left alone because it is `unknown` whether the call took effect."""


class UndoProgress(Received):
    done: int = 0
    """Calls that are undone or skipped, those of descendants included."""
    total: int = 0
