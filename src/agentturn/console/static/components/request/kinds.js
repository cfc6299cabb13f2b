// The words for each kind of request.

/**
 * `title` replaces the request's message as its heading, which then explains it.
 * `approve`, `submit` and `reject` each have a button's label and the words for it once done.
 */
const WORDS = {
  approval: {
    name: "Approval",
    tone: "warn",
    approve: ["Approve", "Approved"],
    reject: ["Reject", "Rejected"],
  },
  form: { name: "Form", submit: ["Submit", "Submitted"], reject: ["Decline", "Declined"] },
  question: { name: "Question", submit: ["Answer", "Answered"], reject: ["Decline", "Declined"] },
  reply: { name: "Reply", submit: ["Send reply", "Replied"], reject: ["Decline", "Declined"] },
  unknown_outcome: {
    name: "Unknown outcome",
    tone: "bad",
    title: (tool) => `Did ${tool} go through?`,
    submit: ["It went through", "Went through"],
    approve: ["Run it again", "Run again"],
    reject: ["Report as failed", "Reported as failed"],
  },
  undo_failed: {
    name: "Undo failed",
    tone: "bad",
    title: (tool) => `${tool} could not be undone`,
    approve: ["Try again", "Tried again"],
    submit: ["I undid it by hand", "Undone by hand"],
    reject: ["Skip it", "Skipped"],
  },
  deferred: {
    name: "Awaited result",
    submit: ["Give the result", "Result given"],
    reject: ["Report as failed", "Reported as failed"],
  },
  sign_in: { name: "Sign-in", submit: ["Sign in", "Signed in"], reject: ["Decline", "Declined"] },
  client_tool: {
    name: "Client's tool",
    submit: ["Give the result", "Result given"],
    reject: ["Report as failed", "Reported as failed"],
  },
};

export const KINDS = Object.fromEntries(Object.entries(WORDS).map(([id, { name }]) => [id, name]));
export const wordsFor = ({ kind }) => WORDS[kind] ?? WORDS.form;
export const titleOf = (request) => wordsFor(request).title?.(request.tool) ?? request.message;
export const asksForValues = ({ kind }) => ["form", "question", "reply"].includes(kind);
export const isEdit = (decision) => Object.keys(decision?.arguments ?? {}).length > 0;

/** Such as "Approved", "Edited and approved" or "Went through". */
export function doneOf(request, decision) {
  if (isEdit(decision)) return "Edited and approved";
  return wordsFor(request)[decision.action]?.[1] ?? "Decided";
}
