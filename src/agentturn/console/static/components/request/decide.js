// Who may decide a request, and the sending of a decision.

import { enc, Problem, send, session } from "../../lib/api.js";
import { toast } from "../../lib/dom.js";
import { outageReason } from "../outage-banner.js";
import { doneOf, titleOf } from "./kinds.js";

const TIMEOUT_MS = 12_000; // the server waits 5 s for a worker, and 5 s more for Temporal

const lost = new Map();
const keyOf = (request) => `${session.name} ${request.request_id}`;

/** What this user was told when another decision came before theirs. Later cards repeat it. */
export const whyNotCounted = (request) => lost.get(keyOf(request));

export function noteNotCounted(request, problem) {
  lost.set(keyOf(request), explain(problem));
  tell(request, "Yours did not count");
}

export const hasApproved = ({ approved_by = [], approved_earlier = [] }) =>
  [...approved_by, ...approved_earlier].includes(session.name);

/** Why this user cannot decide it, if so. The server has the last word. */
export function whyCannotDecide(request) {
  const { kind, role, escalated, escalate_to, only_for, started_by } = request;
  const roles = [role, escalated && escalate_to].filter(Boolean);
  if (kind === "deferred" && !role) return "Another system gives this result.";
  if (kind === "sign_in" && session.roles && session.staff && only_for !== session.name)
    return `Only ${only_for} can sign in.`;
  if (kind === "client_tool" && session.roles && session.staff && only_for !== session.name)
    return `Only the application of ${only_for ?? "whoever started the turn"} can answer this.`;
  if (role && session.roles && session.staff && !roles.some((one) => session.roles.includes(one)))
    return `Only someone with the role ${roles.join(" or ")} can decide this.`;
  if (request.allow_starter === false && started_by === session.name)
    return "You asked for this, so someone else must decide it.";
}

/** Sends a choice, and says what came of it. Returns whether it only waits for a worker. */
export async function decide(request, choice, key) {
  const blocked = await outageReason();
  if (blocked) throw new Problem(503, { code: "not_sent", reason: blocked });
  const path = `requests/${enc(request.request_id)}/decide`;
  const { outcome, remaining } = await send("POST", path, choice, key, TIMEOUT_MS);
  const done = remaining ? `Counted, ${remaining} more needed` : doneOf(request, choice);
  tell(request, outcome === "queued" ? "Saved until a worker is back" : done);
  return outcome === "queued";
}

function tell(request, what) {
  const title = titleOf(request);
  toast(`${what}: ${title.length > 120 ? `${title.slice(0, 120)}…` : title}`);
}

/** The errors of the other fields, when some cannot be sent at all. */
export function check(request, choice) {
  return send("POST", `requests/${enc(request.request_id)}/check`, choice, null, 3000).then(
    ({ errors }) => errors,
    () => ({}), // they are then found when the form is sent
  );
}

export function explain({ status, code, message }) {
  if (code === "superseded") return "Yours did not count. Decide on the next request.";
  if (code === "tool_missing")
    return `Not approved. ${message} The request stays open, until the tool is back or you reject it.`;
  if (status === 409) return `Yours did not count. ${message}`;
  if (status && status < 500) return message;
  if (code === "not_sent") return `Not recorded, try again. ${message}`;
  return `Not confirmed, and it may still count. ${message} Sending it again is safe.`;
}
