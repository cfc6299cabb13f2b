// The inbox: what waits for a person, across all turns.

import { enc, get, session } from "./api.js";
import { card, KINDS, stateOf } from "./card.js";
import { button, empty, fill, h } from "./dom.js";
import { agentFilter, filter, listing } from "./listing.js";

const byId = (requests) => new Map(requests.map((request) => [request.request_id, request]));

export function inbox(view) {
  const { query } = view;
  const isOpen = !query.status;
  const list = h("div.stack");
  const summary = h("span");
  const clear = button("Clear decided", () => (list.closest("main").focus({ preventScroll: true }), sweep()), ".sweep");
  let shown = new Map();
  clear.hidden = true;
  document.addEventListener("visibilitychange", () => document.hidden && sweep(), {
    signal: view.signal,
  });

  function draw(items, keep, hasMore) {
    shown = isOpen ? withDecided(items) : withoutNew(items);
    const cards = [...shown].map(([id, request]) =>
      keep(id, stateOf(request), () => card(request, { withContext: true, onDecided: refresh })),
    );
    clear.hidden = !isOpen || [...shown.values()].every(({ status }) => status === "open");
    const amount = `${items.length}${hasMore ? "+" : ""}`;
    const isCounted = isOpen && items.length > 0 && !query.cursor;
    fill(summary, isCounted ? `${amount} waiting, oldest first` : "What agents ask of people");
    document.title = `${isCounted ? `(${amount}) ` : ""}Inbox · AgentTurn`;
    return cards.length ? cards : [keep("empty", 0, nothing)];
  }

  /** A decided card keeps its place, so that no other slides under the pointer. New ones go last. */
  function withDecided(items) {
    const listed = byId(items);
    for (const [id, { status }] of shown) if (status === "open" && !listed.has(id)) lookUp(id);
    return new Map([...shown, ...listed]);
  }

  async function lookUp(id) {
    try {
      const request = await get(`requests/${enc(id)}`);
      if (request.status === "open") shown.delete(id);
      else if (shown.has(id)) shown.set(id, request);
    } catch (error) {
      if (error.status !== 404) return; // the next refresh tries again
      shown.delete(id);
    }
    refresh();
  }

  /** The newest come first here, so they wait until the pointer and the focus have left. */
  function withoutNew(items) {
    if (!shown.size || !list.matches(":hover, :focus-within")) return byId(items);
    const listed = byId(items);
    return new Map([...shown].map(([id, request]) => [id, listed.get(id) ?? request]));
  }

  function sweep() {
    if (isOpen) shown = byId([...shown.values()].filter(({ status }) => status === "open"));
    refresh();
  }

  function nothing() {
    if (Object.keys(query).length) {
      return empty(
        "Nothing here",
        "No request matches these filters.",
        h("a.button", { href: "#/inbox" }, "Clear filters"),
      );
    }
    const text = "When an agent needs an approval or an answer, it appears here.";
    return empty("Nothing is waiting", text, h("a.button", { href: "#/chat" }, "Talk to an agent"));
  }

  const { elements, refresh } = listing(view, "inbox", "requests", list, draw);
  const statuses = [
    ["", "Waiting"],
    ["approved", "Approved"],
    ["rejected", "Rejected"],
    ["expired", "Expired"],
    ["all", "Everything"],
  ];
  const filters = h(
    "div.filters",
    filter("inbox", query, "status", "Status", statuses),
    filter("inbox", query, "kind", "Kind", [["", "All kinds"], ...Object.entries(KINDS)]),
    agentFilter("inbox", query),
    session.roles &&
      filter("inbox", query, "mine", "Role", [
        ["", "All roles"],
        ["true", "Mine to decide"],
      ]),
  );
  const title = h("div", h("h1", "Inbox"), h("p.muted", summary));
  return h("div.page", h("header.title", title, filters), elements, clear);
}
