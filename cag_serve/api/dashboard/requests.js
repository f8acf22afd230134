// Recent requests, and one of them in full.

import { cause, considered, conversation, ending, ENDINGS, verdict } from "./account.js";
import { button, confirm, notify, refresh } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { pinner } from "./editing.js";
import { ago, duration, moment, percent } from "./format.js";
import { badge, card, empty, facts, link, pager, paging, searchBox, table } from "./parts.js";
import { go, href, remember, route } from "./route.js";

export const title = "Requests";
export const question = "What happened to this request?";

export function open(root, { id, tenant }) {
  if (id) return async () => show(root, detail(await get(`requests/${encodeURIComponent(id)}`)));
  const list = el("div");
  const search = searchBox("Search questions, answers and completion ids");
  search.append(endingPicker());
  root.append(card(null, search, list));
  return async () => {
    const { q, cache } = route().params;
    const { data, total, entry_id } = await get("requests", { q, cache, tenant, ...paging() });
    show(list, data.length ? listed(data, tenant) : nothing(q || cache, entry_id), pager(total));
  };
}

function endingPicker() {
  const chosen = route().params.cache;
  const onchange = ({ target }) => {
    remember({ cache: target.value, offset: null });
    refresh();
  };
  return el("select", { ariaLabel: "Outcome", onchange }, el("option", { value: "" }, "Any outcome"),
    Object.entries(ENDINGS).map(([value, { label }]) => el("option", { value, defaultSelected: value === chosen }, label)));
}

function listed(requests, tenant) {
  return table([
    { title: "Question", kind: "main", cell: (request) => link(href("requests", request.id), el("span.clamp", request.question || "(no text)")) },
    { title: "Outcome", cell: ending },
    { title: "Why", cell: (request) => el("span.quiet", cause(request)) },
    !tenant && { title: "Tenant", cell: (request) => el("span.unbroken", request.tenant) },
    { title: "Took", kind: "number", cell: ({ seconds }) => duration(seconds) },
    { title: "When", kind: "number", cell: ({ created }) => el("span", { title: moment(created) }, ago(created)) },
  ], requests);
}

function nothing(isFiltered, entryId) {
  if (entryId) return empty("That request has no record", ["Its id names ", link(href("entries", entryId), "the entry that answered it"), "."]);
  if (isFiltered) return empty("No recent request matches", "Only the latest are kept (cache.recent_requests), and none that was sent with no-store.");
  return empty("No requests yet", "Each shows here within a second, unless it is sent with no-store or cache.recent_requests is 0.");
}

function detail(record) {
  const { id, tenant, request, request_is_whole, scope } = record;
  const mayPin = request_is_whole && !record.why && !scope.includes("end user");
  return [
    link(href("requests"), "← All requests"),
    card(null, el("h2.text", record.question), verdict(record),
      el("div.controls", { dataset: { id } }, link(href("explain", null, { request: id }), "What would happen now?"), button("Delete request", () => erase(record), "danger")),
      mayPin && pinner(id, tenant, request)),
    el("div.columns", card("What was served", served(record)), card("The request", about(record))),
    considered(record.considered),
  ];
}

function served(record) {
  const { answer, entry_id, written_for, sources = [] } = record;
  const missing = record.error ? "No answer." : "Its text is not kept: it was not stored, or was written for a user who has been erased.";
  return [
    answer ? el("p.quote", answer) : el("p.quiet", missing),
    facts([
      ["Would have sent", record.would_send],
      [record.cache === "partial" ? "Begins with the answer to" : "Written for", written_for !== record.question && written_for],
      ["Chance of being right", record.cache === "semantic" && percent(record.confidence)],
      ["Sources", sources.length > 0 && sources.map((source) => el("div", link(href("documents", source), source)))],
      ["Entry", entry_id && link(href("entries", entry_id), entry_id)],
      ["Spot check", record.verdict != null && (record.verdict ? badge("Right", "good") : badge("Wrong", "bad"))],
    ]),
    entry_id && el("div.controls", { dataset: { id: record.id } }, button("Mark wrong", () => markWrong(record), "danger")),
  ];
}

async function erase({ id, question }) {
  const said = [
    el("p.clamp", question),
    el("p", "Its record goes, with the answer that was stored for it and whatever quotes its question. A verifier that may have learned from it is deleted too. This cannot be undone."),
  ];
  if (!(await confirm("Delete this request?", said, "Delete"))) return;
  const { not_reached } = await send("DELETE", `requests/${id}`);
  notify(["The request is deleted.", ...not_reached].join("\n"));
  go("requests");
}

async function markWrong({ completion_id }) {
  await send("POST", "feedback", { completion_id, correct: false });
  notify(["It now waits in ", link(href("review"), "the review queue"), "."]);
}

function about({ tenant, created, seconds, completion_id, scope, request, request_is_whole }) {
  const { messages, model, ...options } = request;
  return [
    facts([
      ["Tenant", tenant],
      ["When", moment(created)],
      ["Took", duration(seconds)],
      ["Completion id", completion_id && el("code", `…${completion_id}`)],
      ["Scope", scope.join(", ") || "the question alone"],
      ["Options", Object.keys(options).length > 0 && el("code", JSON.stringify(options))],
    ]),
    messages.length > 1 && [el("h3", "Messages"), conversation(messages)],
    !request_is_whole && el("p.quiet", "Only an excerpt of the request is kept."),
  ];
}
