import sys
from dataclasses import replace

import pytest

from agentturn import DefinitionError, Deny, Resolver, Tool, ToolMessage, Window, tool
from agentturn.mcp import StdioServer
from agentturn.models import ToolSpec
from agentturn.replay import check, replay
from agentturn.testing import call, context
from agentturn.toolsets import Notes, ToolSearch
from agentturn.toolsets.ranking import ranked
from tests.support.site import ROOT, until


def made(name, description="", **options):
    return Tool.from_schema(name, description, {"type": "object"}, lambda: name, **options)


FILLER = [made(f"report_{n}", f"Get the report of branch {n}.") for n in range(1000)]
REFUND = made("refund_order", "Pay money back.", approval=True)
TRACK = made("track_parcel", "Say where a delivery is.")


def offered(request):
    return [spec.name for spec in request.tools]


async def test_a_thousand_tools_make_no_larger_request_and_found_ones_come_last(desk, tmp_path):
    command = [sys.executable, ROOT / "tests/mcp/mcp_shop.py", tmp_path / "log"]
    shop = StdioServer("shop", command, prefix="shop_")
    few = desk.agent("Hi.", tools=[ToolSearch(FILLER[:5]), made("fixed")], ask_user=True)
    many = desk.agent(
        call("track_parcel"),
        call("search_tools", query="tracking parcels"),
        call("search_tools", query="shop_refund"),
        call("shop_refund", amount=5),
        "Done.",
        tools=[ToolSearch([*FILLER, TRACK, shop], max_results=1), made("fixed")],
        ask_user=True,
    )
    try:
        for agent in (few, many):
            assert (await desk.run(agent)).status == "completed"
    finally:
        await shop.aclose()
    [small], (first, refused, one, two, last) = few.model.requests, many.model.requests
    assert (first.tools, first.instructions) == (small.tools, small.instructions)
    assert "There is no tool named 'track_parcel'" in refused.messages[-1].text
    assert offered(one) == ["fixed", "ask_user", "search_tools", "track_parcel"]
    assert (two.tools[:-1], offered(two)[-1]) == (one.tools, "shop_refund")
    assert not last.messages[-1].is_error


async def test_a_found_tool_is_approved_checked_audited_and_replayed_under_its_name(desk):
    def searching(*tools):
        return replace(agent, tools=[ToolSearch(Resolver(lambda ctx: tools))])

    agent = desk.agent(call("search_tools", query="refund"), call("refund_order"), "Done.")
    desk.agents[agent.name] = searching(REFUND)
    turns = desk.turns.scoped(agent.name)
    parked = await turns.run(agent, "Refund it")
    [request] = parked.pending
    assert request.tool == "refund_order"
    denied = searching(replace(REFUND, approval=Deny("No.")))
    for today, codes in [
        (searching(REFUND), []),
        (denied, ["denied"]),
        (searching(), ["tool_missing"]),
    ]:
        assert [problem.code for problem in await check(turns, today)] == codes

    desk.agents[agent.name] = searching(REFUND)
    assert (await desk.approve(parked)).output == "Done."
    assert [(row.tool, row.action) async for row in turns.audit()] == [("refund_order", "approve")]
    case = await turns.export(parked.turn_id)
    assert (await replay([case], searching(REFUND))).differences == []
    assert [found.tool for found in (await replay([case], denied)).regressions] == ["refund_order"]


async def test_a_found_tool_outlasts_the_window_in_its_conversation_and_forks(desk):
    agent = desk.agent(
        *(call("search_tools", query="parcel"), "Found.", "Hi.", call("track_parcel"), "Here."),
        *("Forked.", "Elsewhere."),
        tools=[ToolSearch([REFUND, TRACK])],
        window=Window(max_turns=1),
    )
    for text in ("Find it", "Hello", "Track it"):
        last = await desk.run(agent, text, conversation_id=agent.name)
    await (await desk.turns.fork(last.turn_id, input="Again")).result()
    await desk.run(agent, conversation_id=f"{agent.name}-2")
    *_, third, after, forked, elsewhere = agent.model.requests
    assert "You can now call" not in str(third.messages)
    assert after.messages[-1].text == "track_parcel"
    assert offered(third) == offered(forked) == ["search_tools", "track_parcel"]
    assert offered(elsewhere) == ["search_tools"]
    assert (await replay([await desk.turns.export(last.turn_id)], agent)).differences == []


async def test_a_found_tool_runs_in_the_background(desk):
    agent = desk.agent(
        *(call("search_tools", query="refund"), call("refund_order"), "Under way.", "Refunded."),
        tools=[ToolSearch([replace(REFUND, background=True)])],
    )
    turns = desk.turns.scoped(agent.name)
    assert (await turns.run(agent, "Refund it", conversation_id="c")).output == "Under way."

    async def open_requests():
        return (await turns.inbox()).items

    [request] = await until(open_requests)
    assert (await turns.decide(request.request_id, "approve", by="maria")).outcome != "refused"
    [told] = await until(lambda: agent.model.requests[3:])
    assert "no longer has" not in told.messages[-1].text
    assert told.messages[-1].text.count("refund_order") == 2, told.messages[-1].text


async def test_the_earliest_give_way_and_a_source_speaks_once_it_is_found():
    search = ToolSearch([*FILLER[:3], Notes(shared=True)], max_results=1, max_offered=2)
    history = []
    for query, names in [
        ("report_0", ["report_0"]),
        ("report_1", ["report_0", "report_1"]),
        ("report_0", ["report_0", "report_1"]),
        ("zebra", ["report_0", "report_1"]),
        ("report_2", ["report_1", "report_2"]),
        ("remember", ["report_2", "remember"]),
    ]:
        text = await search.search_tools(context(), query)
        history.append(ToolMessage(call_id=str(len(history)), name="search_tools", content=text))
        ctx = context(history=history)
        assert [each.name for each in await search.tools(ctx)] == ["search_tools", *names]
        assert ("notes" in await search.instructions(ctx)) == (query == "remember")


def test_mistakes_are_named():
    for tools, said in [([len], "Mark a function"), ([TRACK, tool(TRACK)], "two tools")]:
        with pytest.raises(DefinitionError, match=said):
            ToolSearch(tools)


DESCRIBED = {
    "get": "Get a value.",
    "get_invoice_pdf": "",
    "cancelHTTPSubscription": "",
    "de": "Erstellt eine Kundenrechnung für Rücksendungen.",
    "ru": "Отменяет заказ клиента.",
    "zh": "查询订单的物流状态",
    "ja": "パスワードを再設定します",
    "ko": "배송을 조회합니다",
    "th": "ตรวจสอบยอดเงินคงเหลือ",
    "hi": "मौसम की जानकारी",
}


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("get invoices", "get_invoice_pdf"),
        ("get", "get"),
        ("cancelling subscriptions", "cancelHTTPSubscription"),
        ("Rechnungen", "de"),
        ("RUCKSENDUNG", "de"),
        ("отмена заказа", "ru"),
        ("物流查询", "zh"),
        ("パスワード変更", "ja"),
        ("배송 조회", "ko"),
        ("ยอดเงิน", "th"),
        ("मौसम", "hi"),
        ('" OR NEAR(* -', None),
        ("", None),
    ],
)
def test_the_best_match_in_any_language(query, best):
    specs = [ToolSpec(name, text, {}) for name, text in DESCRIBED.items()]
    assert ranked([*specs, *(each.spec for each in FILLER[:20])], query, 1) == [best] * bool(best)
