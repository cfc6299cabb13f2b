"""The results that a source of tools reads back, also after the window has left them out."""

from collections.abc import Collection, Sequence

from agentturn.contract.messages import ToolMessage
from agentturn.journal.turns.entries import Entry

_MOST_KEPT = 100
_MOST_CHARS = 2000  # every cut has a copy of each


def results_of(transcript: Sequence[Entry], tools: Collection[str]) -> list[ToolMessage]:
    """Those that the latest cut kept, and then those of the transcript."""
    messages = (entry.message for entry in transcript if not entry.hidden_from_model)
    found = [m for m in messages if isinstance(m, ToolMessage) and m.name in tools]
    found = [message for message in found if not message.is_error]
    return [m for m in _kept(transcript) if m.name in tools and m not in found] + found


def to_keep(transcript: Sequence[Entry], tools: Collection[str]) -> list[ToolMessage]:
    """For a new cut. What an earlier agent of the conversation kept stays too."""
    found = results_of(transcript, {*tools, *(message.name for message in _kept(transcript))})
    small = [m for m in found if isinstance(m.content, str) and len(m.content) <= _MOST_CHARS]
    return small[-_MOST_KEPT:]


def _kept(transcript: Sequence[Entry]) -> list[ToolMessage]:
    return next((entry.cut.results for entry in reversed(transcript) if entry.cut), [])
