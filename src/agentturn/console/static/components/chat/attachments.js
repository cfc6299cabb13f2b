// The files that are to go with the next message.

import { enc, send } from "../../lib/api.js";
import { button, fill, h } from "../../lib/dom.js";
import { fileSize } from "../../lib/format.js";

const MAX_BYTES = 50 * 2 ** 20;
const UPLOAD_MS = 15 * 60_000;

export class Attachments {
  element = h("div.attached");
  #picker = h("input", { type: "file", multiple: true, hidden: true, "aria-label": "Files" });
  control = [button("Attach", () => this.#picker.click()), this.#picker];
  #chosen = []; // each is {file, part, isUploading}, and has a `part` once it is stored
  #scope;
  #onChange;

  /** `onChange(error)` is told of each change, with the refusal if a file was refused. */
  constructor(scope, onChange) {
    [this.#scope, this.#onChange] = [scope, onChange];
    this.#picker.addEventListener("change", () => {
      this.#add(this.#picker.files);
      this.#picker.value = "";
    });
  }

  get isEmpty() {
    return this.#chosen.length === 0;
  }

  /** Takes the files that are dropped on `area`, or pasted in it. */
  takeFrom(area) {
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    area.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
    area.addEventListener("drop", (event) => this.#take(event, event.dataTransfer));
    area.addEventListener("paste", (event) => {
      // A word processor copies a picture of the text along with the text.
      if (!event.clipboardData.getData("text/plain")) this.#take(event, event.clipboardData);
    });
  }

  #take(event, { files }) {
    if (files.length === 0) return;
    event.preventDefault();
    this.#add(files);
  }

  #add(files) {
    const large = [...files].find((file) => file.size > MAX_BYTES);
    for (const file of files) if (file.size <= MAX_BYTES) this.#chosen.push({ file });
    this.#draw();
    this.#onChange(large && new Error(`${large.name} is larger than ${fileSize(MAX_BYTES)}.`));
  }

  /** Stores the files, and gives their parts to `work`. They stay chosen until it has succeeded. */
  async sendWith(work) {
    const sent = [...this.#chosen];
    for (const each of sent) if (!each.part && this.#chosen.includes(each)) await this.#store(each);
    const kept = sent.filter((each) => this.#chosen.includes(each));
    await work(kept.map((each) => each.part));
    this.#remove(...kept);
  }

  async #store(each) {
    each.isUploading = true;
    this.#draw();
    // Windows says that a CSV file is Excel's, so the server goes by the name where it can.
    const { name, type } = each.file;
    const body = each.file.slice(0, undefined, /^(image|audio|video)\//.test(type) ? type : "");
    const path = `files?scope=${enc(this.#scope)}&name=${enc(name)}`;
    try {
      each.part = await send("POST", path, body, null, UPLOAD_MS);
    } finally {
      each.isUploading = false;
      this.#draw();
    }
  }

  #remove(...gone) {
    this.#chosen = this.#chosen.filter((each) => !gone.includes(each));
    this.#draw();
  }

  #draw() {
    const chip = (each) => {
      const { name, size } = each.file;
      const remove = button("×", () => (this.#remove(each), this.#onChange()), ".link");
      remove.setAttribute("aria-label", `Remove ${name}`);
      const state = h("span.muted", each.isUploading ? "Uploading…" : fileSize(size));
      return h("span.file", h("span.name", name), state, remove);
    };
    fill(this.element, this.#chosen.map(chip));
  }
}
