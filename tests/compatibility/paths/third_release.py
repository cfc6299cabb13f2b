"""The commands that the second release does not have."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from functools import partial

from agentturn import Ask, Deny, tool
from tests.compatibility.cast import script, use
from tests.compatibility.paths import driving
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    cancelled,
    continued,
    delegate,
    first,
    raw,
    reaches,
)
from tests.compatibility.paths.second_release import says, undoes
from tests.compatibility.third_cast import AGENTS, deployed, signed_in
from tests.support.site import snapshot_where, until

path = partial(driving.path, agents=AGENTS)
start = partial(driving.start, agent="triage")

TO_BILLING, TO_STAFF = use("transfer_to_billing"), use("transfer_to_staff")
REPAY = use("repay", amount=70)
IN_50_YEARS = use("remind", seconds=timedelta(days=50 * 365).total_seconds())


async def asked(handle, kind, other_than=None):
    """The one open request, once it is of this kind."""

    def is_there(now):
        assert now.status not in ("completed", "failed"), now
        old = other_than and other_than.request_id
        return [r.kind for r in now.pending if r.request_id != old] == [kind]

    return (await snapshot_where(handle, is_there)).pending[0]


async def in_background(site, handle):
    """The turns of a turn's background calls and reminders. They are saved too."""
    site.callers += (found := (await handle.result()).background)
    return [site.turns.get(turn_id) for turn_id in found]


async def follow_up_of(site, handle):
    site.callers.append(turn_id := (await handle.result()).follow_up)
    return site.turns.get(turn_id)


def deploy(site, currency="EUR", approval=True):
    @tool(approval=approval)
    async def transfer(currency: str = currency) -> str:
        return f"Sent {currency}."

    deployed[site.queue] = [transfer]


async def start_transfer(site):
    deploy(site)
    return await start(site, [use("transfer")], metadata={"tools": site.queue})


@path()
async def checked_again(site):
    request = await first(handle := await start_transfer(site))
    deployed[site.queue] = []
    assert (await handle.approve(request, by="maria")).code == "tool_missing"
    deploy(site, approval=lambda ctx, call: Deny("Not any more."))
    assert (await handle.approve(request, by="maria")).code == "denied"
    return await says(handle, "Not any more")


@path()
async def superseded_by_a_deploy(site):
    request = await first(handle := await start_transfer(site))
    deploy(site, "USD")
    assert (await handle.approve(request, by="maria")).code == "superseded"
    request = await first(handle)
    deploy(site, "USD", Ask(approvals=2))
    await handle.approve(request, by="maria")
    await handle.approve(await asked(handle, "approval", other_than=request), by="omar")
    return await says(handle, "Sent USD")


@path()
async def changed_after_its_approval(site):
    request = await first(handle := await start_transfer(site))
    site.faults.failing["tool"] = 100
    await handle.approve(request, by="maria")
    await reaches(handle, words="Out of order")
    deploy(site, "USD")
    site.faults.failing.clear()
    await handle.approve(await asked(handle, "approval", other_than=request), by="maria")
    return await says(handle, "Sent USD")


@path()
async def form_parameter(site):
    handle = await start(site, [use("deliver")])
    await handle.submit(await asked(handle, "form"), {"city": "Oslo"}, by="sam")
    await handle.approve(await asked(handle, "approval"), by="maria")
    return await says(handle, "Oslo")


