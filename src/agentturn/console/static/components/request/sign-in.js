// The buttons of a request to sign in, and what the browser remembers while it is away.

import { enc, send } from "../../lib/api.js";
import { withoutShifting } from "../../lib/click-guard.js";
import { decide, whyCannotDecide } from "./decide.js";
import { fill, guardedButton, h, notice } from "../../lib/dom.js";

// Not in `sessionStorage`, since a link in an email may finish the sign-in in another tab.
const KEY = `${location.pathname} sign-ins`;
const MOST_REMEMBERED = 10;
const remembered = () => JSON.parse(localStorage.getItem(KEY) ?? "[]");

/** The request that a callback's `state` is for, and the page that it was started on. */
export const startedWith = (state) => remembered().find((started) => started.state === state);

export function signInActions(request, onDecided) {
  if (whyCannotDecide(request)) return h("p.muted", whyCannotDecide(request));
  if (request.queued) return notice("busy", "Saved. It waits for a worker.");
  const status = h("div");
  const showProblem = ({ message }) => withoutShifting(() => fill(status, notice("bad", message)));

  async function signIn() {
    const { url, state } = await send("POST", `requests/${enc(request.request_id)}/sign-in`);
    const started = { state, id: request.request_id, page: location.hash };
    localStorage.setItem(KEY, JSON.stringify([started, ...remembered()].slice(0, MOST_REMEMBERED)));
    location.assign(url);
  }
  const decline = () => decide(request, { action: "reject", by: request.only_for }).then(onDecided);

  const label = `Sign in to ${request.arguments.server}`;
  const buttons = h(
    "div.buttons",
    guardedButton(label, () => signIn().catch(showProblem), ".primary"),
    guardedButton("Decline", () => decline().catch(showProblem), ".quiet"),
  );
  return h("div.actions", buttons, status);
}
