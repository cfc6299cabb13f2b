// Shows JSON data and messages.

import { h } from "../lib/dom.js";
import { titled } from "../lib/format.js";

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

export function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

function shown(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (value === null || value === "") return h("span.muted", value === null ? "None" : "Empty");
  const text = asText(value);
  return text.includes("\n") || text.length > 400 ? h("pre", text) : text;
}

/** Named values as a table. Those that `edits` changes are shown before and after. */
export function table(values, edits = {}) {
  const before = new Map(Object.entries(values ?? {}));
  const rows = Object.entries({ ...values, ...edits }).map(([name, value]) => {
    const isEdited = before.has(name) && JSON.stringify(before.get(name)) !== JSON.stringify(value);
    const old = isEdited && [h("del", shown(before.get(name))), " → "];
    const now = edits[name]?.$removed === true ? h("span.muted", "Removed") : shown(value);
    return h("div", h("dt", titled(name)), h("dd", old, now));
  });
  return rows.length > 0 && h("dl.values", rows);
}

/** `changes` has `{before, after}` by name. An added value has no `before`, a removed no `after`. */
export function changeTable(changes) {
  const rows = Object.entries(changes).map(([name, change]) => {
    const before = "before" in change ? h("del", shown(change.before)) : h("span.muted", "Not set");
    const after = "after" in change ? h("ins", shown(change.after)) : h("span.muted", "Removed");
    return h("div", h("dt", titled(name)), h("dd", before, " → ", after));
  });
  return h("dl.values", rows);
}

const ZONED = /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)$/;

/** What a person filled in, with times in the reader's zone and lists as lists. */
export function readable(value) {
  if (Array.isArray(value)) {
    const items = value.map((item) => h("li", readable(item)));
    return items.length ? h("ul", items) : shown(null);
  }
  if (isObject(value)) {
    const row = ([name, member]) => h("div", h("dt", titled(name)), h("dd", readable(member)));
    return h("dl.values", Object.entries(value).map(row));
  }
  if (typeof value !== "string" || !ZONED.test(value) || !Date.parse(value)) return shown(value);
  const local = new Date(value).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  return h("span", { title: value }, local);
}

export function textOf({ content }) {
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

/** A message's text and attachments. */
export const contentOf = (message, id) => [textOf(message), attachmentsOf(message, id)];

/** Without an `id`, they are shown from their own data. No address in a message is fetched. */
export function attachmentsOf({ content }, id) {
  if (typeof content === "string") return [];
  const file = (index) => id && `api/messages/${encodeURIComponent(id)}/parts/${index}`;
  return content.flatMap((part, index) => (isMedia(part) ? attachment(part, file(index)) : []));
}

const isMedia = (part) =>
  ["image", "audio", "file"].includes(part?.type) && typeof (part.data ?? part.url) === "string";

/** A turn's output as a message, if it is text or has media in it. Other data gives null. */
export function asMessage(output) {
  if (typeof output === "string") return { content: output };
  const parts = [output].flat();
  const areParts = parts.every((part) => isMedia(part) || part?.type === "text");
  return areParts && parts.some(isMedia) ? { content: parts } : null;
}

function attachment({ type, media_type, name, url, data }, file) {
  if (url?.startsWith("agentturn-file:")) url = null; // stored, so only `file` leads to it
  const label = `${titled(type)}: ${name ?? url ?? media_type}`;
  const isPicture = !url && /^image\/(png|jpeg|gif|webp)$/.test(media_type);
  const inline = data && `data:${isPicture ? media_type : "application/octet-stream"};base64,${data}`;
  const href = url ? /^https?:\/\//i.test(url) && url : file || inline;
  if (!href) return h("span.attachment.muted", label);
  const download = href === inline && (name ?? type); // a browser opens no `data:` address
  const link = { href, download, target: "_blank", rel: "noreferrer" };
  return h("a.attachment", link, isPicture ? h("img", { src: href, alt: label }) : label);
}

/** A `details` element whose body is made when it is first opened. */
export function disclosure(style, summary, load) {
  const body = h("div.body");
  let isLoaded = false;
  async function ontoggle() {
    if (isLoaded || !element.open) return;
    isLoaded = true;
    try {
      body.replaceChildren(h("div", await load()));
    } catch (error) {
      isLoaded = false;
      body.replaceChildren(h("p.error", error.message));
    }
  }
  const element = h(`details${style}`, { ontoggle }, h("summary", summary), body);
  return element;
}
