// A live list with filters and pages, both of which are kept in the address.

import { get, poll } from "./api.js";
import { arrange, fill, h, keeper, select } from "./dom.js";

export function address(page, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

export function filter(page, query, name, label, options) {
  const go = (value) => (location.hash = address(page, { ...query, [name]: value, cursor: "" }));
  const element = select(label, options, query[name] ?? "", go);
  element.id = `filter-${name}`;
  return element;
}

export function agentFilter(page, query) {
  const element = filter(page, query, "agent", "Agent", [
    ["", "All agents"],
    ...(query.agent ? [[query.agent, query.agent]] : []),
  ]);
  const add = (agents) => {
    const names = [...new Set(agents.map((agent) => agent.name))].filter(
      (name) => name !== query.agent,
    );
    element.append(...names.map((name) => h("option", { value: name }, name)));
  };
  get("agents").then(add, () => {}); // the list below reports the same fault
  return element;
}

/** `draw(items, keep, hasMore)` gives the list's elements. */
export function listing({ signal, query }, page, path, list, draw) {
  const banner = h("div");
  const pager = h("nav.pager", { "aria-label": "Pages" });
  const keep = keeper();
  const link = (label, cursor) =>
    h("a.button", { href: address(page, { ...query, cursor }) }, label);
  const refresh = poll(signal, banner, async () => {
    const { items, next } = await get(path, query);
    if (signal.aborted) return;
    arrange(list, draw(items, keep, Boolean(next)));
    const first = query.cursor && keep("first page", 0, () => link("First page", ""));
    arrange(
      pager,
      [first, next && keep("next page", next, () => link("Next page", next))].filter(Boolean),
    );
  });
  fill(list, h("p.loading", "Loading…"));
  return { elements: [banner, list, pager], refresh };
}
