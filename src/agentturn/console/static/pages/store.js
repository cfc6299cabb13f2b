// The store: agents' notes, and the other values that outlast turns.

import { enc, send, session } from "../lib/api.js";
import { dialog } from "../components/dialog.js";
import { button, empty, fill, guardedButton, h, notice, toast } from "../lib/dom.js";
import { eraseButton } from "../components/erase-dialog.js";
import { address, listing, plural } from "../components/list.js";
import { chosenScope, scopeSwitch } from "../components/scope-picker.js";
import { asText } from "../components/values.js";
import { when } from "../lib/format.js";

const isNote = ({ key }) => key.startsWith("notes/");
const shown = ({ value }) =>
  h(typeof value === "string" ? "div.stored" : "pre.stored", { tabindex: 0 }, asText(value));

function row(record, onDeleted) {
  const { scope, key, updated_at } = record;
  const about = h("span.muted", scope && `${scope} · `, h("code", key), " · ", when(updated_at));
  const mayDelete = isNote(record) || !session.roles || session.roles.includes("admin");
  const remove = mayDelete && button("Delete…", () => confirm(record, onDeleted), ".link");
  if (remove) remove.ariaLabel = `Delete ${key}${scope && ` of ${scope}`}`;
  return h("div.line.entry", h("div", shown(record), about), remove);
}

function confirm(record, onDeleted) {
  const { scope, key } = record;
  const alert = h("div");
  async function remove() {
    try {
      await send("DELETE", `store/${enc(key)}${scope && `?scope=${enc(scope)}`}`);
    } catch (error) {
      if (error.code !== "not_found") return fill(alert, notice("bad", error.message));
    }
    close();
    toast("Deleted.");
    onDeleted();
  }
  const effect = isNote(record)
    ? "Agents no longer get this note. Turns that have read it still show it."
    : "Agents' code will find no value under this key.";
  const content = [shown(record), h("p.muted", effect), alert];
  const action = guardedButton("Delete", remove, ".danger");
  const close = dialog(`Delete this ${isNote(record) ? "note" : "value"}?`, content, action);
}

export function store(view) {
  const { query } = view;
  const summary = h("span", { "aria-live": "polite" }, "What agents keep between conversations");
  const nothing = () =>
    query.q
      ? empty("Nothing here", "No key or scope matches.")
      : empty("Nothing is stored", "Agents' notes, and the values that tools keep, appear here.");

  function draw(items, keep, { total }) {
    const said = `${plural(total, "value")}, newest first`;
    if (summary.textContent !== said) fill(summary, said);
    if (!items.length) return [keep("empty", 0, nothing)];
    return items.map((each) => keep(`${each.scope}\n${each.key}`, each, () => row(each, refresh)));
  }

  const list = h("div.list");
  const options = { page: "store", noun: "key", path: "store", list, draw };
  const { search, elements, refresh } = listing(view, options);
  const filters = h(
    "div.filters",
    scopeSwitch(() => address("store", { ...query, pages: "" })),
  );
  const title = h("div", h("h1", "Store"), h("p.muted", summary));
  const scope = chosenScope();
  const header = h("header.title", title, scope && eraseButton({ scope }, refresh));
  return h("div.page", header, h("div.finding", search, filters), elements);
}
