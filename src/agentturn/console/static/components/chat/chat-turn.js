// One turn of a chat: what is recorded, what is being written now, and how it ended.

import { enc, follow, get, send, session } from "../../lib/api.js";
import { button, guardedButton, h, elementCache, notice, toast } from "../../lib/dom.js";
import { Answer, answerOf } from "../markdown.js";
import { RequestCards } from "../turn/request-cards.js";
import { phaseOf, undosOf } from "../turn/status.js";
import { asMessage, asText, attachmentsOf, contentOf, disclosure, textOf } from "../values.js";

const WAITS = {
  ready: "Waiting to start…",
  paused: "Paused.",
  waiting_for_approval: "Waiting for approval…",
  waiting_for_user: "Waiting for an answer…",
};

export class ChatTurn {
  turn = null;
  #signal;
  #thread;
  #path;
  #requests;
  #keep = elementCache();
  #items = [];
  #earlier = null;
  #isStale = true;
  #isFollowed = false;
  #authors = {}; // by message
  #writing = null; // the bubble of the reply that is being streamed
  #answer = null; // its text
  #retracted = null; // text that was taken back, kept in view in case the turn is being stopped
  #unlisted = new Map(); // by message, the bubbles that came as events and are not in `#items` yet

  /** `input` is shown until the journal has it. `thread` has `scope`, `refresh()` and `draw()`. */
  constructor(signal, thread, id, input) {
    Object.assign(this, { id, input });
    [this.#signal, this.#thread, this.#path] = [signal, thread, `turns/${enc(id)}`];
    this.#requests = new RequestCards(thread.refresh);
  }

  get isActive() {
    return Boolean(this.turn && !this.turn.result && !this.turn.queued);
  }

  get #isFollowUp() {
    return this.turn?.tree[0]?.kind === "follow_up";
  }

