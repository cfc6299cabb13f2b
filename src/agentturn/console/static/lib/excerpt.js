// Where a search matched.

import { h } from "./dom.js";

/** Without case, accents and `#`, as the server compares. */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}|#/gu, "").toLowerCase();

/** Whether a text has any of a search's words. */
export const hasMatch = (text, search) =>
  folded(search)
    .split(/\s+/)
    .some((word) => word && folded(text).includes(word));

const marked = (text, search) =>
  text.split(/(\s+)/).map((word) => (hasMatch(word, search) ? h("mark", word) : word));

/** A row's title, and under it the words around a search's `match`, unless they are the title. */
export function titleWithMatch(title, match, search = "") {
  if (!match) return h("span", title);
  const found = marked(match, search);
  return match === title ? h("span.excerpt", found) : [h("span", title), h("span.muted.excerpt", found)];
}
