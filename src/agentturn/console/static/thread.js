// The messages of one conversation: what is recorded, and what is being written now.

import { enc, follow, get, poll } from "./api.js";
import { card, stateOf } from "./card.js";
import { arrange, button, h, keeper, notice, visible } from "./dom.js";
import { asText, contentOf, disclosure, textOf } from "./values.js";

export class Thread {
  banner = h("div");
  element = h("div.thread", { role: "log" });
  #id;
  #signal;
  #onChange;
  #keep = keeper();
  #items = [];
  #earlier = null;
  #turns = [];
  #sent = new Map(); // turns started here that the journal does not have yet
  #live = null;

  /** `onChange(latest, active)` is told the latest turn and the open one, where there is one. */
  constructor(signal, id, onChange) {
    [this.#id, this.#signal, this.#onChange] = [id, signal, onChange];
    this.refresh = poll(signal, this.banner, () => this.#load());
  }

  expect(turnId, text) {
    this.#sent.set(turnId, { turn_id: turnId, text });
    this.#draw();
    this.element.scrollTop = this.element.scrollHeight;
    this.refresh();
  }

  async #load() {
    for (const sent of this.#sent.values()) {
      if (!sent.result) Object.assign(sent, await get(`turns/${enc(sent.turn_id)}`));
    }
    // Turns come first, so that none is seen as ended without its last message.
    const turns = (await get("turns", { conversation_id: this.#id })).items.reverse();
    const page = await get(`conversations/${enc(this.#id)}/timeline`);
    const overlap = this.#items.findIndex((item) => idOf(item) === idOf(page.items[0]));
    if (overlap <= 0) this.#earlier = page.next;
    this.#items = [...this.#items.slice(0, Math.max(overlap, 0)), ...page.items];
    this.#turns = turns;
    for (const item of page.items) this.#sent.delete(item.turn_id);
    const active = turns.find((turn) => !turn.result);
    if (active && this.#live?.turnId !== active.turn_id) this.#follow(active.turn_id);
    this.#onChange(turns.at(-1), active ?? [...this.#sent.values()].find((sent) => !sent.result));
    this.#draw();
  }

  async #loadEarlier() {
    const cursor = this.#earlier;
    const page = await get(`conversations/${enc(this.#id)}/timeline`, { cursor });
    if (cursor !== this.#earlier) return;
    [this.#items, this.#earlier] = [[...page.items, ...this.#items], page.next];
    this.#draw();
  }

  #follow(turnId) {
    const live = (this.#live = { turnId, bubble: null, unlisted: new Map(), reason: null });
    follow(this.#signal, turnId, (event) => {
      const isOwn = event.turn_id === turnId;
      if (isOwn && event.type === "text_delta") {
        const isFirst = !live.bubble;
        (live.bubble ??= h("div.bubble.assistant")).append(visible(event.text));
        if (isFirst) this.#draw();
      } else if (isOwn && event.type === "model_completed") {
        const isOld = this.#items.findLast(
          (item) => item.turn_id === turnId && item.at >= event.at,
        );
        if (live.bubble && !isOld) live.unlisted.set(event.message_id, live.bubble);
      } else if (isOwn && event.type === "status_changed") {
        live.reason = event.reason;
      }
      if (isOwn && ["model_completed", "retracted"].includes(event.type)) {
        live.bubble = null;
        this.#draw();
      }
      if (!event.type.endsWith("_delta")) this.refresh();
    });
  }

  #draw() {
    const turns = new Map(this.#turns.map((turn) => [turn.turn_id, turn]));
    const elements = [
      this.#earlier &&
        this.#keep("earlier", 0, () =>
          button("Show earlier messages", () => this.#loadEarlier(), ".small"),
        ),
    ];
    const turnOf = (item) => item?.root_id ?? item?.turn_id;
    let lastText = "";
    this.#items.forEach((item, index) => {
      this.#live?.unlisted.delete(item.id);
      elements.push(this.#item(item));
      if (item.message?.role === "assistant") lastText = textOf(item.message);
      const turn = turns.get(turnOf(item));
      if (turn && turnOf(this.#items[index + 1]) !== turn.turn_id)
        elements.push(...this.#after(turn, lastText));
    });
    for (const sent of this.#sent.values()) {
      elements.push(
        this.#keep(`sent ${sent.turn_id}`, 0, () => h("div.bubble.user", sent.text)),
        ...this.#after(sent, ""),
      );
    }
    arrange(this.element, elements.filter(Boolean));
  }

  #item(item) {
    if (item.request_id) {
      return this.#keep(`request ${item.request_id}`, stateOf(item), () =>
        card(item, { onDecided: this.refresh }),
      );
    }
    const { message } = item;
    if (message.role === "assistant" && !textOf(message)) return null;
    return this.#keep(item.id, 0, () => {
      if (message.role !== "tool") return h(`div.bubble.${message.role}`, contentOf(message));
      const summary = [
        h("code", message.name),
        h("span.muted", message.is_error && "Error · ", textOf(message).slice(0, 200)),
      ];
      return disclosure(".step", summary, () => h("pre", contentOf(message)));
    });
  }

  /** What follows a turn's messages: its ending, or what it is doing. */
  #after({ turn_id: id, status, result, reason }, lastText) {
    const details = () => h("a", { href: `#/turns/${enc(id)}` }, "Details");
    if (result) return [this.#keep(`end ${id}`, 0, () => ending(result, lastText, details()))];
    const live = this.#live?.turnId === id ? this.#live : null;
    const bubbles = live ? [...live.unlisted.values(), live.bubble] : [];
    if (live?.bubble || ["waiting_for_approval", "waiting_for_user"].includes(status))
      return bubbles;
    const said =
      status === "waiting_for_child"
        ? "Working with other agents…"
        : (live?.reason ?? reason ?? "Working…");
    return [...bubbles, this.#keep(`busy ${id}`, said, () => h("p.working", said, " ", details()))];
  }
}

const idOf = (item) => item?.id ?? item?.request_id;

function ending({ status, reason, output }, lastText, details) {
  if (status !== "completed")
    return notice(status === "cancelled" ? "plain" : "bad", reason, " ", details);
  const isSaid =
    output == null ||
    output.$journal ||
    (lastText && typeof output !== "string") ||
    asText(output).trim() === lastText.trim();
  return h("div.ending", !isSaid && h("div.bubble.assistant", asText(output)), details);
}
