// The turns of one conversation, in order. It fetches only those that are new or still open.

import { get, poll } from "../../lib/api.js";
import { arrange, button, h } from "../../lib/dom.js";
import { hasMatch } from "../../lib/excerpt.js";
import { ChatTurn } from "./chat-turn.js";

const PAGE = 10;

export class Thread {
  banner = h("div");
  element = h("div.thread", { role: "log", tabindex: 0 });
  #id;
  scope;
  #signal;
  #onChange;
  #turns = new Map();
  #listed = []; // the records of the turns that the journal has, oldest first
  #earlier = null;
  #more = button("Show earlier messages", () => this.#loadEarlier(), ".small");
  #hasAskedTemporal = false;
  #search; // until its match has been shown
  conversation = null; // its record, which says who has it
  #conversationAsOf = "";

  /**
   * It opens at the latest message that matches `search`, or else at its end.
   * `onChange(latest, active)` is told the latest turn's record, and the open turn.
   */
  constructor(signal, { id, scope, search }, onChange) {
    [this.#id, this.scope, this.#signal, this.#onChange] = [id, scope, signal, onChange];
    this.#search = search;
    this.refresh = poll(signal, this.banner, () => this.#load());
  }

  /** Shows a turn that the journal may not have yet. */
  expect(turnId, input) {
    this.#add(turnId, input);
    this.draw();
    this.element.scrollTop = this.element.scrollHeight;
    this.refresh();
  }

  #add(turnId, input) {
    if (!this.#turns.has(turnId))
      this.#turns.set(turnId, new ChatTurn(this.#signal, this, turnId, input));
  }

  async #page(query) {
    return get("turns", { conversation_id: this.#id, scope: this.scope, limit: PAGE, ...query });
  }

  async #load() {
    await this.#loadNew();
    if (!this.#hasAskedTemporal) {
      this.#hasAskedTemporal = true;
      get("unopened").then(
        (turns) => this.#expectAll(turns),
        () => {},
      ); // Temporal may be down
    }
    const matching = this.#search && (await this.#loadMatch());
    await Promise.all([...this.#turns.values()].map((turn) => turn.load()));
    await this.#loadConversation();
    this.draw();
    this.#onChange(this.#listed.at(-1), this.#inOrder().find(({ isActive }) => isActive)?.turn);
    if (matching) this.#showMatch(matching);
    this.#search = null;
  }

  /** Goes back as far as the latest turn that matches, and returns it. */
  async #loadMatch() {
    const [found] = (await this.#page({ q: this.#search, limit: 1 })).items;
    while (found && this.#earlier && !this.#turns.has(found.turn_id)) await this.#loadEarlier();
    return this.#turns.get(found?.turn_id);
  }

  #showMatch(turn) {
    const said = turn.elements().filter(Boolean).filter((each) => each.matches(".bubble, .ending"));
    const found = said.find((each) => hasMatch(each.textContent, this.#search)) ?? said[0];
    if (!found) return;
    found.classList.add("found");
    found.tabIndex = -1;
    found.focus({ preventScroll: true });
    found.scrollIntoView({ block: "center" });
  }

  /** It can only change hands when a turn begins, hands off or ends. */
  async #loadConversation() {
    const records = this.#inOrder().map(({ turn }) => turn?.tree[0]);
    const asOf = JSON.stringify(records.map((each) => [each?.status, each?.handed_to]));
    if (asOf === this.#conversationAsOf) return;
    const { items } = await get("conversations", { conversation_id: this.#id, scope: this.scope });
    [this.conversation, this.#conversationAsOf] = [items[0], asOf];
  }

  #expectAll(turns) {
    for (const { turn_id, conversation_id, scope, preview } of turns.reverse())
      if (conversation_id === this.#id && scope === this.scope) this.expect(turn_id, preview);
  }

  async #loadNew() {
    const newest = this.#listed.at(-1)?.turn_id;
    if (newest && (await this.#page({ limit: 1 })).items[0]?.turn_id === newest) return;
    const { items, next } = await this.#page();
    const known = items.findIndex((turn) => turn.turn_id === newest);
    if (known < 0) {
      for (const { turn_id } of this.#listed) this.#turns.delete(turn_id);
      [this.#listed, this.#earlier] = [[], next];
    }
    this.#listed.push(...items.slice(0, known < 0 ? PAGE : known).reverse());
    for (const { turn_id } of items) this.#add(turn_id);
    // The active turn may have more than a page queued behind it, or refused because of it.
    const isBehind = (turn) => turn.status === "ready" || turn.result?.code === "conversation_busy";
    while (this.#earlier && isBehind(this.#listed[0])) await this.#loadEarlier();
  }

  async #loadEarlier() {
    const cursor = this.#earlier;
    const { items, next } = await this.#page({ cursor });
    if (cursor !== this.#earlier) return;
    [this.#listed, this.#earlier] = [[...items.reverse(), ...this.#listed], next];
    for (const { turn_id } of items) this.#add(turn_id);
    this.refresh();
  }

  #inOrder() {
    const ids = new Set([...this.#listed.map((turn) => turn.turn_id), ...this.#turns.keys()]);
    return [...ids].map((id) => this.#turns.get(id));
  }

  draw() {
    const elements = this.#inOrder().flatMap((turn) => turn.elements());
    arrange(this.element, [this.#earlier && this.#more, ...elements].filter(Boolean));
  }
}
