"""The commands that look at turns, or pause, resume or cancel one."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from agentturn import TurnClient
from agentturn.cli.output import paged, print_json
from agentturn.cli.scope import connect
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.messages import AssistantMessage, Message, Text, ToolMessage
from agentturn.contract.money import written
from agentturn.contract.records import MessageRecord, TimelineItem, TurnRecord
from agentturn.terminal import follow
from agentturn.terminal.program import Ending, Exit
from agentturn.terminal.progress import with_spaces
from agentturn.terminal.prompts import show_request, user_name
from agentturn.terminal.screen import as_text, call_text, indented, local_time, one_line, out, say

_CANCEL_SECONDS = 10


async def listing(status: str | None, agent: str | None, limit: int, as_json: bool) -> None:
    status = status and status.strip().lower().replace(" ", "_")
    async with connect() as turns:
        records, more = await paged(partial(turns.turns, status=status, agent=agent), limit)
    if as_json:
        print_json(records)
        return
    rows = [[r.turn_id, local_time(r.started_at), with_spaces(r.status)] for r in records]
    if any(record.scope for record in records):
        rows = [[*row, record.scope] for row, record in zip(rows, records, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, record in zip(rows, records, strict=True):
        cells = "  ".join(map(str.ljust, row, widths))
        say(cells, "  ", (one_line(record.preview, 50), "dim"), to=out)
    if more or not records:
        say(("There are more. Raise --limit." if more else "There are no such turns.", "dim"))


async def follow_ups(conversation: str, as_json: bool) -> None:
    async with connect() as turns:
        items = await turns.follow_ups(conversation)
        if not items and not await turns.has_conversation(conversation):
            raise AgentTurnError(
                f"There is no conversation {conversation} in this scope. "
                "Give its whole scope, as in --scope acme/ann.",
                code="not_found",
            )
    if as_json:
        print_json(items)
        return
    for item in items:
        state = f"due {local_time(item.due_at)}" if item.due_at else with_spaces(item.status)
        about = f"{item.tool} {item.text}" if item.tool else item.text
        say(f"{item.turn_id}  {state}  ", (one_line(about, 60), "dim"), to=out)
    if not items:
        say(("Nothing is pending in this conversation.", "dim"))


async def show(turn_id: str, as_json: bool) -> None:
    """It reads the journal, and so needs no worker."""
    async with connect() as turns:
        turn, *descendants = await turns.tree(turn_id)
        timeline = await _whole_timeline(turns, turn_id)
    if as_json:
        print_json({"turn": turn, "timeline": timeline, "descendants": descendants})
        return
    _show_heading(turn)
    for item in timeline:
        if isinstance(item, MessageRecord):
            _show_message(item.message)
        else:
            show_request(item, to=out)
            decider = item.decision and item.decision.by
            is_named = item.status == "approved" and decider in item.approved_by
            by = f" by {decider}" if decider and not is_named else ""
            say((f"  {item.status}{by}, request {item.request_id}", "dim"), to=out)
    depths: dict[str | None, int] = {turn.turn_id: 0}
    for child in descendants:
        depth = depths[child.turn_id] = depths[child.parent_id] + 1
        about = f"  {with_spaces(child.status)}  {child.turn_id}"
        say("  " * (depth - 1), (f"└ {child.agent}", "magenta"), (about, "dim"), to=out)


async def show_step(turn_id: str, step: int, as_json: bool) -> None:
    async with connect() as turns:
        request = await turns.model_request(turn_id, step)
    if as_json:
        print_json({k: v for k, v in vars(request).items() if k not in ("on_delta", "timeout")})
        return
    tools = (f"{t.name}: {t.description}\n  {as_text(t.parameters)}" for t in request.tools)
    _show_facts(
        {
            "Model": request.model,
            "Options": request.options and as_text(request.options),
            "Instructions": request.instructions,
            "Tools": "\n".join(tools),
            "Output schema": request.output_schema and as_text(request.output_schema),
        }
    )
    for message in request.messages:
        _show_message(message, whole=True)


async def _whole_timeline(turns: TurnClient, turn_id: str) -> list[TimelineItem]:
    read = partial(turns.timeline, turn_id=turn_id, limit=MAX_PAGE)
    pages = [await read()]
    while pages[-1].next:
        pages.append(await read(cursor=pages[-1].next))
    return [item for page in reversed(pages) for item in page.items]


def _show_heading(turn: TurnRecord) -> None:
    facts = {
        "Turn": turn.turn_id,
        "Agent": f"{turn.agent}, version {turn.version}",
        "Handed to": turn.handed_to,
        "Status": with_spaces(turn.status),
        "Reason": turn.result and turn.result.reason,
        "Started": local_time(turn.started_at),
        "Started by": turn.started_by,
        "Scope": turn.scope,
        "Conversation": turn.conversation_id,
        "Parent": turn.parent_id,
        "Kind": turn.kind and turn.preview,
        "Follow-up": turn.result and turn.result.follow_up,
        "Fork of": (source := turn.forked_from) and f"{source.turn_id}, after step {source.step}",
    }
    if result := turn.result:
        counts = result.usage.model_dump(exclude={"cost"})
        facts["Usage"] = ", ".join(f"{n:,} {with_spaces(name)}" for name, n in counts.items())
        facts["Cost"] = written(result.usage.cost) if result.usage.cost else None
        facts["Output"] = None if result.output is None else as_text(result.output)
    _show_facts(facts)


def _show_facts(facts: Mapping[str, object]) -> None:
    for label, text in facts.items():
        if text:
            say((f"{label:<14}", "bold"), indented(str(text), 14), to=out)
    say(to=out)


def _show_message(message: Message, *, whole: bool = False) -> None:
    def fitted(text: str) -> str:
        return indented(text, 4) if whole else one_line(text, 300)

    text = "\n".join(p.text if isinstance(p, Text) else f"[{p.type}]" for p in message.parts)
    if isinstance(message, ToolMessage):
        mark, style = ("✗", "red") if message.is_error else ("←", "dim")
        say((f"  {mark} {fitted(text)}", style), to=out)
    elif text:
        writer = message.role.capitalize()
        if isinstance(message, AssistantMessage) and message.person:
            writer = one_line(f"{message.by or 'A person'}, as {message.person}")
        say((f"{writer}: ", "bold"), indented(text), to=out)
    for call in message.tool_calls if isinstance(message, AssistantMessage) else ():
        say((f"  → {fitted(call_text(call.name, call.arguments))}", "cyan"), to=out)


async def watch(turn_id: str, as_json: bool) -> Ending:
    async with connect() as turns:
        if not as_json:
            return await follow(turns, turn_id, on_request="wait")
        turn = turns.get(turn_id)
        async for event in turn.events():
            print_json(event)
        return await turn.result()


async def control(
    command: str, turn_id: str, reason: str, descendants: bool, by: str | None, as_json: bool
) -> None:
    async with connect() as turns:
        turn = turns.get(turn_id)
        send = turn.pause if command == "pause" else turn.resume
        await send(by=by or user_name(), reason=reason or None, descendants=descendants)
    if as_json:
        print_json({"turn_id": turn_id, "sent": command})
    else:
        say("It stops before its next step." if command == "pause" else "It goes on.")


async def cancel(turn_id: str, reason: str, as_json: bool) -> Exit:
    async with connect() as turns:
        turn, status = turns.get(turn_id), "cancelling"
        try:
            await turn.cancel(reason)
        except AgentTurnError as error:  # if it has ended, the journal knows how
            if error.code not in ("turn_ended", "not_found"):
                raise
        with suppress(TimeoutError):
            status = (await asyncio.wait_for(turn.result(), _CANCEL_SECONDS)).status
    text, code = {
        "cancelled": ("Cancelled.", Exit.OK),
        "cancelling": ("Queued. It ends once a worker is up and its tools return.", Exit.WAITING),
    }.get(status, (f"The turn had already ended: {with_spaces(status)}.", Exit.FAILED))
    print_json({"turn_id": turn.id, "status": status}) if as_json else say(text, to=out)
    return code
