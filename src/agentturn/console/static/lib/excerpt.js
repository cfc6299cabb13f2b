// Where a search matched.

import { h } from "./dom.js";

/** Without case, accents and `#`, as the server compares. */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}|#/gu, "").toLowerCase();

function marked(text, search) {
  const wanted = folded(search).split(/\s+/).filter(Boolean);
  const isFound = (word) => wanted.some((each) => folded(word).includes(each));
  return text.split(/(\s+)/).map((word) => (isFound(word) ? h("mark", word) : word));
}

/** A row's title, and under it the words around a search's `match`, unless they are the title. */
export function titleWithMatch(title, match, search = "") {
  if (!match) return h("span", title);
  const found = marked(match, search);
  return match === title ? h("span.excerpt", found) : [h("span", title), h("span.muted.excerpt", found)];
}
