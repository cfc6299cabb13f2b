"""A request's card in Chromium: nobody decides what they have not read, or is told a falsehood."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from playwright.async_api import expect
from temporalio.client import Client

from agentturn.console import User
from agentturn.console.auth.customers import shown
from agentturn.contract.records import RefusedDecision
from agentturn.contract.requests import Decision, refused
from tests.console.conftest import _office
from tests.console.desk import calls, refund_of, refunds
from tests.console.treasury import attempts, banks, treasury
from tests.support.pages import card_of, middle_of, press
from tests.support.site import Site, until


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    async with Site(temporal, server.address, tmp_path_factory.mktemp("cards")) as site:
        await site.host(treasury)
        async with _office(site) as made:
            yield made


def claim(message, form="claim"):
    return calls(("request_form", {"form": form, "message": message}))


async def opened(page, office, text, **fields):
    """A new turn's request, and its card on the page that a notice links to."""
    request = await office.parked(text, "treasury", **fields)
    await page.goto(f"#/requests/{request['request_id']}")
    return request, page.locator(f'[data-id="{request["request_id"]}"]')


async def decide(client, request, action="approve"):
    return await client.post(
        f"/api/requests/{request['request_id']}/decide", json={"action": action}
    )


async def test_nothing_slides_under_the_pointer(page, office):
    a, b, c = [await office.parked(refund_of(n), "treasury", scope="acme") for n in "ABC"]
    await page.goto("#/inbox")
    above, aimed, below = (card_of(page, f"Refund {name}?") for name in "ABC")
    await expect(aimed).to_contain_text("Asked by maria in acme")
    approve = aimed.get_by_role("button", name="Approve")
    await approve.hover()
    point, places = (
        await middle_of(approve),
        [await aimed.bounding_box(), await below.bounding_box()],
    )

    await decide(office.omar, a)
    await decide(office.omar, b, "reject")
    await expect(above).to_contain_text("Approved by omar")
    await expect(aimed).to_contain_text("Rejected by omar")
    assert [await aimed.bounding_box(), await below.bounding_box()] == places
    await page.mouse.click(*point)

    await press(below, "Reject")
    await page.keyboard.press("Escape")
    await expect(below.get_by_role("button", name="Reject")).to_be_focused()
    assert (await office.turns.request(c["request_id"])).status == "open"
    await press(below, "Approve")
    await expect(page.locator(".toast")).to_have_text("Approved: Refund C?")
    await expect(below).to_contain_text("Approved by maria")
    await expect(below).to_be_focused()
    await press(page, "Clear decided")
    await expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()


async def test_a_double_tap_on_clear_decided_approves_nothing(page, office):
    await page.set_viewport_size({"width": 360, "height": 700})
    first, second = [await office.parked(refund_of(n), "treasury") for n in ("tap1", "tap2")]
    await page.goto("#/inbox?q=tap")
    approve = card_of(page, "Refund tap1?").get_by_role("button", name="Approve")
    await expect(card_of(page, "Refund tap2?")).to_be_visible()
    await decide(office.omar, second)
    clear = page.get_by_role("button", name="Clear decided")
    await expect(clear).to_be_visible()
    box = await approve.bounding_box()
    await page.set_viewport_size({"width": 360, "height": round(box["y"] + box["height"] + 16)})
    await expect(approve).to_be_enabled()
    point = (await clear.bounding_box())["x"] + 10, box["y"] + box["height"] / 2
    assert box["x"] < point[0] < box["x"] + box["width"]
    sent = []
    page.on("request", lambda request: request.url.endswith("/decide") and sent.append(request))
    await page.mouse.click(*point)
    await page.wait_for_function("() => document.querySelector('.clear-decided').hidden")
    await page.mouse.click(*point)
    await expect(approve).to_be_enabled()
    assert sent == []
    await decide(office.omar, first, "reject")


