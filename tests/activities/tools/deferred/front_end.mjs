// A front end that runs every tool call it is sent, and prints what it saw.
// The test defines `url`, `token`, `content` and `tool`.
import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` } });
const ran = [];
agent.addMessage({ id: "question", role: "user", content });
for (;;) {
  const calls = [];
  await agent.runAgent({ tools: [tool] }, { onToolCallEndEvent: (call) => void calls.push(call) });
  if (!calls.length) break;
  for (const { event, toolCallName, toolCallArgs } of calls) {
    ran.push([toolCallName, toolCallArgs]);
    const { toolCallId } = event;
    const result = `a blue ${toolCallArgs.of}`;
    agent.addMessage({ id: `${toolCallId}-result`, role: "tool", toolCallId, content: result });
  }
}
console.log(JSON.stringify({ ran, messages: agent.messages }));
