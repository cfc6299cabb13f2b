"""The scripted model, in process and over HTTP."""

import openai
import pytest

from agentturn.contract.messages import AssistantMessage, Media, Text, ToolCall, UserMessage
from agentturn.models import ModelError, OpenAIChat, OpenAIResponses
from agentturn.models.resolve import resolve_model
from agentturn.testing import ScriptedModel, call, reply, serve
from tests.models.provider import QUESTION, SCHEMA, WEATHER, answered, ask, joined

over_http = pytest.mark.parametrize("adapter", [OpenAIChat, OpenAIResponses])
streamed_and_not = pytest.mark.parametrize("streams", [False, True])


async def test_each_kind_of_reply():
    async def later(request):
        return request.messages[-1].text

    calls = [call("a", tool="x"), call("a")]
    with ScriptedModel("Hi", calls, later, lambda _: call("b"), KeyError("boom")) as model:
        first = await ask(model)
        assert (first.message.text, first.input_tokens, first.output_tokens) == ("Hi", 10, 5)
        one, two = (await ask(model)).message.tool_calls
        assert one.arguments == {"tool": "x"}
        assert one.id != two.id
        assert (await ask(model)).message.text == "Weather?"
        assert (await ask(model)).message.tool_calls[0].name == "b"
        with pytest.raises(KeyError):
            await ask(model)
    assert len(model.requests) == 5


def test_an_unused_reply_fails_the_test():
    with pytest.raises(AssertionError, match="unused: 1"), ScriptedModel("Hi"):
        pass


def test_a_reply_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="not 42"):
        ScriptedModel(42)


async def test_an_unexpected_call_fails_the_turn_and_the_test():
    model = ScriptedModel()
    with pytest.raises(ModelError, match="no reply left") as caught:
        await ask(model)
    assert not caught.value.retryable
    with pytest.raises(AssertionError, match="Weather"):
        model.verify()


CALL, RESULT = answered(AssistantMessage(tool_calls=[ToolCall(id="a", name="f")]))


@pytest.mark.parametrize(
    "messages",
    [
        [QUESTION, CALL],
        [QUESTION, RESULT],
        [QUESTION, CALL, QUESTION, RESULT],
        [QUESTION, CALL, RESULT, RESULT],
        [CALL, RESULT],
    ],
)
async def test_an_invalid_request_is_refused(messages):
    model = ScriptedModel.answering(lambda _: "Hi")
    with pytest.raises(ModelError, match="would refuse"):
        await ask(model, *messages)
    with pytest.raises(AssertionError):
        model.verify()


@over_http
@streamed_and_not
async def test_a_tool_loop_over_http(adapter, streams):
    calls = [call("weather", city="Oslo"), call("weather", city="Bern")]
    script = reply(chunks=["Look", "ing"], reasoning="Hm", calls=calls, cached_tokens=3)
    question = UserMessage(content=[Text(text="This?"), Media.from_bytes(b"x", "image/png")])
    deltas = [] if streams else None
    with ScriptedModel(script, reply("Su", finish="truncated")) as model, serve(model) as server:
        client = adapter("gpt-6", base_url=server.base_url)
        first = await ask(client, question, deltas=deltas, tools=[WEATHER], instructions="Hi")
        history = [question, *answered(first.message)]
        second = await ask(client, *history, deltas=deltas, output_schema=SCHEMA)

    assert (first.message.text, first.message.reasoning) == ("Looking", "Hm")
    assert [c.arguments for c in first.message.tool_calls] == [c.arguments for c in calls]
    assert (first.input_tokens, first.output_tokens, first.cached_tokens) == (10, 5, 3)
    assert second.finish == "truncated"
    assert (model.requests[0].instructions, model.requests[0].tools) == ("Hi", [WEATHER])
    assert model.requests[1].output_schema["properties"] == SCHEMA["properties"]
    bare = first.message.model_copy(update={"reasoning": None, "native": None})
    assert model.requests[1].messages == [question, *answered(bare)]
    if streams:
        assert [d.text for d in deltas if d.type == "text_delta"] == ["Look", "ing", "Su"]


@over_http
@streamed_and_not
@pytest.mark.parametrize(
    "error",
    [
        ModelError("Slow down", code="rate_limited", retryable=True, retry_after=1.5),
        ModelError("Down", code="unavailable", retryable=True),
        ModelError("Too long", code="context_overflow"),
        ModelError("Bad call", code="invalid_reply"),
        ModelError("No credit", code="quota_exceeded"),
        ModelError("Never", code="bad_request"),
    ],
    ids=lambda error: error.code,
)
async def test_an_error_keeps_its_class_over_http(adapter, streams, error):
    with (
        serve(ScriptedModel(error)) as server,
        pytest.raises(ModelError, match=str(error)) as caught,
    ):
        await ask(adapter("m", base_url=server.base_url), deltas=[] if streams else None)
    assert vars(caught.value) == vars(error)


@over_http
@pytest.mark.parametrize("retryable", [True, False])
async def test_an_error_after_chunks_breaks_the_stream(adapter, retryable):
    script = reply("Half", calls=[call("f")], error=ModelError("Lost", retryable=retryable))
    with serve(ScriptedModel(script)) as server, pytest.raises(ModelError) as caught:
        await ask(adapter("m", base_url=server.base_url), deltas=(deltas := []))
    assert caught.value.retryable == retryable
    assert (joined(deltas), joined(deltas, "tool_call_delta")) == ("Half", "{}")


async def test_the_environment_points_at_the_server(monkeypatch):
    with serve(ScriptedModel("Hi")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert (await ask(resolve_model(None))).message.text == "Hi"


def test_the_sdks_own_stream_helpers_can_read_the_server():
    model = ScriptedModel.answering(lambda _: reply("Hi", reasoning="Hm", calls=[call("f", n=1)]))
    with serve(model) as server, openai.OpenAI(base_url=server.base_url, api_key="k") as client:
        with client.responses.stream(model="m", input="Go") as stream:
            response = stream.get_final_response()
        messages = [{"role": "user", "content": "Go"}]
        with client.chat.completions.stream(model="m", messages=messages) as stream:
            message = stream.get_final_completion().choices[0].message
    assert response.output_text == message.content == "Hi"
    assert response.output[-1].arguments == message.tool_calls[0].function.arguments == '{"n": 1}'
