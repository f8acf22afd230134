// Hits drawn at random, one at a time, for a person to call right or wrong.

import { conversation } from "./account.js";
import { notify, refresh } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { count, percent, whole } from "./format.js";
import { empty, link } from "./parts.js";
import { href } from "./route.js";

const HELD_FOR = 2500; // ms, in which a slip of the finger can be taken back
const FETCHED = 20;

export function spotChecks(root, { tenant, signal }) {
  const passed = new Set(); // judged or skipped here
  let queue = { data: [], total: 0 };
  let current; // stays on the screen, whatever comes in
  let held;

  function judge(verdict) {
    if (!current) return;
    sendHeld();
    held = { hit: current, verdict, timer: setTimeout(sendHeld, HELD_FOR) };
    next();
  }

  function next() {
    if (current) passed.add(current.id);
    current = null;
    render();
  }

  function takeBack() {
    if (!held) return;
    clearTimeout(held.timer);
    current = held.hit;
    passed.delete(current.id);
    held = null;
    render();
  }

  async function sendHeld() {
    if (!held) return;
    const { hit, verdict, timer } = held;
    clearTimeout(timer);
    held = null;
    try {
      await send("POST", `spot-checks/${hit.id}`, verdict);
    } catch (error) {
      passed.delete(hit.id);
      notify(`The verdict was not recorded. ${error.message}`, { isError: true });
    }
    refresh();
  }

  const keys = {
    r: { label: "Right", style: "button.right", act: () => judge({ correct: true }) },
    i: { label: "Incomplete", style: "button", act: () => judge({ correct: true, incomplete: true }) },
    w: { label: "Wrong", style: "button.danger", act: () => judge({ correct: false }) },
    s: { label: "Skip", style: "button", act: next },
    u: { label: "Take back", style: "button", act: takeBack },
  };
  const key = (name) => el(keys[name].style, { onclick: keys[name].act, dataset: { key: name } }, keys[name].label, " ", el("kbd", name.toUpperCase()));

  function render() {
    current ??= queue.data.find((hit) => !passed.has(hit.id));
    show(root,
      el("p.quiet", tally(queue)),
      current ? shown(current) : empty("No hit is waiting", "Semantic hits are drawn from recent requests."),
      el("div.controls", current && ["r", "i", "w", "s"].map(key), held && key("u")));
  }

  // A field that is taken off the page leaves the focus nowhere, while its writer types on.
  let isWriting = false;
  const noteWhere = ({ target }) => (isWriting = Boolean(target.closest?.("input, textarea, select, dialog")));
  addEventListener("focusin", noteWhere, { signal });
  addEventListener("pointerdown", noteWhere, { signal });
  addEventListener("keydown", (event) => {
    const isElsewhere = isWriting || event.target.closest("input, textarea, select, dialog");
    if (isElsewhere || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    keys[event.key?.toLowerCase()]?.act();
  }, { signal });
  addEventListener("pagehide", sendHeld, { signal });
  signal.addEventListener("abort", sendHeld);

  return async () => {
    const skipped = queue.data.filter((hit) => passed.has(hit.id)).length;
    queue = await get("spot-checks", { tenant, limit: Math.min(FETCHED + skipped, 1000) });
    render();
  };
}

function tally({ total, error }) {
  const waiting = `Drawn at random from ${count(total, "recent semantic hit")}.`;
  if (!error?.audits) return `${waiting} Your verdicts measure the error, and train the verifier.`;
  const [low, high] = error.interval.map((share) => percent(share));
  return `${waiting} So far ${whole(error.wrong)} wrong of ${whole(error.audits)}, and ${whole(error.incomplete)} incomplete: the error is between ${low} and ${high}.`;
}

function shown({ id, tenant, question, answer, would_send, written_for, request }) {
  const earlier = request.messages.slice(0, -1);
  return el("div.columns", { dataset: { id } },
    el("div",
      el("h3", "A user asked"),
      el("p.asked.text", question),
      earlier.length > 0 && el("details", { open: true, dataset: { key: id } }, el("summary", "After"), conversation(earlier)),
      el("p.quiet", `${tenant} · `, link(href("requests", id), "Why it hit"))),
    el("div",
      el("h3", would_send ? "The cache would have answered" : "The cache answered"),
      el("p.quote", would_send ?? answer),
      el("p.quiet", `Written for: ${written_for}`)));
}