async def test_a_cleared_default_stays_cleared_and_a_default_row_is_sent(page, office):
    request, card = await opened(page, office, claim("Where?", "delivery"))
    for name, typed in {"Note": "", "Phone": "", "Floor": ""}.items():
        await card.get_by_label(name).fill(typed)
    await card.get_by_label("At", exact=True).fill("9:30")
    await press(card, "Add")
    await press(card, "Submit")
    await expect(card.get_by_label("Floor")).to_have_accessible_description("This cannot be empty.")
    await card.get_by_label("Floor").fill("0")
    await page.keyboard.press("Control+Enter")
    await office.ended(request["turn_id"])
    values = (await office.turns.request(request["request_id"])).decision.values
    assert values.pop("at").startswith("09:30")
    parcels = [{"size": "small", "copies": 1}]
    assert values == {"note": "", "phone": None, "floor": 0, "parcels": parcels}

    request, card = await opened(page, office, claim("When?", "meeting"))
    await expect(card.get_by_label("Item")).to_have_value("ana")
    await card.get_by_label("Start").fill("2030-02-01T09:30")
    await page.keyboard.press("Control+Enter")
    await office.ended(request["turn_id"])
    values = (await office.turns.request(request["request_id"])).decision.values
    assert (values["start"].removesuffix(":00"), values["guests"]) == ("2030-02-01T09:30", ["ana"])


async def test_a_card_shows_an_edit_that_waits_for_a_worker(page, office):
    request = await office.parked(refund_of("Q"), "treasury")
    queued = {"action": "approve", "by": "omar", "arguments": {"amount": 40}}
    path = f"requests/{request['request_id']}"
    await page.route(f"**/api/{path}", lambda r: r.fulfill(json=request | {"queued": queued}))
    await page.goto(f"#/{path}")
    await expect(page.locator(".call")).to_contain_text("100 → 40")
    await expect(page.get_by_role("article")).to_contain_text(
        "approve this, with the changes above"
    )
    await decide(office.omar, request, "reject")


async def test_running_again_with_two_approvals_says_who_is_awaited(page, office):
    request = await office.parked(calls(("wire_with_two", {"order": "two"})), "treasury")
    for client in (office.omar, office.lee):
        await decide(client, request)
    await page.goto(f"#/turns/{request['turn_id']}")
    card = card_of(page, "Did wire_with_two go through?")
    try:
        await press(card, "Run it again")
        await press(card, "Yes, run it again")
        await expect(card).to_contain_text("1 of 2 approvals: you")
        await expect(card).to_contain_text("It waits for one more person to approve.")
        await expect(card.get_by_role("button")).to_have_text(
            ["It went through", "Report as failed"]
        )
        await expect(page.locator(".toast")).to_contain_text("Counted, 1 more needed")
    finally:
        banks["two"].set()


async def test_mine_lists_only_what_i_can_still_decide(office):
    scope = {"scope": "mine"}
    pair, own, later = [
        await office.parked(calls(asked), "treasury", **scope)
        for asked in (("pay", {"terms": "pair"}), ("pay", {"terms": "own"}), ("ship", {}))
    ]
    await decide(office.maria, pair)
    for client, wanted in ((office.maria, []), (office.omar, [pair, own])):
        found = (
            await client.get("/api/requests", params=scope | {"mine": True, "count": True})
        ).json()
        assert [r["request_id"] for r in found["items"]] == [r["request_id"] for r in wanted]
        assert found["total"] == len(wanted)
    assert later["kind"] == "deferred"


async def test_a_card_shows_what_was_written_while_it_waits(page, office):
    request, card = await opened(page, office, refund_of("U"), conversation_id="unread")
    await office.turns.get(request["turn_id"]).send("Wait a moment", by="ana")
    await office.turns.start(
        "treasury", "Do not refund", conversation_id="unread", on_busy="queue", started_by="ana"
    )
    await expect(card.locator(".unread q")).to_have_text(["Wait a moment", "Do not refund"])
    await expect(card.locator(".unread")).to_contain_text("ana: ")
    await decide(office.omar, request, "reject")
    await expect(card.locator(".unread")).to_have_count(0)


async def test_an_inbox_whose_refresh_hangs_says_so(page, clock):
    await clock.install()
    held = []
    await page.route("**/api/requests?*", lambda route: held.append(route))
    await page.goto("#/inbox")
    await until(lambda: held)
    await clock.fast_forward(9000)
    await expect(page.locator(".stale")).to_contain_text("This page may be out of date")
    await page.unroute("**/api/requests?*")
    await expect(page.locator(".stale")).to_have_count(0)


