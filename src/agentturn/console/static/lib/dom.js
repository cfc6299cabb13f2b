// Builds the page from elements and text nodes. Nothing here parses markup.

import { guardClicks, withoutShifting } from "./click-guard.js";

// Characters that draw nothing, or reorder their neighbours, could disguise what is approved.
const INVISIBLE =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

export function escapeInvisible(text) {
  const code = (found) => found.codePointAt(0).toString(16).padStart(4, "0");
  return String(text).replace(INVISIBLE, (found) => `\\u${code(found)}`);
}

/** `h("a.button.quiet", {href, onclick}, "text", child)`. The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (tag === "pre") element.tabIndex = 0; // it may scroll, which a keyboard needs the focus for
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(
    ...shown.map((child) => (child instanceof Node ? child : escapeInvisible(child))),
  );
  return element;
}

export function button(label, onclick, style = "") {
  return h(`button${style}`, { type: "button", onclick }, label);
}

/** A button for what cannot be taken back. A double click on it counts as one. */
export function guardedButton(label, work, style = "") {
  return guardClicks(h(`button${style}`, { type: "button" }, label), work);
}

/** Puts children in order without moving those in place, which would lose focus. */
export function arrange(parent, elements) {
  const now = [...parent.children];
  if (now.length === elements.length && now.every((child, at) => child === elements[at])) return;
  withoutShifting(() => {
    const wanted = new Set(elements);
    for (const child of now) if (!wanted.has(child)) child.remove();
    let next = parent.firstElementChild;
    for (const element of elements) {
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
  });
}

/** Keeps an element for each key, and draws it again only when its `state` changes. */
export function elementCache() {
  const kept = new Map();
  return (key, state, draw) => {
    const mark = JSON.stringify(state);
    if (kept.get(key)?.mark !== mark) kept.set(key, { mark, element: draw() });
    return kept.get(key).element;
  };
}

export function select(label, options, value, onchange) {
  const choices = options.map(([id, text]) =>
    h("option", { value: id, selected: id === value }, text),
  );
  return h(
    "select",
    { "aria-label": label, onchange: (event) => onchange(event.target.value) },
    choices,
  );
}

export function notice(tone, ...children) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, ...children);
}

export function empty(title, text, action) {
  return h("div.empty", h("h2", title), h("p", text), action);
}

export const toasts = h("div.toasts", { role: "status" });

export function toast(text) {
  const dismiss = () => withoutShifting(() => element.remove());
  const element = h("div.toast.overlay", { onclick: dismiss }, text);
  withoutShifting(() => toasts.replaceChildren(element));
  setTimeout(dismiss, 5000);
}
