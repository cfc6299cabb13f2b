"""An agent on the SDK's own server, which does what its input says."""

import asyncio
import json
from collections import deque

from a2a import helpers
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2 as types
from fastapi import FastAPI, Response
from google.protobuf.json_format import MessageToDict


class Airline(AgentExecutor):
    def __init__(self):
        self.messages, self.cancelled, self.headers, self.posts = [], [], [], 0
        self.release, self.faults = asyncio.Event(), deque()
        self.card = types.AgentCard(
            name="airline",
            description="Books flights.",
            version="1",
            capabilities=types.AgentCapabilities(),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[types.AgentSkill(id="book", name="Book", description="Book", tags=["air"])],
        )
        self.card.supported_interfaces.add(protocol_binding="JSONRPC", protocol_version="1.0")
        self.handler = DefaultRequestHandler(self, InMemoryTaskStore(), self.card)
        routes = create_jsonrpc_routes(self.handler, "/rpc")
        self.app = FastAPI(routes=routes)
        self.app.get("/.well-known/agent-card.json")(lambda: MessageToDict(self.card))
        self.app.router.routes += create_rest_routes(self.handler, path_prefix="/rest")
        self.app.middleware("http")(self._watch)

    def serve_at(self, url):
        self.url, self.card.supported_interfaces[0].url = url, f"{url}/rpc"

    async def _watch(self, request, call_next):
        """Each of `faults` answers one POST, in the agent's place."""
        self.headers.append(request.headers.get("authorization"))
        self.posts += request.method == "POST"
        if request.method == "POST" and self.faults:
            status, headers = self.faults.popleft()
            return Response(f"Not for {self.headers[-1]}", status, headers)
        return await call_next(request)

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        said = context.get_user_input()
        if said.startswith("slow message"):
            await self.release.wait()
        if "message" in said:
            return await event_queue.enqueue_event(helpers.new_text_message("No task needed."))
        if not context.current_task:
            await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if said == "ask":
            return await task.requires_input(
                task.new_agent_message([types.Part(text="Which day?")])
            )
        if said == "fail":
            return await task.failed(task.new_agent_message([types.Part(text="Sold out.")]))
        if said == "echo":
            quoted = types.Part(text=f"Not for {self.headers[-1]}")
            return await task.failed(task.new_agent_message([quoted]))
        if said == "hold":
            await task.start_work()
            await self.release.wait()
        if said == "Friday":  # it goes on, but its status still shows the question
            ids = {"task_id": context.task_id, "context_id": context.context_id}
            status = context.current_task.status
            await event_queue.enqueue_event(types.TaskStatusUpdateEvent(status=status, **ids))
            await self.release.wait()
        await task.add_artifact(_parts(said))
        return await task.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def _parts(said):
    if said == "huge":
        return [types.Part(text="x" * 17 * 2**20)]
    if said == "files":
        link = helpers.new_url_part("gs://bucket/key", "application/pdf", "ticket")
        return [link, helpers.new_raw_part(b"\x89PNG", "image/png", "seat.png")]
    if said.startswith("data "):
        return [helpers.new_data_part(json.loads(said.splitlines()[0][5:]))]
    return [types.Part(text="Boo"), types.Part(text=f"ked: {said}")]
