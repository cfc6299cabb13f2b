"""A card in Chromium, when a deploy or an edit changes the call that it shows."""

from playwright.async_api import expect

from agentturn import Agent, Ask, Deny, tool
from agentturn.console import User
from agentturn.console.auth.customers import shown
from agentturn.testing import ScriptedModel
from tests.console.desk import answer, calls
from tests.support.pages import press


def ask(ctx, call):
    return Ask(f"Pay {call.arguments['amount']}?", role="manager", approvals=2)


@tool(approval=ask, name="pay")
def first_pay(amount: int, currency: str = "JPY", memo: str = "rent") -> str:
    return "Paid."


def later_pay(approval):
    @tool(approval=approval)
    def pay(amount: int, currency: str = "USD", memo: str = "rent", fee: int = 2) -> str:
        return "Paid."

    return pay


def bank(*tools):
    return Agent(name="bank", model=ScriptedModel.answering(answer), tools=tools)


async def test_a_card_says_what_an_edit_and_each_deploy_did_to_it(page, site, open_office):
    card, following = page.get_by_role("article"), page.get_by_role("link", name="next request")
    changes = card.locator(".changes .values > div")
    async with open_office(site) as office:
        await page.request.post(f"{office.url}/api/session", data={"token": "maria-token"})
        async with site.worker(bank(first_pay)):
            request = await office.parked(calls(("pay", {"amount": 100})), "bank")
            edit = {"action": "approve", "arguments": {"amount": 40}}
            await office.omar.post(f"/api/requests/{request['request_id']}/decide", json=edit)
            await page.goto(f"{office.url}/#/requests/{request['request_id']}")
            await expect(card).to_contain_text("Edited by omar, so it is asked anew")
            await following.click()
            await expect(changes).to_have_text(["Amount100 → 40"])
            await expect(card.get_by_role("heading")).to_have_text("Pay 40?")

        async with site.worker(bank()):
            await press(card, "Approve")
            await expect(card.get_by_role("alert")).to_contain_text("The request stays open")
            await expect(card).to_have_attribute("data-status", "open")

        async with site.worker(bank(later_pay(ask))):
            await press(card, "Approve")
            await expect(card.locator(".badge")).to_have_text("Replaced")
            await expect(card).not_to_contain_text("Edited by")
            await following.click()
            await expect(changes).to_have_text(["CurrencyJPY → USD", "FeeNot set → 2"])
            await page.set_viewport_size({"width": 360, "height": 700})

        [replacement] = (await office.turns.inbox()).items
        customer = User("ana", ["manager"], scope="acme", staff=False)
        assert shown(customer, replacement)["changes"] == replacement.changes

        async with site.worker(bank(later_pay(lambda ctx, call: Deny("Payments are frozen.")))):
            await press(card, "Approve")
            await expect(card.locator(".badge")).to_have_text("Denied")
            await expect(card).to_contain_text("Payments are frozen.")
            await expect(card.get_by_role("button")).to_have_count(0)


async def test_a_call_cannot_be_run_again_while_its_turn_is_undone(page, office):
    request = await office.parked(calls(("refund", {"order": "d1", "amount": 1})))
    request |= {"kind": "unknown_outcome", "actions": ["submit", "reject"]}
    path = f"requests/{request['request_id']}"
    await page.route(f"**/api/{path}", lambda route: route.fulfill(json=request))
    await page.goto(f"#/{path}")
    buttons = page.get_by_role("article").get_by_role("button")
    await expect(buttons).to_have_text(["It went through", "Report as failed"])
