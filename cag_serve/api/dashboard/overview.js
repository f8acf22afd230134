import { get } from "./api.js";
import { chart, split } from "./chart.js";
import { el, show } from "./dom.js";
import { count, duration, money, percent, whole } from "./format.js";
import { card, empty, failures, link, table, tile } from "./parts.js";
import { href } from "./route.js";
import { checkerWarning, quality, verdict, verdictBadge } from "./safety.js";
import { shadow, wouldHit, wouldSave } from "./shadow.js";

export const title = "Overview";
export const question = "Is it safe, and does it pay?";
export const usesPeriod = true;

const KINDS = { exact: "Exact", free: "Free", checked: "Checked", partial: "Partial", miss: "Missed", bypass: "Bypassed", failed: "Failed" };
const SHADOW_KINDS = { exact: "Would hit, exact", free: "Would hit, semantic", miss: "Would miss", failed: "Failed" };
const SPENT_ON = { check: "Checks", audit: "Audits", refresh: "Refreshes" };
const STAGES = {
  exact: "Exact hits", semantic: "Semantic hits", partial: "Partial hits", miss: "Misses", bypass: "Bypassed",
  lookup: "A lookup", check: "A check", retrieval: "A retrieval", generation: "A generation",
};
const MOST_ROWS = 8;
const MOST_TENANTS = 25;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const hitsOf = ({ cache }) => cache.exact + cache.free + (cache.checked ?? 0);
const share = (part, all) => (all ? part / all : null);

export function open(root, { tenant, hours }) {
  return async () => {
    const report = await get("overview", { tenant, hours });
    const flagged = report.shadow_is_on ? (await get("review", { tenant, limit: 20 })).data : [];
    const cash = (amount) => money(amount, report.currency);
    show(root,
      checkerWarning(report),
      verdict(report),
      report.shadow_is_on && shadow(report, flagged, cash),
      otherMode(report, cash),
      report.requests || report.failed ? [
        !report.shadow_is_on && tiles(report, cash),
        traffic(report, cash),
        el("div.columns", savings(report), quality(report)),
        report.tenants.length > 1 && byTenant(report, cash),
        el("div.columns", reasons(report), splits(report), latency(report)),
      ] : firstSteps());
  };
}

/** Shadow mode pays for checks and spares nothing, so its figures are never mixed with the others. */
function otherMode({ other_mode: { requests, net }, shadow_is_on }, cash) {
  const asked = count(requests, "request");
  if (!requests) return null;
  return el("p.quiet", { id: "other-mode" }, shadow_is_on
    ? `The figures below leave out ${asked} of this period from before shadow mode.`
    : `The figures below leave out ${asked} of this period in shadow mode, whose checks and grades cost ${cash(-net)}.`);
}

function firstSteps() {
  return card(null,
    empty("No requests in this period", "Point an OpenAI client at this server. Its requests show here within seconds."),
    el("pre.sample", `Base URL  ${location.origin}/v1\nModel     cag`));
}

function tiles(report, cash) {
  const { net, saved, paid_for_misses } = report.money;
  const uncached = saved + paid_for_misses;
  const partial = report.cache.partial ? `, and ${whole(report.cache.partial)} partial` : "";
  const effect = uncached ? `${percent(Math.abs(net) / uncached, 0)} ${net < 0 ? "more" : "less"} than with no cache` : "after checks and audits";
  return el("div.tiles", { id: "tiles" },
    tile(net < 0 ? "Lost, net" : "Saved, net", cash(Math.abs(net)), effect, net < 0 ? "bad" : ""),
    tile("Hit rate", percent(share(hitsOf(report), report.requests)), `${count(hitsOf(report), "hit")} of ${count(report.requests, "request")}${partial}`),
    tile("Tokens spared", whole(report.tokens.saved), `${whole(report.tokens.spent)} used to check and grade`),
    tile("Waiting spared", duration(report.seconds_saved), "of generation time"),
    failures(report));
}

function traffic(report, cash) {
  const countsOf = (figures) => ({ ...(report.shadow_is_on ? wouldHit(figures) : figures.cache), failed: figures.failed });
  const kinds = report.shadow_is_on ? SHADOW_KINDS : KINDS;
  const noteOn = (figures) => (report.shadow_is_on ? `Would have saved, net: ${cash(wouldSave(figures).net)}` : `Saved, net: ${cash(figures.money.net)}`);
  const totals = countsOf(report);
  const legend = Object.entries(kinds).map(([kind, name]) =>
    el("span", el("i", { className: kind }), `${name} `, el("strong", whole(totals[kind]))));
  const bars = report.series.map((figures) =>
    ({ start: figures.start, counts: countsOf(figures), note: noteOn(figures) }));
  return el("section.card", { id: "traffic" },
    el("div.heading", el("h2", report.step > 3600 ? "Requests by day (UTC)" : "Requests by hour"), el("div.legend", legend)),
    chart(bars, kinds, report.step),
    !report.shadow_is_on && el("p.quiet.small",
      "An exact hit repeats a stored question. A free hit rewords one and costs no model call. A checked hit waited for the checker. A partial one begins with a stored answer, and the model wrote the rest."));
}

