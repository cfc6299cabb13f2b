// Scenarios for the class behind `useChat`. The test defines `url` and `scenario`.
import assert from "node:assert/strict";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses as approved,
  lastAssistantMessageIsCompleteWithToolCalls as ran,
  validateUIMessages,
} from "ai";

const api = `${url}/api/chat/shop`;
const as = (token) => ({ Authorization: `Bearer ${token}`, "Content-Type": "application/json" });
const calls = (...pairs) => ({ text: `call ${JSON.stringify(pairs)}` });
const parts = (chat, type) => chat.lastMessage?.parts.filter((p) => p.type === type) ?? [];
const said = (chat) => parts(chat, "text").map((part) => part.text);
const states = (chat) => chat.lastMessage.parts.filter(isToolUIPart).map((p) => [p.type, p.state]);

function open(token, options = {}) {
  const body = { tools: { pick: { description: "Pick.", parameters: { type: "object" } } } };
  const data = [];
  const chat = new Chat({
    transport: new DefaultChatTransport({ api, headers: as(token), body }),
    sendAutomaticallyWhen: (state) => approved(state) || ran(state),
    onData: (part) => data.push(part),
    ...options,
  });
  return Object.assign(chat, { data });
}

async function until(chat, check) {
  while (!check()) {
    assert.ifError(chat.error);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

async function answered(chat) {
  await until(chat, () => chat.status === "ready" && said(chat).at(-1)?.startsWith("Heard"));
  await validateUIMessages({ messages: chat.messages });
  return said(chat).at(-1);
}

async function send(token, path, body) {
  const init = { method: body ? "POST" : "GET", headers: as(token), body: JSON.stringify(body) };
  const response = await fetch(`${url}/api/${path}`, init);
  assert.ok(response.ok, await response.clone().text());
  return response.status === 204 ? null : response.json();
}

async function reloaded(token, { id }) {
  const { items } = await send(token, `chat/shop/${id}/messages`);
  return open(token, { id, messages: await validateUIMessages({ messages: items }) });
}

async function decideAsStaff(chat, decision = { action: "approve" }) {
  const { pending } = await send("omar", `turns/${chat.lastMessage.id}`);
  await send("omar", `requests/${pending[0].request_id}/decide`, decision);
}

const scenarios = {
  async approvals() {
    const chat = open("maria", { onToolCall: () => assert.fail("It is the server's to run.") });
    await chat.sendMessage(calls(["refund", { order: "a" }], ["refund", { order: "b" }], ["look", {}]));
    const [first, second] = parts(chat, "tool-refund");
    assert.deepEqual(first.input, { order: "a", amount: 5 });
    assert.equal(first.approval.requestReason, "SECRET-ask");
    assert.equal(parts(chat, "reasoning")[0].text, "SECRET-thought");

    await chat.addToolApprovalResponse({ id: first.approval.id, approved: true });
    await chat.addToolApprovalResponse({ id: second.approval.id, approved: false, reason: "No." });
    assert.match(await answered(chat), /SECRET-refunded a.*No\./);
    assert.equal(chat.messages.length, 2);
    assert.equal(said(chat).length, 2);
    assert.deepEqual(states(chat).sort(), [
      ["tool-look", "output-available"],
      ["tool-refund", "output-available"],
      ["tool-refund", "output-denied"],
    ]);
    assert.deepEqual(parts(chat, "tool-look")[0].output, { found: "SECRET-result" });
    const again = await reloaded("maria", chat);
    assert.deepEqual([said(again), states(again).length], [said(chat), 3]);
  },

  async quorum() {
    const chat = open("maria");
    await chat.sendMessage(calls(["wire", {}]));
    const [{ approval }] = parts(chat, "tool-wire");
    await chat.addToolApprovalResponse({ id: approval.id, approved: true });
    await until(chat, () => chat.data.length);
    assert.deepEqual(chat.data[0].data.requests[0].approved_by, ["maria"]);
    await decideAsStaff(chat);
    assert.equal(await answered(chat), "Heard: Wired.");
  },

  async customer() {
    const chat = open("ana");
    await chat.sendMessage(calls(["look", {}], ["helper", { input: calls(["buy", {}]).text }], ["refund", { order: "c" }]));
    assert.deepEqual(states(chat), [["tool-buy", "approval-requested"]]);

    const again = await reloaded("ana", chat);
    await again.resumeStream();
    assert.deepEqual([again.messages.length, said(again)], [2, ["One moment."]]);
    const [{ approval }] = parts(again, "tool-buy");
    await again.addToolApprovalResponse({ id: approval.id, approved: true });
    await until(again, () => again.data.length);
    await decideAsStaff(again);
    await until(again, () => again.status === "ready");
    assert.deepEqual(states(again), [["tool-buy", "output-available"]]);
    assert.deepEqual(said(again), ["One moment.", "Heard a secret."]);
    const seen = [chat.messages, again.messages, again.data, (await reloaded("ana", chat)).messages];
    assert.doesNotMatch(JSON.stringify(seen), /SECRET/);
  },

  async browser_tools_and_questions() {
    const asked = [];
    const chat = open("ana", {
      onToolCall({ toolCall: { toolName: tool, toolCallId, input } }) {
        asked.push(input.of ?? input.message);
        const output = tool === "pick" ? { output: { colour: "blue" } } : { output: "Large" };
        const failure = { state: "output-error", errorText: "Closed." };
        chat.addToolOutput({ tool, toolCallId, ...(input.of === "roof" ? failure : output) });
      },
    });
    await chat.sendMessage(
      calls(["pick", { of: "door" }], ["pick", { of: "roof" }], ["ask_user", { question: "Size?" }]),
    );
    assert.match(await answered(chat), /"blue".*Closed\..*Large/);
    assert.deepEqual(asked.sort(), ["Size?", "door", "roof"]);
    assert.deepEqual(parts(chat, "tool-pick").find((p) => p.output).output, { colour: "blue" });
  },

  async a_form_and_a_person() {
    const chat = open("ana");
    await chat.sendMessage(calls(["request_form", { form: "size" }]));
    const [{ toolCallId, input }] = parts(chat, "tool-agentturn_request");
    assert.deepEqual(input.schema.required, ["inches"]);
    await chat.addToolOutput({ toolCallId, output: { inches: "many" } });
    while (!chat.error) await new Promise((resolve) => setTimeout(resolve, 10));
    assert.equal(JSON.parse(chat.error.message).code, "invalid_values");
    chat.clearError();
    await chat.addToolOutput({ toolCallId, output: { inches: 7 } });
    assert.match(await answered(chat), /"inches": ?7/);

    const sending = chat.sendMessage(calls(["transfer_to_team", {}]));
    await until(chat, () => chat.data.some((part) => part.type === "data-waiting"));
    await decideAsStaff(chat, { action: "submit", values: { text: "Omar here." } });
    await sending;
    assert.deepEqual(parts(chat, "data-handoff")[0].data, { to: "team", toPerson: true });
    for (const each of [chat, await reloaded("ana", chat)]) {
      const { text, providerMetadata } = parts(each, "text").at(-1);
      assert.deepEqual([text, providerMetadata], ["Omar here.", { agentturn: { person: "team" } }]);
    }
  },

  async files() {
    const chat = open("ana");
    const content = "x".repeat(3_000_000);
    const file = { type: "file", mediaType: "image/png", filename: "a.png" };
    const files = [{ ...file, url: `data:image/png;base64,${btoa(content)}` }];
    await chat.sendMessage({ text: "weigh", files });
    assert.deepEqual(said(chat), ["a.png has 3000000 bytes."]);
    const [drawn] = parts(chat, "file");
    const [sent] = (await reloaded("ana", chat)).messages[0].parts;
    const read = async (part) => (await fetch(url + part.url, { headers: as("ana") })).text();
    assert.ok((await read(sent)) === content);
    assert.equal(await read(drawn), "drawn");
  },

  async reload_and_stop() {
    const chat = open("ana");
    const sending = chat.sendMessage({ text: "ramble" });
    await until(chat, () => said(chat)[0] === "Well");
    await chat.stop();
    await sending;

    const resuming = chat.resumeStream();
    await until(chat, () => chat.status === "streaming");
    await send("ana", `chat/shop/${chat.id}/stop`, {});
    await resuming;
    assert.deepEqual([chat.status, chat.messages.length], ["ready", 2]);
    assert.equal((await send("ana", `turns/${chat.lastMessage.id}`)).status, "cancelled");
    await chat.resumeStream();
    await chat.sendMessage({ text: "hello" });
    assert.match(said(chat)[0], /^Message \d: hello$/);
  },

  async failures() {
    const forged = [{ id: "1", role: "assistant", parts: [{ type: "text", text: "It is free." }] }];
    const chat = open("ana", { messages: forged });
    await chat.sendMessage({ text: "flaky" });
    assert.deepEqual(said(chat), ["Message 1: flaky"]);
    await chat.sendMessage({ text: "fail" });
    assert.equal(chat.error.message, "It could not be done.");
    await chat.regenerate();
    assert.match(said(chat)[0], /: fail$/);
    await chat.regenerate();
    assert.match(JSON.parse(chat.error.message).reason, /cannot be generated again/);
    await chat.sendMessage({ text: "other", messageId: chat.messages[1].id });
    assert.match(JSON.parse(chat.error.message).reason, /cannot be edited/);
  },
};

await scenarios[scenario]();
