// Talks to the API. Addresses are relative, so the console works under any prefix.

import { withoutShifting } from "./click-guard.js";
import { fill, h, notice } from "./dom.js";

export const session = { name: "", roles: [], authentication: "open" };
export const enc = encodeURIComponent;

export class Problem extends Error {
  constructor(status, body) {
    super(body?.reason ?? `The server answered with the status ${status}.`);
    Object.assign(this, { status, code: body?.code, errors: body?.errors ?? {} });
  }
}

/** Whole numbers too large for JavaScript keep their digits: an id must be shown as it will run. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return isRounded && context ? JSON.rawJSON(context.source) : value;
  });
}

const answers = new Map(); // the latest response of each path, reused when the server says 304

function remember(path, tag, text) {
  answers.set(path, { tag, text });
  if (answers.size > 50) answers.delete(answers.keys().next().value);
}

/**
 * `body` is JSON data, or a file. `key` makes it safe to repeat. `timeoutMs` is how many
 * milliseconds to wait for the answer.
 */
export async function send(method, path, body, key, timeoutMs = 120_000) {
  const headers = { ...(key && { "Idempotency-Key": key }) };
  if (!(body instanceof Blob))
    [body, headers["Content-Type"]] = [JSON.stringify(body), "application/json"];
  if (path !== "session") headers["Expected-User"] = enc(session.name);
  const signal = AbortSignal.timeout(timeoutMs);
  const known = method === "GET" && answers.get(path);
  if (known) headers["If-None-Match"] = known.tag;
  let response, text;
  try {
    response = await fetch(`api/${path}`, { method, headers, signal, body });
    text = await response.text();
  } catch {
    const reason = `The console ${signal.aborted ? "did not answer" : "cannot be reached"}.`;
    throw new Problem(0, { reason });
  }
  if (response.status === 304) return parse(known.text);
  if (response.ok && response.headers.has("ETag"))
    remember(path, response.headers.get("ETag"), text);
  const answer =
    text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (response.ok) return answer;
  if (response.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  throw new Problem(response.status, answer);
}

export function get(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return send("GET", search.size ? `${path}?${search}` : path, undefined, null, 30_000);
}

export function newKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

const STALE_MS = 8000;
const STALE = "This page may be out of date: the server is slow to answer. It keeps trying.";

/** Runs `work` now and every two seconds, one run at a time. Returns a way to run it sooner. */
export function poll(signal, banner, work) {
  let isRunning = false;
  let isDue = false;
  let staleTimer;
  const sayStale = () => withoutShifting(() => fill(banner, h("div.stale", notice("warn", STALE))));
  async function run() {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue && !signal.aborted) {
      isDue = false;
      staleTimer ??= setTimeout(sayStale, STALE_MS);
      try {
        await work();
        staleTimer = clearTimeout(staleTimer);
        if (banner.firstChild) withoutShifting(() => fill(banner));
      } catch (error) {
        if (error.status === 0) continue; // no answer, which `sayStale` or the outage banner reports
        staleTimer = clearTimeout(staleTimer);
        const said = `${error.message} This page keeps trying.`;
        if (banner.textContent !== said) withoutShifting(() => fill(banner, notice("bad", said)));
      }
      await new Promise((resolve) => setTimeout(resolve, 150)); // however fast events come
    }
    isRunning = false;
  }
  const runIfSeen = () => document.hidden || run();
  const timer = setInterval(runIfSeen, 2000);
  document.addEventListener("visibilitychange", runIfSeen, { signal });
  signal.addEventListener("abort", () => clearInterval(timer));
  run();
  return run;
}

/** Gives each event of a turn once, across lost connections, from its last `steps`. */
export function follow(signal, turnId, steps, onEvent) {
  let cursor = 0;
  let source;
  let isOver = false;
  function connect() {
    source?.close();
    // A browser has six connections to a host, so hidden tabs give theirs back.
    if (isOver || signal.aborted || document.hidden) return;
    source = new EventSource(`api/turns/${enc(turnId)}/events?after=${cursor}&steps=${steps}`);
    source.onmessage = ({ data }) => {
      const event = parse(data);
      cursor = event.cursor;
      isOver = event.type === "turn_ended" && event.turn_id === turnId;
      if (isOver) source.close();
      onEvent(event);
    };
    source.addEventListener("problem", ({ data }) => {
      if (parse(data).code === "access_lost") dispatchEvent(new Event("signed-out"));
    });
    // An EventSource gives up for good on an error status, such as a proxy's 502.
    source.onerror = () => source.readyState === EventSource.CLOSED && setTimeout(connect, 2000);
  }
  document.addEventListener("visibilitychange", connect, { signal });
  signal.addEventListener("abort", connect);
  connect();
}
