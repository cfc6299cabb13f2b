"""Finds a view that a provider accepts, after it has refused one without saying why.

Whatever it refused would otherwise stay in the view, and fail every later turn too.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal

from agentturn.activities.window.cut import Cutting, Size
from agentturn.activities.window.layout import Block, flattened, lay_out, with_note
from agentturn.activities.window.view import View
from agentturn.contract.messages import Media, Message
from agentturn.journal.turns.entries import Cut
from agentturn.log import log
from agentturn.models.base import ModelError, ModelReply

# These are tried in order. A tool may be named `make_image`, and a limit may be an API key's.
_ABOUT_A_TOOL = re.compile(
    r"invalid (json )?schema|\btools[.\[]\d|function_?declarations", re.IGNORECASE
)
_ABOUT_A_MESSAGE = re.compile(r"messages[./\[]\d|image|media", re.IGNORECASE)
_ABOUT_THE_SIZE = re.compile(r"\b(tokens|bytes|context (length|size|window))\b", re.IGNORECASE)
_ABOUT_THE_SETUP = re.compile(
    r"schema|response_format|api.?key|temperature"
    r"|(unsupported|unknown|unrecognized) (parameter|request argument)",
    re.IGNORECASE,
)
_SMALLER = (0.8, 0.15)  # token limits to try, as shares of the refused view


def may_be_the_view(error: ModelError) -> bool:
    if error.code == "content_blocked":
        return True
    message = str(error)
    if _ABOUT_A_TOOL.search(message):
        return False
    if _ABOUT_A_MESSAGE.search(message):  # some gateways answer 404 to an image
        return error.code in ("bad_request", "unknown_model")
    is_the_setup = _ABOUT_THE_SETUP.search(message) and not _ABOUT_THE_SIZE.search(message)
    return error.code == "bad_request" and not is_the_setup


async def find_accepted_view(
    view: View, refusal: ModelError, ask: Callable[[list[Message]], Awaitable[ModelReply]]
) -> tuple[View, Cutting | None, ModelReply]:
    """The first request that passes: the view that it is cut from, the cut, and the reply.

    The refused request goes again first, and needs no cut if it passes. If none does, this raises
    `refusal`.
    """
    is_blocked, whole = refusal.code == "content_blocked", view.messages()
    # What a filter blocks is left out for good, or each later turn would be flagged for it too.
    base = view if is_blocked else view.guessing()
    smaller = _distinct(base, _candidates(base, is_blocked=is_blocked), whole)
    first = list(islice(smaller, 1))
    if is_blocked and not first:
        raise refusal
    for cutting, messages in chain([(None, whole)], first, smaller):
        try:
            reply = await ask(messages)
        except ModelError as error:
            if error.retryable or error.code == "invalid_reply":
                raise
        else:
            if cutting:
                log.warning("left out what the provider refused", refusal=str(refusal))
            return base, cutting, reply
    raise refusal


def _distinct(
    view: View, candidates: Iterator[Cutting], refused: list[Message]
) -> Iterator[tuple[Cutting, list[Message]]]:
    """Each candidate with its messages, less those that would repeat a request."""
    seen = [refused]
    for cutting in candidates:
        messages = with_note(cutting.exchanges, cutting.cut, view.token_limit(cutting.cut))
        if messages not in seen:
            seen.append(messages)
            yield cutting, messages


def _candidates(view: View, *, is_blocked: bool) -> Iterator[Cutting]:
    """At most eight, from the one that loses least to the one that loses most."""
    last, exchanges = view.last, view.exchanges
    blocks = [block for exchange in exchanges for block in exchange]
    unseen = _since_last_reply(blocks)
    failed_turns = unseen[: -len(exchanges[-1])]
    latest_results = [block for block in unseen if block is not exchanges[-1][0]]

    def candidate(cut: Cut, max_tokens: float | None = None) -> Cutting:
        limit = None if max_tokens is None else max(int(max_tokens), 1)
        laid_out = lay_out(view.transcript, cut, view.window.max_result_tokens)
        cutting = Cutting(laid_out, cut, view.window, limit)
        if limit:
            cutting.shrink(refused=True)
        return cutting

    if is_blocked:  # the filter may rightly refuse this turn's own content, so keep that
        yield candidate(_withholding(last, failed_turns, "all"))
        return
    yield candidate(last)  # what passed in an earlier turn
    without_media = _withholding(last, _with_media(blocks), "media")
    yield candidate(_withholding(last, _with_media(unseen), "media"))
    yield candidate(without_media)
    yield candidate(_withholding(last, failed_turns, "all"))
    for share in _SMALLER:
        yield candidate(last, Size.of(flattened(exchanges)).tokens * share)
    yield candidate(_withholding(last, latest_results, "all"))
    yield candidate(_withholding(without_media, latest_results, "all"), 1)


def _since_last_reply(blocks: Sequence[Block]) -> Sequence[Block]:
    """The blocks with messages that the provider has never accepted."""
    for index in reversed(range(len(blocks))):
        first, *results = blocks[index].messages
        if first.role == "assistant" and not blocks[index].is_early_ending:
            return blocks[index if results else index + 1 :]
    return blocks


def _with_media(blocks: Sequence[Block]) -> list[Block]:
    return [b for b in blocks if any(isinstance(p, Media) for m in b.messages for p in m.parts)]


def _withholding(cut: Cut, blocks: Sequence[Block], what: Literal["media", "all"]) -> Cut:
    more = {block.entry.id: what for block in blocks}
    return cut.model_copy(update={"withheld": cut.withheld | more})
