// A request, as the inbox, a turn and a chat all show it.

import { actions } from "./actions.js";
import { enc, get } from "./api.js";
import { h, notice } from "./dom.js";
import { contentOf, disclosure, table, textOf } from "./values.js";
import { titled, when } from "./words.js";

export const KINDS = {
  approval: "Approval",
  form: "Form",
  question: "Question",
  unknown_outcome: "Unknown outcome",
};
const FIELDS = "input, select, textarea";
const TONES = {
  approval: "warn",
  unknown_outcome: "bad",
  approved: "good",
  submitted: "good",
  rejected: "bad",
};
const ENDINGS = {
  expired: "Nobody decided in time, so it was rejected.",
  settled: "The result arrived by itself.",
  cancelled: "Withdrawn: the agent no longer needs an answer.",
};

/** What a card is drawn from. While this stays the same, what was typed in the card is kept. */
export const stateOf = (request) => [request.status, request.queued];

export function card(request, { onDecided, withContext }) {
  const isOpen = request.status === "open";
  const isUnknown = request.kind === "unknown_outcome";
  const isCall = request.kind === "approval" || isUnknown;
  const { decision } = request;
  const title = isUnknown ? `Did ${request.tool} go through?` : request.message;
  const element = h(
    "article.card.request",
    { tabindex: -1, "data-status": request.status, "data-id": request.request_id },
    heading(request),
    h("h2", title),
    withContext && context(request),
    isUnknown && isOpen && explanation(request),
    isCall && call(request),
    table(decision?.values),
    isOpen
      ? actions(request, onDecided)
      : h("p.outcome", outcomeOf(request), " · ", when(request.closed_at)),
    (decision?.reason || decision?.comment) && h("blockquote", decision.reason || decision.comment),
  );
  takeOver(element);
  return element;
}

/** A card that is drawn again keeps its height and the focus, so that nothing around it moves. */
function takeOver(element) {
  const old = document.querySelector(`.request[data-id="${CSS.escape(element.dataset.id)}"]`);
  if (!old) return;
  element.style.minHeight = `${old.getBoundingClientRect().height}px`;
  if (!old.contains(document.activeElement)) return;
  const at = [...old.querySelectorAll(FIELDS)].indexOf(document.activeElement);
  const next = element.querySelectorAll(FIELDS)[at] ?? element;
  queueMicrotask(() => next.focus({ preventScroll: true }));
}

function heading({ kind, status, agent, opened_at, expires_at, role }) {
  const isOpen = status === "open";
  const tone = TONES[isOpen ? kind : status] ?? (isOpen ? "busy" : "plain");
  const expires = new Date(expires_at) > Date.now() ? "Expires " : "Expired ";
  return h(
    "header",
    h(`span.badge.${tone}`, isOpen ? (KINDS[kind] ?? titled(kind)) : titled(status)),
    h("span", h("strong", agent), " · ", when(opened_at), role && ` · for ${role}`),
    isOpen && expires_at && h("span.expiry", expires, when(expires_at)),
  );
}

function call({ tool, arguments: values, decision }) {
  return h("div.call", h("div.tool", h("code", tool)), table(values, decision?.arguments ?? {}));
}

function explanation({ tool }) {
  return notice(
    "plain",
    `This was approved and started, but it was cut off before it reported back. It may or may not `,
    `have taken effect, so it has not been repeated. Check the system that ${tool} works on, then `,
    "tell the agent what you found.",
  );
}

function context({ preview, root_id }) {
  const summary = [h("span.muted", "Working on "), h("q", preview)];
  return disclosure(".context", summary, async () => {
    const { items } = await get(`turns/${enc(root_id)}/timeline`, { limit: 12 });
    const said = items
      .map((item) => ({ ...item.message, id: item.id }))
      .filter((message) => message?.role && textOf(message));
    const who = (message) => ({ user: "User", assistant: "Agent" })[message.role] ?? message.name;
    return [
      h(
        "dl.values",
        said.map((message) =>
          h("div", h("dt", who(message)), h("dd", contentOf(message, message.id))),
        ),
      ),
      h("a", { href: `#/turns/${enc(root_id)}` }, "See the whole turn"),
    ];
  });
}

export function outcomeOf({ status, decision }) {
  if (!decision) return ENDINGS[status] ?? titled(status);
  const isEdited = Object.keys(decision.arguments ?? {}).length > 0;
  return `${isEdited ? "Edited and approved" : titled(status)} by ${decision.by}`;
}
