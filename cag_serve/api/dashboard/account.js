// What became of a request, or would: the pieces that Requests, Explain and spot checks share.

import { el } from "./dom.js";
import { percent } from "./format.js";
import { badge, card, link, table } from "./parts.js";
import { href } from "./route.js";

export const ENDINGS = {
  exact: { label: "Exact hit", tone: "good" },
  semantic: { label: "Semantic hit", tone: "info" },
  partial: { label: "Partial hit", tone: "info" },
  miss: { label: "Miss", tone: "warn" },
  bypass: { label: "Bypass", tone: "" },
  failed: { label: "Failed", tone: "bad" },
};

export const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? "" : "."}`;
export const ending = ({ cache, would_hit }) => (would_hit ? badge("Would have hit", "info") : badge(ENDINGS[cache].label, ENDINGS[cache].tone));
export const cause = ({ error, reason, why }) => sentence(error ?? reason ?? why);

export function verdict(account) {
  const { advice, error, reason } = account;
  return [
    el("p.outcome", account.needs_check ? badge("Undecided", "info") : ending(account), " ", cause(account)),
    error && reason && el("p.quiet", `It was not a hit: ${reason}.`),
    advice && el("p", el("strong", "What would change it: "), advice),
  ];
}

export function considered(items) {
  const question = (item) => (item.question ? link(href("entries", item.entry_id), el("span.clamp", item.question)) : el("span.quiet", "No longer stored"));
  return card("What was considered", !items.length ? el("p.quiet", "No stored question.") : table([
    { title: "Stored question", kind: "main", cell: question },
    { title: "Similarity", kind: "number", cell: ({ similarity }) => similarity?.toFixed(2) },
    { title: "Chance", kind: "number", cell: ({ confidence }) => confidence != null && percent(confidence) },
    { title: "Finding", cell: ({ finding }) => sentence(finding) },
  ], items));
}

export function conversation(messages) {
  return el("dl.facts", messages.map((message) => [el("dt", message.role), el("dd", textOf(message))]));
}

function textOf({ content, tool_calls }) {
  const parts = Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`) : [content];
  return [...parts, tool_calls && JSON.stringify(tool_calls)].filter(Boolean).join("\n");
}
