// What shadow mode would have served: the wrong as large as the right.

import { el } from "./dom.js";
import { count, percent, whole } from "./format.js";
import { facts, failures, link, tile } from "./parts.js";
import { href } from "./route.js";

const EXAMPLES = 3;

/** In the shape of a report's `cache`, for the same charts. */
export function wouldHit({ requests, shadow: { exact, semantic } }) {
  return { exact: exact.would_hit, free: semantic.would_hit, miss: Math.max(requests - exact.would_hit - semantic.would_hit, 0) };
}

export const wouldSave = ({ money }) => ({ saved: money.saved + money.would_save, net: money.net + money.would_save });

export function shadow(report, flagged, cash) {
  const { exact, semantic } = report.shadow;
  const hits = exact.would_hit + semantic.would_hit;
  const judged = (name, verdict, tone) => {
    const both = exact[verdict] + semantic[verdict];
    return tile(name, whole(both), `${whole(exact[verdict])} exact, ${whole(semantic[verdict])} semantic`, both ? tone : "");
  };
  const unjudged = hits - ["right", "incomplete", "wrong"].reduce((judged, verdict) => judged + exact[verdict] + semantic[verdict], 0);
  const wrong = flagged.filter((item) => item.kind === "audit").slice(0, EXAMPLES);
  return el("section.card", { id: "shadow" }, el("h2", "Shadow mode: every request is still generated"),
    el("div.tiles",
      tile("Would have hit", percent(report.requests ? hits / report.requests : null), `${whole(hits)} of ${count(report.requests, "request")}`),
      judged("Would have been right", "right", "good"),
      judged("Right, but incomplete", "incomplete", "warn"),
      judged("Would have been wrong", "wrong", "bad"),
      tile("Would have saved, net", cash(wouldSave(report).net), "after checks and grades"),
      failures(report)),
    el("p.quiet.small",
      unjudged > 0 && `${count(unjudged, "hit")} could not be graded, or not yet. `,
      exact.wrong > 0 && "A wrong exact hit means that the stored answer itself was graded wrong."),
    wrong.length > 0 && [el("h3", "The latest wrong ones"), wrong.map(example), link(href("review"), "Review them all")]);
}

function example(item) {
  return el("article", el("strong.clamp", item.question), facts([
    ["Matched", item.cached_question && el("span.clamp", item.cached_question)],
    ["Would have sent", item.answer && el("span.clamp", item.answer)],
    ["The model said", item.fresh_answer && el("span.clamp", item.fresh_answer)],
  ]));
}
