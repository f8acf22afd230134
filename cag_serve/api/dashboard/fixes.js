import { button, notify } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { count, moment, money, whole } from "./format.js";
import { badge, card, empty, link, pager, paging } from "./parts.js";
import { href } from "./route.js";

export const title = "Fixes";
export const question = "What should I fix next?";

const LIMITS = { generations: "Raise limits.generations, or add replicas." };

// For each kind of fix: its badge, its heading, and what follows.
const KINDS = {
  variable: ({ count: gained, details: { variables, misses } }) => ["Variable", "info",
    "Declare what varies in a system prompt",
    el("p", `Its prompts differ in ${count(Object.keys(variables).length, "place")}. This setting would have turned about ${whole(gained)} of ${count(misses, "miss", "misses")} into hits:`),
    copyable(["cache:", "  variables:", ...Object.entries(variables).map(([name, regex]) => `    ${name}: ${JSON.stringify(regex)}`)].join("\n"))],

  document: ({ subject, tenant, count: asked, details: { questions, wordings, pages } }) => ["Document", "info",
    pages.length ? `Check whether ${pages[0]} answers “${subject}”` : `Write a document that answers “${subject}”`,
    el("p", `The model found no answer in the documents. Asked ${count(asked, "time")}${wordings > 1 ? `, in ${wordings} wordings:` : "."}`),
    wordings > 1 && el("ul", questions.map((each) => el("li", link(href("entries", each.entry_id), each.question), el("span.quiet", ` × ${whole(each.asked)}`)))),
    pages.length > 0 && el("p", "Similar questions are answered from ", pages.map((id, place) => [place > 0 && ", ", link(href("documents", id, { tenant }), id)]),
      ". Add the answer there, or your users' words for it."),
    el("p", link(href("documents", null, { tenant, add: "text" }), "Write it"), " or ", link(href("documents", null, { tenant, add: "file" }), "upload a file"))],

  skipped: ({ subject, count: asked, details: { why } }) => ["Skipped", "warn",
    `${subject} is not indexed`,
    el("p", `Why: ${why}.`, asked > 0 && ` Questions with a word of its name went unanswered ${count(asked, "time")}.`),
    el("p.quiet", "Mend or replace it at its source, and it is read again.")],

  upstream: ({ subject, count: failed, details: { causes, last_hour } }) => ["Upstream", "bad",
    `${count(failed, "call")} to the model “${subject}” failed in the last 24 hours`,
    el("p", `Causes: ${Object.entries(causes).map(([cause, times]) => `${cause} × ${whole(times)}`).join(", ")}. The latest was in the hour from ${moment(last_hour)}.`),
    el("p.quiet", "Check its key, credit and rate limit, or name another model in model.fallbacks.")],

  refused: ({ subject, count: refused, details: { last_hour } }) => ["Limit", "bad",
    `The limit on ${subject} turned work away ${count(refused, "time")} in the last 24 hours`,
    el("p", `The latest was in the hour from ${moment(last_hour)}.`),
    el("p.quiet", LIMITS[subject] ?? "Add replicas.")],

  task: ({ subject, count: replicas, details: { why } }) => ["Failing", "bad",
    `Background work keeps failing on ${count(replicas, "replica")}`,
    el("p", `${subject} raises ${why}. The server's log has the traceback.`)],

  checker: ({ subject, details: { why } }) => ["Checker", "warn",
    `The model “${subject}” is not working as the checker`,
    el("p", `Why: ${why}. Without a checker, only repeats and near copies hit.`),
    el("p.quiet", "Name a cheap, capable model under checker, with its prices.")],

  review: ({ tenant, count: items }) => ["Backlog", "warn",
    `${count(items, "flagged answer waits", "flagged answers wait")} for review`,
    el("p", link(href("review", null, { tenant }), "Open the review queue"))],

  stale: ({ count: entries, details: { refresh } }) => ["Backlog", "warn",
    `${count(entries, "outdated entry waits", "outdated entries wait")} for a new answer`,
    el("p", "Their sources have changed, and each misses until it is answered again. ",
      refresh ? "The refresh gives way to live traffic." : "cache.refresh would answer them in the background.")],

  backlog: ({ subject, count: waiting, details: { dropped } }) => ["Backlog", "warn",
    `Background work is falling behind: ${subject}`,
    el("p", `${whole(waiting)} waiting now, and ${whole(dropped)} dropped in the last 24 hours.`),
    el("p.quiet", subject === "writes" ? "Check that the database is reachable and keeps up." : "The cache learns more slowly meanwhile. Add cores or replicas.")],
};

export function open(root, { tenant, params: { dismissed } }) {
  return async () => {
    const report = await get("fixes", { tenant, dismissed, ...paging() });
    const { data, total, skipped_unlisted, unanswered_cost, cost_is_assumed } = report;
    const cash = (amount) => money(amount, report.currency);
    const nothing = dismissed ? empty("Nothing is dismissed") : empty("Nothing to fix", "Unanswered questions, prompts that split the cache, skipped files and failures would show here.");
    show(root,
      card(dismissed && "Dismissed", total ? data.map((fix) => described(fix, cash, dismissed)) : nothing, pager(total)),
      dismissed ? link(href("fixes"), "← Open fixes") : report.dismissed > 0 && link(href("fixes", null, { dismissed: true }), `Show ${whole(report.dismissed)} dismissed`),
      total > 0 && el("p.quiet.small", `Ranked by what each has cost so far. An unanswered question or a failed call counts as ${cash(unanswered_cost)}`,
        cost_is_assumed ? ", the price of an average answer. Set dashboard.unanswered_cost to what it costs you." : ".",
        skipped_unlisted > 0 && ` The server's log names ${count(skipped_unlisted, "more skipped file")}.`));
  };
}

function described(fix, cash, isDismissed) {
  const [kind, tone, heading, ...body] = KINDS[fix.kind](fix);
  const restore = () => send("DELETE", `fixes/${fix.id}/dismissal`);
  const dismiss = async () => {
    await send("PUT", `fixes/${fix.id}/dismissal`);
    notify("Dismissed.", { undo: restore });
  };
  return el("article.fix", { dataset: { id: fix.id } },
    el("div.worth", fix.money ? el("strong", cash(fix.money)) : el("span.quiet", "not priced"), badge(kind, tone)),
    el("div",
      el("div.heading", el("h3", heading, fix.tenant && el("span.quiet", ` · ${fix.tenant}`)), isDismissed ? button("Restore", restore, "link") : button("Dismiss", dismiss, "link")),
      body));
}

function copyable(text) {
  async function copy() {
    await navigator.clipboard.writeText(text);
    notify("Copied. Add it to the settings, and restart.");
  }
  return [el("pre", text), navigator.clipboard && button("Copy", copy)];
}
