// One turn: how it stands, its timeline, and what can be done with it.

import { enc, follow, get, poll, send } from "../lib/api.js";
import { arrange, button, guardedButton, empty, h, elementCache, notice, toast } from "../lib/dom.js";
import { forkButton } from "../components/turn/fork-form.js";
import { lastAddress } from "../components/list.js";
import { details, agentTree, linkTo, plan } from "../components/turn/panels.js";
import { RequestCards } from "../components/turn/request-cards.js";
import { badgeOf, phaseOf, undosOf } from "../components/turn/status.js";
import { FOLLOW_UP, said, Timeline } from "../components/turn/timeline.js";
import { disclosure } from "../components/values.js";

const INPUTS = { follow_up: FOLLOW_UP, background_call: "Background call", reminder: "Reminder" };
const FIRST_STEPS = 40;
const RECHECK_MS = 10_000; // how often an ended turn is read again, in case it has been erased

const isInBackground = ({ kind }) => kind === "background_call" || kind === "reminder";

export function turn({ signal, id }) {
  const path = `turns/${enc(id)}`;
  const [banner, head, steps, side] = [h("div"), h("div"), h("div.steps"), h("aside.stack")];
  const keep = elementCache();
  const requests = new RequestCards(() => refresh());
  let now, readAt, timeline, following, lastCommand;
  let shownSteps = FIRST_STEPS;

  async function load() {
    try {
      const isOver = now?.result && now.tree.every((member) => member.result);
      if (!isOver || Date.now() > readAt + RECHECK_MS)
        [now, readAt] = [await get(path, { brief: true }), Date.now()];
    } catch (error) {
      if (error.status !== 404) throw error;
      following?.abort();
      now = timeline = null;
      for (const part of [steps, side]) arrange(part, []);
      const back = h("a.button", { href: "#/turns" }, "All turns");
      return arrange(head, [keep("missing", 0, () => empty("No such turn", error.message, back))]);
    }
    if (!timeline) startTimeline();
    draw();
    await requests.update(now.pending);
  }

  function startTimeline() {
    following?.abort();
    following = new AbortController();
    timeline = new Timeline(id, (requestId) => requests.slot(requestId));
    follow(AbortSignal.any([signal, following.signal]), id, shownSteps, (event) => {
      timeline.take(event);
      requests.take(event);
      if (!event.type.endsWith("_delta")) refresh();
    });
  }

  function showEarlier() {
    shownSteps *= 4;
    startTimeline();
  }

  function draw() {
    const [record] = now.tree;
    const fork = () => !(record.parent_id || isInBackground(record)) && record.version && forkButton(id, 0);
    const input = () =>
      h("ol.timeline", said(INPUTS[record.kind] ?? "Input", record.preview, record.input_id, fork()));
    const earlier = timeline.isPartial && [
      ...now.pending
        .filter(({ request_id }) => !timeline.hasRequest(request_id))
        .map(({ request_id }) => requests.slot(request_id)),
      keep("earlier", 0, () => button("Show earlier steps", showEarlier, ".small")),
    ];
    const { failure } = timeline;
    const members = [now.tree.map((member) => member.status), timeline.plan];
    const place = (parent, ...elements) => arrange(parent, elements.flat().filter(Boolean));
    const hadFocus = head.contains(document.activeElement);
    place(
      head,
      keep("title", [now.status, phaseOf(now), record && [record.handed_to], descendants()], title),
      keep(
        "cause",
        [now.status, now.reason, now.pending.length, failure?.cursor, failure?.isLast],
        cause,
      ),
    );
    if (hadFocus && !head.contains(document.activeElement)) refocus();
    place(steps, record && keep("input", 0, input), earlier, timeline.element);
    place(
      side,
      keep("facts", [now.usage, now.status, Boolean(record)], () => details(now)),
      timeline.plan && keep("plan", members, () => plan(timeline.plan, now)),
      now.tree.length > 1 && keep("tree", members, () => agentTree(now.tree, timeline.plan?.tasks)),
    );
  }

  /** The title is drawn anew with each status. Its button gets the focus back when it returns. */
  function refocus() {
    const same = [...head.querySelectorAll("button")].find((one) => one.textContent === lastCommand);
    (same ?? head.querySelector("h1")).focus({ preventScroll: true });
  }

  function act(label, name, style, body) {
    async function command() {
      lastCommand = label;
      if (label === "Cancel" && !confirm("Cancel this turn? It cannot be continued afterwards."))
        return;
      await send("POST", `${path}/${name}`, body).catch((error) => toast(error.message));
      refresh();
    }
    return guardedButton(label, command, style);
  }

  function descendants() {
    const open = now.tree.slice(1).filter((member) => !member.result);
    return {
      someRun: open.some(({ status }) => status !== "paused"),
      somePaused: open.some(({ status }) => status === "paused"),
    };
  }

  function commands() {
    const { status, requested, queued, result, tree } = now;
    if (result || requested === "cancel" || status === "undoing") return [];
    if (queued) return [act("Withdraw", "cancel")];
    const cancel = act("Cancel", "cancel", ".quiet");
    if (!tree.length) return [cancel];
    const { someRun, somePaused } = descendants();
    const whole = [
      someRun && act("Pause all", "pause", "", { descendants: true }),
      somePaused && act("Resume all", "resume", "", { descendants: true }),
    ];
    if (["paused", "ready"].includes(status))
      return [act("Resume", "resume", ".primary"), act("One step", "step"), whole, cancel];
    if (requested) return [act("Keep going", "resume"), whole, cancel];
    const retry = status === "retry_scheduled" && act("Retry now", "resume");
    return [act("Pause", "pause"), whole, retry, cancel];
  }

  function title() {
    const [record] = now.tree;
    const parent = record?.parent_id
      ? linkTo(record.parent_id, "Parent turn")
      : h("a", { href: lastAddress("turns") }, "Turns");
    const crumbs = h("p.crumbs", parent, " / ", h("code", id));
    const agents = [record?.agent || "Turn", record?.handed_to].filter(Boolean).join(" → ");
    const name = h("h1", { tabindex: -1 }, agents, badgeOf(now));
    const file = { href: `api/${path}/export`, download: "", title: "Save it as a case to replay" };
    const save = record?.version && h("a.button.quiet", file, "Export");
    return h("header.title", h("div", crumbs, name), h("div.buttons", commands(), save));
  }

  /** Why it ended or what it waits for, unless a card says so. Or else a call that failed. */
  function cause() {
    const { status, reason, result, pending } = now;
    const { failure } = timeline;
    const jump = failure && [" ", button("Show the call", failure.show, ".link")];
    if (result?.into) return notice("plain", reason, " ", linkTo(result.into, "Open that turn"));
    if (result?.follow_up && !reason)
      return notice("plain", "Its conversation was told. ", linkTo(result.follow_up, "Open the follow-up"));
    if (result && reason) {
      const tone = status === "cancelled" ? "plain" : "bad";
      const call = status === "failed" && failure?.isLast && jump;
      const lines = () => h("pre.traceback", now.traceback);
      const trace = now.traceback && disclosure(".step", "Traceback", lines);
      return notice(tone, reason, call, undosOf(result), trace);
    }
    const isOnCard = pending.some((request) => request.message.startsWith(reason?.slice(0, -1)));
    if (reason && !isOnCard && status !== "waiting_for_child") return notice("plain", reason);
    return (
      failure?.hasRun && notice("warn", `A call of ${failure.tool} failed. `, failure.preview, jump)
    );
  }

  const refresh = poll(signal, banner, load);
  return h("div.page.wide", head, banner, h("div.columns", steps, side));
}
