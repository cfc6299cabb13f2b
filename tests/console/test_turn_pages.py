"""A turn's page and the chat in Chromium, with the journal on PostgreSQL."""

import base64
import re

import pytest
from playwright.async_api import expect

from agentturn import Agent, Media, Price, Text
from agentturn.models import OpenAIChat
from agentturn.testing import ScriptedModel, serve
from tests.console.conftest import _office
from tests.console.desk import calls, gates, refund_of, talker
from tests.console.studio import AGENTS, PIXEL, TOKENS, clerk
from tests.support.pages import press, say
from tests.support.site import Site, until


@pytest.fixture(scope="module")
async def office(server, temporal, postgres, tmp_path_factory):
    directory, url = tmp_path_factory.mktemp("studio"), await postgres.create_database()
    async with Site(temporal, server.address, directory, url) as site:
        await site.host(*AGENTS, prices={clerk.model.name: Price(input=100, output=100)})
        async with _office(site, TOKENS) as made:
            yield made


def title_of(page):
    return page.get_by_role("heading", level=1)


def fact(page, name):
    return page.locator(".facts > div").filter(has_text=name).locator("dd")


@pytest.mark.parametrize("ending", ["cancelled", "terminated"])
async def test_a_plan_shows_its_childrens_statuses_and_totals_never_fall(page, office, ending):
    tasks = [
        {"id": "a", "title": f"Price rail-{ending}", "agent": "analyst"},
        {"id": "b", "title": f"Price air-{ending}", "agent": "analyst"},
        {"id": "c", "title": "Compare", "agent": "analyst", "depends_on": ["a", "b"]},
    ]
    turn_id = await office.start(calls(("create_plan", {"goal": "Go", "tasks": tasks})), "planner")
    await page.goto(f"#/turns/{turn_id}")
    badges = page.locator(".panel", has_text="Go").locator(".badge")
    gates[f"rail-{ending}"].set()
    await expect(badges).to_have_text(["Completed", "Running", "Pending"])
    await expect(fact(page, "Tool calls")).to_have_text("2")
    await expect(fact(page, "Model calls")).to_have_text("4")
    before = (await office.read(turn_id, bool))["usage"]

    workflow = office.turns.temporal.get_workflow_handle(turn_id)
    await (workflow.cancel() if ending == "cancelled" else workflow.terminate())
    await office.read(turn_id, lambda turn: turn["requested"] or turn["result"])
    child = (await office.turns.tree(turn_id))[1:]
    [air] = [record.turn_id for record in child if not record.result]
    await office.read(air, lambda turn: turn["requested"])
    gates[f"air-{ending}"].set()

    await expect(badges).to_have_text(["Completed", "Cancelled", "Skipped"])
    await expect(page.locator("summary", has_text=f"Price air-{ending}")).to_contain_text(
        "The turn ended when the agent analyst was working on this."
    )
    assert (await office.ended(turn_id))["usage"] == before


async def test_pausing_and_stopping_last_through_a_reload(page, office):
    turn_id = await office.start(calls(("slow", {"gate": "s1"})), "clerk")
    await page.goto(f"#/turns/{turn_id}")
    await expect(page.locator(".step")).to_contain_text("Running…")
    await office.turns.get(turn_id).pause()
    await expect(title_of(page)).to_contain_text("Pausing…")
    await press(page, "Keep going")
    await expect(title_of(page)).to_contain_text("Running")
    await expect(title_of(page)).to_be_focused()
    page.once("dialog", lambda dialog: dialog.accept())
    await press(page, "Cancel")
    await expect(title_of(page)).to_contain_text("Stopping…")
    await page.reload()
    await expect(title_of(page)).to_contain_text("Stopping…")
    gates["s1"].set()
    await expect(title_of(page)).to_contain_text("Cancelled")


async def test_a_stopped_stream_of_a_provider_is_kept_and_its_ending_said_once(page, office, site):
    with serve(talker.model) as provider:
        model = OpenAIChat("scripted", base_url=provider.base_url, api_key="none")
        async with site.worker(Agent(name="wired", model=model)), _office(site) as own:
            gates["so"].set()
            await page.request.post(f"{own.url}/api/session", data={"token": "maria-token"})
            await page.goto(f"{own.url}/#/chat")
            await say(page, "so never", "wired")
            await expect(page.locator(".bubble.assistant")).to_have_text(["[so]"])
            await press(page, "Stop")
            for _ in range(2):
                await expect(page.locator(".bubble.assistant")).to_have_text(["[so]Stopped"])
                await expect(page.get_by_text("maria stopped it.")).to_have_count(1)
                await page.reload()
            await page.get_by_role("link", name="Details").click()
            await expect(page.locator(".reply")).to_have_text(re.compile(r"Stopped.*\[so]"))
            await expect(page.get_by_text("maria stopped it.")).to_have_count(1)
            await page.goto("about:blank")