  async load() {
    if (this.turn?.result) return;
    // The turn comes first, so that it is never seen as ended without its last message.
    const turn = await get(this.#path, { brief: true });
    if (this.#isStale || JSON.stringify(turn) !== JSON.stringify(this.turn)) await this.#loadNew();
    await this.#requests.update(turn.pending);
    this.turn = turn;
    if (!turn.requested) this.#retracted = null;
    if (turn.result || turn.status === "ready" || this.#isFollowed) return;
    this.#isFollowed = true;
    follow(this.#signal, this.id, 1, (event) => this.#take(event));
  }

  async #loadNew() {
    this.#isStale = false;
    const last = idOf(this.#items.at(-1));
    const { items, next } = await this.#page({ after_item: last }).catch((error) => {
      this.#isStale = true;
      throw error;
    });
    if (next || !last) [this.#items, this.#earlier] = [items, next];
    else this.#items.push(...items);
  }

  async #loadEarlier() {
    const cursor = this.#earlier;
    const { items, next } = await this.#page({ cursor });
    if (cursor === this.#earlier) [this.#items, this.#earlier] = [[...items, ...this.#items], next];
    this.#thread.draw();
  }

  async #page(query) {
    const page = await get(`${this.#path}/timeline`, { brief: true, ...query });
    if (page.items.some((item) => item.message?.role === "user"))
      this.#authors = await get(`authors/${enc(this.id)}`);
    for (const item of page.items) if (item.request_id) this.#requests.show(item);
    return page;
  }

  #take(event) {
    this.#requests.take(event);
    if (event.turn_id === this.id) this.#write(event);
    if (event.type.endsWith("_delta")) return;
    this.#isStale = true;
    this.#thread.refresh();
  }

  #write({ type, text, message_id, preview, person, hidden }) {
    if (type === "text_delta" && this.#writing) return this.#answer.append(text);
    if (type === "text_delta") {
      this.#answer = new Answer(text);
      [this.#writing, this.#retracted] = [h("div.bubble.assistant", this.#answer.element), null];
    } else if (type === "retracted") {
      [this.#writing, this.#retracted] = [null, this.#writing];
    } else if (type === "model_completed") {
      if (person) this.#writing = null; // it is shown once it can be marked as a person's
      if (this.#writing && message_id) this.#unlisted.set(message_id, this.#writing);
      this.#writing = null;
    } else if (type === "message_received" && !hidden) {
      this.#unlisted.set(message_id, h("div.bubble.user", preview, h("p.mark", "Not read yet")));
    } else return;
    this.#thread.draw();
  }

  elements() {
    if (!(this.turn || this.input)) return [];
    if (this.turn?.result?.into) return []; // the turn that it joined shows its message
    const earlier = () => button("Show earlier messages", () => this.#loadEarlier(), ".small");
    for (const item of this.#items) this.#unlisted.delete(item.id);
    return [
      this.#isFollowUp && this.#keep("follow-up", 0, () => h("p.follow-up", "Follow-up")),
      this.#earlier && this.#keep("earlier", 0, earlier),
      this.input &&
        !this.#items.length &&
        this.#keep("input", 0, () => h("div.bubble.user", this.input)),
      ...this.#items.map((item) => this.#item(item)),
      ...(this.turn?.result ? [this.#keep("end", 0, () => this.#ending())] : this.#underWay()),
    ];
  }

  #item({ request_id, id, message }) {
    if (request_id) return this.#requests.slot(request_id);
    if (message.role === "assistant" && !saysSomething(message)) return null;
    return this.#keep(id, 0, () => {
      if (message.role === "user")
        return h("div.bubble.user", contentOf(message, id), this.#signature(id));
      if (message.role === "assistant") return answer(message, id);
      const start = h("span.muted", message.is_error && "Error · ", textOf(message));
      const whole = async () => contentOf(await get(`messages/${enc(id)}`, { brief: true }), id);
      return disclosure(".step", [h("code", message.name), start], async () =>
        h("pre", await whole()),
      );
    });
  }

  /** Says who wrote a message, unless the reader did in a conversation of their own. */
  #signature(id) {
    const name = this.#authors[id];
    const isOwnScope = !session.staff || this.#thread.scope === session.scope;
    if (name === undefined || (name === session.name.trim() && isOwnScope)) return null;
    return h("p.mark", `Written by ${name ?? "someone else"}`);
  }

  #underWay() {
    const { status = "ready", reason, pending = [], queued, requested } = this.turn ?? {};
    const phase = this.turn && phaseOf(this.turn);
    const others = status === "waiting_for_child" && "Working with other agents…";
    const cause = this.turn?.waits_for_person ? "Waiting for a person to reply…" : others || reason;
    const isEvident = this.#writing || pending.length > 0;
    const said = phase ?? (isEvident ? null : (cause ?? WAITS[status] ?? "Working…"));
    const cancel = () =>
      send("POST", `${this.#path}/cancel`).then(this.#thread.refresh, (error) =>
        toast(error.message),
      );
    const line = () =>
      h(
        "p.working",
        said,
        queued && !requested && !this.#isFollowUp && guardedButton("Withdraw", cancel, ".link"),
        this.#details(),
      );
    const bubbles = [...this.#unlisted.values(), this.#writing ?? this.#retracted];
    return [...bubbles, said && this.#keep("status", said, line)];
  }

  #ending() {
    const { result, reason, queued, stopped_text } = this.turn;
    if (queued) return h("p.working", "Withdrawn");
    if (result.status === "completed") {
      const last = this.#items.findLast((item) => item.message?.role === "assistant");
      const { output } = result;
      const message = asMessage(output);
      const said = last?.message ?? { content: "" };
      const isSaid = output == null || (message ? isSame(message, said) : textOf(said).trim());
      const shown = () => (message ? answer(message) : h("pre.bubble.assistant", asText(output)));
      return h("div.ending", !isSaid && shown(), this.#details());
    }
    const isStopped = result.status === "cancelled";
    const plainly = isStopped ? "This was stopped." : "This could not be finished.";
    return h(
      "div.ending",
      stopped_text &&
        h("div.bubble.assistant", new Answer(stopped_text).element, h("p.mark", "Stopped")),
      notice(isStopped ? "plain" : "bad", reason ?? plainly, " ", this.#details(), undosOf(result)),
    );
  }

  #details() {
    return session.staff && h("a", { href: `#/turns/${enc(this.id)}` }, "Details");
  }
}

const idOf = (item) => item?.id ?? item?.request_id;
const writer = ({ person, by }) => h("p.mark", `${by ? `${by}, a` : "A"} person from ${person}`);
const answer = (message, id) =>
  message.person
    ? h("div.bubble.assistant.person", writer(message), contentOf(message, id))
    : h("div.bubble.assistant", answerOf(message, id));
const saysSomething = (message) => textOf(message) || attachmentsOf(message).length > 0;
const isSame = (one, other) =>
  textOf(one).trim() === textOf(other).trim() &&
  attachmentsOf(one).length <= attachmentsOf(other).length;
