// What would happen to a request, by a dry run of the real lookup.

import { considered, verdict } from "./account.js";
import { button, draft, form } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { pinner } from "./editing.js";
import { percent } from "./format.js";
import { card, facts, link, table } from "./parts.js";
import { href } from "./route.js";

export const title = "Explain";
export const question = "Would this request hit? Nothing is generated, stored or counted.";

const TURN = /^(user|assistant): ?/m;
const labelled = (label, field) => el("label", el("span.quiet", label), field);

export function open(root, { tenant, params }) {
  const box = (name, properties) => draft(`explain.${name}`, "", { rows: 2, ...properties });
  const line = (name, properties) => draft(`explain.${name}`, "", properties, "input");
  const fields = {
    question: box("question"),
    system: box("system"),
    turns: box("turns", { placeholder: "user: When do you close?\nassistant: At six." }),
    others: box("others", { className: "code", placeholder: '{"cag": {"namespace": "beta"}, "max_tokens": 200}' }),
    body: box("body", { className: "code", placeholder: '{"model": "cag", "messages": [...]}' }),
    temperature: line("temperature", { type: "number", step: "any", min: 0 }),
    control: line("control", { placeholder: "max-age=600" }),
    user: el("input"),
    tenant: el("input", { value: tenant ?? "default", required: true }),
  };
  const isPasted = el("input", { type: "checkbox" });
  const result = el("div.stack", { id: "explanation" });
  const caveat = el("p.warn");

  async function explain(check, record) {
    const request = isPasted.checked ? parsed(fields.body, "The body") : filledIn(fields);
    if (fields.user.value) request.user = fields.user.value;
    const asked = { tenant: fields.tenant.value.trim(), request, cache_control: fields.control.value };
    const account = await send("POST", "explain", { ...asked, check });
    show(result, record && sinceThen(record, account), explained(account, asked, () => explain(true)));
    result.scrollIntoView({ block: "nearest" });
  }

  root.append(el("div.explain", card(null, form(() => explain(false), layout(fields, isPasted), caveat, el("button.primary", "Explain"))), result));
  let isFilled = !params.request;
  return async () => {
    if (isFilled) return;
    const record = await get(`requests/${encodeURIComponent(params.request)}`);
    isFilled = true;
    fields.body.value = JSON.stringify(record.request, null, 2);
    fields.tenant.value = record.tenant;
    fields.control.value = "";
    isPasted.checked = true;
    const lacking = lackingIn(record);
    show(caveat, lacking);
    if (!lacking) await explain(false, record);
  };
}

function layout(fields, isPasted) {
  return [
    el("label.choice", isPasted, " Paste a whole request body"),
    el("div.when-pasted", labelled("Body of a chat completion", fields.body)),
    el("div.unless-pasted",
      labelled("Question", fields.question),
      labelled("System prompt", fields.system),
      labelled("Earlier turns", fields.turns),
      labelled("Other fields, as JSON", fields.others)),
    el("div.fields",
      labelled("For tenant", fields.tenant),
      labelled("End user", fields.user),
      labelled("Cache-Control", fields.control),
      el("div.unless-pasted", labelled("Temperature", fields.temperature))),
  ];
}

function lackingIn({ request_is_whole, scope }) {
  if (!request_is_whole) return "Only an excerpt of that request is kept. Paste the whole of it.";
  return scope.includes("end user") && "End users' ids are not kept. Enter the one that this request had.";
}

function filledIn({ question, system, turns, others, temperature }) {
  if (!question.value.trim()) throw new Error("Enter a question.");
  const prompt = system.value ? [{ role: "system", content: system.value }] : [];
  return {
    model: "cag",
    ...(temperature.value && { temperature: Number(temperature.value) }),
    ...(others.value.trim() && parsed(others, "Other fields")),
    messages: [...prompt, ...turnsIn(turns.value), { role: "user", content: question.value }],
  };
}

function turnsIn(text) {
  const [before, ...pieces] = text.split(TURN);
  if (before.trim()) throw new Error("Begin each earlier turn with user: or assistant:");
  const roles = pieces.filter((_, place) => place % 2 === 0);
  return roles.map((role, turn) => ({ role, content: pieces[2 * turn + 1].replace(/\n$/, "") }));
}

function parsed(field, name) {
  let value;
  try {
    value = JSON.parse(field.value);
  } catch (error) {
    throw new Error(`${name} must be JSON. ${error.message}`);
  }
  if (value?.constructor !== Object) throw new Error(`${name} must be a JSON object.`);
  return value;
}

/** A miss stores its own answer, which would hide why it missed. */
function sinceThen(record, account) {
  if (!record.reason) return null;
  const isItsOwn = record.entry_id && [account, ...account.offers].some(({ entry_id }) => entry_id === record.entry_id);
  return card("When it was asked", verdict(record),
    isItsOwn && el("p.warn", "Its own answer was stored then, and that is what it finds now."));
}

function explained(account, { tenant, request }, check) {
  const { answer, confidence, cutoff, scope, elsewhere, entry_id } = account;
  return [
    card(null, verdict(account),
      account.needs_check && el("div.controls", button("Ask the checker", check)),
      answer && el("p.quote", answer),
      facts([
        ["Entry", entry_id && link(href("entries", entry_id), entry_id)],
        ["Chance of being right", account.cache !== "exact" && confidence != null && `${percent(confidence)}; a hit with no check needs ${percent(cutoff)}`],
        ["Scope", scope.join(", ") || "the question alone"],
      ]),
      !answer && pinner("explain", tenant, request)),
    considered(account.considered),
    elsewhere.length > 0 && card("Similar questions in other scopes", table([
      { title: "Stored question", kind: "main", cell: (item) => link(href("entries", item.entry_id), item.question) },
      { title: "Similarity", kind: "number", cell: ({ similarity }) => similarity.toFixed(2) },
      { title: "Differs in", cell: ({ differs }) => differs.join(", ") },
    ], elsewhere)),
  ];
}
