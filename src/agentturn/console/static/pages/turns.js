// The list of turns.

import { enc, session } from "../lib/api.js";
import { empty, fill, h } from "../lib/dom.js";
import { eraseButton } from "../components/erase-dialog.js";
import { address, agentFilter, filter, isFiltered, listing, plural } from "../components/list.js";
import { chosenScope, scopeSwitch } from "../components/scope-picker.js";
import { unopened } from "../components/turn/unopened-list.js";
import { titleWithMatch } from "../lib/excerpt.js";
import { badge, between, count, dollars, STATUSES, when } from "../lib/format.js";

function row(turn, search) {
  const usage = turn.result?.usage;
  const spent =
    usage &&
    ` · ${between(turn.started_at, turn.ended_at)} · ${count(usage.input_tokens + usage.output_tokens)} tokens${usage.cost ? ` · ${dollars(usage.cost)}` : ""}`;
  const agents = [turn.agent || "No agent", turn.handed_to && ` → ${turn.handed_to}`];
  const who = [agents, turn.scope !== session.scope && ` · ${turn.scope}`];
  const soFar = turn.cost_so_far > 0 && ` · ${dollars(turn.cost_so_far)} so far`;
  const about = h("span.muted", who, " · ", when(turn.started_at), spent, soFar);
  const cause = turn.status === "failed" && h("span.muted", turn.result.reason);
  const title = turn.preview || (turn.agent ? "An attachment" : "Malformed input");
  const text = h("span.lines", titleWithMatch(title, turn.match, search), about, cause);
  return h("a.line", { href: `#/turns/${enc(turn.turn_id)}` }, text, badge(turn.status));
}

export function turns(view) {
  const { query } = view;
  const summary = h("span", { "aria-live": "polite" }, "What agents have worked on");
  const waiting = unopened(view);

  function nothing() {
    const clear = h("a.button", { href: "#/turns" }, "Clear filters");
    if (isFiltered(query)) return empty("Nothing here", "No turn matches.", clear);
    const start = h("a.button", { href: "#/chat" }, "Talk to an agent");
    return empty("No turns yet", "Each piece of work that an agent is given appears here.", start);
  }

  function draw(items, keep, { total }) {
    const said = `${plural(total, "turn")}, newest first`;
    if (summary.textContent !== said) fill(summary, said);
    waiting.redraw();
    if (!items.length) return [keep("empty", 0, nothing)];
    const changing = (turn) => [turn.status, turn.handed_to, turn.cost_so_far];
    return items.map((turn) => keep(turn.turn_id, changing(turn), () => row(turn, query.q)));
  }

  const list = h("div.list");
  const { search, elements, refresh } = listing(view, { page: "turns", noun: "turn", list, draw });
  const statuses = Object.entries(STATUSES).map(([status, [label]]) => [status, label]);
  const filters = h(
    "div.filters",
    scopeSwitch(() => address("turns", { ...query, pages: "" })),
    filter("turns", query, "status", "Status", [["", "Any status"], ...statuses]),
    agentFilter("turns", query),
  );
  const title = h("div", h("h1", "Turns"), h("p.muted", summary));
  const scope = chosenScope();
  const header = h("header.title", title, scope && eraseButton({ scope }, refresh));
  return h("div.page", header, h("div.finding", search, filters), waiting.element, elements);
}
