// Where a search matched.

import { h } from "./dom.js";

/** Without case, accents and `#`, as the server compares. */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}|#/gu, "").toLowerCase();

/** An item's `match`, with the words that the search found marked. */
export function excerpt(match, search = "") {
  if (!match) return null;
  const wanted = folded(search).split(/\s+/).filter(Boolean);
  const isFound = (word) => wanted.some((each) => folded(word).includes(each));
  const words = match.split(/(\s+)/).map((word) => (isFound(word) ? h("mark", word) : word));
  return h("span.muted.excerpt", words);
}
