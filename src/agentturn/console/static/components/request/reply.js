// What a card for a person's reply has beyond other cards: the conversation, and handing it back.

import { enc, get, session } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { address, plural } from "../list.js";
import { contentOf } from "../values.js";

const WRITERS = { user: "User", assistant: "Agent", follow_up: "Follow-up", ending: "Ended early" };
const LONGEST = 4000; // a request has only the start of a longer message

/** The latest messages, newest at the bottom and in view. */
export function conversationOf({ arguments: { messages = [], conversation_id } = {}, scope }) {
  const list = h("div.said", { tabindex: 0, role: "group", "aria-label": "The conversation" });
  fill(list, messages.map(bubble).reverse());
  const chat = address(`chat/${enc(conversation_id)}`, { scope: scope !== session.scope && scope });
  const link = conversation_id && h("a", { href: chat }, "Open the whole conversation");
  return h("div.transcript", list, link);
}

function bubble({ id, role, text, by, attachments }) {
  const content = h("div", text, attachments && h("p", plural(attachments, "attachment")));
  if (attachments || text.length >= LONGEST)
    get(`messages/${enc(id)}`, { brief: true }).then(
      (whole) => fill(content, contentOf(whole, id)),
      () => {}, // its start stays
    );
  const style = role === "user" ? "user" : by ? "assistant.person" : "assistant";
  return h(`div.bubble.${style}`, h("p.mark", by ?? WRITERS[role]), content);
}

/** It offers to hand back only if there is an agent to hand back to. */
export function replySchema({ schema, arguments: values }) {
  const { text, hand_back } = schema.properties;
  const title = `Hand the conversation back to ${values?.returns_to}`;
  const offer = values?.returns_to && { hand_back: { ...hand_back, title } };
  return { ...schema, properties: { text, ...offer } };
}
