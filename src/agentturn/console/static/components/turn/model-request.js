// What a step sent to its model, and how that differs from the step before.

import { enc, get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, titled } from "../../lib/format.js";
import { asText, contentOf, disclosure } from "../values.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const section = (title, content) => disclosure(".part", title, content);

export function modelRequest(turnId, step) {
  const read = (number) => get(`turns/${enc(turnId)}/steps/${number}/model-request`);
  return disclosure(".sent", "What the model saw", async () => {
    const [now, before] = await Promise.all([read(step), earlier(read, step - 1)]);
    return [before && changes(before, now), whole(now, before)].flat().filter(Boolean);
  });
}

/** The nearest step that asked a model. Those between only launched children. */
async function earlier(read, from) {
  for (let step = from; step > Math.max(from - 10, 0); step--) {
    try {
      return { step, ...(await read(step)) };
    } catch (error) {
      if (error.code !== "not_recorded") throw error;
    }
  }
  return null;
}

function whole({ model, instructions, tools, messages, output_schema, options }, before) {
  const described = ({ name, description, parameters }) =>
    section([h("code", name), " ", description], () => h("pre", asText(parameters)));
  return h(
    "div.stack",
    before && h("strong", "The whole request"),
    h("p", "Model ", h("code", model)),
    instructions && section("Instructions", () => h("pre", instructions)),
    tools.length > 0 && section(counted(tools.length, "tool"), () => tools.map(described)),
    section(counted(messages.length, "message"), () => messages.map(message)),
    output_schema && section("Output schema", () => h("pre", asText(output_schema))),
    Object.keys(options).length > 0 && section("Options", () => h("pre", asText(options))),
  );
}

function message(sent) {
  const calls = (sent.tool_calls ?? []).map((call) => `${call.name} ${JSON.stringify(call.arguments)}`);
  const [text, attachments] = contentOf(sent);
  const who = sent.role === "tool" ? `Result of ${sent.name}` : titled(sent.role);
  return h("div", h("p.muted", who), h("pre", [text, ...calls].filter(Boolean).join("\n")), attachments);
}

/** The items of each list that the other lacks. */
function compare(before, now) {
  function without(items, others) {
    const left = new Map();
    for (const other of others.map((each) => JSON.stringify(each)))
      left.set(other, (left.get(other) ?? 0) + 1);
    return items.filter((item) => {
      const key = JSON.stringify(item);
      left.set(key, (left.get(key) ?? 0) - 1);
      return left.get(key) < 0;
    });
  }
  return { gone: without(before, now), added: without(now, before) };
}

function changedLines(title, before, now) {
  if (same(before, now)) return null;
  const { gone, added } = compare(...[before, now].map((value) => asText(value).split("\n")));
  const lines = [
    gone.map((line) => h("del", `− ${line}\n`)),
    added.map((line) => h("ins", `+ ${line}\n`)),
  ].flat();
  return h("div", h("p.muted", title), lines.length ? h("pre", lines) : "The order of its lines changed.");
}

function changedTools(before, now) {
  if (same(before, now)) return null;
  const { gone, added } = compare(before, now);
  const has = (tools, { name }) => tools.some((tool) => tool.name === name);
  const notes = [
    ...added.map((tool) => `${tool.name} ${has(gone, tool) ? "changed" : "added"}`),
    ...gone.filter((tool) => !has(added, tool)).map((tool) => `${tool.name} removed`),
  ];
  return h("p", h("span.muted", "Tools: "), notes.join(", ") || "their order changed");
}

function changes(before, now) {
  const { gone, added } = compare(before.messages, now.messages);
  const found = [
    changedLines("Model", before.model, now.model),
    changedLines("Instructions", before.instructions, now.instructions),
    changedTools(before.tools, now.tools),
    changedLines("Output schema", before.output_schema, now.output_schema),
    changedLines("Options", before.options, now.options),
    gone.length > 0 &&
      section(`${counted(gone.length, "message")} no longer sent`, () => gone.map(message)),
    added.length > 0 && [h("p", counted(added.length, "new message")), added.map(message)],
  ].filter(Boolean);
  const title = h("strong", `Changed since step ${before.step}`);
  return h("div.stack", title, found.length ? found : h("p", "Nothing."));
}
