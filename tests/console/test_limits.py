import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from agentturn import AgentTurnError
from agentturn.console import Limits, User, create_app
from agentturn.console.auth import rate_limits
from tests.console.desk import refund_of
from tests.support.site import until

TOKENS = {
    "maria-token": {"name": "ana", "scope": "a", "staff": False, "agents": ["desk"]},
    "omar-token": {"name": "ana", "scope": "b", "staff": True},
    "lee-token": {"name": "lee", "staff": True},
}
HELLO = {"agent": "desk", "input": "hello"}


@pytest.fixture
def a_minute_passes(monkeypatch):
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 60)
    return lambda: monkeypatch.setattr(rate_limits, "time", later)


def is_limited(answer):
    if answer.status_code != 429:
        return False
    seconds = int(answer.headers["Retry-After"])
    return 1 <= seconds <= 60 and f"in {seconds} s" in answer.json()["reason"]


async def test_failed_sign_ins_are_limited_by_address(office, open_office, a_minute_passes):
    async with open_office(office.site, limits=Limits(failed_sign_ins_per_minute=3)) as own:
        http, here = own.nobody, {"X-Forwarded-For": "2001:db8::1"}
        for headers in ({}, {"Authorization": "Bearer old"}, {"Cookie": "agentturn_session=1.a"}):
            for _ in range(4):
                assert (await http.get("/api/session", headers=here | headers)).status_code == 401
        wrong, right = {"token": "wrong"}, {"token": "maria-token"}
        assert (await http.post("/api/session", json=wrong, headers=here)).status_code == 401

        assert is_limited(await http.post("/api/session", json=right, headers=here))
        nearby, far = ({"X-Forwarded-For": host} for host in ("2001:db8::2", "2001:db8:1::1"))
        assert is_limited(await own.maria.get("/api/session", headers=nearby))
        assert (await own.maria.get("/api/session", headers=far)).status_code == 200
        a_minute_passes()
        assert (await own.maria.get("/api/session", headers=here)).status_code == 200


async def test_an_applications_refusals_count_only_with_credentials(office, open_office):
    def authenticate(request):
        return User("ana", staff=True) if request.cookies.get("session") == "right" else None

    one = Limits(failed_sign_ins_per_minute=1)
    async with open_office(office.site, authenticate=authenticate, limits=one) as own:
        for client in (own.nobody, own.nobody, own.maria):
            assert (await client.get("/api/session")).status_code == 401
        assert is_limited(await own.omar.get("/api/session"))
        assert (
            await own.nobody.get("/api/session", headers={"Cookie": "session=right"})
        ).is_success


async def test_starts_are_limited_for_each_user(office, open_office, a_minute_passes):
    async with open_office(office.site, TOKENS, limits=Limits(starts_per_minute=1)) as own:
        assert (await own.maria.post("/api/turns", json=HELLO | {"input": ""})).status_code == 422
        for status in (201, 200):
            answer = await own.maria.post(
                "/api/turns", json=HELLO, headers={"Idempotency-Key": "k"}
            )
            assert answer.status_code == status
        assert is_limited(await own.maria.post("/api/turns?scope=a/below", json=HELLO))
        said = [{"id": "1", "role": "user", "content": "hello"}]
        run = {"threadId": "t", "runId": "r", "messages": said}
        assert is_limited(await own.maria.post("/api/agui/desk", json=run))
        said = [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "hello"}]}]
        assert is_limited(
            await own.maria.post("/api/chat/desk", json={"id": "t", "messages": said})
        )
        for client in (own.omar, own.lee, own.lee):
            assert (await client.post("/api/turns", json=HELLO)).status_code == 201
        a_minute_passes()
        assert (await own.maria.post("/api/turns", json=HELLO)).status_code == 201


