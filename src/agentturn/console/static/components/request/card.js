// A request, as the inbox, a turn and a chat all show it.

import { actions, draftOf } from "./actions.js";
import { enc, get, session } from "../../lib/api.js";
import { withoutShifting } from "../../lib/click-guard.js";
import { whyNotCounted } from "./decide.js";
import { fill, h, notice } from "../../lib/dom.js";
import { asksForValues, doneOf, isEdit, titleOf, wordsFor } from "./kinds.js";
import { rememberedApproval, approvalRules } from "./approval-rules.js";
import { conversationOf } from "./reply.js";
import { signInActions } from "./sign-in.js";
import { unreadMessages } from "./unread-messages.js";
import { changeTable, contentOf, disclosure, readable, table, textOf } from "../values.js";
import { titled, when } from "../../lib/format.js";

const FIELDS = "input, select, textarea";
const TONES = { approved: "good", submitted: "good", rejected: "bad", denied: "bad" };
const nameOf = (status) => (status === "superseded" ? "Replaced" : titled(status));
const LATE_MS = 24 * 60 * 60 * 1000; // for how long a card looks out for a late result

/** What a card is drawn from. It is drawn again when this changes. */
export function stateOf(request) {
  const { status, queued, refused, remaining, escalated } = request;
  return [status, queued, refused, remaining, escalated, whyNotCounted(request)];
}

export function card(request, { onDecided, withContext }) {
  const isOpen = request.status === "open";
  const { decision } = request;
  const isSignIn = request.kind === "sign_in";
  const isReply = request.kind === "reply";
  const isByAnother = isOpen ? request.queued : decision?.by !== session.name;
  if (!isOpen && !(isReply && request.status === "cancelled")) draftOf(request).drop();
  const element = h(
    "article.card.request",
    {
      tabindex: -1,
      "data-status": request.status,
      "data-kind": request.kind,
      "data-turn": request.turn_id,
      "data-id": request.request_id,
    },
    heading(request),
    h("h2", titleOf(request)),
    origin(request),
    withContext && !isReply && context(request),
    isReply && isOpen && conversationOf(request),
    wordsFor(request).title && isOpen && notice("plain", request.message),
    differences(request),
    !(isSignIn || asksForValues(request)) && call(request),
    Object.keys(decision?.values ?? {}).length > 0 && readable(decision.values),
    approvalRules(request),
    isOpen && unreadMessages(request),
    isOpen ? (isSignIn ? signInActions : actions)(request, onDecided) : outcome(request),
    !isOpen && request.reason && notice("plain", request.reason),
    (decision?.reason || decision?.comment) && h("blockquote", decision.reason || decision.comment),
    isByAnother && whyNotCounted(request) && notice("warn", whyNotCounted(request)),
    !isOpen && rememberedApproval(request),
    request.kind === "unknown_outcome" && lateResult(request),
  );
  inheritFocusAndHeight(element);
  return element;
}

/** A card that is drawn again keeps the focus, and its height if another could move. */
function inheritFocusAndHeight(element) {
  const { id, kind, turn } = element.dataset;
  const withdrawn = `[data-kind=reply][data-turn="${CSS.escape(turn)}"]:focus-within`;
  const old =
    document.querySelector(`.request[data-id="${CSS.escape(id)}"]`) ??
    (kind === "reply" && document.querySelector(withdrawn));
  if (!old) return;
  const isAlone = ![...document.querySelectorAll(".request")].some(
    (other) => other !== old && other.dataset.status === "open",
  );
  if (!isAlone) element.style.minHeight = `${old.getBoundingClientRect().height}px`;
  if (!old.contains(document.activeElement)) return;
  const at = [...old.querySelectorAll(FIELDS)].indexOf(document.activeElement);
  const next = element.querySelectorAll(FIELDS)[at] ?? element;
  queueMicrotask(() => next.focus({ preventScroll: true }));
}

