"""Google's Gemini API, through `generate_content`."""

import json
import re
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types
from pydantic import ValidationError

from agentturn.contract.base import JsonObject, explain
from agentturn.contract.messages import Media, Text
from agentturn.models.adapter import Adapter, with_options
from agentturn.models.base import ModelRequest
from agentturn.models.draft import Draft, Finish, Kind, recall
from agentturn.models.errors import failure, refusal, unknown_finish
from agentturn.models.providers import GOOGLE, Endpoint
from agentturn.models.schemas import instructions_with_schema
from agentturn.models.transcript import UNSIGNED, Body, Step, attachments, text_of, walk

_BLOCKS = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "MODEL_ARMOR")
_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "truncated"),
    **dict.fromkeys((*_BLOCKS, "LANGUAGE"), "blocked"),
}
_FAULTS = {
    "MALFORMED_FUNCTION_CALL": "invalid_reply",
    "MALFORMED_RESPONSE": "invalid_reply",
    "UNEXPECTED_TOOL_CALL": "invalid_reply",
    "TOO_MANY_TOOL_CALLS": "invalid_reply",
    "MISSING_THOUGHT_SIGNATURE": "stale_reasoning",
}


class Gemini(Adapter):
    """A Gemini model. Needs the `google` extra."""

    _prefix = "google"
    _provider = GOOGLE

    @staticmethod
    def _connect(endpoint: Endpoint, pool: httpx2.AsyncClient) -> genai.Client:
        options = types.HttpOptions(base_url=endpoint.url, httpx_async_client=pool)
        return genai.Client(vertexai=False, api_key=endpoint.key, http_options=options)

    async def _exchange(self, client: Any, request: ModelRequest, draft: Draft) -> None:
        # The real contents go in `extra_body`, which spares them the SDK's slow conversion.
        arguments = {"model": self.model, "contents": "-", "config": self._config(request)}
        try:
            if request.on_delta is None:
                _read(await client.aio.models.generate_content(**arguments), draft)
            else:
                stream = await client.aio.models.generate_content_stream(**arguments)
                async with aclosing(stream):
                    async for chunk in stream:
                        _read(chunk, draft)
        except errors.APIError as error:
            headers = getattr(error.response, "headers", None)
            raise refusal(error.details, error.code or 200, headers) from None

    def _config(self, request: ModelRequest) -> types.GenerateContentConfig:
        declarations = [
            {"name": t.name, "description": t.description, "parameters_json_schema": t.parameters}
            for t in request.tools
        ]
        config: JsonObject = {
            "tools": [{"function_declarations": declarations}] if declarations else [],
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,
            "http_options": {
                "headers": self._headers,
                "timeout": int(self._timeout * 1000),
                "extra_body": {"contents": self._contents(request)},
            },
        }
        if self._enforces(request):
            config["system_instruction"] = request.instructions or None
            config["response_mime_type"] = "application/json"
            config["response_json_schema"] = request.output_schema
        else:
            config["system_instruction"] = instructions_with_schema(request) or None
        options = dict(request.options)
        if "max_tokens" in options:
            options["max_output_tokens"] = options.pop("max_tokens")
        try:
            return types.GenerateContentConfig.model_validate(with_options(config, options))
        except ValidationError as error:
            message = f"Gemini does not take these model options. {explain(error)}"
            raise failure(message, "bad_request") from None

    def _enforces(self, request: ModelRequest) -> bool:
        if not request.output_schema or (request.tools and re.search(r"gemini-[12]\.", self.model)):
            return False
        return not re.search(r'"(pattern|const)":', json.dumps(request.output_schema))

    def _contents(self, request: ModelRequest) -> list[JsonObject]:
        contents: list[JsonObject] = []
        for entry in walk(request.messages, lambda media: True):
            if not isinstance(entry, Step):
                contents.append(_user(entry))
                continue
            for content in self._step(entry):
                if contents and content["role"] == contents[-1]["role"] == "model":
                    contents[-1]["parts"] += content["parts"]  # a call must follow a user's turn
                else:
                    contents.append(content)
        return contents

    def _step(self, step: Step) -> Iterator[JsonObject]:
        parts: list[JsonObject] = []
        results: list[JsonObject] = []
        for kind, text, extra in recall(step.message, self._prefix, self.model):
            if kind == "call":
                call = step.calls[len(results)]
                head = {"name": call.name} | ({"id": call.id} if "id" in extra else {})
                signature = extra.get("thoughtSignature", None if results else UNSIGNED)
                signed = {"thoughtSignature": signature} if signature else {}
                parts.append({"functionCall": {**head, "args": call.arguments}, **signed})
                response = {"error" if call.is_error else "output": text_of(call.result)}
                results.append({"functionResponse": {**head, "response": response}})
            elif kind == "text":
                parts.append({"text": text, **extra})
            elif extra:
                parts.append(extra if kind == "other" else {"text": text, "thought": True, **extra})
        yield {"role": "model", "parts": parts}
        if results:
            yield {"role": "user", "parts": results}
        if media := attachments(step.calls):
            yield _user(media)


def _user(body: Body) -> JsonObject:
    parts = [{"text": body}] if isinstance(body, str) else list(map(_part, body))
    return {"role": "user", "parts": parts}


def _part(part: Text | Media) -> JsonObject:
    if isinstance(part, Text):
        return {"text": part.text}
    kind = {"mimeType": part.media_type} if part.media_type else {}
    if part.url:
        return {"fileData": {**kind, "fileUri": part.url}}
    return {"inlineData": {**kind, "data": part.data}}


def _read(response: types.GenerateContentResponse, draft: Draft) -> None:
    body = response.model_dump(mode="json", by_alias=True, exclude_none=True)
    if usage := body.get("usageMetadata"):
        draft.input_tokens = usage.get("promptTokenCount", 0)
        draft.output_tokens = usage.get("candidatesTokenCount", 0)
        draft.output_tokens += usage.get("thoughtsTokenCount", 0)
        draft.cached_tokens = usage.get("cachedContentTokenCount", 0)
    if body.get("promptFeedback", {}).get("blockReason"):
        draft.finish = "blocked"
    for candidate in body.get("candidates", ()):
        if candidate.get("index"):
            continue
        for part in candidate.get("content", {}).get("parts", ()):
            _add(part, draft)
        reason = candidate.get("finishReason", "").removeprefix("IMAGE_")
        if reason in _FAULTS:
            detail = candidate.get("finishMessage", "")
            raise failure(f"Gemini refused the reply: {reason}. {detail}".strip(), _FAULTS[reason])
        if reason and reason not in _FINISHES:
            raise unknown_finish(reason)
        draft.finish = _FINISHES.get(reason, draft.finish)


def _add(part: JsonObject, draft: Draft) -> None:
    signed = {"thoughtSignature": part["thoughtSignature"]} if "thoughtSignature" in part else {}
    if call := part.get("functionCall"):
        piece = draft.open("call", signed | ({"id": True} if call.get("id") else {}))
        piece.id, piece.name = call.get("id", ""), call.get("name", "")
        draft.write(piece, json.dumps(call.get("args", {})))
    elif "text" not in part:
        if part:
            draft.open("other", part)
    elif part["text"] or signed:
        kind: Kind = "reasoning" if part.get("thought") else "text"
        last = draft.pieces[-1] if draft.pieces else None
        # A signature must stay on the very part that carried it.
        if last is None or last.kind != kind or last.extra or signed:
            last = draft.open(kind, signed)
        draft.write(last, part["text"])
