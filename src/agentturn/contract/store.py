"""What the store holds, and what its two halves, `Store` and the journal, say to each other."""

from datetime import datetime
from typing import Any, NamedTuple

from agentturn.contract.base import Received
from agentturn.contract.limits import KB

MAX_KEY_CHARS = 255
MAX_STORED_BYTES = 256 * KB
RESERVED = "agentturn/"
"""What the runtime's own keys start with. No list shows them, and no case has them."""
NOTES = "notes/"
"""What the keys of the toolset `Notes` start with."""


class StoreRecord(Received):
    """One value of a scope's store."""

    scope: str
    """Whose it is."""
    key: str
    """The key that it is kept under."""
    value: Any
    """JSON data."""
    updated_at: datetime
    """When it was last written."""


class Stored(NamedTuple):
    """A value as it was read. A missing key has `None` for both."""

    value: Any = None
    version: bytes | None = None
    """Differs once the key holds another value."""
