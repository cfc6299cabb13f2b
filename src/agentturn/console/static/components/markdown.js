// Shows an agent's answer: its Markdown, which the server reads into elements, and its media.

import { send } from "../lib/api.js";
import { withoutShifting } from "../lib/click-guard.js";
import { button, escapeInvisible, fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { attachmentsOf, textOf } from "./values.js";

const MARKS = /[*_`#[<>|~\\]|^\s*(-|\+|=|\d+[.)])/m;
const MAX_MARKDOWN = 100_000; // characters, as on the server
const FOLD_AT = 20_000;
const REDRAW_MS = 500;

function build(node) {
  if (typeof node === "string") return node;
  const mayScroll = node.tag === "table" && { tabindex: 0 };
  return h(node.tag, { ...node.attributes, ...mayScroll }, node.children.map(build));
}

/** Null if the text has no Markdown, or the server refuses it. */
async function drawn(text) {
  if (text.length > MAX_MARKDOWN || !MARKS.test(text)) return null;
  const root = await send("POST", "markdown", { text }).catch(() => null);
  return root && h("div.markdown", root.children.map(build));
}

/** Text that may still grow. What the server has not read yet is shown as it is. */
export class Answer {
  element = h("div");
  text = "";
  #limit = FOLD_AT;
  #body = this.element.appendChild(h("div"));
  #more = button("", () => this.#unfold(), ".small.unfold");
  #isDrawing = false;

  constructor(text = "") {
    this.append(text);
  }

  append(text) {
    const room = Math.max(this.#limit - this.text.length, 0);
    this.text += text;
    if (room && text) this.#body.append(escapeInvisible(text.slice(0, room)));
    if (this.text.length > this.#limit) {
      fill(this.#more, `Show all ${count(this.text.length)} characters`);
      if (!this.#more.parentNode) this.element.append(this.#more);
    }
    if (room && text) this.#redraw();
  }

  #unfold() {
    this.#limit = Infinity;
    this.#more.remove();
    fill(this.#body, this.text);
    this.#redraw();
  }

  async #redraw() {
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    const shown = () => this.text.slice(0, this.#limit);
    for (let source = ""; source !== shown(); ) {
      source = shown();
      const element = await drawn(source);
      if (element) withoutShifting(() => fill(this.#body, element, shown().slice(source.length)));
      await new Promise((resolve) => setTimeout(resolve, REDRAW_MS));
    }
    this.#isDrawing = false;
  }
}

/** A whole message. `id` is that of a recorded one. */
export const answerOf = (message, id) => [
  new Answer(textOf(message)).element,
  attachmentsOf(message, id),
];
