// A live list with a search, filters and pages. The tab remembers where its reader was.

import { get, poll } from "../lib/api.js";
import { arrange, button, fill, h, elementCache, notice, select } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { chosenScope } from "./scope-picker.js";
import { count } from "../lib/format.js";

const PAGE = 50;
const placeOf = (page) => draft(`place ${page} ${chosenScope()}`);

export function address(page, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

export const lastQuery = (page) => placeOf(page).read()?.query ?? {};
export const lastAddress = (page) => address(page, lastQuery(page));
export const isFiltered = (query) => Object.values(query).some(Boolean);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function filter(page, query, name, label, options) {
  const go = (value) => (location.hash = address(page, { ...query, [name]: value, pages: "" }));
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

/**
 * Fills `list` with what `draw(items, keep, {total, isNew, hasOtherPages})` gives.
 * `query.pages` holds the cursors that led to this page. A list that has a `scroller` of its own
 * stays out of the address.
 */
export function listing({ signal, query }, { page, noun, path, list, draw, scroller }) {
  const [banner, unsearched] = [h("div"), h("div")];
  const cursors = () => (query.pages ? query.pages.split(",") : []);
  const place = keepPlace(signal, page, query, list, scroller);
  const pages = pager(cursors, (trail) => {
    go({ pages: trail.join(",") });
    place.toTop();
    search.focus({ preventScroll: true });
  });
  const search = searchBox(signal, noun, query.q, (q) => go({ q, pages: "" }));
  let keep, drawn;
  let restUntil = 0;
  let isWanted = false;

  function go(changes) {
    Object.assign(query, changes);
    if (!scroller) history.replaceState(null, "", address(page, query));
    place.save();
    list.ariaBusy = "true";
    pages.forward.disabled = true; // until the page is here, with the cursor of the one after it
    refresh();
  }

  async function load() {
    if (!isWanted && Date.now() < restUntil) return;
    isWanted = false;
    const [asked, began] = [address(page, query), Date.now()];
    const more = { pages: "", cursor: cursors().at(-1), count: true, scope: chosenScope() };
    const found = await get(path ?? `${noun}s`, { ...query, ...more });
    if (signal.aborted || asked !== address(page, query)) return;
    const [isFirst, isNew] = [!drawn, asked !== drawn];
    if (isNew) [keep, drawn] = [elementCache(), asked];
    const hasOtherPages = Boolean(found.next || query.pages);
    arrange(list, draw(found.items, keep, { total: found.total, isNew, hasOtherPages }));
    list.ariaBusy = null;
    pages.show(found);
    const said = whatWasLeftOut(found, noun);
    if (unsearched.textContent !== said) fill(unsearched, said && notice("warn", said));
    if (isFirst) place.restore();
    // Reading a large journal takes a while, so it is read less often.
    const isCostly = query.q || found.total > 10_000;
    restUntil = isCostly ? Date.now() + Math.min(10 * (Date.now() - began), 10_000) : 0;
  }

  const loadSoon = poll(signal, banner, load);
  const refresh = () => ((isWanted = true), loadSoon());
  fill(list, h("p.loading", "Loading…"));
  return { search, elements: [banner, unsearched, list, pages.element], refresh, place };
}

function whatWasLeftOut({ encrypted }, noun) {
  if (!encrypted) return "";
  const what = plural(encrypted, `encrypted ${noun}`);
  return `Not searched: the text of ${what}. A whole id still finds one.`;
}

function searchBox(signal, noun, value, onchange) {
  const label = `Search ${noun}s`;
  const input = h("input", { type: "search", maxlength: 200, placeholder: label, value });
  let timer;
  function send() {
    clearTimeout(timer);
    if (!signal.aborted) onchange(input.value.trim());
  }
  input.ariaLabel = label;
  input.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(send, 300))));
  const onsubmit = (event) => (event.preventDefault(), send());
  return h("form.search", { role: "search", tabindex: -1, onsubmit }, input);
}

function pager(cursors, turnTo) {
  let next;
  const back = button("Previous", () => turnTo(cursors().slice(0, -1)));
  const forward = button("Next", () => turnTo([...cursors(), next]));
  const position = h("span.muted");
  const element = h("nav.pager", { "aria-label": "Pages", hidden: true }, back, position, forward);
  function show(found) {
    const number = cursors().length + 1;
    next = found.next;
    [back.disabled, forward.disabled] = [number === 1, !next];
    element.hidden = back.disabled && forward.disabled;
    const last = next ? Math.max(Math.ceil(found.total / PAGE), number + 1) : number;
    fill(position, `Page ${count(number)} of ${count(last)}`);
  }
  return { element, show, forward };
}

/** Remembers a list's query, how far it was scrolled, and the link that had the focus. */
function keepPlace(signal, page, query, list, scroller) {
  const kept = placeOf(page);
  const box = scroller ?? document.scrollingElement;
  const before = kept.read();
  const isSame = before && address(page, before.query) === address(page, query);
  let { top = 0, link } = isSame ? before : {};
  let hash = location.hash;
  function save() {
    hash = location.hash;
    kept.write({ query, top, link });
  }
  function restore() {
    box.scrollTop = top;
    const followed = [...list.querySelectorAll("a")].find((each) => each.hash === link);
    if (document.activeElement.matches("main")) followed?.focus({ preventScroll: true });
    (scroller ?? window).addEventListener("scroll", onScroll, { signal });
  }
  function onScroll() {
    // Going back, a browser scrolls for the next page before this one has gone.
    if (scroller || location.hash === hash) (top = box.scrollTop), save();
  }
  // A scroll event comes a frame late, by when a quick click may have left the page.
  list.addEventListener("focusin", (event) => ((link = event.target.hash), onScroll()));
  save();
  return { save, restore, toTop: () => (box.scrollTop = 0) };
}