async def test_a_closed_or_refused_stream_frees_its_place(office, open_office):
    turn = await office.parked(refund_of("l1"), scope="a", conversation_id="t1")
    events = f"/api/turns/{turn['turn_id']}/events"
    async with open_office(office.site, TOKENS, limits=Limits(open_streams=2)) as own:

        async def opens():
            async with own.maria.stream("GET", events) as stream:
                return stream.is_success

        for _ in range(3):
            assert (await own.maria.get("/api/turns/none/events")).status_code == 404
        run = {"threadId": "t1", "runId": "r", "messages": []}
        async with AsyncExitStack() as stack:
            for stream in (
                own.maria.stream("GET", events),
                own.maria.stream("POST", "/api/agui/desk", json=run),
            ):
                assert (await stack.enter_async_context(stream)).is_success
            assert is_limited(await own.maria.get(events))
            assert is_limited(await own.maria.post("/api/agui/desk", json=run))
            assert is_limited(await own.maria.get("/api/chat/desk/t1/stream"))
            assert (await own.maria.get("/api/turns")).is_success
        await until(opens)

        async def is_empty():
            return not own.app.state.console.streams._open

        await until(is_empty)


def test_the_counts_take_bounded_memory(a_minute_passes):
    counts = rate_limits.PerMinute(1, "starts")
    for caller in range(rate_limits.MAX_COUNTED + 50):
        counts.count(caller, "attempt")
    assert len(counts._windows) == rate_limits.MAX_COUNTED
    a_minute_passes()
    counts.count("another", "attempt")
    assert len(counts._windows) == 1


async def test_a_bad_limit_is_named(office, monkeypatch):
    monkeypatch.setenv("AGENTTURN_CONSOLE_OPEN_STREAMS", "0")
    with pytest.raises(AgentTurnError, match=r"AGENTTURN_CONSOLE_OPEN_STREAMS: .* greater than 0"):
        create_app(office.turns)


async def test_a_customers_message_has_a_stated_size(office, open_office):
    turn = await office.parked(refund_of("l2"), scope="a")
    async with open_office(office.site, TOKENS) as own:
        for count, named in ((101, "100 parts"), (40_000, "20,000 JSON values")):
            parts = [{"type": "text", "text": "a"}] * count
            said = [{"id": "1", "role": "user", "content": parts}]
            for path, body in {
                "turns": HELLO | {"input": parts},
                f"turns/{turn['turn_id']}/send": {"input": parts},
                "agui/desk": {"threadId": "t", "runId": "r", "messages": said},
            }.items():
                answer = await own.maria.post(f"/api/{path}", json=body)
                assert (answer.status_code, named in answer.json()["reason"]) == (422, True)
        for client, count in ((own.maria, 100), (own.lee, 101)):
            answer = await client.post("/api/turns", json=HELLO | {"input": parts[:count]})
            assert answer.status_code == 201


@pytest.mark.parametrize("depth", [70, 190, 5000])
async def test_deeply_nested_json_is_refused(office, depth):
    request = (await office.parked(refund_of(f"l{depth}")))["request_id"]
    nested = '{"a":' * depth + "1" + "}" * depth
    for path, body in {
        "turns": f'{{"agent": "desk", "input": "hello", "metadata": {nested}}}',
        f"requests/{request}/decide": f'{{"action": "approve", "arguments": {nested}}}',
    }.items():
        headers = {"Content-Type": "application/json"}
        answer = await office.maria.post(f"/api/{path}", content=body, headers=headers)
        assert answer.status_code == 422


MARKDOWN = {
    "quotes": ("> " * 500 + "lost", "20 levels"),
    "lists": ("".join(f"{'  ' * n}- item\n" for n in range(40)), "20 levels"),
    "emphasis": ("*a " * 1000 + "b* " * 1000, "20 levels"),
    "marks": ("[" * 90_000, "5,000 of the marks"),
    "cells": ("a|" * 500 + "\n" + "-|" * 500 + "\n" + "x\n" * 500, "table cells"),
    "paragraphs": ("- a\n" * 4000, "paragraphs"),
    "lines": ("a\n" * 3000 + "a\r" * 3000, "5,000 lines"),
    "length": ("a" * 100_001, "100000 characters"),
}


@pytest.mark.parametrize("kind", MARKDOWN)
async def test_markdown_past_a_limit_is_refused(office, kind):
    text, named = MARKDOWN[kind]
    answer = await office.maria.post("/api/markdown", json={"text": text})
    assert (answer.status_code, named in answer.json()["reason"]) == (422, True)


async def test_markdown_within_the_limits_loses_no_text(office):
    table = "a|b|c\n-|-|-\n" + "**x**|y|z\n" * 500
    answer = await office.maria.post("/api/markdown", json={"text": f"{'> ' * 18}deep\n\n{table}"})
    assert (answer.text.count('"deep"'), answer.text.count('"strong"')) == (1, 500)
