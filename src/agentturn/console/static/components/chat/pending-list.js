// A conversation's background calls and reminders, each with Cancel.

import { enc, get, poll, send, session } from "../../lib/api.js";
import { arrange, elementCache, guardedButton, h, toast } from "../../lib/dom.js";
import { badge, titled, when } from "../../lib/format.js";
import { card, stateOf } from "../request/card.js";

export function pendingList(signal, id, scope) {
  const list = h("ul");
  const element = h("div.pending", { hidden: true }, h("section", { "aria-label": "Pending" }, list));
  const keep = elementCache();

  function line({ turn_id, kind, tool, text, status, due_at }) {
    const name = kind === "reminder" ? "Reminder" : titled(tool);
    const cancel = () =>
      send("POST", `turns/${enc(turn_id)}/cancel`).then(refresh, (error) => toast(error.message));
    const button = guardedButton("Cancel", cancel, ".small");
    button.setAttribute("aria-label", `Cancel ${name}`);
    return h(
      "li.item",
      session.staff ? h("a", { href: `#/turns/${enc(turn_id)}` }, name) : h("strong", name),
      due_at ? when(due_at) : stateFor(status),
      h("span.muted", { title: text }, text),
      button,
    );
  }

  const request = (found) =>
    keep(found.request_id, stateOf(found), () => h("li", card(found, { onDecided: refresh })));

  const refresh = poll(signal, h("div"), async () => {
    const items = await get(`conversations/${enc(id)}/follow-ups`, { scope });
    const lines = items.flatMap((item) => [
      keep(item.turn_id, item.status, () => line(item)),
      ...(session.staff ? [] : item.pending.map(request)), // staff follow the link
    ]);
    arrange(list, lines);
    element.hidden = !items.length;
  });
  return element;
}

/** "Needs approval" would read to a customer as if it were theirs to give. */
const stateFor = (status) => (session.staff ? badge(status) : h("span.badge.busy", "In progress"));
