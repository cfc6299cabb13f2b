// Where an authorization server sends the browser back to. It finishes the sign-in.

import { enc, send } from "../lib/api.js";
import { empty, fill, h, notice, toast } from "../lib/dom.js";
import { startedWith } from "../components/request/sign-in.js";

export function signIn({ signal, id, query }) {
  const page = h("div.page", notice("busy", "Finishing the sign-in…"));
  const started = startedWith(query.state);
  const href = started?.page || "#/chat";
  const fail = (why) => fill(page, empty("Not signed in", why, h("a.button", { href }, "Go back")));
  if (!started) {
    fail("This sign-in was not started in this browser.");
    return page;
  }
  const url = new URL(`sign-in/${enc(id)}?${new URLSearchParams(query)}`, location.href).href;
  send("POST", `requests/${enc(started.id)}/sign-in/callback`, { url }).then(
    () => {
      if (!signal.aborted) location.replace(href);
      toast("Signed in.");
    },
    (problem) => fail(problem.message),
  );
  return page;
}
