// The measured error, and the checker's state, in words.

import { el } from "./dom.js";
import { count, percent, whole } from "./format.js";
import { badge, link } from "./parts.js";
import { href } from "./route.js";

const VERDICTS = {
  within: { tone: "good", short: "Within budget", long: "Wrong hits are within the budget" },
  over: { tone: "bad", short: "Over budget", long: "Wrong hits are over the budget" },
  "too few": { tone: "warn", short: "Too few to tell", long: "Too few samples to tell whether it is safe" },
};

const range = ({ interval: [low, high] }) => `${percent(low)} to ${percent(high)}`;
const tenantLink = (tenant) => link(href("overview", null, { tenant }), tenant);
const tenantLinks = (names) => names.map((tenant, place) => [place > 0 && ", ", tenantLink(tenant)]);
const hasGrader = ({ compared_by }) => compared_by === "grader";

export const verdictBadge = ({ verdict }) => badge(VERDICTS[verdict].short, VERDICTS[verdict].tone);

export function checkerWarning({ checker: { working, cause, finding, model, too_dear_for }, tenant }) {
  const tooDear = too_dear_for.filter((name) => !tenant || name === tenant);
  if (working && !tooDear.length) return null;
  const said = working
    ? [el("h2", "Checks cost as much as answers"), el("p", "So few are made for ", tenantLinks(tooDear), ". Name a cheaper model under checker, with its prices.")]
    : [
      el("h2", cause === "off" ? "There is no checker" : `The checker (${model}) is not working`),
      el("p", cause !== "off" && `Why: ${finding}. `, "Without one, few rewordings hit, and an answer is reused without having been read."),
    ];
  const tone = working || ["off", "sitting"].includes(cause) ? "warn" : "bad";
  return el("section", { id: "checker", className: `card verdict ${tone}` }, said);
}

export function verdict(report) {
  const { error, tenants } = report;
  if (!report.semantic_is_on) {
    return el("section.card.verdict.good", { id: "verdict" }, el("h2", "Only exact repeats are served"),
      el("p", "cache.semantic is off, so no question gets the answer to another."));
  }
  const { tone, long } = VERDICTS[error.verdict];
  const over = tenants.filter((row) => row.error.verdict === "over").map((row) => row.tenant);
  const isForSome = over.length > 0 && over.length < tenants.length; // the others' figures may hide it
  const held = Object.entries(error.trials_passed).map(([tenant, passed]) => el("p",
    `Semantic hits ${report.shadow_is_on ? "would be" : "are"} held back for `, tenantLink(tenant),
    `. They resume once ${whole(error.trials_needed)} held-back hits in a row are not wrong; ${whole(passed)} so far.`));
  return el("section", { id: "verdict", className: `card verdict ${isForSome ? "bad" : tone}` },
    el("h2", isForSome ? `Wrong hits are over the budget for ${count(over.length, "tenant")}` : long),
    el("p", isForSome && "For all tenants together: ", evidence(error), ` The budget is ${percent(error.budget)} of semantic hits.`),
    isForSome && el("p", "Over the budget: ", tenantLinks(over), "."),
    held,
    el("p.quiet", advice(error)));
}

function evidence(error) {
  const measured = error.measured_by[error.verdict_by];
  if (!measured.audits) return "No semantic hit has been sampled yet.";
  const model = hasGrader(error) ? "The grader" : "Comparing with fresh answers";
  const who = error.verdict_by === "spot_checks" ? "People doing spot checks" : model;
  const incomplete = measured.incomplete ? ` Another ${whole(measured.incomplete)} were right but incomplete, which the budget does not count.` : "";
  return `${who} found ${whole(measured.wrong)} wrong in ${count(measured.audits, "sampled hit")}, so the true share is likely ${range(measured)}.${incomplete}`;
}

function advice({ verdict, verdict_by, measured_by, needed, is_audited }) {
  const review = (label) => link(href("review"), label);
  if (verdict === "over") return [review("Review the wrong hits"), ". A stronger checker or a lower cache.error_budget makes matching stricter."];
  if (verdict === "within") return verdict_by !== "spot_checks" && ["A model measured this. ", review("Spot-check a few"), " to see whether you agree."];
  const { audits, wrong } = measured_by[verdict_by];
  return [
    !wrong ? `About ${whole(Math.max(needed - audits, 1))} more with none wrong would show that it is within. ` : "More samples will narrow that. ",
    is_audited ? "Audits add them as hits come, or " : "Audits are off (cache.audit_rate), so ",
    review("spot-check some hits"), ".",
  ];
}

export function quality({ error }) {
  const { measured_by, fresh_answers } = error;
  const row = (name, note, measured) => el("div.row",
    el("span", name, el("div.quiet.small", note)),
    measured.audits
      ? el("span.number", `${whole(measured.wrong)} wrong of ${whole(measured.audits)}`, el("div.quiet.small", `${whole(measured.incomplete)} incomplete`))
      : el("span.number.quiet", "none yet"));
  return el("section.card", { id: "quality" }, el("h2", "Are the answers right?"),
    row("Hits", hasGrader(error) ? "A sample, graded by the main model" : "A sample, set beside a fresh answer", measured_by.second_opinion),
    row("Fresh answers", hasGrader(error) ? "A sample, graded likewise" : "Not graded while no checker has passed its exam", fresh_answers),
    row("Spot checks", "Hits drawn at random, judged by people", measured_by.spot_checks),
    row("Users' ratings", "The hits that users chose to rate", measured_by.people),
    el("p.quiet.small", "Graded hits and spot checks give the verdict. Each row counts its latest samples, whatever the period."));
}
