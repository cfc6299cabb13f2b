// The list of conversations beside a chat.

import { enc, session } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { titleWithMatch } from "../../lib/excerpt.js";
import { address, lastQuery, listing, plural } from "../list.js";
import { scopeSwitch } from "../scope-picker.js";
import { when } from "../../lib/format.js";

/** Each scope has its own conversations, so an address names one that is not the user's own. */
export const chatAddress = (id, scope, find) =>
  address(`chat/${enc(id)}`, { scope: scope !== session.scope && scope, find });

function line({ conversation_id, scope, agent, title, match, updated_at }, current, search) {
  const href = chatAddress(conversation_id, scope, match && search);
  const isCurrent = chatAddress(conversation_id, scope) === current;
  const about = [agent, " · ", when(updated_at), scope !== session.scope && ` · ${scope}`];
  return h(
    "a.lines",
    { href, "aria-current": isCurrent && "page" },
    titleWithMatch(title || "An attachment", match, search),
    h("span.muted", about),
  );
}

/** `current` is the address of the one that is open. */
export function conversations(signal, current) {
  const element = h("nav.conversations", { "aria-label": "Conversations" });
  const summary = h("p.muted", { "aria-live": "polite" });
  const query = lastQuery("conversations");
  function draw(items, keep, { total }) {
    const said = plural(total, "conversation");
    if (summary.textContent !== said) fill(summary, said);
    return items.map((item) =>
      keep(chatAddress(item.conversation_id, item.scope), item, () => line(item, current, query.q)),
    );
  }
  const { search, elements, place } = listing(
    { signal, query },
    { page: "conversations", noun: "conversation", list: h("div"), draw, scroller: element },
  );
  const scope = scopeSwitch(() => "#/chat");
  return { element: fill(element, search, scope, summary, elements), place };
}
