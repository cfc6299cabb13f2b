"""A result that is too large for the window, and the tool that reads the rest of it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentturn import Agent, DefinitionError, Media, Window, tool
from agentturn.activities.window.results import matches, page
from agentturn.activities.window.tokens import tokens
from agentturn.replay import replay
from agentturn.testing import ScriptedModel, call

ROWS = [{"id": n, "customer": f"customer {n}", "note": "x" * 50} for n in range(110_000)]
ROWS[77_777]["customer"] = "Zoë Ångström"
PHOTO = Media.from_bytes(b"\x89PNG", "image/png")


@tool(read_only=True)
def orders() -> list[dict]:
    """All orders, which as JSON are one line."""
    return ROWS


@tool(read_only=True)
def report() -> list:
    """A chart, and its figures as a file."""
    lines = "".join(f"day {n},{n * n}\n" for n in range(2000))
    return [PHOTO, Media.from_bytes(lines.encode(), "text/csv", "days.csv")]


@tool(read_only=True)
def small() -> str:
    """Nothing much."""
    return "Little."


def id_in(request):
    return re.findall(r"Result id: (\w+)", "".join(m.text for m in request.messages))[-1]


def offered(request):
    return [spec.name for spec in request.tools]


def searching(text):
    return lambda request: call("read_result", id=id_in(request), search=text)


def repeat(request):
    return request.messages[-1].text


async def test_the_model_finds_one_row_of_ten_megabytes_on_one_line(site):
    model = ScriptedModel(
        call("small"), call("orders"), searching("zoË åNGSTRÖM"), searching("(x+)+$"), "Found."
    )
    window = Window(max_result_tokens=1000)
    agent = Agent(name="a", model=model, tools=[small, orders], window=window)
    turns = await site.host(agent)
    result = await turns.run(agent, "Find Zoë's order.")

    assert result.output == "Found." and result.usage.tool_calls == 2
    assert [offered(request)[2:] for request in model.requests] == [[]] * 2 + [["read_result"]] * 3
    _, clipped, found, none = [m for m in model.requests[-1].messages if m.role == "tool"]
    assert int(re.search(r"(\d+) bytes left out", clipped.text)[1]) > 10_000_000
    assert '{"id":77777,"customer":"Zoë Ångström"' in found.text
    assert none.text == "[Matches from offset 0 on: 0.]"
    assert max(map(tokens, model.requests[-1].messages)) <= 1000


async def test_paging_gives_the_whole_result_after_it_has_left_the_window(site):
    pages = []

    def answer(request):
        last = request.messages[-1]
        if last.role == "user":
            return call("report")
        if last.name == "report":
            pages.append(id_in(request))
            return call("read_result", id=pages[0])
        about, _, text = last.text.partition("\n")
        pages.append(text)
        more = re.search(r"offset=(\d+)", about)
        return call("read_result", id=pages[0], offset=int(more[1])) if more else "Read."

    model = ScriptedModel.answering(answer)
    agent = Agent(name="a", model=model, tools=[report], window=Window(max_tokens=4000))
    assert (await (await site.host(agent)).run(agent, "Read it all.")).output == "Read."

    days = "".join(f"day {n},{n * n}\n" for n in range(2000))
    assert "".join(pages[1:]) == f"File days.csv:\n{days}"
    assert not any("Result id" in message.text for message in model.requests[-1].messages)


async def test_an_id_holds_in_its_conversation_forks_and_replays_and_nowhere_else(site):
    model = ScriptedModel(call("report"), "I have it.", searching("DAY 1234,"), repeat)
    window = Window(max_result_tokens=300)
    agent = Agent(name="a", model=model, tools=[report, orders], window=window)
    turns = await site.host(agent)
    await turns.run(agent, "Get the report.", conversation_id="c")
    second = await turns.run(agent, "Day 1234?", conversation_id="c")

    assert re.fullmatch(r".* on: 1\.]\n\[offset \d+] day 1234,1522756", second.output)
    assert model.requests[1].messages[-1].media == [PHOTO]
    assert (await replay([await turns.export(second.turn_id)], agent)).differences == []

    known = id_in(model.requests[1])
    asking = call("read_result", id=known, search="day 1234,")
    other = ScriptedModel(asking, repeat, asking, repeat)
    reader = Agent(name="b", model=other, window=window)
    async with site.worker(reader, queue=f"{site.queue}-b"):
        turns.task_queue = f"{site.queue}-b"
        fork = await turns.fork(second.turn_id, 0, agent=reader)
        assert (await fork.result()).output == second.output
        own = [
            {"role": "user", "content": "Hi."},
            {"role": "assistant", "tool_calls": [{"id": "1", "name": "report"}]},
            {"role": "tool", "call_id": "1", "name": "report", "content": "y" * 5000},
        ]
        assert "No result has that id" in (await turns.run(reader, "Read.", history=own)).output


async def test_an_agents_own_tool_of_that_name_stays(site):
    @tool(read_only=True)
    def read_result() -> str:
        """The match's result."""
        return "2:1"

    model = ScriptedModel(call("report"), call("read_result"), repeat)
    window = Window(max_result_tokens=100)
    agent = Agent(name="a", model=model, tools=[report, read_result], window=window)
    assert (await (await site.host(agent)).run(agent, "Who won?")).output == "2:1"
    with pytest.raises(DefinitionError, match="max_result_tokens"):
        Window(max_result_tokens=5)


TEXTS = st.text("aB\nİΣé😀", min_size=1, max_size=1500)


@given(TEXTS)
def test_pages_fit_and_join_to_the_text(text):
    read = ""
    while len(read) < len(text):
        shown = page(text, len(read), 400)
        assert len(shown.encode()) <= 384
        read += shown.partition("\n")[2]
    assert read == text


@given(TEXTS, st.integers(0, 1500))
def test_searching_on_shows_every_match_at_its_offset(filler, step):
    text = "NEEDLE".join(
        filler[start : start + step + 1] for start in range(0, len(filler), step + 1)
    )
    shown, offset = set(), 0
    while offset is not None:
        found = matches(text, "needle", offset, 400)
        assert len(found.encode()) <= 384
        about, *lines = found.split("\n")
        for start, line in (re.fullmatch(r"\[offset (\d+)] (.*)", x).groups() for x in lines):
            assert text.startswith(line, int(start))
            shown |= {int(start) + at.start() for at in re.finditer("NEEDLE", line)}
        more = re.search(r"offset=(\d+)", about)
        offset = more and int(more[1])
    assert shown == {at.start() for at in re.finditer("NEEDLE", text)}


def test_a_search_that_is_slow_elsewhere_ends():
    assert matches("a" * 16_000_000, "a" * 199 + "b", 0, 4000) == "[Matches from offset 0 on: 0.]"
    assert "on: 16000000. For the rest" in matches("a" * 16_000_000, "a", 0, 4000)