def copy(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


@path()
async def journal_restored(site):
    journal, backup = site.directory / "journal.db", site.directory / "backup.db"
    request = await first(handle := await start(site, [REFUND], [use("ship")]))
    copy(journal, backup)
    await handle.approve(request, by="maria")
    await asked(handle, "form")
    copy(backup, journal)
    await handle.resume()
    await snapshot_where(handle, lambda now: "agentturn recover" in (now.reason or ""))
    [affected] = await site.turns.recover(handle.id, settle=True)
    assert affected.problem == "journal_behind"
    await handle.submit(await asked(handle, "unknown_outcome"), {"result": "Paid."}, by="sam")
    return await says(handle, "Paid.")


@path("cancelled")
async def resume_and_cancel_with_a_reason(site):
    """With a request open, `resume` looks for a decision that Temporal has lost."""
    await first(handle := await start(site, [REFUND]))
    await handle.resume()
    await until(lambda: site.faults.tries["decide"])
    await raw(site, handle).signal("agentturn.cancel_reason", {"reason": "A codec hides this."})
    assert "A codec" in (await (await cancelled(handle)).result()).reason
    return handle


@path("failed")
async def undo_of_an_unknown_outcome(site):
    handle = await start(site, [use("book_slowly")], "fatal")
    await handle.submit(await asked(handle, "unknown_outcome"), {"result": "3C"}, by="sam")
    return await undoes(handle, "undone")


@path()
async def handoff(site):
    handle = await start(site, [use("look"), TO_BILLING], [REFUND], conversation_id="c")
    await says(await approved(handle), "Refunded")
    return await start(site, [use("transfer_to_triage")], conversation_id="c")


@path()
async def person(site):
    handle = await start(site, [TO_BILLING], [TO_STAFF], conversation_id="c")
    request = await asked(handle, "reply")
    await handle.send("Anyone there?", by="ann")
    request = await asked(handle, "reply", other_than=request)
    await handle.submit(request, {"text": "I am here."}, by="maria")
    await says(handle, "I am here")
    handle = await start(site, conversation_id="c")
    await handle.reject(await asked(handle, "reply"), by="maria")
    return handle


@path()
async def background_call(site):
    [call] = await in_background(site, await start(site, [REPAY], conversation_id="c"))
    return await says(await follow_up_of(site, await approved(call)), "Repaid 70")


@path(max_history_events=20)
async def follow_up_that_joins(site):
    [call] = await in_background(site, await start(site, [REPAY], conversation_id="c"))
    await first(call)
    await continued(site, call)
    await first(active := await start(site, [REFUND], conversation_id="c"))
    joining = await follow_up_of(site, await approved(call))
    await raw(site, joining).result()
    return await says(await approved(active), "Repaid 70")


@path("cancelled")
async def background_call_undone(site):
    handle = await start(site, [use("book_later", seat="1A")], [REFUND], conversation_id="c")
    await first(handle)

    async def has_run():
        return not await site.turns.follow_ups("c")

    await until(has_run)
    await in_background(site, await undoes(await cancelled(handle), "undone"))
    return handle


@path()
async def reminders(site):
    handle = await start(site, [IN_50_YEARS], [use("remind", seconds=3)], conversation_id="c")
    late, soon = await in_background(site, handle)
    await reaches(late, "scheduled")
    assert (await (await cancelled(late)).result()).follow_up is None
    return await says(await follow_up_of(site, soon), "parcel")


@path()
async def sign_in(site):
    """One turn waits before its step, to list a source's tools, and one in a call."""
    for agent in ("secretary", "triage"):
        handle = await start(site, [use("meet")], agent=agent, started_by="ann")
        request = await asked(handle, "sign_in")
        signed_in.add(handle.id)
        await handle.submit(request, {}, by="ann")
        await says(handle, "Met")
    return handle


async def with_a_card(site, *replies, **options):
    """A turn in a scope that has a store, with a file in its input."""
    bakery = site.turns.scoped("bakery")
    await bakery.store.put("stamps", 4)
    card = await bakery.upload(b"Ada's card", name="card.txt")
    return await bakery.start("triage", [script(*replies), card], **options)


async def park(site):
    """Leaves turns waiting in the saved journal, for `finish`. Returns their handles."""
    await says(await start(site, [TO_BILLING], conversation_id="handed"), "Finished")
    asking = await start(site, [REPAY], [IN_50_YEARS], conversation_id="pending")
    call, reminder = await in_background(site, asking)
    waiting = [
        await with_a_card(site, [use("stamp")], turn_id="card"),
        await start(site, [TO_BILLING], [TO_STAFF], turn_id="reply"),
        call,
    ]
    for handle in waiting:
        await first(handle)
    await reaches(reminder, "scheduled")
    return [*waiting, reminder]


async def finish(turns):
    """Run by later releases, on the saved journal and histories of `park`."""
    await says(await approved(turns.get("card")), "Ada's card has 5 stamps")
    assert await turns.scoped("bakery").store.list() == {"stamps": 5}

    await (reply := turns.get("reply")).submit(await first(reply), {"text": "Here."}, by="maria")
    await says(reply, "Here.")

    # Only billing can hand off to triage, so this start must have gone to billing.
    back = await turns.start(
        "triage", script([use("transfer_to_triage")]), conversation_id="handed"
    )
    assert [e.to async for e in back.events() if e.type == "handed_off"] == ["triage"]

    items = {item.kind: turns.get(item.turn_id) for item in await turns.follow_ups("pending")}
    follow_up = (await (await approved(items["background_call"])).result()).follow_up
    await says(turns.get(follow_up), "Repaid 70")
    await reaches(items["reminder"], "scheduled")
    assert (await (await cancelled(items["reminder"])).result()).status == "cancelled"
    assert await turns.follow_ups("pending") == []


async def case(site):
    """A turn with an earlier one, a file, a store, a child, a form, a handoff and each decision."""
    chat = {"conversation_id": "case"}
    await (await with_a_card(site, **chat)).result()
    replies = [use("stamp")], [use("deliver")], [delegate([REFUND])], [TO_BILLING], [REFUND]
    await approved(handle := await with_a_card(site, *replies, **chat))
    await handle.submit(await asked(handle, "form"), {"city": "Oslo"}, by="sam")
    await handle.approve(request := await asked(handle, "approval"), by="maria")
    await handle.reject(request := await asked(handle, "approval", request), by="maria")
    request = await asked(handle, "approval", request)
    await handle.approve(request, by="maria", arguments={"amount": 40})
    await says(handle, "Refunded 40")
    return await site.turns.export(handle.id)
