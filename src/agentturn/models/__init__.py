"""One adapter per provider API. An adapter's SDK is imported when the adapter is first named."""

from agentturn.models.base import Model, ModelError, ModelReply, ModelRequest, ToolSpec
from agentturn.models.resolve import configured, resolve_model

__all__ = [
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "ToolSpec",
    "configured",
    "resolve_model",
]
