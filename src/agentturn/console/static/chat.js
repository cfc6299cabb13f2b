// Talking to an agent.

import { enc, get, newKey, poll, send } from "./api.js";
import { arrange, button, carefulButton, fill, h, keeper, notice, select, toast } from "./dom.js";
import { keepText } from "./drafts.js";
import { Thread } from "./thread.js";
import { when } from "./words.js";

export function chat({ signal, id: given }) {
  const id = given || `chat-${newKey()}`;
  const [picker, welcome, alert] = [h("div"), h("div.empty.welcome"), h("div")];
  const input = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Write a message",
    onkeydown,
  });
  const saveDraft = keepText(input, `chat ${given}`);
  const submit = h("button.primary", "Send");
  const stop = carefulButton("Stop", () =>
    send("POST", `turns/${enc(active.turn_id)}/cancel`).then(thread.refresh, report),
  );
  const steering = h(
    "div.steering",
    { hidden: true },
    h("span.muted", "Send queues it. Or:"),
    button("Add to this turn", () => deliver((text) => steer(text, false)), ".small"),
    button("Interrupt with it", () => deliver((text) => steer(text, true)), ".small"),
  );
  const offerSteering = () => (steering.hidden = stop.hidden || !input.value.trim());
  input.addEventListener("input", offerSteering);
  let agents = [];
  let agent, active;
  let isChosen = false;
  let key = newKey();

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
    submit.disabled = !agent;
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

  const thread = new Thread(signal, id, (latest, open) => {
    active = open;
    stop.hidden = !open || open.requested === "cancel" || open.status === "undoing";
    offerSteering();
    welcome.hidden = Boolean(latest || open || thread.element.firstChild);
    if (latest && !isChosen && latest.agent !== agent) (agent = latest.agent), drawPicker();
  });
  stickToEnd(signal, thread.element);

  async function start(text) {
    const body = { agent, input: text, conversation_id: id, streaming: true, on_busy: "queue" };
    const { turn_id } = await send("POST", "turns", body, key);
    if (!signal.aborted) history.replaceState(null, "", `#/chat/${enc(id)}`);
    welcome.hidden = true;
    thread.expect(turn_id, text);
  }

  async function steer(text, interrupt) {
    const body = { input: text, interrupt };
    const { outcome } = await send("POST", `turns/${enc(active.turn_id)}/send`, body, key);
    if (outcome === "queued") toast("Saved. The agent gets it when a worker is back.");
  }

  /** The text stays in the box until `work` has succeeded. */
  async function deliver(work) {
    const text = input.value;
    if (!text.trim() || submit.disabled) return;
    submit.disabled = true;
    try {
      await work(text);
      if (input.value === text) input.value = "";
      saveDraft(`chat ${id}`);
      key = newKey();
      fill(alert);
    } catch (error) {
      if (error.code === "key_reused") key = newKey();
      report(error);
    }
    submit.disabled = false;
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

  const list = h("nav.conversations", { "aria-label": "Conversations" });
  const keep = keeper();
  poll(signal, h("div"), async () => {
    if (!agents.some(({ hosted }) => hosted) || !isHosted(agent)) {
      const before = JSON.stringify(agents);
      agents = await get("agents");
      if (!agents.length || JSON.stringify(agents) !== before) drawPicker();
    }
    const { items } = await get("conversations");
    arrange(
      list,
      items.map((item) => keep(item.conversation_id, item, () => line(item, id))),
    );
  });

  stop.hidden = true;
  welcome.hidden = Boolean(given);
  const toggle = button("History", () => page.classList.toggle("browsing"), ".history");
  const fresh = h("a.button", { href: `#/chat?new=${newKey()}` }, "New chat");
  const composer = h("form.composer", { onsubmit }, input, stop, submit);
  const talk = h("section.talk", thread.banner, welcome, thread.element, alert, composer, steering);
  const page = h("div.chat", h("header", h("h1", "Chat"), picker, toggle, fresh), list, talk);
  return page;
}

function line({ conversation_id, agent, preview, updated_at }, current) {
  const link = {
    href: `#/chat/${enc(conversation_id)}`,
    "aria-current": conversation_id === current && "page",
  };
  return h("a.lines", link, h("span", preview), h("span.muted", agent, " · ", when(updated_at)));
}

/** Follows new text, unless the reader has scrolled up. */
function stickToEnd(signal, element) {
  let [height, frame] = [0, 0];
  function scroll() {
    const isAimed = element.querySelector(".request[data-status=open]:hover");
    if (!isAimed && element.scrollTop + element.clientHeight >= height - 40)
      element.scrollTop = element.scrollHeight;
    [height, frame] = [element.scrollHeight, 0];
  }
  const observer = new MutationObserver(() => (frame ||= requestAnimationFrame(scroll)));
  observer.observe(element, { childList: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
}
