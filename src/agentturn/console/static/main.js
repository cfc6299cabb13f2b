// The entry point: draws the header, and shows the page that the address names.
// `pages/` has one module for each page, `components/` their parts, and `lib/` the helpers.

import { send, session } from "./lib/api.js";
import { chat } from "./pages/chat.js";
import { button, empty, fill, h, toast, toasts } from "./lib/dom.js";
import { dropAllDrafts } from "./lib/drafts.js";
import { outage, watchHealth } from "./components/outage-banner.js";
import { inbox } from "./pages/inbox.js";
import { lastAddress } from "./components/list.js";
import { brand, login } from "./pages/login.js";
import { request } from "./pages/request.js";
import { signIn } from "./pages/sign-in.js";
import { store } from "./pages/store.js";
import { turn } from "./pages/turn.js";
import { turns } from "./pages/turns.js";
import { usage } from "./pages/usage.js";

const PAGES = new Map([
  ["inbox", ["Inbox", inbox]],
  ["turns", ["Turns", (view) => (view.id ? turn(view) : turns(view))]],
  ["chat", ["Chat", chat]],
  ["store", ["Store", store]],
  ["usage", ["Usage", usage]],
  ["api", ["API", () => location.replace("docs")]],
]);
const UNLISTED = new Map([
  ["requests", ["Request", request]],
  ["sign-in", ["Sign in", signIn]],
]);
const main = h("main", { tabindex: -1 });
const links = [...PAGES].map(([name, [label]]) => h("a", { href: `#/${name}` }, label));
let leaving = new AbortController();
let signingOut = new AbortController();

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function route() {
  if (!main.isConnected) return;
  leaving.abort();
  leaving = new AbortController();
  const [, name, id, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/);
  const missing = () => empty("No such page", "Choose one from the top of the window.");
  if (!session.staff && name !== "chat" && !UNLISTED.has(name)) return location.replace("#/chat");
  const [title, page] = PAGES.get(name || "inbox") ?? UNLISTED.get(name) ?? ["Not found", missing];
  for (const [at, each] of [...PAGES.keys()].entries()) {
    const isHere = links[at].textContent === title;
    links[at].ariaCurrent = isHere ? "page" : null;
    links[at].href = isHere && !id ? `#/${each}` : lastAddress(each); // a list keeps its place
  }
  document.title = `${title} · AgentTurn`;
  const focused = document.activeElement.id;
  const query = Object.fromEntries(new URLSearchParams(search));
  fill(main, page({ signal: leaving.signal, id: decoded(id), query }));
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function start() {
  leaving.abort();
  signingOut.abort();
  signingOut = new AbortController();
  const before = main.isConnected && session.name;
  try {
    Object.assign(session, await send("GET", "session", undefined, null, 10_000));
  } catch (problem) {
    return fill(document.body, login(problem, start));
  }
  if (before && before !== session.name) toast(`This browser is now signed in as ${session.name}.`);
  watchHealth(signingOut.signal);
  const signOut = () =>
    send("DELETE", "session").then(
      () => start().then(dropAllDrafts),
      (error) => toast(error.message),
    );
  const who = h(
    "div.account",
    h("strong", { title: session.name }, session.name),
    session.authentication === "tokens" && button("Sign out", signOut, ".link"),
  );
  fill(
    document.body,
    h("header.top", brand(), h("nav", { "aria-label": "Main" }, session.staff && links), who),
    outage,
    main,
    toasts,
  );
  route();
}

addEventListener("hashchange", route);
addEventListener("signed-out", () => leaving.signal.aborted || start());
start();