async def test_a_message_is_queued_withdrawn_added_or_interrupts(page, office):
    await page.goto("#/chat")
    await say(page, calls(("slow", {"gate": "q1"})), "clerk")
    await say(page, "say Unwanted", "clerk")
    await expect(page.locator(".working").last).to_contain_text("Queued")
    await press(page, "Withdraw")
    await expect(page.locator(".working").last).to_have_text("Withdrawn")

    await page.get_by_label("Message").fill("say Added")
    await press(page, "Add to this turn")
    await expect(page.locator(".bubble.user", has_text="Added")).to_contain_text("Not read yet")
    gates["q1"].set()
    await expect(page.locator(".bubble.assistant")).to_have_text(["Added"])
    await expect(page.locator(".bubble.user", has_text="Added")).to_have_text(["say Added"])

    gates["i1"].set()
    gates["i3"].set()
    await say(page, "i1 i2", "talker")
    await expect(page.locator(".bubble.assistant")).to_have_text(["Added", "[i1]"])
    await page.get_by_label("Message").fill("i3")
    await press(page, "Interrupt with it")
    await expect(page.locator(".bubble.assistant")).to_have_text(["Added", "[i3]"])


async def test_a_start_that_cannot_open_has_a_row_with_its_cause(page, office):
    site = office.site
    unknown = await office.start("Anyone there?", "nobody", conversation_id="lost")
    pinned = await office.start("For nine", "clerk", version="9", conversation_id="waiting")
    await site.temporal.start_workflow(
        "AgentTurn", {"agent": "clerk", "input": 7}, id="malformed", task_queue=site.queue
    )
    async with site.worker(Agent(name="retired", model=ScriptedModel()), queue="retired"):
        pass
    async with site.worker(queue="retired"):
        pass

    await page.goto("#/turns")
    await expect(page.locator("a[href$=malformed]")).to_contain_text("input is malformed: input")
    await expect(page.locator(f"a[href$={pinned}]")).to_contain_text("hosts version 9 of the agent")
    await page.goto("#/chat/waiting")
    await expect(page.get_by_role("log")).to_contain_text(re.compile("For nine.*hosts version 9"))
    await expect(page.get_by_label("Agent")).to_contain_text("retired (no worker)")
    await office.turns.get(pinned).cancel()
    await page.goto("#/turns?status=cancelled")
    await expect(page.locator(f"a[href$={pinned}]")).to_contain_text("For nine")
    await office.ended(unknown)
    await page.goto("#/chat/lost")
    said = re.compile(r"Anyone there\?No worker hosts an agent named 'nobody'")
    await expect(page.get_by_role("log")).to_contain_text(said)


async def test_a_long_turn_opens_at_its_end_with_the_cause_on_top(page, office, caplog):
    turn_id = await office.start("count 44", "clerk")
    await office.ended(turn_id)
    assert "return 1 / by" in caplog.text
    await page.goto(f"#/turns/{turn_id}")
    cause = page.get_by_role("alert")
    await expect(cause).to_contain_text("The tool divide failed. ZeroDivisionError")
    await expect(cause).to_be_in_viewport()
    await press(cause, "Show the call")
    await expect(page.locator(".traceback")).to_contain_text("return 1 / by")
    await expect(page.locator("summary:focus")).to_be_in_viewport()
    await expect(page.locator(".step")).to_have_count(40)
    await expect(fact(page, "Tool calls")).to_have_text("45")
    await expect(fact(page, "Cost")).to_have_text(re.compile(r"\$\d+\.\d*[1-9]"))
    await press(page, "Show earlier steps")
    await expect(page.locator(".step")).to_have_count(45)


async def test_markdown_is_drawn_and_nothing_in_it_runs_or_is_fetched(page, office):
    text = (
        "| a | b |\n|---|--:|\n| 1 | **2** |\n\n```\n<b>code</b>\n```\n\n"
        "<img src=x onerror=alert(1)> [run](javascript:alert(1)) [here](api/session) "
        "![chart](https://example.com/c.png) [web](https://example.com/)"
    )
    turn_id = await office.start(f"say {text}", "clerk", conversation_id="md")
    for address in (f"#/turns/{turn_id}", "#/chat/md"):
        await page.goto(address)
        answer = page.locator(".markdown")
        await expect(answer.locator("td.right strong")).to_have_text("2")
        await expect(answer.locator("pre")).to_have_text("<b>code</b>")
        await expect(answer).to_contain_text("<img src=x onerror=alert(1)>")
        await expect(answer.locator("a, img, b")).to_have_text(["chart", "web"])
    await say(page, refund_of("**m1**"), "clerk")
    await expect(page.get_by_role("article").locator("dd").first).to_have_text("**m1**")