function heading(request) {
  const { status, agent, opened_at, expires_at, role, decision } = request;
  const isOpen = status === "open";
  const { name, tone = "busy" } = wordsFor(request);
  const ending = decision && TONES[status] ? doneOf(request, decision) : nameOf(status);
  const expires = new Date(expires_at) > Date.now() ? "Expires " : "Expired ";
  return h(
    "header",
    h(`span.badge.${isOpen ? tone : (TONES[status] ?? "plain")}`, isOpen ? name : ending),
    h("span", agent && [h("strong", agent), " · "], when(opened_at), role && ` · for ${role}`),
    isOpen && expires_at && h("span.expiry", expires, when(expires_at)),
  );
}

function origin({ started_by, scope }) {
  const said = [
    started_by && ["Asked by ", h("strong", started_by), " "],
    scope && [started_by ? "in " : "In ", h("strong", scope)],
  ];
  return session.staff && (started_by || scope) && h("p.fine-print", said);
}

/** The arguments, with an edit that was approved or that waits for a worker. */
function call({ tool, arguments: values, decision, decisions, queued }) {
  const completed = decisions?.at(-1)?.arguments; // the edit as the tool got it
  const edits = { ...(decision ?? queued)?.arguments, ...completed };
  return h("div.call", h("div.tool", h("code", tool)), table(values, edits));
}

/** How a request differs from the one that it replaces. */
function differences({ replaces, changes }) {
  const hasChanges = Object.keys(changes ?? {}).length > 0;
  if (!replaces && !hasChanges) return null;
  const name = "an earlier request";
  const earlier = replaces ? h("a", { href: `#/requests/${enc(replaces)}` }, name) : name;
  const what = hasChanges ? "What has changed:" : "The arguments are the same.";
  return h(
    "div.notice.warn.changes",
    h("p", "This replaces ", earlier, `. ${what}`),
    hasChanges && changeTable(changes),
  );
}

/** A call that timed out may report back at any time, also after its request has closed. */
function lateResult(request) {
  const element = h("div.late");
  function show({ late_result: late, opened_at }) {
    const what = late?.is_error ? "an error" : "its result";
    if (late) fill(element, notice("warn", `The call reported ${what} later: `, late.text));
    else if (Date.now() - new Date(opened_at) < LATE_MS) setTimeout(look, 3000);
  }
  async function look() {
    if (!element.isConnected) return;
    const path = `requests/${enc(request.request_id)}`;
    const now = document.hidden ? request : await get(path).catch(() => request);
    withoutShifting(() => show(now));
  }
  show(request);
  return element;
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
          h("div", h("dt", who(message)), h("dd", { tabindex: 0 }, contentOf(message, message.id))),
        ),
      ),
      h("a", { href: `#/turns/${enc(root_id)}` }, "See the whole turn"),
    ];
  });
}

function outcome(request) {
  const { next_request_id: next, closed_at } = request;
  const link = next && [
    " · ",
    h("a", { href: `#/requests/${enc(next)}` }, "Open the next request"),
  ];
  return h("p.outcome", outcomeOf(request), " · ", when(closed_at), link);
}

function outcomeOf(request) {
  const { kind, status, decision, approved_by } = request;
  if (status === "denied") return "The policy now denies this call, so it did not run";
  if (status === "superseded")
    return isEdit(decision) ? `Edited by ${decision.by}, so it is asked anew` : "It is asked anew";
  if (decision) {
    const names = (status === "approved" && approved_by) || [decision.by];
    return `${doneOf(request, decision)} by ${new Intl.ListFormat("en").format(names)}`;
  }
  if (kind === "reply")
    return status === "expired" ? "No reply came in time" : "The user wrote again, or the turn ended";
  const isUnknown = ["unknown_outcome", "deferred", "client_tool"].includes(kind);
  const endings = {
    expired: `No answer came in time, so ${isUnknown ? "its outcome is unknown" : "it was rejected"}`,
    settled: "The result arrived by itself",
    cancelled: "Withdrawn: the agent no longer needs an answer",
  };
  return endings[status] ?? titled(status);
}
