"""Makes a transcript fit for one provider, whichever providers wrote it."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import (
    AssistantMessage,
    Media,
    Message,
    Text,
    ToolMessage,
    UserMessage,
)
from agentturn.contract.text_files import check_text_files, is_text_file, read_text_file
from agentturn.models.base import ModelError
from agentturn.models.wire.call_pairing import pairing_fault, with_paired_results

MessageBody = str | list[Text | Media]
"""A message's content. It is a list only when it holds media."""

PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"
"""What Gemini takes as the signature of a call that it did not make."""

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class AnsweredCall(NamedTuple):
    """A call with its result."""

    id: str
    name: str
    arguments: JsonObject
    result: MessageBody
    is_error: bool


class AnsweredReply(NamedTuple):
    message: AssistantMessage
    calls: list[AnsweredCall]


def request_entries(
    messages: Sequence[Message],
    accepts: Callable[[Media], bool],
    is_own: Callable[[AssistantMessage], bool] = lambda message: False,
    valid_id: re.Pattern[str] = PORTABLE_ID,
) -> Iterator[MessageBody | AnsweredReply]:
    """Each user message's content, and each reply with its results. Empty replies are left out.

    The model's own replies keep their call ids. Any other id is made to match `valid_id`.
    """
    if fault := pairing_fault(messages):
        advice = "Follow each reply with one result for each of its calls."
        raise ModelError(f"In this request, {fault}. {advice}", code="bad_request")
    ids = _CallIds(valid_id)
    for position, message in enumerate(messages):
        if isinstance(message, UserMessage):
            if position == len(messages) - 1 and not message.hidden:  # a follow-up is a result
                _check_new_input(message, accepts)
            body = _body(message, accepts)
            yield "(empty)" if isinstance(body, str) and (not body or body.isspace()) else body
        if not isinstance(message, AssistantMessage):
            continue
        calls = []
        _, *results = with_paired_results(
            list(messages[position : position + 1 + len(message.tool_calls)])
        )
        for call, result in zip(message.tool_calls, results, strict=True):
            assert isinstance(result, ToolMessage)
            body = _body(result, accepts)
            call_id = ids.keep(call.id) if is_own(message) else ids.take(call.id)
            calls.append(
                AnsweredCall(call_id, _name(call.name), call.arguments, body, result.is_error)
            )
        if calls or message.text.strip() or message.media:
            yield AnsweredReply(message, calls)


def text_of(body: MessageBody) -> str:
    if isinstance(body, str):
        return body
    texts = (part.text if isinstance(part, Text) else f"[{part.type} attached]" for part in body)
    return "\n".join(texts)


def attachments(calls: Sequence[AnsweredCall]) -> list[Text | Media]:
    """The media in results, as a user message for an API whose results hold only text."""
    parts: list[Text | Media] = []
    for call in calls:
        if isinstance(call.result, list):
            parts.append(Text(text=f"Attached to the result of {call.name}:"))
            parts += [part for part in call.result if isinstance(part, Media)]
    return parts


def as_url(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{media.data}"


def split_data_url(url: str) -> tuple[str, str]:
    """The media type and the base64 data."""
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return media_type, data


def text_with_notices(message: AssistantMessage) -> str:
    """A reply's text, and notices in place of its media, for a model that did not make them."""
    notices = [f"[You generated {_describe(part)}, which is not shown.]" for part in message.media]
    return "\n".join(filter(None, [message.text, *notices]))


class _CallIds:
    """Ids that are valid and unique in one request. Each depends only on the ids before it."""

    def __init__(self, valid: re.Pattern[str]) -> None:
        self._valid = valid
        self._taken: set[str] = set()
        self._tries: Counter[str] = Counter()

    def take(self, original: str) -> str:
        chosen = original
        while chosen in self._taken or not self._valid.fullmatch(chosen):
            self._tries[original] += 1
            seed = f"{self._tries[original]}:{original}".encode(errors="replace")
            chosen = hashlib.sha256(seed).hexdigest()[:9]  # the one shape that every API accepts
        return self.keep(chosen)

    def keep(self, call_id: str) -> str:
        self._taken.add(call_id)
        return call_id


def _name(name: str) -> str:
    """A valid tool name. A model can call one that its provider refuses in a later request."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)[:64]


def _body(message: Message, accepts: Callable[[Media], bool]) -> MessageBody:
    if isinstance(message.content, str):
        return message.content
    parts = [_readable_part(part, accepts) for part in message.content]
    parts = [part for part in parts if isinstance(part, Media) or part.text.strip()]
    return parts if any(isinstance(part, Media) for part in parts) else text_of(parts)


def _readable_part(part: Text | Media, accepts: Callable[[Media], bool]) -> Text | Media:
    if isinstance(part, Text):
        return part
    if is_text_file(part):
        try:
            return Text(text=f"File {part.name or '(unnamed)'}:\n{read_text_file(part)}")
        except AgentTurnError as error:
            return Text(text=f"[A file that you cannot read. {error}]")
    return part if accepts(part) else Text(text=f"[{_describe(part)}, which you cannot read]")


def _check_new_input(message: UserMessage, accepts: Callable[[Media], bool]) -> None:
    """New input that the model cannot read is an error. Older input is replaced by a notice."""
    try:
        check_text_files(message.parts)
    except AgentTurnError as error:
        raise ModelError(str(error), code="unsupported_content") from None
    for part in message.parts:
        if isinstance(part, Media) and not is_text_file(part) and not accepts(part):
            raise ModelError(
                f"This model's API does not take {_describe(part)}. "
                "Convert it, or use another model.",
                code="unsupported_content",
            )


def _describe(media: Media) -> str:
    return f"{media.media_type or media.type} content{' by URL' if media.url else ''}"
