// Spot checks, and the queue of answers that something has cast doubt on.

import { button } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { answerEditor, correct, drop } from "./editing.js";
import { ago, whole } from "./format.js";
import { badge, card, empty, facts, link, pager, paging } from "./parts.js";
import { href } from "./route.js";
import { spotChecks } from "./spot-checks.js";

export const title = "Review";
export const question = "Is this answer right?";

const KINDS = {
  audit: "The grader found it wrong",
  feedback: "Marked wrong",
  "spot check": "Failed a spot check",
  drift: "The decoder drifted; the stored text was sent",
  unpinned: "A pinned answer was withdrawn",
  comment: "A user commented",
};
const MAY_BE_RIGHT = ["unpinned", "drift", "comment"];

export function open(root, place) {
  const spot = el("div", { id: "spot-check" });
  const queue = el("section.card", { id: "queue" });
  root.append(card("Spot check", spot), queue);
  const loadSpotChecks = spotChecks(spot, place);
  let onScreen = [];
  return async () => {
    const [{ data, total }] = await Promise.all([get("review", { tenant: place.tenant, ...paging() }), loadSpotChecks()]);
    const isListed = (item) => data.some(({ id }) => id === item.id);
    const beingWritten = onScreen.filter((item) => !isListed(item) && answerEditor(item.id, item.answer).isChanged());
    onScreen = [...beingWritten, ...data];
    show(queue,
      el("h2", "Review queue ", el("span.quiet", whole(total))),
      onScreen.map((item) => flagged(item, !isListed(item))),
      !onScreen.length && empty("Nothing to review", "Answers come here when a user, a spot check or the grader finds them wrong."),
      pager(total));
  };
}

function flagged(item, hasLeft) {
  const editor = answerEditor(item.id, item.answer);
  const dismiss = async () => {
    await send("DELETE", `review/${item.id}`);
    editor.discard();
  };
  const isWithdrawn = item.kind === "unpinned";
  const pin = (how) => () => {
    if (!editor.isChanged() && !MAY_BE_RIGHT.includes(item.kind)) {
      throw new Error("That is still the answer that was found wrong. Write the right one first, or dismiss the item.");
    }
    return correct(item.entry_id, editor, how);
  };
  const dropIt = async () => (await drop(item.entry_id)) && editor.discard();
  const writtenFor = item.cached_question ?? item.question;
  return el("article", { dataset: { id: item.id } },
    el("strong.text", item.question),
    el("p.quiet", badge(KINDS[item.kind] ?? item.kind, "warn"), ` ${item.tenant} · ${ago(item.created)}`),
    hasLeft && el("p.warn", "This item has left this page of the queue. It stays here while you have a draft for it."),
    facts([
      [isWithdrawn ? "The pin said" : "The answer", item.answer],
      ["Written for", !isWithdrawn && item.entry_id && link(href("entries", item.served_entry_id ?? item.entry_id), writtenFor)],
      ["Comment", item.comment],
      ["Fresh answer", item.fresh_answer],
      ["Why", item.reason],
      ["Difference", item.diff],
    ]),
    item.entry_id && editor.nodes,
    el("div.controls",
      item.entry_id && [
        button(isWithdrawn ? "Pin again" : "Pin for this question", pin({}), "primary"),
        !isWithdrawn && button("Pin for the whole entry", pin({ all_wordings: true })),
        button("Drop entry", dropIt, "danger"),
      ],
      button("Dismiss", dismiss)));
}
