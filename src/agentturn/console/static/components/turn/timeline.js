// Turns a stream of events into a timeline. Each event costs the same, however long that is.

import { enc, get } from "../../lib/api.js";
import { fill, h, escapeInvisible } from "../../lib/dom.js";
import { forkButton } from "./fork-form.js";
import { modelRequest } from "./model-request.js";
import { Answer, answerOf } from "../markdown.js";
import { asMessage, asText, attachmentsOf, contentOf, disclosure, table, textOf } from "../values.js";
import { badge, between, count, duration, titled } from "../../lib/format.js";

const message = (id) => get(`messages/${enc(id)}`, { brief: true });
export const FOLLOW_UP = "Follow-up, from the runtime";
const WAITS = {
  approval: "Waiting for approval…",
  deferred: "Waiting for its result from another system…",
  client_tool: "Waiting for the caller to run it…",
};

/** A user's message: its start at once, and the whole when that has been fetched. */
export function said(who, preview, id, action) {
  const text = h("div.text", preview);
  message(id).then(
    (whole) => fill(text, contentOf(whole, id)),
    () => {},
  );
  return h("li.input", h("p.who", h("strong", who), action), text);
}

export class Timeline {
  element = h("ol.timeline");
  plan = null;
  isPartial; // whether the turn has earlier steps than these
  failure = null; // the turn's latest call that failed: `{ tool, preview, isLast, show() }`
  #turnId;
  #slotOf;
  #replies = new Map(); // by turn, the reply that is being written
  #calls = new Map();
  #launches = new Map(); // the same calls, by the child that they start
  #requests = new Map();
  #undos = new Map();
  #followUps = new Set(); // the ids of those that have joined the turn
  #last = { text: "", hasMedia: false }; // the turn's latest reply
  #step = 0;
  #isAsking = false; // the turn's model has been asked, and has not answered

  /** `slotOf(id)` gives the element that holds a request's card. */
  constructor(turnId, slotOf) {
    this.#turnId = turnId;
    this.#slotOf = slotOf;
  }

  take(event) {
    this.isPartial ??= event.type !== "turn_started" && event.cursor > 1;
    this[`on_${event.type}`]?.(event);
  }

  hasRequest(id) {
    return this.#requests.has(id);
  }

