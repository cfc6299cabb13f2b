// One turn: its timeline, plan, children and cost.

import { enc, follow, get, poll, send } from "./api.js";
import { card, stateOf } from "./card.js";
import { arrange, carefulButton, empty, h, keeper, notice, toast } from "./dom.js";
import { Timeline } from "./timeline.js";
import { badge, between, count, when } from "./words.js";

const linkTo = (turnId, text) => h("a", { href: `#/turns/${enc(turnId)}` }, text);
const DONE = {
  pause: "It will pause before its next step.",
  resume: "Resuming.",
  step: "Taking one step.",
  cancel: "Cancelling.",
};

export function turn({ signal, id }) {
  const path = `turns/${enc(id)}`;
  const [banner, head, side] = [h("div"), h("div"), h("aside.stack")];
  const keep = keeper();
  const slots = new Map();
  const changed = new Set();
  const timeline = new Timeline(
    id,
    (requestId, slot) => (slots.set(requestId, slot), changed.add(requestId)),
  );
  const page = h("div.page.wide", head, banner, h("div.columns", timeline.element, side));
  let now;
  let isFollowed = false;
  let isInputShown = false;

  async function load() {
    try {
      if (!now?.result) now = await get(path);
    } catch (error) {
      if (error.status !== 404) throw error;
      const back = h("a.button", { href: "#/turns" }, "All turns");
      return arrange(head, [keep("missing", 0, () => empty("No such turn", error.message, back))]);
    }
    if (!isFollowed) follow(signal, id, onEvent);
    isFollowed = true;
    draw();
    for (const request of now.pending) if (!changed.has(request.request_id)) place(request);
    for (const requestId of changed) {
      changed.delete(requestId);
      await get(`requests/${enc(requestId)}`).then(place, (error) => {
        changed.add(requestId);
        throw error;
      });
    }
  }

  function onEvent(event) {
    timeline.take(event);
    if (!event.type.endsWith("_delta")) refresh();
  }

  function place(request) {
    const slot = slots.get(request.request_id);
    const draw = () => card(request, { onDecided: refresh });
    if (slot) arrange(slot, [keep(request.request_id, stateOf(request), draw)]);
  }

  function draw() {
    const [record] = now.tree;
    if (record && !isInputShown && timeline.element.firstChild) {
      isInputShown = true;
      timeline.showInput(record.input_id);
    }
    const usage = now.result?.usage ?? timeline.usage;
    const statuses = now.tree.map((member) => member.status);
    arrange(head, [keep("head", [now.status, now.reason, statuses[0]], () => heading(record))]);
    const panels = [
      keep("facts", [usage, now.status], () => facts(now, record, usage)),
      timeline.plan && keep("plan", timeline.plan, () => plan(timeline.plan)),
      now.tree.length > 1 && keep("tree", statuses, () => panel("Agents", family(now.tree))),
    ];
    arrange(side, panels.filter(Boolean));
  }

  async function command(name) {
    if (name === "cancel" && !confirm("Cancel this turn? It cannot be continued afterwards."))
      return;
    await send("POST", `${path}/${name}`).then(
      () => toast(DONE[name]),
      (error) => toast(error.message),
    );
    refresh();
  }

  function heading(record) {
    const act = (label, name, style) => carefulButton(label, () => command(name), style);
    const isHeld = now.status === "paused" || (now.status === "ready" && record);
    const buttons = !now.result && [
      isHeld
        ? [act("Resume", "resume", ".primary"), act("One step", "step")]
        : act("Pause", "pause"),
      now.status === "retry_scheduled" && act("Retry now", "resume"),
      act("Cancel", "cancel", ".quiet"),
    ];
    const parent = record?.parent_id
      ? linkTo(record.parent_id, "Parent turn")
      : h("a", { href: "#/turns" }, "Turns");
    const title = h(
      "div",
      h("p.crumbs", parent, " / ", h("code", id)),
      h("h1", record?.agent ?? "Turn", badge(now.status)),
    );
    const isExplained =
      now.result ||
      now.pending.some((request) => request.message.startsWith(now.reason?.slice(0, -1)));
    const reason =
      now.reason &&
      !isExplained &&
      now.status !== "waiting_for_child" &&
      notice("plain", now.reason);
    return h("div", h("header.title", title, h("div.buttons", buttons)), reason);
  }

  const refresh = poll(signal, banner, load);
  return page;
}

const panel = (title, ...content) => h("section.card.panel", h("h2", title), ...content);

function facts({ temporal_url }, record, usage) {
  const rows = [
    record && ["Started", when(record.started_at)],
    record?.ended_at && ["Took", between(record.started_at, record.ended_at)],
    ["Tokens in", count(usage.input_tokens)],
    ["Tokens out", count(usage.output_tokens)],
    ["Model calls", count(usage.model_calls)],
    ["Tool calls", count(usage.tool_calls)],
    record && ["Version", record.version],
  ];
  return panel(
    "Details",
    h(
      "dl.facts",
      rows.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
    record?.conversation_id &&
      h("a", { href: `#/chat/${enc(record.conversation_id)}` }, "Open the conversation"),
    temporal_url &&
      h("a", { href: temporal_url, target: "_blank", rel: "noreferrer" }, "Open in Temporal"),
  );
}

function plan({ goal, tasks }) {
  const item = (task) =>
    h(
      "li",
      h(
        "div.pair",
        task.turn_id ? linkTo(task.turn_id, task.title) : h("span", task.title),
        badge(task.status),
      ),
    );
  return panel("Plan", h("p.muted", goal), h("ol.tree", tasks.map(item)));
}

function family(tree) {
  const lists = new Map();
  const top = h("ul.tree");
  for (const member of tree) {
    lists.set(member.turn_id, h("ul.tree"));
    const line = h("div.pair", linkTo(member.turn_id, member.agent), badge(member.status));
    (lists.get(member.parent_id) ?? top).append(h("li", line, lists.get(member.turn_id)));
  }
  return top;
}
