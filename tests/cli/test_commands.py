import asyncio
import json
import sys

import pytest

from tests.cli.running import FORM, REFUND
from tests.support.site import pending, snapshot_where

pytestmark = pytest.mark.timeout(600)  # many processes, each of which is slow to start


async def test_a_script_starts_a_turn_decides_it_and_reads_it(hosted):
    shell, _ = hosted
    whose = ("--scope", "acme/ann", "--by", "ann")
    parked = await shell.run("run", "desk", REFUND, "--json", "--id", "by-script", *whose)
    assert (parked.code, parked.json["status"]) == (3, "waiting_for_approval")
    request = parked.json["pending"][0]["request_id"]
    watching = asyncio.create_task(shell.run("watch", "by-script", "--json"))

    inbox, invalid = await asyncio.gather(
        shell.run("inbox"), shell.run("approve", request, "amount=lots")
    )
    assert all(word in inbox.out for word in (request, "refund", "order: 007", "amount: 100"))
    assert "Asked by ann in acme/ann: " in inbox.out
    assert (invalid.code, "amount" in invalid.err) == (1, True)
    assert (await shell.run("approve", request, "amount=40", "order=008")).code == 0

    watched = await watching
    assert (watched.code, json.loads(watched.out.splitlines()[-1])["type"]) == (0, "turn_ended")
    late, shown = await asyncio.gather(
        shell.run("reject", request, "--by", "omar", "--json"), shell.run("show", "by-script")
    )
    assert (late.code, late.json["code"], late.json["decided_by"]) == (
        1,
        "already_decided",
        "maria",
    )
    assert all(
        word in shown.out for word in ("completed", "approved by maria", "Refunded 40 of 008")
    )
    assert shown.out.count("by maria") == 1
    assert "Started by    ann\nScope         acme/ann\n" in shown.out


async def test_forms_and_questions_are_submitted_and_a_turn_is_cancelled(hosted):
    shell, turns = hosted
    question = json.dumps({"ask_user": {"question": "Why?"}})
    handles = [await turns.start("desk", text) for text in (FORM, question, REFUND)]
    [form], [asked], _ = [await pending(handle) for handle in handles]

    done = await asyncio.gather(
        shell.run("submit", form.request_id, "zip=01234", "floor=3", "size=large"),
        shell.run("submit", asked.request_id, "Because", "1+1=2"),
        shell.run("cancel", handles[2].id),
    )

    assert [each.code for each in done] == [0, 0, 0]
    filled, answered, cancelled = [await handle.result() for handle in handles]
    assert '{"zip":"01234","floor":3,"size":"Large"}' in filled.output
    assert ("Because 1+1=2" in answered.output, cancelled.status) == (True, "cancelled")
    listed = await shell.run("list", "--status", "cancelled", "--json")
    assert [turn["turn_id"] for turn in listed.json] == [handles[2].id]


async def test_a_pipe_gets_only_the_answer_and_no_escape(hosted):
    shell, _ = hosted
    hostile = json.dumps({"fail": {"text": "\x1b]0;owned\x07\r[bold]\t\u202e"}})
    done = await shell.run("run", "desk", "-", input=f"\ufeff{hostile}")
    assert (done.code, done.out) == (0, "#3 ValueError: \\x1b]0;owned\\x07\\r[bold]\t\\u202e\n")
    assert "→ fail(" in done.err
    assert not set(done.err) & set("\x1b\x07\r\u202e")


async def test_a_chat_at_a_terminal_edits_fills_in_and_yields_to_another_decider(hosted):
    shell, turns = hosted
    chat = await shell.start("chat", "desk", "--conversation", "talk")
    await chat.answer("> ", REFUND)
    await chat.answer(r"\[e\] edit: ", "")  # Enter approves nothing
    await chat.answer(r"\[e\] edit: ", "E")
    await chat.answer(r"order \[007\]: ", "")
    await chat.answer(r"amount \(number\) \[100.*: ", "40")
    await chat.expect(r"Approved by maria(?s:.*)#3 .*\nRefunded 40 of 007")

    await chat.answer("> ", FORM)
    await chat.answer("decline: ", "")
    for prompt, line in (("Zip: ", "01234"), ("Floor.*: ", "top"), (r"Small \| Large.*: ", "")):
        await chat.answer(prompt, line)
    await chat.answer("floor: Input should be a valid integer(?s:.*)decline: ", "f")
    await chat.answer("Floor.*: ", "3")
    await chat.expect('#7 {"zip":"01234","floor":3,"size":"Small"}')

    await chat.answer("> ", REFUND)
    await chat.expect("edit: ")
    [request] = (await turns.inbox()).items
    await turns.decide(request.request_id, "reject", by="omar")
    await chat.answer("Rejected by omar(?s:.*)\n> ", "Bye")
    await chat.expect("#13 Bye\n> ")
    chat.type("\x04")
    assert await chat.ended() == 0


def signing(**terms):
    return json.dumps({"sign": {"terms": terms}})


