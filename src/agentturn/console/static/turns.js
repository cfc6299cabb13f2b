// The list of turns.

import { enc } from "./api.js";
import { unopened } from "./unopened.js";
import { empty, h } from "./dom.js";
import { agentFilter, filter, listing } from "./listing.js";
import { badge, between, count, dollars, STATUSES, when } from "./words.js";

function row(turn) {
  const usage = turn.result?.usage;
  const spent =
    usage &&
    ` · ${between(turn.started_at, turn.ended_at)} · ${count(usage.input_tokens + usage.output_tokens)} tokens${usage.cost ? ` · ${dollars(usage.cost)}` : ""}`;
  const about = h("span.muted", turn.agent || "No agent", " · ", when(turn.started_at), spent);
  const cause = turn.status === "failed" && h("span.muted", turn.result.reason);
  const text = h(
    "span.lines",
    h("span", turn.preview || (turn.agent ? "An attachment" : "Malformed input")),
    about,
    cause,
  );
  return h("a.line", { href: `#/turns/${enc(turn.turn_id)}` }, text, badge(turn.status));
}

export function turns(view) {
  const { query } = view;
  function nothing() {
    if (Object.keys(query).length) return empty("Nothing here", "No turn matches these filters.");
    const start = h("a.button", { href: "#/chat" }, "Talk to an agent");
    return empty("No turns yet", "Each piece of work that an agent is given appears here.", start);
  }
  const draw = (items, keep) =>
    items.length
      ? items.map((turn) => keep(turn.turn_id, turn.status, () => row(turn)))
      : [keep("empty", 0, nothing)];
  const { elements } = listing(view, "turns", "turns", h("div.list"), draw);
  const statuses = Object.entries(STATUSES).map(([status, [label]]) => [status, label]);
  const filters = h(
    "div.filters",
    filter("turns", query, "status", "Status", [["", "Any status"], ...statuses]),
    agentFilter("turns", query),
  );
  const title = h(
    "div",
    h("h1", "Turns"),
    h("p.muted", "What agents have worked on, newest first"),
  );
  return h("div.page", h("header.title", title, filters), unopened(view), elements);
}