async def test_the_name_in_the_header_is_the_name_in_the_record(page, office):
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.context.clear_cookies()
    request, card = await opened(page, office, refund_of("D"))
    await page.get_by_label("Access token").fill("maria-token")
    await page.keyboard.press("Enter")
    await press(card, "Edit")
    await card.get_by_label("Amount").fill("7")
    name = page.get_by_role("banner").locator("strong")
    await expect(name).to_be_in_viewport(ratio=1)
    await expect(card.locator(".call")).to_contain_text("100")

    async def sign_in_elsewhere_first(route):
        await page.request.post("api/session", data={"token": "omar-token"})
        headers = await route.request.all_headers()
        del headers["cookie"]
        await route.fulfill(response=await page.request.fetch(route.request, headers=headers))

    await page.route("**/decide", sign_in_elsewhere_first, times=1)
    async with page.expect_response("**/decide") as refused:
        await press(card, "Approve with changes")
    assert (await (await refused.value).json())["code"] == "user_changed"
    await expect(name).to_have_text("omar")
    await expect(card.get_by_role("button", name="Edit")).to_be_visible()  # maria's draft is hers

    await page.request.post("api/session", data={"token": "maria-token"})
    await expect(name).to_have_text("maria")
    await press(card, "Approve with changes")
    await office.ended(request["turn_id"])
    assert refunds["D"] == [7]
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_a_form_sends_what_was_meant(page, office):
    request, card = await opened(page, office, claim("Claim?"))
    field = card.get_by_label
    await field("Price").fill("1234567890123456789,90")
    await field("Total").fill("1.250")
    await field("Due").press_sequentially("02312030")
    await field("Seen").press_sequentially("02")
    await press(card, "Submit")
    for name, error in {
        "Order": "Fill this in.",
        "Total": "This can be read in two ways. Choose the one that you mean.",
        "Due": "Enter a whole date that exists, or clear every part of it.",
        "Seen": "Enter a whole date and time that exists, or clear every part of it.",
    }.items():
        await expect(field(name)).to_have_accessible_description(error)
    await expect(field("Order")).to_be_focused()

    await press(card, "1 250")
    await expect(card).to_contain_text("Read as 1 250")
    await field("Order").press_sequentially("2002\n")
    await expect(field("Order")).to_have_value("2002")
    await field("Due").fill("2030-02-28")
    await field("Seen").fill("2030-02-01T09:30")
    await field("Total").press("Enter")
    for typed in ("", "urgent "):
        await press(card, "Add")
        await page.keyboard.type(typed)
    await page.reload()
    await press(card, "Submit")

    await expect(card).to_contain_text("Feb 1, 2030, 9:30")
    await expect(card.get_by_role("listitem")).to_have_text(["urgent"])
    values = (await office.turns.request(request["request_id"])).decision.values
    assert {name: values[name] for name in values.keys() - {"seen"}} == {
        "order": "2002",
        "price": "1234567890123456789.90",
        "total": 1250,
        "due": "2030-02-28",
        "tags": ["urgent"],
    }
    assert await page.evaluate("sessionStorage.length") == 0


async def test_numbers_are_read_as_people_write_them(page):
    wanted = {
        "19.90": ["19.90"],
        "19,9": ["19.9"],
        "-,5": ["-0.5"],
        "0.125": ["0.125"],
        "1.250": ["1.250", "1250"],
        "1,250": ["1250", "1.250"],
        "1250.125": ["1250.125"],
        "1,250.50": ["1250.50"],
        "1.250,50": ["1250.50"],
        "1 250 000": ["1250000"],
        "1.250.000": ["1250000"],
        "12,50,000": ["1250000"],
        "007": ["7"],
    } | {nonsense: [] for nonsense in ("", "-", ".", "1,2,3", "12 5", "$5", "1e3", "1.250.50")}
    await page.goto("#/requests/none")
    read = "async (all) => all.map((await import('./static/lib/numbers.js')).readingsOf)"
    assert dict(zip(wanted, await page.evaluate(read, list(wanted)), strict=True)) == wanted


