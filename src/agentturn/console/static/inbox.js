// The inbox: what waits for a person, across all turns.

import { enc, get, session } from "./api.js";
import { card, KINDS, outcomeOf, stateOf } from "./card.js";
import { empty, fill, h, toast } from "./dom.js";
import { agentFilter, filter, listing } from "./listing.js";

export function inbox(view) {
  const { query } = view;
  const isOpen = !query.status;
  const list = h("div.stack");
  const summary = h("p.muted");
  let shown = [];
  let decided;

  function draw(items, keep, hasMore) {
    const onDecided = (request) => () => ((decided = request.request_id), refresh());
    const cards = items.map((request) => ({
      id: request.request_id,
      element: keep(request.request_id, stateOf(request), () =>
        card(request, { withContext: true, onDecided: onDecided(request) }),
      ),
    }));
    seeOff(cards);
    shown = cards;
    const amount = `${items.length}${hasMore ? "+" : ""}`;
    const isCounted = isOpen && items.length > 0 && !query.cursor;
    fill(summary, isCounted ? `${amount} waiting, oldest first` : "What agents ask of people");
    document.title = `${isCounted ? `(${amount}) ` : ""}Inbox · AgentTurn`;
    return cards.length ? cards.map(({ element }) => element) : [keep("empty", 0, nothing)];
  }

  /** When the card in hand leaves, say why, and leave the keyboard on the one after it. */
  function seeOff(cards) {
    const inHand = ({ id, element }) => id === decided || element.contains(document.activeElement);
    const index = shown.findIndex(inHand);
    if (index < 0 || cards.some(({ id }) => id === shown[index].id)) return;
    if (shown[index].id !== decided) {
      get(`requests/${enc(shown[index].id)}`).then(
        (request) => toast(outcomeOf(request)),
        () => {},
      );
    }
    const next = (cards[index] ?? cards.at(-1))?.element;
    queueMicrotask(
      () => document.activeElement === document.body && next?.focus({ preventScroll: true }),
    );
    decided = undefined;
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
  return h("div.page", h("header.title", h("div", h("h1", "Inbox"), summary), filters), elements);
}
