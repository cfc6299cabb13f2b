"""The package's log. It follows the application's structlog setup, or else goes to `logging`."""

import logging
from typing import Any

import structlog

# Left unconfigured, structlog would print to standard output, which belongs to the application.
_STANDARD = structlog.wrap_logger(
    logging.getLogger("agentturn"),
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        structlog.processors.KeyValueRenderer(key_order=["event"]),
    ],
    wrapper_class=structlog.stdlib.BoundLogger,
)


class _Log:
    def __getattr__(self, level: str) -> Any:
        is_configured = structlog.is_configured()
        return getattr(structlog.get_logger("agentturn") if is_configured else _STANDARD, level)


log = _Log()