  #add(event, tone, ...content) {
    const depth = event.turn_id === this.#turnId ? "" : ".nested";
    const title = new Date(event.at).toLocaleString();
    return this.element.appendChild(h(`li.${tone}${depth}`, { title }, ...content));
  }

  #note(event, tone, ...content) {
    return this.#add(event, tone, h("p.note", ...content));
  }

  on_turn_started(event) {
    if (event.turn_id === this.#turnId) return event.forked_from && this.#noteFork(event);
    const call = this.#launches.get(event.turn_id);
    if (call) (call.since = event.at), fill(call.about, "Running…");
    const link = h("a", { href: `#/turns/${enc(event.turn_id)}` }, event.agent);
    this.#note(event, "plain", link, " started on ", h("q", call?.title ?? event.preview));
  }

  #noteFork(event) {
    const { turn_id, step } = event.forked_from;
    const link = h("a", { href: `#/turns/${enc(turn_id)}` }, "another turn");
    const steps = step > 1 ? ` and steps 1 to ${step}` : step ? " and step 1" : "";
    this.#note(event, "plain", `The fork begins here, with a copy of the input${steps} of `, link, ".");
  }

  on_message_received(event) {
    if (event.hidden) return this.#followUps.add(event.message_id);
    const how = event.interrupt ? "interrupted with" : "sent";
    this.#note(event, "plain", `${event.by ?? "Someone"} ${how} `, h("q", event.preview));
  }

  on_handed_off(event) {
    const [from, to] = [event.agent, event.to].map((name) => h("strong", name));
    this.#note(event, "busy", from, " handed over to ", to, ". ", event.reason);
  }

  on_message_added(event) {
    this.#drop(event);
    const who = this.#followUps.has(event.message_id) ? FOLLOW_UP : !event.hidden && "Message";
    if (who) this.element.append(said(who, event.preview, event.message_id));
  }

  #reply(event) {
    if (this.#replies.get(event.turn_id)?.item.hidden) this.#drop(event);
    if (!this.#replies.has(event.turn_id)) {
      const about = h("span.muted", "Writing…");
      const [answer, thought] = [new Answer(), h("div.text.muted")];
      const reasoning = h("details", { hidden: true }, h("summary", "Reasoning"), thought);
      const step = event.turn_id === this.#turnId && this.#step > 0 && `Step ${this.#step}`;
      const who = h("p.who", h("strong", event.agent), step && h("span.muted", step), about);
      const item = this.#add(event, "reply", who, reasoning, h("div.text", answer.element));
      const reply = { item, about, answer, thought, reasoning, since: event.at };
      this.#replies.set(event.turn_id, reply);
    }
    return this.#replies.get(event.turn_id);
  }

  #drop(event) {
    this.#replies.get(event.turn_id)?.item.remove();
    this.#replies.delete(event.turn_id);
  }

  on_step_started(event) {
    if (event.turn_id === this.#turnId) this.#step = event.step;
  }

  on_model_started(event) {
    this.#reply(event).model = event.model;
    if (event.turn_id === this.#turnId) this.#isAsking = true;
  }

  on_text_delta(event) {
    this.#reply(event).answer.append(event.text);
  }

  on_reasoning_delta(event) {
    const { reasoning, thought } = this.#reply(event);
    reasoning.hidden = false;
    thought.append(escapeInvisible(event.text));
  }

  /** Hides the reply without removing it, since it is shown again if the turn was stopped. */
  on_retracted(event) {
    const reply = this.#replies.get(event.turn_id);
    if (reply) reply.item.hidden = true;
  }

  on_step_completed(event) {
    this.#drop(event);
  }

  on_model_completed(event) {
    const { item, about, answer, model, since } = this.#reply(event);
    this.#replies.delete(event.turn_id);
    const estimated = event.estimated ? ", estimated" : "";
    const tokens = `${count(event.input_tokens + event.output_tokens)} tokens${estimated}`;
    fill(about, model && `${event.model ?? model} · ${between(since, event.at)} · `, tokens);
    if (event.person) fill(about, "Written by a person");
    if (event.media)
      message(event.message_id).then(
        (whole) => item.append(...attachmentsOf(whole, event.message_id)),
        (error) => item.append(h("p.error", error.message)),
      );
    if (event.turn_id !== this.#turnId) return;
    this.#last = { text: answer.text, hasMedia: Boolean(event.media) };
    if (this.#step && !event.parent_id) about.after(forkButton(this.#turnId, this.#step));
    if (this.#step && !event.person) item.append(modelRequest(this.#turnId, this.#step));
    this.#isAsking = false;
    if (this.failure) this.failure.isLast = false;
  }

  on_tool_called(event) {
    this.#drop(event); // a step that only launches children has no reply
    const call = {
      name: h("code", event.tool),
      about: h("span.muted", "Waiting…"),
      result: h("div"),
    };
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
    call.details = disclosure(".step", [call.name, call.about], load);
    call.item = this.#add(event, "plain", call.details);
    this.#calls.set(event.call_id, call);
    this.#launches.set(event.arguments.turn_id, call);
  }

  async #showResult({ isOpened, resultId, result }) {
    if (!(isOpened && resultId)) return;
    const whole = await message(resultId);
    const trace = whole.is_error && (await get(`messages/${enc(resultId)}/traceback`)).text;
    fill(
      result,
      h("pre", contentOf(whole, resultId)),
      trace && h("pre.traceback", trace),
    );
  }

  on_tool_started(event) {
    const call = this.#calls.get(event.call_id);
    if (!call) return;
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
    const isError = event.is_error && !event.message_id.endsWith(".closed"); // by the turn's ending
    call.resultId = event.message_id;
    call.item.classList.replace("plain", isError ? "bad" : event.is_error ? "plain" : "good");
    const took = call.since && `${between(call.since, call.until ?? event.at)} · `;
    fill(call.about, isError && "Error · ", took, event.preview);
    this.#showResult(call).catch((error) => fill(call.result, h("p.error", error.message)));
    if (isError && event.turn_id === this.#turnId) {
      const hasRun = Boolean(call.since);
      this.failure = { ...event, hasRun, isLast: true, show: () => show(call.details) };
    }
  }

  on_request_opened(event) {
    const { request_id: id, kind } = event.request;
    if (!this.#requests.has(id)) this.#requests.set(id, this.#add(event, "warn", this.#slotOf(id)));
    const call = this.#calls.get(id.match(/^[^-]*-\d+/)?.[0]);
    if (call && !call.resultId) fill(call.about, WAITS[kind] ?? "Waiting for an answer…");
  }

  on_request_closed({ request_id: id }) {
    this.#requests.get(id)?.classList.replace("warn", "plain");
  }

  #undo(event, tone, ...content) {
    const item = this.#note(event, tone, h("code", event.tool), ...content);
    this.#undos.get(event.call_id)?.remove();
    this.#undos.set(event.call_id, item);
  }

  on_undo_started(event) {
    this.#undo(event, "busy", ` is being undone, ${event.done + 1} of ${event.total}.`);
  }

  on_undo_ended(event) {
    const isUndone = event.outcome === "undone";
    const how = event.by ? `${event.by} ${isUndone ? "undid it by hand" : "skipped it"}.` : "";
    this.#undo(
      event,
      isUndone ? "good" : "bad",
      isUndone ? " was undone. " : " was not undone. ",
      how,
    );
  }

  on_command_refused(event) {
    const what = `${titled(event.command)}${event.by ? ` by ${event.by}` : ""}`;
    this.#note(event, "plain", `${what} was refused. `, event.reason);
  }

  on_retry_scheduled(event) {
    if (!event.call_id) this.#drop(event);
    const wait = duration(event.delay_seconds * 1000);
    this.#note(event, "warn", `Retry ${event.retry} in ${wait}. `, event.reason);
  }

  on_status_changed(event) {
    if (event.status === "paused") this.#note(event, "plain", event.reason);
  }

  on_plan_changed(event) {
    if (event.turn_id === this.#turnId) this.plan = event.plan;
    for (const { turn_id, title } of event.plan.tasks) {
      const call = turn_id && this.#launches.get(turn_id);
      if (call) fill(call.name, (call.title = title));
    }
  }

  on_turn_ended(event) {
    const stopped = this.#replies.get(event.turn_id);
    if (stopped?.answer.text) {
      stopped.item.hidden = false;
      fill(stopped.about, "Stopped");
      this.#replies.delete(event.turn_id);
    }
    this.#drop(event);
    const { status, reason, output } = event.result;
    const isOwn = event.turn_id === this.#turnId;
    const call = this.#launches.get(event.turn_id);
    if (call) call.until = event.at;
    const tone = { completed: "good", cancelled: "plain" }[status] ?? "bad";
    const who = !isOwn && h("strong", call?.title ?? event.agent);
    const line = h("p.who", who, badge(status), !isOwn && h("span.muted", reason));
    const item = this.#add(event, tone, line);
    if (isOwn && this.#isAsking && status === "failed")
      item.append(modelRequest(this.#turnId, this.#step));
    if (isOwn) this.#showOutput(item, output).catch((error) => item.append(error.message));
  }

  /** Adds the turn's output, unless its last reply has shown it. A large one is fetched. */
  async #showOutput(item, given) {
    const output = given?.$journal ? (await get(`turns/${enc(this.#turnId)}`)).result.output : given;
    if (output == null) return;
    const whole = asMessage(output);
    const text = whole ? textOf(whole) : asText(output);
    const hasNewMedia = whole && attachmentsOf(whole).length > 0 && !this.#last.hasMedia;
    if (!hasNewMedia && text.trim() === this.#last.text.trim()) return;
    item.append(whole ? h("div.text", answerOf(whole)) : h("pre", text));
  }
}

function show(details) {
  details.open = true;
  details.firstChild.focus({ preventScroll: true });
  details.scrollIntoView();
}