async def test_attachments_open_in_full_and_cannot_run_script(page, office):
    script = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    files = [
        Media.from_bytes(base64.b64decode(PIXEL), "image/gif", "shot.gif"),
        Media.from_bytes(b"%PDF-1.4", "application/pdf", "bill.pdf"),
        Media.from_bytes(script, "image/svg+xml", 'a"\r\n.svg'),
    ]
    await office.turns.run("clerk", [Text(text="say Seen"), *files], conversation_id="files")
    await page.goto("#/chat/files")
    await expect(page.locator(".bubble img")).to_have_js_property("naturalWidth", 1)
    async with page.expect_popup() as opened:
        await page.get_by_role("link", name="shot.gif").click()
    await expect((await opened.value).locator("img")).to_be_visible()
    assert await (await opened.value).evaluate("origin") == "null"

    pdf = await page.request.get(await page.get_by_text("bill.pdf").get_attribute("href"))
    assert (pdf.headers["content-type"], await pdf.body()) == ("application/pdf", b"%PDF-1.4")
    svg = await page.request.get(await page.get_by_text(".svg").get_attribute("href"))
    assert svg.headers["content-type"] == "application/octet-stream"
    assert svg.headers["content-disposition"].startswith("attachment")


async def test_open_pages_fetch_only_what_changes(page, office):
    await office.turns.run("clerk", calls(("export", {"size": 2_000_000})), conversation_id="big")
    request = await office.parked(refund_of("o" * 100_000), "clerk", conversation_id="big")
    answers = []
    page.on("response", lambda answer: "/api/" in answer.url and answers.append(answer))
    for address in ("#/chat/big", f"#/turns/{request['turn_id']}"):
        await page.goto(address)
        await expect(page.get_by_role("article")).to_be_visible()
        sizes = [int(answer.headers.get("content-length", 0)) for answer in answers]
        assert max(sizes) < 500_000
        answers.clear()
        await until(lambda: sum("brief=true" in a.url and a.status == 304 for a in answers) >= 2)
        assert sum(int(answer.headers.get("content-length", 0)) for answer in answers[-3:]) < 1000


async def test_a_deferred_call_and_an_undo_show_their_progress(page, office):
    turn_id = await office.start(calls(("book", {"seat": "u1"}), ("print_label", {})), "clerk")
    await page.goto(f"#/turns/{turn_id}")
    await expect(page.get_by_text("Waiting for its result from another system…")).to_be_visible()
    await office.turns.get(turn_id).cancel()
    await expect(title_of(page)).to_contain_text("Undoing, 0 of 1 done")
    await expect(page.get_by_text("book is being undone, 1 of 1.")).to_be_visible()
    gates["undo u1"].set()
    await expect(page.get_by_text("book was undone.")).to_be_visible()
    await expect(page.get_by_text("Undone: book.")).to_be_visible()


async def test_a_fork_is_started_from_a_step_by_keyboard(page, office):
    turn_id = await office.start(calls(("export", {"size": 3})), "clerk")
    await office.ended(turn_id)
    await page.goto(f"#/turns/{turn_id}")
    await press(page, "Fork after step 2")
    await press(page, "Start the fork")
    await expect(page.get_by_role("alert")).to_contain_text("input")
    await page.keyboard.press("Escape")
    await expect(page.get_by_label("Fork after step 2")).to_be_focused()
    await page.keyboard.press("Enter")
    await page.keyboard.type("say Again")
    await page.keyboard.press("Tab")
    await press(page, "Start the fork", by_keyboard=True)

    await expect(fact(page, "Forked from")).to_have_text("step 2")
    await expect(page.locator(".reply > .text")).to_have_text(["Again"])
    await expect(page.get_by_text("with a copy of the input and steps 1 to 2")).to_be_visible()


async def test_a_customer_has_only_the_chat_and_learns_no_cause(page, office):
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.request.post("api/session", data={"token": "ana-token"})
    refused = []
    page.on("response", lambda answer: answer.status >= 400 and refused.append(answer.url))
    await page.goto("#/turns")
    await say(page, "say **Hello**", "clerk")
    await expect(page.locator(".bubble strong")).to_have_text("Hello")
    await say(page, "count 0", "clerk")
    await expect(page.get_by_role("log")).to_contain_text("This could not be finished.")
    await say(page, refund_of("c1"), "clerk")
    await expect(page.locator(".working")).to_have_text("Waiting for approval…")
    await page.set_viewport_size({"width": 360, "height": 350})  # as when a keyboard opens
    await expect(page.locator(".working")).to_be_in_viewport()
    await press(page, "Stop")
    await expect(page.get_by_role("log")).to_contain_text("This was stopped.")

    await expect(page.get_by_role("link", name=re.compile("Inbox|Details"))).to_have_count(0)
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    assert refused == []
    timeline = await page.request.get(f"api/conversations/{page.url.split('/')[-1]}/timeline")
    assert "count 0" in await timeline.text()
    assert "ZeroDivision" not in await timeline.text()


