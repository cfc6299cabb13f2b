// The turns that no worker has opened. Only Temporal has them, so the list of turns does not.

import { enc, get } from "../../lib/api.js";
import { arrange, h, elementCache } from "../../lib/dom.js";
import { folded } from "../../lib/excerpt.js";
import { chosenScope } from "../scope-picker.js";
import { when } from "../../lib/format.js";

const EVERY_MS = 5000;

function row({ turn_id, agent, preview, started_at, reason }) {
  const about = h("span.muted", agent, " · ", when(started_at));
  const text = h("span.lines", h("span", preview), about, h("p.muted", reason));
  return h(
    "a.line",
    { href: `#/turns/${enc(turn_id)}` },
    text,
    h("span.badge.warn", "Not started"),
  );
}

/** Call `redraw` after a change to the view's query. */
export function unopened({ signal, query }) {
  const element = h("div.list.unopened");
  const keep = elementCache();
  let turns = [];

  function isWanted({ turn_id, agent, preview }) {
    const words = folded(query.q ?? "").split(/\s+/);
    const matches = turn_id === query.q || words.every((word) => folded(preview).includes(word));
    return matches && (query.status ?? "ready") === "ready" && (query.agent ?? agent) === agent;
  }
  function redraw() {
    const wanted = query.pages ? [] : turns.filter(isWanted);
    arrange(
      element,
      wanted.map((turn) => keep(turn.turn_id, turn, () => row(turn))),
    );
  }
  async function load() {
    if (signal.aborted) return;
    const ask = () => get("unopened", { scope: chosenScope() });
    turns = document.hidden ? [] : await ask().catch(() => []); // Temporal is down
    redraw();
    setTimeout(load, EVERY_MS);
  }
  load();
  return { element, redraw };
}