async def test_a_message_is_kept_until_it_is_sent(page):
    await page.goto("#/chat")
    await page.get_by_label("Message").fill("Half a thought")
    await page.get_by_role("link", name="Inbox").click()
    await page.reload()
    await page.get_by_role("link", name="Chat").click()
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await press(page, "Send")
    await expect(page.get_by_label("Message")).to_have_value("")
    assert "Half a thought" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await page.get_by_label("Message").fill("Private")
    await press(page, "Sign out")
    await page.wait_for_function("() => sessionStorage.length === 0")


@pytest.mark.parametrize(
    ("first", "then", "said"),
    [
        ("Run it again", "Yes, run it again", "Run again by maria"),
        ("Report as failed", "Report as failed", "Reported as failed by maria"),
    ],
)
async def test_a_result_that_comes_after_the_decision_is_shown(page, office, first, then, said):
    request = await office.parked(calls(("transfer", {"order": first})), "treasury")
    await decide(office.omar, request)
    await page.goto(f"#/turns/{request['turn_id']}")
    card = card_of(page, "Did transfer go through?")
    try:
        await expect(card).to_contain_text("It timed out and may still be running")
        await press(card, first)
        await expect(card.locator(".call .values")).to_be_visible()
        await press(card, then)
        await expect(card).to_contain_text(said)
        await office.ended(request["turn_id"])
    finally:
        banks[first].set()
    await expect(card).to_contain_text("its result later: Transfer number 1 was sent.")
    assert attempts[first] == (2 if first == "Run it again" else 1)


async def test_a_quorum_an_escalation_and_ones_own_request(page, office):
    request, card = await opened(page, office, calls(("pay", {"terms": "pair"})))
    await expect(card).to_contain_text("Escalates to director in")
    await press(card, "Approve")
    await expect(card).to_contain_text("1 of 2 approvals: you")
    await expect(card.get_by_role("button")).to_have_text(["Reject"])
    await decide(office.omar, request)
    await expect(card).to_contain_text("Approved by maria and omar")

    _, card = await opened(page, office, calls(("pay", {"terms": "slow"})))
    await expect(card).to_contain_text("Escalated to manager")
    await press(card, "Approve")
    await expect(card).to_contain_text("Approved by maria")

    _, card = await opened(page, office, calls(("pay", {"terms": "own"})))
    await expect(card).to_contain_text("someone else must decide")
    await expect(card.get_by_role("button")).to_have_count(0)


async def test_whoever_comes_second_is_told_so_on_the_card(page, office):
    request, card = await opened(page, office, refund_of("F"))

    async def let_omar_go_first(route):
        await decide(office.omar, request, "reject")
        await route.continue_()

    await page.route("**/decide", let_omar_go_first)
    await press(card, "Approve")
    await expect(card.locator(".outcome")).to_contain_text("Rejected by omar")
    await expect(card).to_contain_text("Yours did not count.")


async def test_a_customer_sees_only_their_own_decision(office):
    request = await office.parked(claim("Whose?"), "treasury")
    sent = Decision(action="submit", request_id="r", by="ana", values={"order": "7"})
    refusal = RefusedDecision(decision=sent, outcome=refused("invalid_values", "Too short."))
    record = await office.turns.request(request["request_id"])
    record = record.model_copy(update={"decision": sent, "queued": sent, "refused": refusal})
    ana, bo = (shown(User(name, scope="acme", staff=False), record) for name in ("ana", "bo"))
    assert ana["queued"]["values"] == ana["refused"]["decision"]["values"] == {"order": "7"}
    assert ana["decision"] == ana["queued"]
    assert (bo["decision"], bo["queued"], bo["refused"]) == (None, None, None)


async def test_an_approval_is_remembered_and_forgotten(page, office):
    rent, where = calls(("pay", {"terms": "rent"})), {"conversation_id": "flat", "scope": "acme"}
    request, card = await opened(page, office, rent, **where)
    await card.get_by_label("Also approve later pay calls").check()
    await press(card, "Approve")
    await office.ended(request["turn_id"])
    again = await office.start(rent, "treasury", **where)
    await office.ended(again)
    await page.goto(f"#/turns/{again}")
    await page.get_by_role("link", name="an earlier approval").click()
    await press(card, "Forget")
    await expect(card).to_contain_text("No longer remembered")
    await page.reload()
    await expect(card).to_contain_text("No longer remembered")
    assert await office.parked(rent, "treasury", **where)


