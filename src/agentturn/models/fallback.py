"""Tries other models when one fails."""

from dataclasses import replace

from agentturn.contract.events import Delta, Retracted
from agentturn.log import log
from agentturn.models.base import Model, ModelError, ModelReply, ModelRequest
from agentturn.models.resolve import load_model, name_of
from agentturn.redaction import redact


class Fallback(Model):
    """Asks each model in order until one replies. Every attempt begins again with `primary`."""

    def __init__(self, primary: str | Model, *others: str | Model) -> None:
        self._models = (primary, *others)
        self.name = " or ".join(map(name_of, self._models))

    async def reply(self, request: ModelRequest) -> ModelReply:
        errors: list[ModelError] = []
        for model in self._models:
            try:
                reply = await _attempt(model, request)
                return replace(reply, model=reply.model or name_of(model))
            except ModelError as error:
                if error.code in ("context_overflow", "invalid_reply"):  # the runtime mends these
                    raise
                log.warning("model failed", model=name_of(model), error=redact(str(error)))
                errors.append(error)
        passing = [error for error in errors if error.retryable]
        soonest = min(passing, key=lambda error: error.retry_after or 0, default=errors[0])
        failures = (f"{name_of(m)}: {e}" for m, e in zip(self._models, errors, strict=True))
        raise ModelError(
            redact("\n".join(("Every model failed.", *failures))),
            code=soonest.code,
            retryable=soonest.retryable,
            retry_after=soonest.retry_after,
        )


async def _attempt(model: str | Model, request: ModelRequest) -> ModelReply:
    loaded = await load_model(model)
    if (forward := request.on_delta) is None:
        return await loaded.reply(request)
    shown = False

    def on_delta(delta: Delta) -> None:
        nonlocal shown
        shown = not isinstance(delta, Retracted)
        forward(delta)

    try:
        return await loaded.reply(replace(request, on_delta=on_delta))
    except ModelError:
        if shown:
            forward(Retracted())
        raise
