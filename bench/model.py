"""The model server. It prints its address, and serves until its standard input closes."""

import sys

from agentturn.contract.messages import ToolCall, ToolMessage
from agentturn.models.base import ModelRequest
from agentturn.testing import ScriptedModel, call, serve
from bench.workloads import Task, summary


def answer(request: ModelRequest) -> str | ToolCall:
    """The answer counts what the request holds, so a contender that sends less is found out."""
    task = Task.from_prompt(request.messages[0].text)
    pages = [message.text for message in request.messages if isinstance(message, ToolMessage)]
    if len(pages) < task.steps:
        return call("read_page", page=f"{task.book}/{len(pages)}", size=task.size)
    return summary(len(pages), sum(map(len, pages)))


if __name__ == "__main__":
    with serve(ScriptedModel.answering(answer, record=False)) as served:
        print(served.base_url, flush=True)
        sys.stdin.read()
