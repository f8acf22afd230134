// Corrections, pins and drops. Each says whom it affects first, and can be undone.

import { button, confirm, draft, notify } from "./actions.js";
import { send } from "./api.js";
import { el, show } from "./dom.js";
import { count, whole } from "./format.js";

const UNDONE = "You can undo this for a day, under Entries.";

/** A box for a new answer, which says so while it differs from the stored one. */
export function answerEditor(key, stored) {
  const field = draft(`answer.${key}`, stored, { rows: 3, ariaLabel: "Answer" });
  const isChanged = () => field.value.trim() !== (stored ?? "").trim();
  const discard = () => {
    field.discard();
    field.value = stored ?? "";
    mark();
  };
  const unsaved = el("p.warn.small", "This is your draft. Nobody gets it until you pin it. ", button("Discard draft", discard, "link"));
  const mark = () => (unsaved.hidden = !isChanged());
  field.addEventListener("input", mark);
  mark();
  const text = () => {
    if (!field.value.trim()) throw new Error("An answer cannot be blank.");
    return field.value;
  };
  return { nodes: [field, unsaved], isChanged, discard, text };
}

/** Resolves to the pinned entry, if it was done. `how` may hold `all_wordings`. */
export function correct(id, editor, how = {}) {
  return pin(editor, how, (body) => send("POST", `entries/${id}/preview`, body), (body) => send("PUT", `entries/${id}`, body));
}

export function pinner(key, tenant, request) {
  const editor = answerEditor(key);
  const post = (body) => send("POST", "entries", body);
  const work = () => pin(editor, { tenant, request }, (body) => post({ ...body, preview: true }), post);
  return el("details", { dataset: { key: `pin.${key}`, request: JSON.stringify([tenant, request]) } },
    el("summary", "Pin an answer for this question"), editor.nodes, button("Pin", work, "primary"));
}

/** Resolves to whether it was done. */
export async function drop(id) {
  const effect = await send("POST", `entries/${id}/preview`, {});
  const said = [
    affected(effect),
    el("p", "The model will answer when one is next asked."),
    el("p.quiet", effect.pinned && "The answer is a pinned one. ", UNDONE),
  ];
  if (!(await confirm(`Drop the answer to ${count(effect.questions, "question")}?`, said, "Drop"))) return false;
  done("The entry is dropped.", await send("DELETE", `entries/${id}`));
  return true;
}

export async function undo(editId) {
  const { outdated } = await send("DELETE", `edits/${editId}`);
  notify(outdated ? `Undone. ${count(outdated, "answer")} stayed out, being outdated.` : "Undone.");
}

/** The dialog always describes what its button will do, widened or not. */
async function pin(editor, how, preview, save) {
  const body = { answer: editor.text(), ...how };
  const usual = await preview(body);
  const widened = usual.can_widen && (await preview({ ...body, wide: true }));
  const account = el("div", effectOfPin(usual));
  const wide = el("input", { type: "checkbox", onchange: () => show(account, effectOfPin(wide.checked ? widened : usual)) });
  const said = [account, widened && el("label.choice", wide, " Widen it to every system prompt and conversation"), el("p.quiet", UNDONE)];
  if (!(await confirm(`Pin this answer for ${count(usual.questions, "question")}?`, said, "Pin", "primary"))) return null;
  const entry = await save({ ...body, wide: wide.checked });
  done("The answer is pinned.", entry);
  editor.discard();
  return entry;
}

function effectOfPin(effect) {
  const { cleared, cleared_count, pinned } = effect;
  return [
    affected(effect),
    el("p", reachOf(effect), " Rewordings that it answers get it too.", pinned && " It replaces a pinned answer."),
    cleared_count > 0 && [
      el("p", `It drops the stored ${cleared_count === 1 ? "answer" : "answers"} to ${count(cleared_count, "similar question")}. Each then gets the pin if that answers it, or a new answer:`),
      listed(cleared, cleared_count),
    ],
  ];
}

function reachOf({ tenant, reach, scoped_by, system_prompts }) {
  if (reach === "user") return "It will answer one end user only.";
  if (reach === "scope") {
    const alike = scoped_by.length ? `with the same ${scoped_by.join(" and ")}` : "just like this one";
    return `It will answer only ${tenant}'s requests ${alike}.`;
  }
  const prompts = system_prompts > 0 ? ` ${count(system_prompts, "system prompt is", "different system prompts are")} in use.` : "";
  return el("strong", `It will answer everyone who asks ${tenant}, whatever their system prompt or conversation.${prompts}`);
}

function done(text, { edit_id }) {
  notify(text, { undo: () => undo(edit_id) });
}

function affected({ tenant, questions, examples, hits, users }) {
  return [
    listed(examples, questions),
    el("p", `So far ${count(hits, "hit")} in ${tenant}${users ? `, and at least ${count(users, "end user")}` : ""}.`),
  ];
}

function listed(questions, total) {
  const more = total - questions.length;
  return el("ul.short", questions.map((question) => el("li", el("span.clamp", question))), more > 0 && el("li.quiet", `and ${whole(more)} more`));
}
