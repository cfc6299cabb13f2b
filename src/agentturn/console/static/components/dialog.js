// A form in front of the page. Escape closes it, and the focus returns to what opened it.

import { button, h } from "../lib/dom.js";

/** Submitting it calls `work(close)`, unless `action` has a handler of its own. Returns `close`. */
export function dialog(title, content, action, work) {
  const close = () => element.close();
  const onsubmit = (event) => (event.preventDefault(), work(close));
  const buttons = h("div.buttons", action, button("Cancel", close, ".quiet"));
  const element = h(
    "dialog.card.overlay",
    { "aria-label": title, onclose: () => element.remove() },
    h("form.stack", { onsubmit }, h("h2", title), content, buttons),
  );
  document.querySelector("main").append(element);
  element.showModal();
  return close;
}
