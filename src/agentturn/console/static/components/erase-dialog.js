// Erasing a scope or a conversation, once its name has been typed.

import { get, send, session } from "../lib/api.js";
import { dialog } from "./dialog.js";
import { button, fill, h, notice, toast } from "../lib/dom.js";
import { plural } from "./list.js";

/** `what` has a `scope`, and for one conversation its `conversation_id`. Only admins get one. */
export function eraseButton(what, onErased) {
  if (session.roles && !session.roles.includes("admin")) return null;
  const label = `Erase this ${what.conversation_id ? "conversation" : "scope"}`;
  return button(`${label}…`, () => confirm(label, what, onErased), ".link");
}

function confirm(title, what, onErased) {
  const name = what.conversation_id ?? what.scope;
  const [amount, alert] = [h("span", "every turn"), h("div")];
  const action = h("button.danger", { disabled: true }, "Erase for good");
  const input = h("input", {
    autocomplete: "off",
    autocapitalize: "off",
    oninput: () => (action.disabled = input.value.trim() !== name),
  });
  const listed = () => get("turns", { ...what, count: true, limit: 1 });
  listed().then(
    ({ total }) => fill(amount, plural(total, "turn")),
    () => {},
  );

  async function erase(close) {
    action.disabled = input.readOnly = true;
    fill(alert, notice("plain", "Erasing…"));
    try {
      const { total } = await listed(); // the list has no children, which the server counts too
      const { turns } = await send("POST", "erase", what);
      close();
      const more = turns > total ? `, with ${plural(turns - total, "related turn")}` : "";
      toast(`Erased ${plural(Math.min(total, turns), "turn")} of ${name}${more}.`);
      onErased();
    } catch (error) {
      const said = `${error.message} Some of it may be left. Erase again to finish.`;
      fill(alert, notice("bad", said));
      if (!alert.isConnected) toast(said);
      action.disabled = input.readOnly = false;
    }
  }

  const where = what.conversation_id
    ? what.scope && [" in ", h("strong", what.scope)]
    : " and of the scopes below it";
  const content = [
    h("p", "This deletes ", amount, " of ", h("strong", name), where, "."),
    h(
      "p",
      "Their messages, requests, decisions, children and forks go too, also from the audit and " +
        "the usage. Open turns are terminated, and nothing that they did is undone. " +
        "It cannot be taken back.",
    ),
    !what.conversation_id && h("p", "Their notes and other stored values go too."),
    h("label.field", h("span", "Type ", h("code", name), " to confirm"), input),
    alert,
  ];
  dialog(title, content, action, erase);
}
