// The buttons and forms with which a person decides a request.

import { newKey, Problem, session } from "../../lib/api.js";
import { withoutShifting } from "../../lib/click-guard.js";
import { whyCannotDecide, check, decide, explain, hasApproved, noteNotCounted } from "./decide.js";
import { button, guardedButton, fill, h, notice } from "../../lib/dom.js";
import { draft } from "../../lib/drafts.js";
import { fields } from "../form/fields.js";
import { asksForValues, isEdit, wordsFor } from "./kinds.js";
import { replySchema } from "./reply.js";

const REASON = { properties: { reason: { type: "string", title: "Reason, for the agent" } } };
const TWICE = "If the first attempt did take effect, or still does, it will happen twice.";
const STUCK_MS = 15_000; // by then a worker that can judge a queued decision has done so

/** A new message replaces the request for a reply, so that draft belongs to the turn. */
export const draftOf = ({ kind, turn_id, request_id }) =>
  draft(kind === "reply" ? `reply ${turn_id}` : `request ${request_id}`);

export function actions(request, onDecided) {
  const [controls, status] = [h("div.stack"), h("div")];
  const element = h("div.actions", controls, status);
  const words = wordsFor(request);
  const key = newKey();
  const kept = draftOf(request);
  const typed = kept.read() ?? {}; // what each form holds, and under `open` the one that is shown
  const refused = request.refused?.decision.by === session.name ? request.refused : null;
  const { values, arguments: edits } = refused?.decision ?? {};

  async function send(choice, form, errors = {}) {
    const focused = document.activeElement;
    element.closest(".request").focus({ preventScroll: true });
    controls.inert = true;
    fill(status, notice("busy", "Sending…"));
    try {
      if (Object.keys(errors).length)
        throw new Problem(422, { errors: { ...(await check(request, choice)), ...errors } });
      const isQueued = await decide(request, choice, key);
      const said = isQueued ? "Saved. It waits for a worker." : "Recorded.";
      withoutShifting(() => fill(status, notice("busy", said)));
    } catch (problem) {
      controls.inert = false;
      withoutShifting(() => refuse(problem, form));
      if (problem.status === 409) noteNotCounted(request, problem);
      if (element.closest(".request") === document.activeElement)
        (element.querySelector("[aria-invalid=true]") ?? focused).focus();
    }
    onDecided();
  }

  function refuse(problem, form) {
    const rest = form?.show(problem.errors);
    const said = rest && Object.keys(problem.errors).length ? rest.join(" ") : explain(problem);
    fill(status, said && notice("bad", said));
  }

  /** Each form's `schema` or `warning`, its button's label, and the choice made of its values. */
  const FORMS = {
    edit: {
      schema: request.schema ?? {},
      original: request.arguments ?? {},
      sent: edits,
      label: "Approve with changes",
      choice: (values) => ({ action: "approve", arguments: values }),
    },
    submit: {
      schema: request.kind === "reply" ? replySchema(request) : (request.schema ?? {}),
      sent: values,
      label: asksForValues(request) ? words.submit[0] : "Record it",
      choice: (values) => ({ action: "submit", values }),
    },
    reject: {
      schema: REASON,
      label: words.reject[0],
      choice: (values) => ({ action: "reject", ...values }),
    },
    again: {
      schema: { properties: {} },
      warning: TWICE,
      label: "Yes, run it again",
      choice: () => ({ action: "approve" }),
    },
  };

  function open(name) {
    const { schema, original, sent, warning, label, choice } = FORMS[name];
    const form = fields(schema, { original, sent, draft: typed[name] });
    const isFirst = name === "submit" && asksForValues(request);
    const save = () => kept.write(Object.assign(typed, { open: name, [name]: form.save() }));
    function submit() {
      const { values, errors } = form.read();
      save();
      return send(choice(values), form, errors);
    }
    function back() {
      kept.write(Object.assign(typed, { open: null }));
      menu();
      controls.querySelector(`[data-opens=${name}]`)?.focus();
    }
    function onkeydown(event) {
      if (event.key === "Escape" && !isFirst) back();
      if (event.key !== "Enter" || event.isComposing) return;
      const isSend = event.ctrlKey || event.metaKey;
      const isLine = event.target.matches(event.shiftKey ? "textarea" : ".multiline");
      if (isSend || !(isLine || event.target.matches("button"))) event.preventDefault();
      if (isSend && !event.repeat) submit();
    }
    const buttons = h(
      "div.buttons",
      guardedButton(label, submit, name === "reject" ? ".danger" : ".primary"),
      isFirst ? opener("reject", words.reject[0], ".quiet") : button("Back", back, ".quiet"),
    );
    const fieldsChanged = { oninput: save, onclick: save };
    const content = [warning && notice("warn", warning), h("div", fieldsChanged, form.element)];
    fill(controls, h("div.form", { role: "form", onkeydown }, content, buttons));
    fill(status);
    return form;
  }

  function opener(name, label, style) {
    const element = button(
      label,
      () => {
        open(name);
        controls.querySelector("input, select, textarea, button.quiet").focus();
      },
      style,
    );
    element.dataset.opens = name;
    return element;
  }

  function menu() {
    if (asksForValues(request)) return open("submit");
    const remember = request.remember_as && h("input", { type: "checkbox" });
    const approve = () => send({ action: "approve", ...(remember?.checked && { remember: true }) });
    const takesApproval = request.actions?.includes("approve") ?? words.approve;
    const mayApprove = takesApproval && !hasApproved(request);
    const isUnknown = request.kind === "unknown_outcome";
    const hasArguments = Object.keys(request.schema?.properties ?? request.arguments ?? {}).length;
    const buttons = h(
      "div.buttons",
      mayApprove && !isUnknown && guardedButton(words.approve[0], approve, ".primary"),
      mayApprove && request.kind === "approval" && hasArguments > 0 && opener("edit", "Edit"),
      words.submit && opener("submit", words.submit[0], isUnknown ? ".primary" : ""),
      mayApprove && isUnknown && opener("again", words.approve[0]),
      opener("reject", words.reject[0], ".quiet"),
    );
    const offer = `Also approve later ${request.tool} calls for “${request.remember_as}” in this conversation`;
    fill(controls, remember && mayApprove && h("label.remember", remember, offer), buttons);
    fill(status);
  }

  /** Opens what was open, with the refusal of what this user sent while no worker was up. */
  function resume() {
    const name = "open" in typed ? typed.open : (values && "submit") || (edits && "edit");
    const isSpent = hasApproved(request) && ["edit", "again"].includes(name);
    const form = name && !isSpent ? open(name) : menu();
    if (!refused) return;
    form?.read();
    refuse(new Problem(422, refused.outcome), form);
    status.prepend(notice("warn", "A worker has refused what you sent."));
  }

  const { queued } = request;
  if (whyCannotDecide(request)) {
    fill(controls, h("p.muted", whyCannotDecide(request)));
  } else if (queued) {
    const chosen =
      asksForValues(request) || request.kind === "approval"
        ? `to ${queued.action} this${isEdit(queued) ? ", with the changes above" : ""}`
        : `“${words[queued.action]?.[0]}”`;
    const said = notice("busy", `${queued.by} chose ${chosen}. It waits for a worker. `);
    const isShort = queued.action === "approve" && request.remaining > 1;
    element.prepend(said);
    if (isShort && queued.by !== session.name) resume();
    else setTimeout(() => said.append(button("Decide again", resume, ".link.again")), STUCK_MS);
  } else {
    resume();
  }
  return element;
}
