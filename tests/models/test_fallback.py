import asyncio

import pytest

from agentturn import Agent, Policy, Retry
from agentturn.events import TextDelta
from agentturn.models import Fallback, ModelError, XmlTools
from agentturn.testing import ScriptedModel, reply
from tests.models.provider import WEATHER, ask
from tests.support.site import events_of, until

DOWN = ModelError("Down", code="unavailable", retryable=True, retry_after=3)


async def test_the_primary_is_asked_first_every_time():
    model = Fallback(ScriptedModel(DOWN, "Primary"), "anthropic:no-key", ScriptedModel("Spare"))
    assert (await ask(model, deltas=(deltas := []))).message.text == "Spare"
    assert [delta.type for delta in deltas] == ["text_delta"]
    assert (await ask(model)).message.text == "Primary"


@pytest.mark.parametrize("wrap", [lambda model: model, XmlTools])
async def test_a_partial_stream_is_retracted(wrap):
    model = wrap(
        Fallback(ScriptedModel(reply("Half<tool_call ", error=DOWN)), ScriptedModel("All"))
    )
    result = await ask(model, tools=[WEATHER], deltas=(deltas := []))
    assert [delta.type for delta in deltas] == ["text_delta", "retracted", "text_delta"]
    assert deltas[-1].text == result.message.text == "All"


async def test_when_all_fail_the_error_names_each_and_may_be_retried():
    with pytest.raises(
        ModelError, match=r"(?s)openai:m: .*OPENAI_API_KEY.*scripted: Down"
    ) as caught:
        await ask(Fallback("openai:m", ScriptedModel(DOWN)))
    assert vars(caught.value) == vars(DOWN)


async def test_an_overflow_is_left_to_the_runtime():
    overflow = ModelError("Too long", code="context_overflow")
    with pytest.raises(ModelError) as caught:
        await ask(Fallback(ScriptedModel(overflow), ScriptedModel("Unused")))
    assert caught.value is overflow


def test_a_bad_name_is_refused_before_it_is_needed():
    with pytest.raises(ModelError, match="does not name a model"):
        Fallback("openai:m", "claude")


async def hang(request):
    request.on_delta and request.on_delta(TextDelta(text="Half"))
    await asyncio.Event().wait()


async def test_a_primary_that_hangs_leaves_the_backups_time(site):
    hung = [ScriptedModel(hang), ScriptedModel(ConnectionResetError()), ScriptedModel(hang)]
    policy = Policy(model_timeout_seconds=2, model_retry=Retry.none())
    agent = Agent(name="a", model=Fallback(*hung, ScriptedModel("Spare")), policy=policy)
    handle = await (await site.host(agent)).start(agent, "Hi", streaming=True)
    assert (await handle.result()).output == "Spare"
    shown = [e for e in await events_of(handle) if e.type in ("text_delta", "retracted")]
    assert (shown[-2].type, shown[-1].text) == ("retracted", "Spare")


@pytest.mark.parametrize("backup", [hang, DOWN])
async def test_a_primary_that_is_only_slow_may_still_answer(backup):
    spare = ScriptedModel(backup)

    async def slow(request):
        await until(lambda: spare.requests)
        return "Primary"

    result = await ask(Fallback(ScriptedModel(slow), spare), timeout=0.1, deltas=[])
    assert result.message.text == "Primary"
