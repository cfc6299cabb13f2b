// Talking to an agent.

import { enc, get, newKey, poll, send, session } from "../lib/api.js";
import { coolDown, noteButtons } from "../lib/click-guard.js";
import { Attachments } from "../components/chat/attachments.js";
import { chatAddress, conversations } from "../components/chat/conversation-list.js";
import { button, guardedButton, fill, h, notice, select, toast } from "../lib/dom.js";
import { keepText } from "../lib/drafts.js";
import { eraseButton } from "../components/erase-dialog.js";
import { pendingList } from "../components/chat/pending-list.js";
import { chosenScope } from "../components/scope-picker.js";
import { Thread } from "../components/chat/thread.js";
import { contentOf } from "../components/values.js";

export function chat({ signal, id: given, query }) {
  const id = given || `chat-${newKey()}`;
  const scope = given ? (query.scope ?? session.scope) : chosenScope();
  const here = chatAddress(id, scope);
  const [picker, welcome, alert] = [h("div"), h("div.empty.welcome"), h("div")];
  const input = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Write a message",
    onkeydown,
  });
  const saveDraft = keepText(input, given ? here : "new chat");
  const submit = h("button.primary", { disabled: true }, "Send");
  const stop = guardedButton("Stop", () =>
    send("POST", `turns/${enc(active.turn_id)}/cancel`).then(thread.refresh, report),
  );
  const steering = h(
    "div.steering",
    { hidden: true },
    h("span.muted", "Send queues it. Or:"),
    button("Add to this turn", () => steer(active, false), ".small"),
    button("Interrupt with it", () => steer(active, true), ".small"),
  );
  const files = new Attachments(scope, (error) => {
    error ? report(error) : fill(alert);
    offerSteering();
  });
  const isBlank = () => !input.value.trim() && files.isEmpty;
  const offerSteering = () =>
    (steering.hidden = stop.hidden || isBlank() || active.waits_for_person);
  input.addEventListener("input", offerSteering);
  let agents = [];
  let agent, active;
  let isChosen = false;
  let isLoaded = !given; // until then, nobody knows which agent the conversation is with
  let isSending = false;
  let key = newKey();

  const offerSend = () => (submit.disabled = !agent || !isLoaded || isSending);
  const report = (error) => fill(alert, notice("bad", error.message));

  const isHosted = (name) => agents.some((known) => known.name === name && known.hosted !== false);

  function drawPicker() {
    const names = [...new Set([...agents.map(({ name }) => name), agent])].filter(Boolean);
    agent ??= names.find(isHosted) ?? names[0];
    const choose = (name) => ((agent = name), (isChosen = true), greet());
    fill(
      picker,
      names.length > 0 &&
        select(
          "Agent",
          names.map((name) => [name, isHosted(name) ? name : `${name} (no worker)`]),
          agent,
          choose,
        ),
    );
    offerSend();
    greet();
  }

  function greet() {
    const description = agents.findLast(({ name }) => name === agent)?.description;
    const text = agent
      ? description || "Write a message to begin."
      : "Start a worker, and its agents appear here.";
    const warning = agent && !isHosted(agent) && notice("warn", "No worker hosts this agent now.");
    fill(welcome, h("h2", agent ? `Talk to ${agent}` : "No agents yet"), h("p", text), warning);
  }

  const leave = () => signal.aborted || location.replace(fresh.href);
  const erase = h("span", eraseButton({ scope, conversation_id: id }, leave));
  const about = h("div.about", h("span.muted", scope && `In ${scope}`), erase);
  erase.hidden = true;

  const holderName = h("strong");
  const holder = h("div.holder", { hidden: true, role: "status" }, "Now with ", holderName);

  const thread = new Thread(signal, { id, scope, search: query.find }, (latest, open) => {
    erase.hidden = !latest;
    if (open?.turn_id !== active?.turn_id) coolDown(stop); // it now stands for another turn
    active = open;
    const isOver = !open || open.requested === "cancel" || open.status === "undoing";
    if (isOver && stop.matches(":focus-visible")) input.focus();
    stop.hidden = isOver;
    offerSteering();
    welcome.hidden = Boolean(latest || open || thread.element.firstChild);
    // After a handoff, a message still names the first agent, and goes to the one that has it.
    const { first_agent: first = latest?.agent, agent: has = first } = thread.conversation ?? {};
    if (first && !isChosen && first !== agent) (agent = first), drawPicker();
    isLoaded = true;
    offerSend();
    holder.hidden = has === first;
    const mayReply = session.staff && open?.waits_for_person; // the reply belongs in the card
    input.placeholder = mayReply ? "Write as the user" : "Write a message";
    if (holderName.textContent !== has) fill(holderName, has);
  });
  stickToEnd(signal, thread.element);

  async function start(content) {
    const on_busy = active?.waits_for_person ? "steer" : "queue";
    const body = { agent, input: content, conversation_id: id, streaming: true, on_busy };
    const { turn_id } = await send("POST", `turns?scope=${enc(scope)}`, body, key);
    if (!signal.aborted) history.replaceState(null, "", here);
    welcome.hidden = true;
    thread.expect(turn_id, contentOf({ content }));
  }

  /** The turn is fixed at the click, since another may be active once the files are stored. */
  function steer({ turn_id }, interrupt) {
    deliver(async (content) => {
      const body = { input: content, interrupt };
      const { outcome } = await send("POST", `turns/${enc(turn_id)}/send`, body, key);
      if (outcome === "queued") toast("Saved. The agent gets it when a worker is back.");
    });
  }

  /** The text and the files stay in the box until `work` has succeeded. */
  async function deliver(work) {
    const text = input.value;
    if (isBlank() || submit.disabled) return;
    isSending = true;
    offerSend();
    try {
      const written = text.trim() ? [{ type: "text", text }] : [];
      await files.sendWith((parts) => work(parts.length ? [...written, ...parts] : text));
      if (input.value === text) input.value = "";
      saveDraft(here);
      key = newKey();
      fill(alert);
    } catch (error) {
      if (error.code === "key_reused") key = newKey();
      report(error);
    }
    isSending = false;
    offerSend();
    if (steering.contains(document.activeElement)) input.focus();
    offerSteering();
  }

  function onsubmit(event) {
    event.preventDefault();
    deliver(start);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  }

  const { element: list, place } = conversations(signal, here);
  poll(signal, h("div"), async () => {
    if (!agents.some(({ hosted }) => hosted) || !isHosted(agent)) {
      const before = JSON.stringify(agents);
      agents = await get("agents");
      if (!agents.length || JSON.stringify(agents) !== before) drawPicker();
    }
  });

  const browse = () => page.classList.toggle("browsing") && place.restore();
  stop.hidden = true;
  welcome.hidden = Boolean(given);
  const toggle = button("History", browse, ".history");
  const fresh = h("a.button", { href: `#/chat?new=${newKey()}` }, "New chat");
  const composer = h("form.composer", { onsubmit }, files.control, input, stop, submit);
  const pending = pendingList(signal, id, scope);
  const parts = [thread.banner, welcome, thread.element, pending, alert, files.element, composer, steering];
  const talk = h("section.talk", session.staff && about, holder, parts);
  files.takeFrom(talk);
  const page = h("div.chat", h("header", h("h1", "Chat"), picker, toggle, fresh), list, talk);
  return page;
}

/** Keeps the end in view as text comes or the room for it changes, unless the reader has left it. */
function stickToEnd(signal, element) {
  let [lastEnd, frame] = [0, 0];
  function scroll() {
    const end = element.scrollHeight - element.clientHeight;
    const isAimed = element.querySelector(".request[data-status=open]:hover, .found:focus");
    const coolDownMoved = noteButtons();
    if (!isAimed && element.scrollTop >= Math.min(lastEnd, end) - 40) element.scrollTop = end;
    coolDownMoved();
    [lastEnd, frame] = [end, 0];
  }
  const scrollSoon = () => (frame ||= requestAnimationFrame(scroll));
  const [content, size] = [new MutationObserver(scrollSoon), new ResizeObserver(scrollSoon)];
  content.observe(element, { childList: true, subtree: true });
  size.observe(element);
  signal.addEventListener("abort", () => (content.disconnect(), size.disconnect()));
}