async def test_undo_deferred_and_client_cards(page, office):
    request, card = await opened(page, office, calls(("book", {"flight": "F1"}), ("give_up", {})))
    await expect(card).to_contain_text("The airline is closed")
    await expect(card.get_by_role("button")).to_have_text(
        ["Try again", "I undid it by hand", "Skip it"]
    )
    await press(card, "I undid it by hand")
    await press(card, "Record it")
    await expect(card).to_contain_text("Undone by hand by maria")
    assert (await office.ended(request["turn_id"]))["undos"][0]["outcome"] == "undone"

    _, card = await opened(page, office, calls(("ship", {})))
    await expect(card).to_contain_text("Another system gives this result.")
    tools = [{"name": "locate", "description": "Where?", "parameters": {"type": "object"}}]
    for asked in (("ship", {"role": "manager"}), ("locate", {})):
        request, card = await opened(page, office, calls(asked), client_tools=tools)
        await press(card, "Give the result")
        await page.keyboard.type("Dock 4")
        await page.keyboard.press("Control+Enter")
        assert (await office.ended(request["turn_id"]))["output"] == "Heard: Dock 4"


async def test_with_no_worker_each_is_told_the_truth(page, site, open_office):
    async with open_office(site) as office:
        async with site.worker(treasury):
            await office.parked(claim("Claim later?"), "treasury")
            raced = await office.parked(calls(("pay", {"terms": "rent"})), "treasury")
        await page.request.post(f"{office.url}/api/session", data={"token": "maria-token"})
        await page.goto(office.url)
        form, other = card_of(page, "Claim later?"), card_of(page, "Pay the rent?")
        for name, typed in {"Order": "9", "Price": "19.90", "Total": "6000"}.items():
            await form.get_by_label(name).fill(typed)
        await press(form, "Submit")
        await expect(form).to_contain_text("Sending…")
        answers = await asyncio.gather(
            decide(office.lee, raced), decide(office.omar, raced, "reject")
        )
        assert sorted(answer.status_code for answer in answers) == [202, 409]
        winner = "lee" if answers[0].status_code == 202 else "omar"
        await expect(other).to_contain_text(f"{winner} chose to")
        await expect(form).to_contain_text("maria chose to submit this")
        await expect(page.get_by_role("article").get_by_role("button")).to_have_count(0)
        await expect(page.locator(".outage")).to_contain_text("Workers are down")

        await site.host(treasury)
        await expect(other).to_contain_text(f"ed by {winner}")
        await expect(page.locator(".outage")).to_be_empty()
        for _ in ("from the draft", "from what was sent"):
            total = form.get_by_label("Total")
            await expect(total).to_have_accessible_description("Enter 5000 or less.")
            await expect(form.get_by_label("Price")).to_have_value("19.90")
            await page.evaluate("sessionStorage.clear()")
            await page.reload()


@asynccontextmanager
async def relay_to(address):
    """An address that leads to another while the event is set, and is frozen otherwise."""
    flowing = asyncio.Event()
    flowing.set()

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                await flowing.wait()
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    relay = await asyncio.start_server(join, "127.0.0.1", 0)
    try:
        yield f"127.0.0.1:{relay.sockets[0].getsockname()[1]}", flowing
    finally:
        flowing.set()
        relay.close()


async def test_a_frozen_temporal_is_shown_and_nothing_is_recorded(page, site, open_office):
    await site.host(treasury)
    async with relay_to(site.address) as (address, flowing):
        behind = Site(await Client.connect(address), address, site.directory)
        behind.turns.task_queue = site.queue
        async with behind, open_office(behind) as office:
            request = await office.parked(refund_of("E"), "treasury")
            await page.request.post(f"{office.url}/api/session", data={"token": "maria-token"})
            await page.goto(office.url)
            card = card_of(page, "Refund E?")
            await expect(card).to_be_visible()
            flowing.clear()
            await expect(page.locator(".outage")).to_contain_text("Temporal is down")
            await press(card, "Approve")
            await expect(card).to_contain_text("Not recorded, try again.")

            flowing.set()
            await expect(page.locator(".outage")).to_be_empty()
            assert refunds["E"] == []
            await press(card, "Approve")
            await office.ended(request["turn_id"])
            assert refunds["E"] == [100]