function savings(report) {
  const { spent, paid_for_misses } = report.money;
  const { saved, net } = report.shadow_is_on ? wouldSave(report) : report.money;
  const cash = (amount) => money(amount, report.currency, Math.max(saved, saved - net) / 10);
  const row = (name, amount, style = "") => el("div", { className: `row ${style}` }, el("span", name), el("span.number", amount));
  const costs = Object.entries({ check: 0, audit: 0, ...spent })
    .map(([purpose, amount]) => row(SPENT_ON[purpose] ?? `Background work (${purpose})`, cash(-amount)));
  return el("section.card", { id: "money" }, el("h2", report.shadow_is_on ? "Would it pay?" : "Does it pay?"),
    row(report.shadow_is_on ? "Answers that hits would have spared" : "Answers that hits spared", cash(saved)),
    costs,
    row(report.shadow_is_on ? "Would have saved, net" : "Saved, net", cash(net), net < 0 ? "total bad" : "total"),
    row(report.shadow_is_on ? "Paid for all answers" : "Paid for misses", cash(paid_for_misses), "quiet"),
    report.prices_are_assumed && el("p.warn.small", "These sums use assumed prices. Set model.prices to your own."));
}

function byTenant({ tenants, shadow_is_on }, cash) {
  const countsOf = shadow_is_on ? wouldHit : (figures) => figures.cache;
  const number = (title, cell) => ({ title, cell, kind: "number" });
  const rate = (row) => percent(share(hitsOf({ cache: countsOf(row) }), row.requests));
  const isAlarming = (row) => row.error.verdict === "over";
  const shown = tenants.filter((row, place) => place < MOST_TENANTS || isAlarming(row));
  return el("section.card", { id: "tenants" }, el("h2", "By tenant"),
    table([
      { title: "Tenant", kind: "main", cell: (row) => [link(href("overview", null, { tenant: row.tenant }), row.tenant), split(countsOf(row))] },
      number("Requests", (row) => whole(row.requests)),
      number(shadow_is_on ? "Would hit" : "Hit rate", rate),
      ...(shadow_is_on ? [
        number("Right", ({ shadow: { exact, semantic } }) => whole(exact.right + semantic.right)),
        number("Wrong", ({ shadow: { exact, semantic } }) => whole(exact.wrong + semantic.wrong)),
      ] : [
        ...["exact", "free", "checked"].map((kind) => number(KINDS[kind], (row) => whole(row.cache[kind]))),
        number("Saved, net", (row) => cash(row.money.net)),
      ]),
      number("Failed", (row) => whole(row.failed)),
      number("Error", (row) => verdictBadge(row.error)),
    ], shown),
    shown.length < tenants.length && el("p.quiet.small", `The picker at the top has the other ${count(tenants.length - shown.length, "tenant")}.`));
}

function ranking(counts) {
  const all = sum(Object.values(counts));
  const rows = Object.entries(counts).slice(0, MOST_ROWS);
  const rest = all - sum(rows.map(([, value]) => value));
  return [...rows, ...(rest ? [["other reasons", rest]] : [])].map(([name, value]) =>
    el("div.row.ranked", { style: { backgroundSize: `${percent(value / all)} 100%` } }, el("span", name), el("span.number", whole(value))));
}

function reasons({ miss_reasons, shadow_is_on }) {
  const rows = ranking(miss_reasons);
  return el("section.card", { id: "reasons" }, el("h2", shadow_is_on ? "Why requests would miss" : "Why requests were generated"), rows.length ? rows : el("p.quiet", "None missed."));
}

function splits({ scope_splits }) {
  const rows = ranking(scope_splits);
  return card("What splits scopes", rows, el("p.quiet.small", rows.length
    ? ["A known question missed because this part of the request differed. For a system prompt, ", link(href("fixes"), "Fixes"), " may have the setting."]
    : "Nothing. A date or a name in the system prompt would show here."));
}

function latency(report) {
  const rows = Object.keys(STAGES).filter((stage) => report.latency[stage]).map((stage) => {
    const { mean, p95 } = report.latency[stage];
    return el("div.row", el("span", STAGES[stage]), el("span.number", duration(mean), el("span.quiet", ` · ${p95 ? duration(p95) : "over 60 s"}`)));
  });
  return card("Latency", rows, el("p.quiet.small", "The mean, and what 95% were within."));
}
