"""Real worker processes, killed and frozen."""

import signal

import pytest

from tests.support.site import events_of, kill, pending, until
from tests.workflows.hosted import effects

HOSTED = "tests.workflows.hosted"


async def approved(site, tool):
    handle = await site.turns.start("till", tool)
    await until(lambda: effects(site.directory))
    [request] = await pending(handle)
    body = {"request_id": request.request_id, "by": "maria"}
    await site.temporal.get_workflow_handle(handle.id).signal("approve", body)
    return handle


@pytest.fixture
async def healthy(site, monkeypatch):
    """Starts a worker with no faults, in this process."""
    from tests.workflows.hosted import AGENTS

    monkeypatch.setenv("SITE", str(site.directory))
    return lambda: site.host(*AGENTS)


async def test_what_was_recorded_before_a_crash_is_not_done_again(site, healthy):
    worker = await site.spawn(HOSTED, FAULT="die")
    handle = await site.turns.start("till", "first second")
    await worker.wait()

    await healthy()

    assert (await handle.result()).output == "two"
    model, first, second, again = effects(site.directory)
    assert (model, first, again) == ("model", "first", second)


@pytest.mark.parametrize(
    ("answer", "payments", "told"),
    [("approve", 2, "paid"), ("submit", 1, "Seen in the ledger."), ("reject", 1, "failed")],
)
async def test_a_crash_inside_an_approved_call_asks_a_person(site, healthy, answer, payments, told):
    worker = await site.spawn(HOSTED, FAULT="die")
    handle = await approved(site, "pay")
    await worker.wait()
    await healthy()

    waiting = await handle.wait()
    [request] = waiting.pending
    assert (waiting.status, request.kind) == ("waiting_for_user", "unknown_outcome")
    assert effects(site.directory).count("pay") == 1
    values = [{"result": "Seen in the ledger."}] if answer == "submit" else []
    await getattr(handle, answer)(request, *values, by="omar")

    assert told in (await handle.result()).output
    assert effects(site.directory).count("pay") == payments


async def test_a_plain_call_is_not_repeated_after_a_crash(site, healthy):
    worker = await site.spawn(HOSTED, FAULT="die")
    handle = await site.turns.start("till", "mail")
    await worker.wait()
    await healthy()

    assert "Whether it took effect is unknown" in (await handle.result()).output
    assert effects(site.directory).count("pay") == 1


async def test_an_idempotent_call_runs_again_without_asking(site, healthy):
    worker = await site.spawn(HOSTED, FAULT="die")
    handle = await approved(site, "pay_safely")
    await worker.wait()
    await healthy()

    assert (await handle.wait()).output == "paid"
    assert effects(site.directory).count("pay") == 2


async def test_a_late_result_settles_the_doubt(site, healthy):
    worker = await site.spawn(HOSTED, FAULT="freeze")
    handle = await approved(site, "pay")
    await until(lambda: "pay" in effects(site.directory))
    await healthy()
    assert (await handle.wait()).pending[0].kind == "unknown_outcome"

    worker.send_signal(signal.SIGCONT)

    assert (await handle.result()).output == "paid"
    assert effects(site.directory).count("pay") == 1
    closed = await events_of(handle, "request_closed")
    assert [event.status for event in closed] == ["approved", "settled"]


@pytest.mark.parametrize("tool", ["pay", "mail"])
async def test_a_task_lost_before_the_tool_starts_runs_once_and_asks_nobody(site, healthy, tool):
    worker = await site.spawn(HOSTED, FAULT="freeze_before")
    handle = await (approved(site, tool) if tool == "pay" else site.turns.start("till", tool))
    await until(lambda: "frozen" in effects(site.directory))
    await kill(worker)
    await healthy()

    assert (await handle.wait()).output == "paid"
    assert effects(site.directory).count("pay") == 1


async def test_a_worker_that_thaws_after_a_cancel_never_runs_the_call(site, healthy):
    worker = await site.spawn(HOSTED, FAULT="freeze_before")
    handle = await approved(site, "pay")
    await until(lambda: "frozen" in effects(site.directory))
    await handle.cancel()
    await healthy()
    assert (await handle.result()).status == "cancelled"

    worker.send_signal(signal.SIGCONT)

    await until(lambda: "thawed" in effects(site.directory))
    assert "pay" not in effects(site.directory)
