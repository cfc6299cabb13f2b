// Turns a stream of events into a timeline. Each event costs the same, however long that is.

import { enc, get } from "./api.js";
import { fill, h, visible } from "./dom.js";
import { asText, contentOf, disclosure, table } from "./values.js";
import { badge, between, count, duration, titled } from "./words.js";

const message = (id) => get(`messages/${enc(id)}`);

export class Timeline {
  element = h("ol.timeline");
  usage = { input_tokens: 0, output_tokens: 0, model_calls: 0, tool_calls: 0 };
  plan = null;
  #turnId;
  #onRequest;
  #replies = new Map(); // by turn, the reply that is being written
  #calls = new Map();
  #launches = new Map(); // the same calls, by the child that they start
  #requests = new Map();
  #lastText = "";

  /** `onRequest(id, slot)` draws a request's card in its slot, each time that it changes. */
  constructor(turnId, onRequest) {
    this.#turnId = turnId;
    this.#onRequest = onRequest;
  }

  take(event) {
    this[`on_${event.type}`]?.(event);
  }

  #add(event, tone, ...content) {
    const depth = event.turn_id === this.#turnId ? "" : ".nested";
    const title = new Date(event.at).toLocaleString();
    return this.element.appendChild(h(`li.${tone}${depth}`, { title }, ...content));
  }

  #note(event, tone, ...content) {
    this.#add(event, tone, h("p.note", ...content));
  }

  #said(event, who, messageId) {
    const text = h("div.text", event.preview);
    this.#add(event, "input", h("p.who", h("strong", who)), text);
    if (messageId)
      message(messageId).then(
        (whole) => fill(text, contentOf(whole)),
        () => {},
      );
  }

  /** The events have only the start of the input. */
  showInput(messageId) {
    const text = this.element.querySelector(".text");
    message(messageId).then(
      (whole) => fill(text, contentOf(whole)),
      () => {},
    );
  }

  on_turn_started(event) {
    if (event.turn_id === this.#turnId) return this.#said(event, "Input");
    const call = this.#launches.get(event.turn_id);
    if (call) ((call.since = event.at), fill(call.about, "Running…"));
    const link = h("a", { href: `#/turns/${enc(event.turn_id)}` }, event.agent);
    this.#note(event, "plain", link, " started on ", h("q", event.preview));
  }

  on_message_added(event) {
    if (!event.hidden) this.#said(event, "Answer", event.message_id);
  }

  #reply(event) {
    if (!this.#replies.has(event.turn_id)) {
      const [about, text, thought] = [
        h("span.muted", "Writing…"),
        h("div.text"),
        h("div.text.muted"),
      ];
      const reasoning = h("details", { hidden: true }, h("summary", "Reasoning"), thought);
      const item = this.#add(
        event,
        "reply",
        h("p.who", h("strong", event.agent), about),
        reasoning,
        text,
      );
      this.#replies.set(event.turn_id, { item, about, text, thought, reasoning, since: event.at });
    }
    return this.#replies.get(event.turn_id);
  }

  on_model_started(event) {
    this.#reply(event).model = event.model;
  }

  on_text_delta(event) {
    this.#reply(event).text.append(visible(event.text));
  }

  on_reasoning_delta(event) {
    const { reasoning, thought } = this.#reply(event);
    reasoning.hidden = false;
    thought.append(visible(event.text));
  }

  on_retracted(event) {
    this.#replies.get(event.turn_id)?.item.remove();
    this.#replies.delete(event.turn_id);
  }

  on_model_completed(event) {
    const { about, text, model, since } = this.#reply(event);
    this.#replies.delete(event.turn_id);
    const tokens = event.input_tokens + event.output_tokens;
    fill(about, model && `${model} · ${between(since, event.at)} · `, `${count(tokens)} tokens`);
    text.normalize();
    if (event.turn_id === this.#turnId) this.#lastText = text.textContent;
    this.usage.input_tokens += event.input_tokens;
    this.usage.output_tokens += event.output_tokens;
    this.usage.model_calls += 1;
  }

  on_tool_called(event) {
    this.on_retracted(event); // a step that only launches children has no reply
    const call = { since: null, about: h("span.muted", "Waiting…"), result: h("div") };
    const summary = [h("code", event.tool), call.about];
    const load = async () => {
      call.isOpened = true;
      const [, replyId, index] = event.call_id.match(/(.*)-(\d+)/);
      const isLarge = "$journal" in event.arguments;
      const values = isLarge
        ? (await message(replyId)).tool_calls[index].arguments
        : event.arguments;
      await this.#showResult(call);
      return [table(values), call.result];
    };
    call.item = this.#add(event, "plain", disclosure(".step", summary, load));
    this.#calls.set(event.call_id, call);
    this.#launches.set(event.arguments.turn_id, call);
  }

  async #showResult(call) {
    if (call.isOpened && call.resultId)
      fill(call.result, h("pre", contentOf(await message(call.resultId))));
  }

  on_tool_started(event) {
    const call = this.#calls.get(event.call_id);
    if (!call) return;
    if (!call.since) this.usage.tool_calls += 1;
    call.since = event.at;
    fill(call.about, "Running…");
  }

  on_tool_progress(event) {
    const call = this.#calls.get(event.call_id);
    if (call) fill(call.about, event.message);
  }

  on_tool_result(event) {
    const call = this.#calls.get(event.call_id);
    if (!call) return;
    call.resultId = event.message_id;
    call.item.classList.replace("plain", event.is_error ? "bad" : "good");
    fill(
      call.about,
      event.is_error && "Error · ",
      call.since && `${between(call.since, event.at)} · `,
      event.preview,
    );
    this.#showResult(call).catch((error) => fill(call.result, h("p.error", error.message)));
  }

  on_request_opened(event) {
    const id = event.request.request_id;
    if (!this.#requests.has(id)) this.#requests.set(id, this.#add(event, "warn"));
    this.#onRequest(id, this.#requests.get(id));
  }

  on_request_closed({ request_id: id }) {
    this.#requests.get(id)?.classList.replace("warn", "plain");
    if (this.#requests.has(id)) this.#onRequest(id, this.#requests.get(id));
  }

  on_command_refused(event) {
    this.#note(
      event,
      "plain",
      `${titled(event.command)}${event.by ? ` by ${event.by}` : ""} was refused. `,
      event.reason,
    );
  }

  on_retry_scheduled(event) {
    if (!event.call_id) this.on_retracted(event);
    this.#note(
      event,
      "warn",
      `Retry ${event.retry} in ${duration(event.delay_seconds * 1000)}. `,
      event.reason,
    );
  }

  on_status_changed(event) {
    if (event.status === "paused") this.#note(event, "plain", event.reason);
  }

  on_plan_changed(event) {
    if (event.turn_id === this.#turnId) this.plan = event.plan;
  }

  on_turn_ended(event) {
    this.on_retracted(event);
    const { status, reason, output } = event.result;
    const isOwn = event.turn_id === this.#turnId;
    const text = output == null ? "" : asText(output.$journal ? output.preview : output);
    const isNew =
      isOwn && text && !output.$journal && visible(text).trim() !== this.#lastText.trim();
    const tone = { completed: "good", cancelled: "plain" }[status] ?? "bad";
    const line = h(
      "p.who",
      !isOwn && h("strong", event.agent),
      badge(status),
      h("span.muted", reason),
    );
    this.#add(event, tone, line, isNew && h(typeof output === "string" ? "div.text" : "pre", text));
  }
}
