"""Shows a turn's events as they come."""

from typing import Any

from agentturn.contract import events
from agentturn.contract.base import Reference
from agentturn.contract.turn import TurnResult
from agentturn.terminal.screen import as_text, call_text, indented, one_line, out, say, write

_TASK_MARKS = {"completed": "✓", "failed": "✗", "running": "→", "skipped": "-"}


class Progress:
    """The answer goes to standard output, and the rest to standard error.

    A terminal gets the text as it streams. A pipe cannot take text back, so it gets only the end.
    """

    def __init__(self, turn_id: str) -> None:
        self._turn_id = turn_id
        self._live = out.is_terminal
        self._reply: list[str] = []
        self._line_open = False

    def show(self, event: events.Event) -> None:
        if event.cursor == 1:  # a start that joined another turn shows that turn's events
            self._turn_id = event.turn_id
        is_own = event.turn_id == self._turn_id
        if is_own:
            self._show_text(event)
        if note := _note(event) or _handoff(event) or (None if is_own else _note_of_child(event)):
            self.end_line()
            say(("  " if is_own else f"  {event.agent}: ", "magenta"), (indented(note[0]), note[1]))

    def _show_text(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text=text) if text:
                self._reply.append(text)
                if self._live:
                    write(text)
                    self._line_open = not text.endswith("\n")
            case events.Retracted() if self._reply:
                self._reply.clear()
                if self._live:
                    self.end_line()
                    say(("  The reply above was cut off, and does not count.", "yellow"))
            case events.ModelStarted() | events.ToolCalled():
                if self._reply and not self._live:
                    say("".join(self._reply))
                self.end_line()
                self._reply.clear()

    def end_line(self) -> None:
        if self._line_open:
            write("\n")
        self._line_open = False

    def end(self, result: TurnResult[Any]) -> None:
        self.end_line()
        answer = "" if result.output is None else as_text(result.output, indent=2)
        if answer and not (self._live and answer.strip() == "".join(self._reply).strip()):
            write(answer.removesuffix("\n") + "\n")
        if result.status != "completed":
            say((f"{with_spaces(result.status).capitalize()}: ", "bold red"), result.reason or "")
        for undo in result.undos:
            if undo.outcome != "undone":
                say(("Not undone: ", "bold red"), f"{undo.tool} {undo.call_id} ({undo.outcome})")


def with_spaces(name: str) -> str:
    return name.replace("_", " ")


def _note(event: events.Event) -> tuple[str, str] | None:
    """A line and its style."""
    match event:
        case events.ToolCalled(tool=tool, arguments=arguments):
            large = Reference.within(arguments)
            text = f"{tool}({large.preview})" if large else call_text(tool, arguments)
            return f"→ {one_line(text)}", "cyan"
        case events.ToolProgress(message=message):
            return f"… {one_line(message)}", "dim"
        case events.ToolResult(is_error=failed, preview=text):
            return (f"✗ {one_line(text)}", "red") if failed else (f"← {one_line(text)}", "dim")
        case events.ApprovalCounted(by=by, remaining=remaining):
            return f"Approved by {one_line(by)}. Waiting for {remaining} more.", "dim"
        case events.RequestEscalated(role=role):
            return f"Escalated to {one_line(role)}.", "yellow"
        case events.UndoEnded(tool=tool, outcome=outcome, done=done, total=total):
            return f"↩ {one_line(tool)} {outcome} ({done} of {total})", "yellow"
        case events.RequestClosed(status=status, by=by):
            return f"{status.capitalize()}{f' by {by}' if by else ''}.", "dim"
        case events.MessageReceived(preview=text, by=by, hidden=is_follow_up):
            said = f"Message{f' from {by}' if by else ''}: {one_line(text)}"
            return "A follow-up has come." if is_follow_up else said, "dim"
        case events.RetryScheduled(reason=reason, delay_seconds=seconds):
            return f"Trying again in {seconds:.0f} s. {one_line(reason, 400)}", "yellow"
        case events.StatusChanged(status="ready" | "running" | "paused", reason=str(reason)):
            return one_line(reason, 400), "yellow"
        case events.PlanChanged(plan=plan):
            tasks = (f"{_TASK_MARKS.get(t.status, '·')} {one_line(t.title)}" for t in plan.tasks)
            return "\n".join([f"Plan: {one_line(plan.goal)}", *tasks]), "dim"
    return None


def _handoff(event: events.Event) -> tuple[str, str] | None:
    if not isinstance(event, events.HandedOff):
        return None
    return f"Handed over to {event.to}{', a person' if event.to_person else ''}.", "magenta"


def _note_of_child(event: events.Event) -> tuple[str, str] | None:
    """Children run side by side, so their text is not streamed."""
    match event:
        case events.TurnStarted(preview=text):
            return f"started on {one_line(text)}", "dim"
        case events.TurnEnded(result=result) if result.status == "completed":
            large = Reference.within(result.output)
            return f"✓ {one_line(large.preview if large else as_text(result.output))}", "dim"
        case events.TurnEnded(result=result):
            return f"✗ {one_line(result.reason or with_spaces(result.status), 400)}", "red"
    return None
