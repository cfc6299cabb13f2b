// The inbox: what waits for a person, across all turns.

import { enc, get, session } from "../lib/api.js";
import { auditButton } from "../components/audit-dialog.js";
import { card, stateOf } from "../components/request/card.js";
import { KINDS } from "../components/request/kinds.js";
import { withoutShifting } from "../lib/click-guard.js";
import { button, empty, fill, h } from "../lib/dom.js";
import { address, agentFilter, filter, isFiltered, listing, plural } from "../components/list.js";
import { scopeSwitch } from "../components/scope-picker.js";
import { count } from "../lib/format.js";

const STATUSES = [
  ["", "Waiting"],
  ["approved", "Approved"],
  ["rejected", "Rejected"],
  ["submitted", "Answered"],
  ["superseded", "Replaced"],
  ["denied", "Denied by policy"],
  ["expired", "Expired"],
  ["settled", "Settled by its result"],
  ["cancelled", "Withdrawn"],
  ["all", "Everything"],
];
const RECHECK_MS = 10_000; // how often a decided card is read again, in case it has been erased
const byId = (requests) => new Map(requests.map((request) => [request.request_id, request]));

/** When the user writes again, a new request for a reply takes the place of the withdrawn one. */
function successorOf({ kind, status, turn_id }, open) {
  if (kind !== "reply" || !["open", "cancelled"].includes(status)) return null;
  return open.find((other) => other.kind === "reply" && other.turn_id === turn_id);
}

export function inbox(view) {
  const { query } = view;
  const isOpen = !query.status;
  const list = h("div.stack");
  const summary = h("span", { "aria-live": "polite" }, "What agents ask of people");
  const clear = button(
    "Clear decided",
    () => (list.closest("main").focus({ preventScroll: true }), clearDecided()),
    ".clear-decided.overlay",
  );
  let shown = new Map();
  let recheckAt = 0;
  clear.hidden = true;
  document.addEventListener("visibilitychange", () => document.hidden && clearDecided(), {
    signal: view.signal,
  });

  function draw(items, keep, { total, isNew, hasOtherPages }) {
    if (isNew) shown = new Map();
    shown = isOpen ? withDecided(items) : withoutNew(items);
    const cards = [...shown].map(([id, request]) =>
      keep(id, stateOf(request), () => card(request, { withContext: true, onDecided: refresh })),
    );
    const hasDecided = isOpen && [...shown.values()].some(({ status }) => status !== "open");
    if (clear.hidden === hasDecided) withoutShifting(() => (clear.hidden = !hasDecided));
    const about = query.mine && hasOtherPages ? "At most " : "";
    const said = isOpen
      ? `${about}${count(total)} waiting, oldest first`
      : `${plural(total, "request")}, newest first`;
    if (summary.textContent !== said) fill(summary, said);
    document.title = `${isOpen && total ? `(${count(total)}) ` : ""}Inbox · AgentTurn`;
    return cards.length ? cards : [keep("empty", 0, nothing)];
  }

  /** A decided card keeps its place, so that no other slides under the pointer. New ones go last. */
  function withDecided(items) {
    const listed = byId(items);
    const isDue = Date.now() > recheckAt;
    if (isDue) recheckAt = Date.now() + RECHECK_MS;
    shown = byId([...shown.values()].map((request) => successorOf(request, items) ?? request));
    for (const [id, { status }] of shown)
      if (!listed.has(id) && (status === "open" || isDue)) lookUp(id);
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

  /** New cards would push the others down, so they wait until the pointer and focus have left. */
  function withoutNew(items) {
    if (!shown.size || !items.length || !list.matches(":hover, :focus-within")) return byId(items);
    const listed = byId(items);
    return new Map([...shown].map(([id, request]) => [id, listed.get(id) ?? request]));
  }

  function clearDecided() {
    if (isOpen) shown = byId([...shown.values()].filter(({ status }) => status === "open"));
    refresh();
  }

  function nothing() {
    if (isFiltered(query)) {
      const everything = address("inbox", { ...query, status: "all", pages: "" });
      const [href, label] =
        isOpen && query.q ? [everything, "Search decided ones too"] : ["#/inbox", "Clear filters"];
      return empty("Nothing here", "No request matches.", h("a.button", { href }, label));
    }
    const text = "When an agent needs an approval or an answer, it appears here.";
    return empty("Nothing is waiting", text, h("a.button", { href: "#/chat" }, "Talk to an agent"));
  }

  const { search, elements, refresh } = listing(view, {
    page: "inbox",
    noun: "request",
    list,
    draw,
  });
  const filters = h(
    "div.filters",
    scopeSwitch(() => address("inbox", { ...query, pages: "" })),
    filter("inbox", query, "status", "Status", STATUSES),
    filter("inbox", query, "kind", "Kind", [["", "All kinds"], ...Object.entries(KINDS)]),
    agentFilter("inbox", query),
    session.roles &&
      filter("inbox", query, "mine", "Role", [
        ["", "All roles"],
        ["true", "Mine to decide"],
      ]),
  );
  const title = h("div", h("h1", "Inbox"), h("p.muted", summary));
  const header = h("header.title", title, auditButton());
  return h("div.page", header, h("div.finding", search, filters), elements, clear);
}
