// Formats statuses, names, times and amounts for display.

import { h } from "./dom.js";

export const STATUSES = {
  ready: ["Ready", "plain"],
  running: ["Running", "busy"],
  waiting_for_approval: ["Needs approval", "warn"],
  waiting_for_user: ["Needs an answer", "warn"],
  waiting_for_child: ["Waiting for an agent", "busy"],
  paused: ["Paused", "plain"],
  scheduled: ["Scheduled", "plain"],
  retry_scheduled: ["Will retry", "warn"],
  undoing: ["Undoing", "busy"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "plain"],
  steered: ["Joined another turn", "good"],
  terminated: ["Terminated", "bad"],
  max_iterations_reached: ["Model call limit", "bad"],
  max_steps_reached: ["Step limit", "bad"],
  budget_exceeded: ["Over budget", "bad"],
};

export function badge(status) {
  const [label, tone] = STATUSES[status] ?? [titled(status), "plain"];
  return h(`span.badge.${tone}`, label);
}

export function titled(name) {
  const words = name.replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export const count = (number) => number.toLocaleString("en");
export const fileSize = (bytes) =>
  bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KB` : `${+(bytes / 2 ** 20).toFixed(1)} MB`;
export const dollars = (cost) =>
  cost.toLocaleString("en", {
    style: "currency",
    currency: "USD",
    ...(cost > 0 && cost < 0.1 && { maximumSignificantDigits: 2 }),
  });
export const between = (from, to) => duration(new Date(to) - new Date(from));

export function duration(ms) {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${(seconds / 3600).toFixed(1)} h`
    : `${Math.round(seconds / 86400)} days`;
}

const RELATIVE = new Intl.RelativeTimeFormat("en");
const UNITS = Object.entries({ day: 86400, hour: 3600, minute: 60 });

function relative(at) {
  const seconds = (new Date(at) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (unit) return RELATIVE.format(Math.round(seconds / size), unit);
  return seconds > 5 ? `in ${Math.round(seconds)} seconds` : "just now";
}

/** A time such as "5 minutes ago", which keeps itself up to date. */
export function when(at) {
  return h("time", { datetime: at, title: new Date(at).toLocaleString() }, relative(at));
}

setInterval(() => {
  for (const element of document.querySelectorAll("time")) {
    const said = relative(element.dateTime);
    if (element.textContent !== said) element.textContent = said;
  }
}, 1000);
