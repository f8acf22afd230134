// One entry: its answer, whom it serves, and what it rests on.

import { button } from "./actions.js";
import { get } from "./api.js";
import { el, show } from "./dom.js";
import { answerEditor, correct, drop } from "./editing.js";
import { ago, count, moment, whole } from "./format.js";
import { badge, card, facts, link, pager, paging, table } from "./parts.js";
import { go, href } from "./route.js";

const TONES = { live: "good", pinned: "info", stale: "warn" };
const WORDINGS = { live: "Has an answer", linked: "Passed by a check", pinned: "Gets the pin" };

export function standing({ pinned, status }) {
  const word = pinned ? "pinned" : status;
  return badge(word, TONES[word] ?? "");
}

export function openEntry(root, id) {
  const path = `entries/${encodeURIComponent(id)}`;
  return async () => {
    const [entry, wordings, served] = await Promise.all([
      get(path), get(`${path}/wordings`, paging("wordings")), get(`${path}/served`, paging("served")),
    ]);
    show(root,
      link(href("entries"), "← All entries"),
      card(null, summary(entry), editing(entry)),
      el("div.columns", card("Scope", scope(entry)), card("Sources", sources(entry.sources))),
      el("div.columns", wordingsCard(wordings), servedCard(served)));
  };
}

function summary(entry) {
  const life = entry.expires && `${entry.expires * 1000 > Date.now() ? "expires" : "expired"} ${moment(entry.expires)}`;
  const about = [entry.tenant, count(entry.hits, "hit"), `written ${ago(entry.created)}`, entry.status === "live" && life];
  return [el("h2.text", entry.question), el("p.quiet", standing(entry), " ", about.filter(Boolean).join(" · "))];
}

function editing({ id, answer, status, pinned }) {
  const editor = answerEditor(id, answer);
  const isServed = pinned || status === "live";
  return [
    el("h3", isServed ? "The answer that is served" : "Its last answer, which is no longer served"),
    answer ? el("p.quote", { id: "answer" }, answer) : el("p.quiet", "None is kept."),
    el("h3", "Correct it"),
    editor.nodes,
    el("div.controls",
      button("Correct and pin", () => correct(id, editor), "primary"),
      button("Drop entry", async () => (await drop(id)) && go("entries"), "danger")),
  ];
}

function scope({ tenant, pinned, scope: { id, tenant_wide, parts } }) {
  const named = Object.entries(parts).map(([name, text]) => [name, text ?? el("span.quiet", "Not kept")]);
  if (tenant_wide) return el("p", `It answers ${tenant}'s requests, whatever their system prompt, conversation or sampling settings.`);
  if (id === `${tenant}:`) return el("p", `It answers ${tenant}'s requests that have no system prompt, options or earlier turns.`);
  if (!named.length) return el("p", `It answers one kind of ${tenant}'s requests, of which no example is kept.`);
  return [el("p", `It answers ${tenant}'s requests that have the same${pinned ? ", at any sampling settings" : ""}:`), facts(named)];
}

function sources(cited) {
  if (!cited.length) return el("p.quiet", "It was not written from documents.");
  return cited.map(({ id, title, section, page, url, snippet }) => el("article",
    link(href("documents", id), title || id),
    el("span.quiet", [section !== title && section, page && `page ${page}`, url].filter(Boolean).map((place) => ` · ${place}`)),
    el("p.quiet.clamp", snippet)));
}

function wordingsCard({ data, total }) {
  return card(["Wordings ", el("span.quiet", whole(total))], table([
    { title: "Question", kind: "main", cell: ({ question }) => question },
    { title: "Status", cell: ({ status }) => el("span.quiet", WORDINGS[status] ?? `Its answer is ${status}`) },
    { title: "Hits", kind: "number", cell: ({ hits }) => whole(hits) },
  ], data), pager(total, "wordings"));
}

function servedCard({ data, total }) {
  const title = ["Questions served by meaning ", el("span.quiet", whole(total))];
  return card(title, !total ? el("p.quiet", "None is on record.") : table([
    { title: "Question", kind: "main", cell: ({ question }) => link(href("requests", null, { q: question.slice(0, 200) }), question) },
    { title: "Hits", kind: "number", cell: ({ hits }) => whole(hits) },
    { title: "Last", kind: "number", cell: ({ last }) => ago(last) },
  ], data), pager(total, "served"));
}