async def test_a_terminal_says_who_else_must_approve(hosted):
    shell, turns = hosted
    chat = await shell.start("chat", "desk", "--by", "sam")
    await chat.answer("> ", signing(approvals=2))
    await chat.answer("needs 2 more of 2(?s:.*)edit: ", "y")
    request = (await chat.expect(r"Someone else must answer: agentturn approve (\S+)\n"))[1]
    await chat.expect("Approved by sam. Waiting for 1 more.")
    assert (await shell.run("approve", request, "--by", "omar")).out == "Approved.\n"

    await chat.answer(r"Signed by sam\+omar(?s:.*)\n> ", signing(allow_starter=False))
    await chat.answer("not for sam(?s:.*)edit: ", "y")
    request = (await chat.expect(r"Someone else must answer: agentturn approve (\S+)\n"))[1]
    await turns.decide(request, "approve", by="omar")
    await chat.expect("Signed by omar(?s:.*)\n> ")


async def test_an_approval_is_remembered_and_forgotten(hosted):
    shell, turns = hosted

    def ask():
        return turns.run("desk", signing(remember_as="small"), conversation_id="often")

    [request] = (asked := await ask()).pending
    assert (await shell.run("approve", request.request_id, "--remember", "--by", "omar")).code == 0
    await turns.get(asked.turn_id).result()
    assert "Signed by omar." in (await ask()).output
    assert (await shell.run("forget", "often", "small")).out == "Approvals forgotten: 1.\n"
    [request] = (await ask()).pending
    await turns.decide(request.request_id, "reject", by="omar")


async def test_typing_or_send_steers_a_run(hosted):
    shell, _ = hosted
    work = json.dumps({"work": {"until": "steered"}})
    run = await shell.start("run", "desk", work, "--id", "typed-at")
    await run.answer("→ work", "Make it Friday")
    await run.expect("Message from maria: Make it Friday")
    sent = await shell.run("send", "typed-at", "And an aisle", "--by", "omar", "--json")
    assert (sent.code, sent.json["outcome"]) == (0, "accepted")
    (shell.directory / "steered").touch()
    await run.expect("#5 And an aisle")
    assert await run.ended() == 0


async def test_mistakes_get_a_message_and_an_exit_code(hosted):
    shell, _ = hosted
    cases = [
        (("show", "nothing", "--json"), {}, 4, "no turn nothing"),
        (("follow-ups", "elsewhere"), {}, 4, "--scope acme/ann"),
        (("run", "desk", " "), {}, 2, "must not be empty"),
        (("prune", "--older-than", "30"), {}, 2, "such as 90d"),
        (("inbox",), {"AGENTTURN_DATABASE_URL": "sqlite:///absent.db"}, 5, "no journal"),
        (("inbox",), {"AGENTTURN_DATA_CONVERTER": "desk:SHOP"}, 2, "not a DataConverter"),
        (("worker", "desk.py"), {"AGENTTURN_HEALTH_PORT": "http"}, 2, "AGENTTURN_HEALTH_PORT"),
        (("worker", "desk.py"), {"TEMPORAL_NAMESPACE": "absent"}, 5, "absent is not found"),
        (("worker", "desk.py"), {"AGENTTURN_DATABASE_URL": "sqlite:///desk.py"}, 5, "not a data"),
    ]
    results = await asyncio.gather(*(shell.run(*words, **env) for words, env, *_ in cases))
    for (*_, code, said), done in zip(cases, results, strict=True):
        assert (done.code, said in done.err) == (code, True), done
    assert results[0].json["error"]["code"] == "not_found"


async def test_prune_deletes_only_what_is_old_enough(hosted):
    shell, turns = hosted
    await turns.run("desk", "Hello")
    assert (await shell.run("prune", "--older-than", "1 day", "--json")).json == {"pruned": 0}
    assert (await shell.run("prune", "--older-than", "0s", "--json")).json["pruned"] > 0
    assert (await turns.turns(status="completed")).items == []


async def test_help_loads_no_sdk(shell):
    done = await shell.run(
        "--help", program=(sys.executable, "-X", "importtime", "-m", "agentturn")
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert ("approve" in done.out, "typer" in loaded) == (True, True)
    assert not loaded & {"openai", "anthropic", "google.genai", "temporalio", "sqlalchemy"}


async def test_pause_and_resume(hosted):
    shell, turns = hosted
    handle = await turns.start("desk", "Hello", paused=True)
    options = ("--descendants", "--reason", "audit", "--by", "ann")
    assert (await shell.run("pause", handle.id, *options)).code == 0
    await snapshot_where(handle, lambda now: now.reason == "Paused by ann: audit")
    assert (await shell.run("resume", handle.id, "--json", "--reason", "done")).code == 0
    assert (await handle.result()).status == "completed"


async def test_a_scope_confines_a_command_and_can_be_erased(hosted):
    shell, _ = hosted
    await shell.run("run", "desk", REFUND, "--json", "--id", "scoped", "--scope", "initech/7")

    other, unset = await asyncio.gather(
        shell.run("cancel", "scoped", "--scope", "initech-2", "--json"),
        shell.run("erase", "--scope", "", "--conversation", "main", "--json"),
    )
    erased = await shell.run("erase", "--scope", "initech", "--json")

    assert [each.json["error"]["code"] for each in (other, unset)] == ["not_found", "invalid_input"]
    assert erased.json == {"turns": 1, "terminated": 1, "runs": 1}
