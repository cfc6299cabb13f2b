"""One adapter per provider API. An adapter's SDK is imported when the adapter is first named."""

from typing import TYPE_CHECKING

from agentturn.models.base import Model, ModelError, ModelReply, ModelRequest, ToolSpec
from agentturn.models.fallback import Fallback
from agentturn.models.react import ReAct
from agentturn.models.xml_tools import XmlTools

if TYPE_CHECKING:
    from agentturn.models.anthropic import Anthropic
    from agentturn.models.clouds.azure import AzureOpenAIChat, AzureOpenAIResponses
    from agentturn.models.clouds.bedrock import BedrockAnthropic
    from agentturn.models.clouds.vertex import VertexAnthropic, VertexGemini
    from agentturn.models.gemini import Gemini
    from agentturn.models.openai_chat import OpenAIChat
    from agentturn.models.openai_responses import OpenAIResponses
else:

    def __getattr__(name: str) -> type:
        from agentturn.models.resolve import adapter_class

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return adapter_class(name)


__all__ = [
    "Anthropic",
    "AzureOpenAIChat",
    "AzureOpenAIResponses",
    "BedrockAnthropic",
    "Fallback",
    "Gemini",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "OpenAIChat",
    "OpenAIResponses",
    "ReAct",
    "ToolSpec",
    "VertexAnthropic",
    "VertexGemini",
    "XmlTools",
]