@pytest.mark.parametrize("how", ["with", "alone", "tool"])
async def test_a_generated_picture_is_drawn_once(page, office, how):
    turn_id = await office.start(how, "painter", conversation_id=f"paint-{how}")
    await office.ended(turn_id)
    for address, ending in (
        (f"#/turns/{turn_id}", ".timeline .badge"),
        (f"#/chat/paint-{how}", ".ending"),
    ):
        await page.goto(address)
        await expect(page.locator(ending)).to_be_attached()
        await expect(page.get_by_role("main").locator("img")).to_have_js_property("naturalWidth", 1)
        await expect(page.get_by_text("Here it is.")).to_have_count(int(how == "with"))
        await expect(page.get_by_role("main")).not_to_contain_text(PIXEL)


async def test_markdown_is_drawn_while_it_streams_and_a_long_answer_is_folded(page, office):
    await page.goto("#/chat")
    await say(page, "**first** last", "talker")
    gates["**first**"].set()
    await expect(page.locator(".bubble.assistant strong")).to_have_text("first")
    gates["last"].set()
    await expect(page.locator(".bubble.assistant")).to_have_text("[first][last]")

    turn_id = await office.start(f"say {'word ' * 60_000}end", "clerk")
    await page.goto(f"#/turns/{turn_id}")
    reply = page.locator(".reply")
    await expect(reply).to_contain_text("Step 1")
    await expect(reply).not_to_contain_text("end")
    await press(reply, "Show all 300,003 characters")
    await expect(reply).to_contain_text("word end")


async def test_a_customer_learns_who_wrote_and_what_was_undone(page, office):
    await page.request.post("api/session", data={"token": "ana-token"})
    where = {"scope": "shop/ana", "conversation_id": "trip"}
    await office.ended(await office.start("say From staff", "clerk", **where))
    await page.goto("#/chat/trip")
    await expect(page.locator(".bubble.user .mark")).to_have_text(["Written by someone else"])
    gates["undo c2"].set()
    await say(page, calls(("book", {"seat": "c2"}), ("slow", {"gate": "c2"})), "clerk")

    async def has_booked():
        timeline = await office.turns.scoped("shop/ana").timeline(conversation_id="trip")
        return any(item.message.text == "c2" for item in timeline.items)

    await until(has_booked)
    async with page.expect_response("**/cancel"):
        await press(page, "Stop")
    gates["c2"].set()
    await expect(page.get_by_role("log")).to_contain_text(
        "Everything that could be undone has been"
    )
    await expect(page.locator(".bubble.user .mark")).to_have_count(1)

    await page.request.post("api/session", data={"token": "omar-token"})
    await page.goto("#/chat/trip?scope=shop/ana")
    await page.reload()
    marks = page.locator(".bubble.user .mark")
    await expect(marks).to_have_text(["Written by maria", "Written by ana"])


async def test_a_customer_gets_from_a_request_back_to_its_chat(page, office):
    await page.request.post("api/session", data={"token": "ana-token"})
    request = await office.parked(
        calls(("ask_user", {"question": "Size?"})), "clerk", scope="shop/ana", conversation_id="fit"
    )
    await page.goto(f"#/requests/{request['request_id']}")
    back = page.get_by_role("link", name="Back to the chat")
    await expect(back).to_have_attribute("href", "#/chat/fit")


async def test_a_whole_tree_is_paused_and_resumed(page, office):
    tasks = [{"id": "a", "title": "Price whole-tree", "agent": "analyst"}]
    turn_id = await office.start(calls(("create_plan", {"goal": "Go", "tasks": tasks})), "planner")
    await page.goto(f"#/turns/{turn_id}")
    await expect(page.locator(".step", has_text="slow")).to_contain_text("Running…")
    async with page.expect_response("**/pause"):
        await press(page, "Pause all")
    child = (await office.turns.tree(turn_id))[1].turn_id
    await office.read(child, lambda turn: turn["requested"])
    gates["whole-tree"].set()
    await office.read(child, lambda turn: turn["status"] == "paused")
    await press(page, "Resume all")
    assert (await office.ended(turn_id))["status"] == "completed"


async def test_a_page_empties_when_its_scope_is_erased_elsewhere(page, clock, office):
    turn_id = await office.start("say Private", "clerk", scope="gone")
    await office.ended(turn_id)
    await clock.install()
    await page.goto(f"#/turns/{turn_id}")
    await expect(page.locator(".reply")).to_contain_text("Private")
    await office.maria.post("/api/erase", json={"scope": "gone"})
    await clock.fast_forward(11_000)
    await expect(page.get_by_role("heading", name="No such turn")).to_be_visible()
    await expect(page.get_by_role("main")).not_to_contain_text("Private")
