// The buttons and forms with which a person decides a request.

import { enc, newKey, send, session } from "./api.js";
import { button, carefulButton, fill, h, notice, toast } from "./dom.js";
import { fields } from "./fields.js";

const note = (name, title) => ({ properties: { [name]: { type: "string", title } } });
const DONE = { approve: "Approved.", reject: "Rejected.", submit: "Sent." };

export function actions(request, onDecided) {
  const element = h("fieldset.actions");
  const alert = h("div");
  const key = newKey();

  async function decide(action, form, read = () => ({})) {
    fill(alert);
    try {
      const choice = { action, ...read() };
      element.disabled = true;
      const { outcome } = await send(
        "POST",
        `requests/${enc(request.request_id)}/decide`,
        choice,
        key,
      );
      toast(outcome === "queued" ? "Saved. It takes effect when a worker is back." : DONE[action]);
      onDecided();
    } catch (error) {
      element.disabled = false;
      const hasFields = form && Object.keys(error.errors ?? {}).length;
      const rest = form?.show(error.errors ?? {});
      const said = hasFields ? rest.join(" ") : error.message;
      fill(alert, said && notice("bad", said));
      if (error.status === 409) (toast(error.message), onDecided());
    }
  }

  function show(...content) {
    const hadFocus = element.contains(document.activeElement);
    fill(element, content, fill(alert));
    if (hadFocus) element.querySelector("input, select, textarea, button").focus();
  }

  function ask(action, label, form, read, other = button("Back", menu, ".quiet")) {
    const onsubmit = (event) => (event.preventDefault(), decide(action, form, read));
    const submit = h(action === "reject" ? "button.danger" : "button.primary", label);
    const onkeydown = (event) => {
      if (event.key === "Escape" && other.textContent === "Back") menu();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
    };
    const buttons = h("div.buttons", submit, other);
    show(h("form", { onsubmit, onkeydown, novalidate: true }, form.element, buttons));
  }

  function reject(label) {
    const form = fields(note("reason", "Reason, for the agent"));
    return button(label, () => ask("reject", label, form, form.read), ".quiet");
  }

  function edit() {
    const form = fields(request.schema ?? {}, request.arguments ?? {});
    ask("approve", "Approve with changes", form, () => ({ arguments: form.read() }));
  }

  function record() {
    const form = fields(request.schema);
    ask("submit", "Record it", form, () => ({ values: form.read() }));
  }

  function again() {
    const warning = notice(
      "warn",
      "If the first attempt did take effect, it will now happen twice.",
    );
    ask("approve", "Yes, run it again", { element: warning, show: () => [] });
  }

  let answers;
  function menu() {
    if (request.kind === "approval") {
      const approve = carefulButton("Approve", () => decide("approve"), ".primary");
      const canEdit = Object.keys(request.schema?.properties ?? request.arguments ?? {}).length > 0;
      show(h("div.buttons", approve, canEdit && button("Edit", edit), reject("Reject")));
    } else if (request.kind === "unknown_outcome") {
      const worked = button("It went through", record, ".primary");
      show(h("div.buttons", worked, button("Run it again", again), reject("Report as failed")));
    } else {
      answers ??= fields(request.schema ?? {});
      const label = request.kind === "question" ? "Answer" : "Submit";
      ask("submit", label, answers, () => ({ values: answers.read() }), reject("Decline"));
    }
  }

  if (request.role && session.roles && !session.roles.includes(request.role)) {
    show(h("p.muted", `Only someone with the role ${request.role} can decide this.`));
  } else if (request.queued) {
    const { by, action } = request.queued;
    const said = `${by} chose to ${action} this. It takes effect when a worker is back. `;
    show(notice("busy", said, button("Decide again", menu, ".link")));
  } else {
    menu();
  }
  return element;
}
